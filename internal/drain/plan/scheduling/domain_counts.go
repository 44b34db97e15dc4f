package scheduling

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// domainCounts counts some pods in each domain of a topology key, and stays current as they move.
type domainCounts struct {
	key string
	// needsHash is set if the pods are selected by their pod-template-hash label.
	needsHash bool
	// byDomain has no entry for a domain with none of the pods.
	byDomain map[string]int
	// spreadDomains and domainsByCount are set for a topology spread constraint.
	spreadDomains  *spreadDomains
	domainsByCount map[int]int
}

func newDomainCounts(key string) *domainCounts {
	return &domainCounts{key: key, byDomain: map[string]int{}}
}

func (t *domainCounts) track(pods ...*podInfo) *domainCounts {
	for _, r := range pods {
		r.counts = append(r.counts, t)
		if r.node != nil {
			t.add(r, +1)
		}
	}
	return t
}

func (t *domainCounts) add(r *podInfo, delta int) {
	domain, has := r.node.Labels[t.key]
	if !has || t.spreadDomains != nil && !t.spreadDomains.includes(r.node) ||
		t.needsHash && r.surged && r.node.leaving {
		return
	}
	count := adjust(t.byDomain, domain, delta)
	if t.spreadDomains != nil {
		adjust(t.domainsByCount, count-delta, -1)
		adjust(t.domainsByCount, count, +1)
		delete(t.domainsByCount, 0)
	}
}

func adjust[Key comparable](counts map[Key]int, key Key, delta int) int {
	count := counts[key] + delta
	if count == 0 {
		delete(counts, key)
	} else {
		counts[key] = count
	}
	return count
}

// inDomainOf counts the pods in the node's domain, and reports whether it is in one.
func (t *domainCounts) inDomainOf(n *node) (count int, inDomain bool) {
	domain, has := n.Labels[t.key]
	if !has {
		return 0, false
	}
	return t.byDomain[domain], true
}

func requiresHash(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == cluster.TemplateHashLabel && !r.Matches(labels.Set{})
	})
}

// podQuery selects pods by their labels, in the named namespaces and in those that match.
type podQuery struct {
	selector   labels.Selector
	namespaces []string
	// namespaceSelector is nil to add none.
	namespaceSelector labels.Selector
}

// parseSelector returns a selector that matches nothing for one that is missing or invalid.
func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func (c *clusterState) selects(query podQuery, r *podInfo) bool {
	if !query.selector.Matches(r.Labels) {
		return false
	}
	if slices.Contains(query.namespaces, r.Namespace) {
		return true
	}
	namespace := c.index.Namespaces[r.Namespace]
	if namespace == nil {
		namespace = labels.Set{corev1.LabelMetadataName: r.Namespace}
	}
	return query.namespaceSelector != nil && query.namespaceSelector.Matches(namespace)
}

// selected lists a query's pods. It looks only at those that have the rarest label it requires.
func (c *clusterState) selected(query podQuery) []*podInfo {
	requirements, selectable := query.selector.Requirements()
	if !selectable {
		return nil
	}
	namespace := metav1.NamespaceAll
	if len(query.namespaces) == 1 && query.namespaceSelector == nil {
		namespace = query.namespaces[0]
	}
	shortest := c.podsWithLabel("")[labelValue{namespace: namespace}]
	for _, requirement := range requirements {
		if operator := requirement.Operator(); operator != selection.Equals && operator != selection.In {
			continue
		}
		var having []*podInfo
		for value := range requirement.Values() {
			if pods := c.podsWithLabel(requirement.Key())[labelValue{namespace, value}]; having == nil {
				having = slices.Clip(pods)
			} else {
				having = append(having, pods...)
			}
		}
		if len(having) < len(shortest) {
			shortest = having
		}
	}
	return slices.DeleteFunc(slices.Clone(shortest), func(r *podInfo) bool { return !c.selects(query, r) })
}

// labelValue is a label's value in one namespace, or in all.
type labelValue struct{ namespace, value string }

// podsWithLabel indexes the pods that have a label. With an empty key, it indexes them all.
func (c *clusterState) podsWithLabel(key string) map[labelValue][]*podInfo {
	byValue := c.podsByLabel[key]
	if byValue != nil {
		return byValue
	}
	byValue = map[labelValue][]*podInfo{}
	for _, r := range c.pods {
		if value, has := r.Labels[key]; has || key == "" {
			for _, where := range []labelValue{{r.Namespace, value}, {metav1.NamespaceAll, value}} {
				byValue[where] = append(byValue[where], r)
			}
		}
	}
	c.podsByLabel[key] = byValue
	return byValue
}
