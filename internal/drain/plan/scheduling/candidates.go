package scheduling

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// pendingPod is a pod to be placed, with its requirements resolved against the cluster.
type pendingPod struct {
	*podInfo
	*candidates
	// requests include the pod's own slot.
	requests cluster.Resources
	// selectors limit it to the nodes with certain labels or names, and sources says where they come from.
	selectors []corev1.NodeSelector
	sources   []SelectorSource
	filters   filters
	// topologyKeys are those of its filters.
	topologyKeys []string
	// siblings counts its controller's pods by zone, and is nil if the scheduler does not spread those by default.
	siblings *domainCounts
	// templateNode is set if it bypasses the scheduler.
	templateNode string
	// unknown says what its placement also depends on, if we cannot see that.
	unknown string
}

func (e *Estimator) newPendingPod(pod *podInfo) *pendingPod {
	p := &pendingPod{podInfo: pod, siblings: e.siblingsByZone(pod)}
	p.requests = make(cluster.Resources, 0, len(p.Requests)+1)
	unmodelled := p.Unmodelled
	for _, amount := range p.Requests {
		if amount.Value > 0 {
			p.requests = append(p.requests, amount)
			// Dynamic resource allocation provides an extended resource that no node lists, if the pod got a node.
			if p.Node != "" && strings.Contains(string(amount.Name), "/") && !e.offered.Has(amount.Name) {
				unmodelled = cmp.Or(unmodelled, cluster.ResourceClaims)
			}
		}
	}
	p.requests.Add(corev1.ResourcePods, 1)

	// Topology spread goes by the pod's own selectors, and not by those of its volumes.
	p.addNodeAffinity()
	e.addFilters(p)
	for _, use := range p.Claims {
		if !use.Ephemeral {
			p.unknown = cmp.Or(p.unknown, p.addVolumeSelectors(e.index.Snapshot, use.Name))
		}
	}
	p.candidates = e.candidatesFor(p)

	if unmodelled != "" {
		p.unknown = cmp.Or(p.unknown, "it uses "+unmodelled+", which the estimate does not model")
	} else if p.SelectsNamespaces() && e.index.Namespaces == nil {
		p.unknown = cmp.Or(p.unknown, "its affinity selects namespaces, which could not be read")
	}
	return p
}

// require adds a selector that takes the nodes which match any of the terms.
func (p *pendingPod) require(source SelectorSource, terms ...corev1.NodeSelectorTerm) {
	p.selectors = append(p.selectors, corev1.NodeSelector{NodeSelectorTerms: terms})
	if !slices.Contains(p.sources, source) {
		p.sources = append(p.sources, source)
	}
}

func labelIn(key string, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values},
	}}
}

// addNodeAffinity includes the nodeSelector, as the scheduler's plugin of that name does.
func (p *pendingPod) addNodeAffinity() {
	for _, key := range slices.Sorted(maps.Keys(p.NodeSelector)) {
		p.require(PodNodeSelector, labelIn(key, p.NodeSelector[key]))
	}
	if p.NodeAffinity != nil {
		p.require(PodNodeAffinity, p.NodeAffinity.NodeSelectorTerms...)
	}
}

// addVolumeSelectors adds those of a claim's volume, or says why they are unknown.
func (p *pendingPod) addVolumeSelectors(snapshot *cluster.Snapshot, claimName string) (unknown string) {
	ref := cluster.KindClaim.Named(p.Namespace, claimName)
	claim, name := snapshot.Claims[ref], "its claim "+ref.Path()
	if claim.Object == nil {
		return name + whyNot(claim.Absent)
	}
	if claim.Object.Volume == "" {
		return name + " is not bound to a volume"
	}
	reading := snapshot.Volumes[cluster.KindVolume.Named("", claim.Object.Volume)]
	volume := reading.Object
	if volume == nil {
		return "the volume " + claim.Object.Volume + " of " + name + whyNot(reading.Absent)
	}
	if volume.NodeAffinity != nil {
		p.require(VolumeNodeAffinity, volume.NodeAffinity.NodeSelectorTerms...)
	}
	p.addZoneSelector(volume, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
	p.addZoneSelector(volume, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion)
	return ""
}

func whyNot(absent bool) string {
	if absent {
		return " is missing"
	}
	return " could not be read"
}

// addZoneSelector reads a label by which older provisioners tie a volume to its zones.
// Either spelling of the label serves, and a node that has neither is in every zone.
func (p *pendingPod) addZoneSelector(volume *cluster.Volume, key, oldKey string) {
	if value := cmp.Or(volume.Labels[key], volume.Labels[oldKey]); value != "" {
		zones := strings.Split(value, "__")
		neither := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: key, Operator: corev1.NodeSelectorOpDoesNotExist},
			{Key: oldKey, Operator: corev1.NodeSelectorOpDoesNotExist},
		}}
		p.require(VolumeZone, neither, labelIn(key, zones...), labelIn(oldKey, zones...))
	}
}

