package scheduling

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodeSelector limits a pod to the nodes with certain labels or names.
type nodeSelector struct {
	source   report.NodeSelector
	selector *corev1.NodeSelector
}

func (f *cacheKey) addSelectors(selectors []nodeSelector) {
	for _, r := range selectors {
		f.addText(string(r.source))
		f.add(r.selector)
	}
}

func labelIn(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func podSelectors(requirements *cluster.Requirements) []nodeSelector {
	var selectors []nodeSelector
	if len(requirements.NodeSelector) > 0 {
		var term corev1.NodeSelectorTerm
		for key, value := range requirements.NodeSelector {
			term.MatchExpressions = append(term.MatchExpressions, labelIn(key, value))
		}
		slices.SortFunc(term.MatchExpressions, func(a, b corev1.NodeSelectorRequirement) int {
			return strings.Compare(a.Key, b.Key)
		})
		selectors = append(selectors, nodeSelector{
			report.PodNodeSelector, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		})
	}
	if requirements.NodeAffinity != nil {
		selectors = append(selectors, nodeSelector{report.PodNodeAffinity, requirements.NodeAffinity})
	}
	return selectors
}

// volumeSelectors also names the first claim or volume that it had to leave out.
func volumeSelectors(snapshot *cluster.Snapshot, pod *cluster.Pod) (selectors []nodeSelector, unknown string) {
	for _, use := range pod.Claims {
		if use.Ephemeral {
			continue
		}
		volume, trouble := volumeOf(snapshot, cluster.KindClaim.Named(pod.Namespace, use.Name))
		if unknown = cmp.Or(unknown, trouble); volume == nil {
			continue
		}
		if volume.NodeAffinity != nil {
			selectors = append(selectors, nodeSelector{report.VolumeNodeAffinity, volume.NodeAffinity})
		}
		selectors = append(selectors, zoneSelectors(volume)...)
	}
	return selectors, unknown
}

func volumeOf(snapshot *cluster.Snapshot, ref cluster.Ref) (found *cluster.Volume, unknown string) {
	name := "its claim " + ref.Path()
	claim := snapshot.Claims[ref]
	switch {
	case claim.Absent:
		return nil, name + " is missing"
	case claim.Object == nil:
		return nil, name + " could not be read"
	case claim.Object.Volume == "":
		return nil, name + " is not bound to a volume"
	}
	switch volume := snapshot.Volumes[cluster.KindVolume.Named("", claim.Object.Volume)]; {
	case volume.Absent:
		return nil, "the volume " + claim.Object.Volume + " of " + name + " is missing"
	case volume.Object == nil:
		return nil, "the volume " + claim.Object.Volume + " of " + name + " could not be read"
	default:
		return volume.Object, ""
	}
}

// zoneSelectors reads the labels by which older provisioners tie a volume to its zones.
// Either spelling of a label serves, and a node that has neither is in every zone.
func zoneSelectors(volume *cluster.Volume) []nodeSelector {
	var selectors []nodeSelector
	for _, spellings := range [][2]string{
		{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone},
		{corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion},
	} {
		value := cmp.Or(volume.Labels[spellings[0]], volume.Labels[spellings[1]])
		if value == "" {
			continue
		}
		terms := make([]corev1.NodeSelectorTerm, 1, 3)
		for _, key := range spellings {
			terms[0].MatchExpressions = append(terms[0].MatchExpressions, corev1.NodeSelectorRequirement{
				Key: key, Operator: corev1.NodeSelectorOpDoesNotExist,
			})
			terms = append(terms, corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{labelIn(key, strings.Split(value, "__")...)},
			})
		}
		selectors = append(selectors, nodeSelector{report.VolumeZone, &corev1.NodeSelector{NodeSelectorTerms: terms}})
	}
	return selectors
}

// matching lists the nodes that match every selector.
func (c *clusterState) matching(selectors []nodeSelector) []*node {
	nodes := c.nodes
	for _, r := range selectors {
		if short := c.possibleMatches(r.selector); len(short) < len(nodes) {
			nodes = short
		}
	}
	nodes = slices.Clone(nodes)
	for _, r := range selectors {
		selector := nodeaffinity.NewLazyErrorNodeSelector(r.selector)
		nodes = slices.DeleteFunc(nodes, func(n *node) bool {
			// As in the scheduler, a term that cannot be parsed matches nothing.
			matches, _ := selector.Match(n.object)
			return !matches
		})
	}
	slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(nodes)
}

// possibleMatches holds at least the selector's matches. Without it, thousands of local volumes
// would each be tried on thousands of nodes.
func (c *clusterState) possibleMatches(selector *corev1.NodeSelector) []*node {
	var nodes []*node
	for _, term := range selector.NodeSelectorTerms {
		shortest := c.nodes
		for i, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if requirement.Operator != corev1.NodeSelectorOpIn {
				continue
			}
			var named []*node
			for _, value := range requirement.Values {
				if i < len(term.MatchExpressions) {
					named = append(named, c.nodesWithLabel(requirement.Key)[value]...)
				} else if n := c.byName[value]; n != nil {
					named = append(named, n)
				}
			}
			if len(named) < len(shortest) {
				shortest = named
			}
		}
		nodes = append(nodes, shortest...)
	}
	return nodes
}

func (c *clusterState) nodesWithLabel(key string) map[string][]*node {
	byValue := c.nodesByLabel[key]
	if byValue == nil {
		byValue = map[string][]*node{}
		for _, n := range c.nodes {
			if value, has := n.Labels[key]; has {
				byValue[value] = append(byValue[value], n)
			}
		}
		c.nodesByLabel[key] = byValue
	}
	return byValue
}
