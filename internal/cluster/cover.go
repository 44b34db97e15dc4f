package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Cover says whether a pod can keep its workload up in place of one that leaves.
type Cover int

const (
	// NoCover is a pod that does not serve, or that may go at any moment.
	NoCover Cover = iota
	// CoversInTurn is a pod on a node that one of our commands is draining. Two drains can rely on
	// each other's pods as long as they do not evict at the same time.
	CoversInTurn
	// Covers is a pod that serves, and is going to stay.
	Covers
)

// CoverOn judges the pod on its node. With a nil node, it judges the pod alone.
func (p *Pod) CoverOn(node *Node) Cover {
	switch {
	case !p.Serving(), p.Surge != nil, p.disruptionTarget, node != nil && slices.ContainsFunc(node.Taints, p.evictedBy):
		return NoCover
	case node == nil || node.Closed() == "":
		return Covers
	case !node.GoingDown() && node.beingDrained():
		return CoversInTurn
	default:
		return NoCover
	}
}

// evictedBy reports whether the taint has the pod deleted, at once or after its tolerationSeconds.
func (p *Pod) evictedBy(taint corev1.Taint) bool {
	if taint.Effect != corev1.TaintEffectNoExecute {
		return false
	}
	lasts := func(toleration corev1.Toleration) bool { return toleration.TolerationSeconds == nil }
	lasting := Requirements{Tolerations: lists.Filter(p.Tolerations, lasts)}
	return !lasting.Tolerates(&taint)
}

// CoveringPods counts the pods of a workload that cover, as far as they have been read.
func (x *Index) CoveringPods(workload Ref) int {
	return x.covering.Get(workload, func() int { return lists.Count(x.PodsOf(workload), x.Covers) })
}

// Covers reports whether the pod covers on its node in the snapshot, at least in turn.
func (s *Snapshot) Covers(pod *Pod) bool { return pod.CoverOn(s.Nodes[pod.Node]) != NoCover }

// Closed says why the node's pods cannot be relied on to stay, as in "cordoned". It is empty if they can.
func (n *Node) Closed() string {
	if reason := n.whyDown(); reason != "" || !n.Cordoned {
		return reason
	}
	return "cordoned"
}

// GoingDown reports whether the node's pods may end whatever a drain does. The node may be nil.
func (n *Node) GoingDown() bool { return n != nil && n.whyDown() != "" }

func (n *Node) whyDown() string {
	switch {
	case n.InRollPhase(marks.PhaseCommand, marks.PhaseReady):
		return "being rolled"
	case !n.Ready():
		return "not Ready"
	case n.markedForRemoval():
		return "marked for removal"
	default:
		return ""
	}
}

// InRollPhase reports whether a roll has the node cordoned in one of these phases, and has not failed it.
func (n *Node) InRollPhase(phases ...marks.Phase) bool {
	roll := n.Mark.Roll
	return n.Cordoned && roll != nil && roll.Message == "" && slices.Contains(phases, roll.Phase)
}

func (n *Node) beingDrained() bool {
	return n.InRollPhase(marks.PhaseDrain) || n.Mark.Drain != nil && len(n.Mark.Drain.Ready) > 0
}

const scaleDownTaint = "ToBeDeletedByClusterAutoscaler"

// ScalingDown reports whether the cluster autoscaler is removing the node. Unlike a node that is marked for
// removal for any other cause, such as a spot instance's end, it is not missed.
func (n *Node) ScalingDown() bool { return n.HasTaint(scaleDownTaint) }

func (n *Node) markedForRemoval() bool {
	return n.Terminating || n.HasTaint(
		corev1.TaintNodeOutOfService,
		"node.cloudprovider.kubernetes.io/shutdown",
		scaleDownTaint,
		"karpenter.sh/disrupted",
		"karpenter.sh/disruption", // before Karpenter 1.0
		"cloud.google.com/impending-node-termination",
		"aws-node-termination-handler/spot-itn",
		"aws-node-termination-handler/scheduled-maintenance",
		"aws-node-termination-handler/asg-lifecycle-termination",
	)
}