// matcher tests nodes against a selector. As in the scheduler, a term that cannot be parsed matches nothing.
func matcher(selector corev1.NodeSelector) func(*corev1.Node) bool {
	parsed := nodeaffinity.NewLazyErrorNodeSelector(&selector)
	return func(n *corev1.Node) bool {
		matches, _ := parsed.Match(n)
		return matches
	}
}

// tiedTo reports whether the pod's selectors take its node, but no new node of the same kind. That
// one would differ in its name, and in the labels that repeat the name.
func (p *pendingPod) tiedTo(home *node) bool {
	if home == nil {
		return false
	}
	twin := home.object.DeepCopy()
	twin.Name = "new-" + home.Name
	for key, value := range home.Labels {
		if value == home.Name || value == home.Labels[corev1.LabelHostname] {
			twin.Labels[key] = twin.Name
		}
	}
	return slices.ContainsFunc(p.selectors, func(selector corev1.NodeSelector) bool {
		takes := matcher(selector)
		return takes(home.object) && !takes(twin)
	})
}

// matching lists the nodes that match every selector, by name.
func (e *Estimator) matching(selectors []corev1.NodeSelector) []*node {
	nodes := e.nodes
	for _, selector := range selectors {
		var possible []*node
		for _, term := range selector.NodeSelectorTerms {
			ofTerm := e.nodes
			for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				if r.Operator == corev1.NodeSelectorOpIn {
					ofTerm = narrow(ofTerm, e.nodesBy(r.Key), r.Values)
				}
			}
			possible = append(possible, ofTerm...)
		}
		if len(possible) < len(nodes) {
			nodes = possible
		}
	}
	for _, selector := range selectors {
		takes := matcher(selector)
		nodes = lists.Filter(nodes, func(n *node) bool { return takes(n.object) })
	}
	return slices.Compact(lists.SortedBy(nodes, (*node).Path))
}

// nodesBy indexes the nodes by a label, or by the one field that a selector can name.
func (e *Estimator) nodesBy(key string) map[string][]*node {
	return e.nodesByLabel.Get(key, func() map[string][]*node {
		return byValue(e.nodes, func(n *node) (string, bool) {
			if key == metav1.ObjectNameField {
				return n.Name, true
			}
			return n.Labels.Lookup(key)
		})
	})
}

// spansNodes is false for the hostname, and for a label like it, which would make a group of every node.
func (e *Estimator) spansNodes(topologyKey string) bool {
	const manyDomains = 50
	return topologyKey != corev1.LabelHostname && len(e.nodesBy(topologyKey)) < max(manyDomains, len(e.nodes))
}

// candidates holds the nodes that match a pod's selectors.
type candidates struct {
	groups  []*domainGroup
	groupOf map[*node]*domainGroup
}

// domainGroup holds the candidates that share their zone and other such domains, so that a constraint
// on zones is checked once for all of them.
type domainGroup struct {
	nodes []*node
	// closed says why the pod cannot use these nodes whatever runs on them, and is zero if it can.
	closed   FilterKind
	rankings cluster.Cache[rankedBy, []rank]
	searches cluster.Cache[searchKey, *search]
}

func (e *Estimator) candidatesFor(p *pendingPod) *candidates {
	keys := slices.Clone(p.topologyKeys)
	for _, counts := range p.existingAffinity {
		keys = append(keys, counts.key)
	}
	slices.Sort(keys)
	keys = slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return !e.spansNodes(key) })
	id := nodesKey{strings.Join(keys, " "), encode(p.selectors), encode(p.Tolerations), true}
	return e.candidates.Get(id, func() *candidates {
		found := &candidates{groupOf: map[*node]*domainGroup{}}
		var groups cluster.Cache[string, *domainGroup]
		for _, n := range e.matching(p.selectors) {
			closed := p.whyClosed(n)
			domains := string(closed)
			for _, key := range keys {
				if domain, has := n.Labels[key]; has {
					domains += " " + key + "=" + domain
				}
			}
			group := groups.Get(domains, func() *domainGroup { return &domainGroup{closed: closed} })
			if group.nodes == nil {
				found.groups = append(found.groups, group)
			}
			group.nodes = append(group.nodes, n)
			found.groupOf[n] = group
		}
		return found
	})
}

func (p *pendingPod) whyClosed(n *node) FilterKind {
	switch {
	case !n.Ready():
		return NotReady
	case n.Cordoned && !p.ToleratesCordon():
		return MarkedUnschedulable
	case !p.ToleratesAll(n.Taints):
		return UntoleratedTaint
	default:
		return ""
	}
}
