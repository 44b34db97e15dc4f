package scheduling

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// pendingPod is a pod to be placed, with its requirements resolved against the cluster.
type pendingPod struct {
	*podInfo
	requests   []request
	selectors  []nodeSelector
	candidates *candidates
	spread     []spread
	// affinity counts the pods that it must run beside, and antiAffinity those that it must not.
	affinity, antiAffinity []*domainCounts
	// siblingsByZone counts its controller's pods, and is nil if the scheduler does not spread those by default.
	siblingsByZone *domainCounts
	// unknown says what its placement also depends on, if we cannot see that.
	unknown string
}

func (c *clusterState) newPendingPod(r *podInfo) *pendingPod {
	p := &pendingPod{podInfo: r, requests: c.resourceColumns.requestsOf(r.Pod)}
	own := podSelectors(r.Requirements)
	volumes, unread := volumeSelectors(c.index.Snapshot, r.Pod)
	p.spread, p.affinity, p.antiAffinity = c.spreadOf(r, own), c.affinityOf(r), c.antiAffinityOf(r)
	p.siblingsByZone = c.siblingsByZone(r)
	p.selectors = slices.Concat(own, volumes)
	p.candidates = c.candidatesFor(r.Requirements, p.selectors, c.groupKeys(p))

	if feature := cmp.Or(r.Requirements.Unmodelled, p.deviceClass()); feature != "" {
		p.unknown = "it uses " + feature + ", which the estimate does not model"
	} else if r.Requirements.SelectsNamespaces() && c.index.Namespaces == nil {
		p.unknown = "its affinity selects namespaces, which could not be read"
	}
	p.unknown = cmp.Or(unread, p.unknown)
	return p
}

// deviceClass spots an extended resource that dynamic resource allocation provides: no node
// lists it, and yet the pod was given a node.
func (p *pendingPod) deviceClass() string {
	unlisted := func(want request) bool { return want.column == 0 && strings.Contains(string(want.Name), "/") }
	if p.Node == "" || !slices.ContainsFunc(p.requests, unlisted) {
		return ""
	}
	return cluster.ResourceClaims
}

// tiedTo reports whether the pod's selectors take its node, but no new node of the same kind. That
// one would differ in its name, and in the labels that repeat the name.
func (p *pendingPod) tiedTo(home *node) bool {
	if home == nil {
		return false
	}
	twin := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(home.Labels), Name: "new-" + home.Name}}
	for key, value := range home.Labels {
		if value == home.Name || value == home.Labels[corev1.LabelHostname] {
			twin.Labels[key] = twin.Name
		}
	}
	return slices.ContainsFunc(p.selectors, func(r nodeSelector) bool {
		selector := nodeaffinity.NewLazyErrorNodeSelector(r.selector)
		takesHome, _ := selector.Match(home.object)
		takesTwin, _ := selector.Match(twin)
		return takesHome && !takesTwin
	})
}

// groupKeys lists the topology keys whose domains hold many nodes, such as zones.
func (c *clusterState) groupKeys(p *pendingPod) []string {
	var keys []string
	for _, s := range p.spread {
		keys = append(keys, s.domainCounts.key)
	}
	for _, t := range slices.Concat(p.affinity, p.antiAffinity, p.existingAffinity, p.existingAntiAffinity) {
		keys = append(keys, t.key)
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !c.spansNodes(key) })
}

// spansNodes is false for the hostname, and for a label like it, which would make a group of every node.
func (c *clusterState) spansNodes(topologyKey string) bool {
	const manyDomains = 50
	domains := len(c.nodesWithLabel(topologyKey))
	return topologyKey != corev1.LabelHostname && (domains < manyDomains || domains < len(c.nodes))
}

// dependsOnPods reports whether the moves of other pods could open a node to this one.
func (p *pendingPod) dependsOnPods() bool {
	return len(p.spread)+len(p.affinity)+len(p.antiAffinity)+len(p.existingAntiAffinity) > 0
}

// cacheKey identifies a set of requirements, so that pods which have the same share the work.
type cacheKey []byte

type message interface{ Marshal() ([]byte, error) }

func (f *cacheKey) addText(texts ...string) {
	for _, text := range texts {
		*f = append(binary.AppendUvarint(*f, uint64(len(text))), text...)
	}
}

func (f *cacheKey) addNumbers(numbers ...int64) {
	for _, number := range numbers {
		*f = binary.AppendVarint(*f, number)
	}
}

func (f *cacheKey) add(m message) {
	// API types always encode, and sort their maps as they do.
	encoded, _ := m.Marshal()
	*f = append(binary.AppendUvarint(*f, uint64(len(encoded))), encoded...)
}

func (f *cacheKey) addTolerations(tolerations []corev1.Toleration) {
	for _, t := range tolerations {
		f.addText("tolerates", t.Key, string(t.Operator), t.Value, string(t.Effect))
	}
}

// cached returns what the cache has for the key, and builds it the first time.
func cached[T candidates | spreadDomains | domainCounts | search](
	cache map[string]*T, id cacheKey, build func() *T,
) *T {
	value := cache[string(id)]
	if value == nil {
		value = build()
		cache[string(id)] = value
	}
	return value
}
