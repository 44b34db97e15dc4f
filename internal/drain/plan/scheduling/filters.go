package scheduling

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// filter is a check of a node that depends on where other pods are now.
type filter struct {
	kind report.Filter
	// topologyKey names the domains within which all nodes get the same answer.
	topologyKey string
	// id is equal for filters that give the same answer for a node that no estimate has changed.
	id     string
	passes func(*node) bool
}

type filters []filter

// filtersFor returns first those that hold for a whole node group, then those for each node.
func (c *clusterState) filtersFor(p *pendingPod) (perGroup, perNode filters) {
	for _, rule := range []func(*clusterState, *pendingPod) []filter{
		hostPorts,
		topologySpread,
		podAffinity,
		podAntiAffinity,
		existingPodsAntiAffinity,
	} {
		for _, found := range rule(c, p) {
			if c.spansNodes(found.topologyKey) {
				perGroup = append(perGroup, found)
			} else {
				perNode = append(perNode, found)
			}
		}
	}
	return perGroup, perNode
}

// firstFailed gives the first filter that the node fails, or zero.
func (list filters) firstFailed(n *node) report.Filter {
	for _, each := range list {
		if !each.passes(n) {
			return each.kind
		}
	}
	return ""
}

func hostPorts(_ *clusterState, p *pendingPod) []filter {
	var filters []filter
	for _, port := range p.Requirements.HostPorts {
		id := fmt.Sprint(port)
		filters = append(filters, filter{report.HostPortInUse, corev1.LabelHostname, id, func(n *node) bool {
			return !slices.ContainsFunc(n.current.withHostPorts, func(r *podInfo) bool {
				return slices.ContainsFunc(r.Requirements.HostPorts, func(used corev1.ContainerPort) bool {
					return portsConflict(port, used)
				})
			})
		}})
	}
	return filters
}

func portsConflict(a, b corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	first, second := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return a.HostPort == b.HostPort &&
		cmp.Or(a.Protocol, corev1.ProtocolTCP) == cmp.Or(b.Protocol, corev1.ProtocolTCP) &&
		(first == second || first == everyAddress || second == everyAddress)
}
