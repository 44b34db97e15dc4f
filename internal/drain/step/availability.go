package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// Two commands that each rely on a pod on the other's node must not evict at the same time. So
	// they take turns by the server's clock: one begins every turnInterval, and evictions start
	// only in its first turnLength. The rest is for slow requests and for clocks that differ.
	turnInterval = 5 * time.Second
	turnLength   = time.Second
	// RecheckLimit is how long after such a decision, or after a read that found the other
	// node uncordoned, the eviction may still be sent.
	RecheckLimit = 1500 * time.Millisecond
	// cordonMemory is how long a cordon that a fresh read has shown counts, whatever the watch says.
	cordonMemory = 15 * time.Second
)

// otherPods are the pods that could keep a workload up without a certain one.
type otherPods struct {
	// staying are on nodes that are open, which come first, or that only this command is draining.
	staying []*cluster.Pod
	// cordoned are on nodes that someone else may be draining.
	cordoned []*cluster.Pod
	// notYetAvailable counts those that lack only their minReadySeconds.
	notYetAvailable int
	// underMaintenance is a node with a ready pod that does not count, since the node may go down.
	underMaintenance cluster.Ref
}

func (o otherPods) available() int { return len(o.staying) + len(o.cordoned) }

// otherPods leaves out surged pods, or two of them could each replace the other, and pods whose
// eviction a webhook has denied, since their operator may be about to restart them.
func (r *reconciler) otherPods(task Task, pod *cluster.Pod, workload cluster.Ref) otherPods {
	// Budgets ignore minReadySeconds, so we keep it, and add the second that timestamps round off.
	minReady := r.index.Workload(workload).MinReady()
	var others otherPods
	for _, other := range r.index.PodsOf(workload) {
		switch node := r.cordonedNode(other.Node); {
		case other.UID == pod.UID || !other.Serving() || r.isSurged(other) || r.evicted(other) || r.denied(other):
		case node != nil && r.underMaintenance(node):
			others.underMaintenance = node.Ref()
		case minReady > 0 && r.beforeOnServer(other.ReadySince.Add(minReady+time.Second)):
			others.notYetAvailable++
		case r.drainsAlone(task, other.Node):
			others.staying = append(others.staying, other)
		case node != nil:
			others.cordoned = append(others.cordoned, other)
		default:
			others.staying = slices.Insert(others.staying, 0, other)
		}
	}
	return others
}

// cordonedNode returns nil for a node that is open.
func (r *reconciler) cordonedNode(name string) *cluster.Node {
	if node := r.index.CordonedNodes[name]; node != nil {
		return node
	}
	if read, known := r.state.disruptions.cordons[name]; known && r.before(read.at.Add(cordonMemory)) {
		return read.node
	}
	return nil
}

// underMaintenance reports whether a roll is running COMMAND on a cordoned node, or is about to.
func (r *reconciler) underMaintenance(node *cluster.Node) bool {
	roll := node.Mark.Roll
	if roll == nil || roll.Message != "" {
		return false
	}
	return roll.Phase == marks.CommandStarted || roll.Phase == marks.CommandSucceeded || roll.Phase == marks.Draining && r.state.drained.Has(node.UID)
}

// drainsAlone reports whether the evictions on a node are ours to order.
func (r *reconciler) drainsAlone(task Task, name string) bool {
	if node := r.cordonedNode(name); name != task.Node && node != nil && len(node.Mark.Drain.Holds()) > 1 {
		return false
	}
	return r.state.node(name) != nil || slices.Contains(task.Together, name)
}

// requireReplacement lets an eviction go ahead on a pod that stays. Its node is read once more as well. Every
// command cordons before it reads, so of two that rely on each other's pods, one sees the other's cordon.
func (r *reconciler) requireReplacement(c *candidate, replacement *cluster.Pod) {
	c.action.Replacement, c.action.RequireUncordoned = replacement, !r.drainsAlone(c.node.task, replacement.Node)
}

// evictInTimeSlot is the last resort: an eviction on a pod whose node someone else has cordoned. The
// order of the two nodes' names says whose turn it is, so no circle of commands can all be in turn.
func (r *reconciler) evictInTimeSlot(c *candidate, cordoned []*cluster.Pod) *report.Wait {
	turn := r.index.Taken.Truncate(turnInterval)
	ascending := turn.Equal(turn.Truncate(2 * turnInterval))
	i := slices.IndexFunc(cordoned, func(other *cluster.Pod) bool { return ascending == (c.node.task.Node < other.Node) })
	// The other command may have read this node just before its cordon, and have an eviction in flight.
	justCordoned := r.now.Sub(c.node.started) < turnInterval
	if i >= 0 && !justCordoned && r.index.Taken.Sub(turn) < turnLength {
		c.action.Replacement, c.action.NotAfter = cordoned[i], r.now.Add(RecheckLimit)
		return nil
	}
	r.before(r.now.Add(turn.Add(turnInterval).Sub(r.index.Taken)))
	return report.NewWait(report.WaitOtherDrain, c.pod.verdict.Workload, cluster.KindNode.Named("", cordoned[0].Node))
}

// stateOf returns nil for a pod that is not on a node in progress.
func (r *reconciler) stateOf(pod *cluster.Pod) *podState {
	if node := r.state.node(pod.Node); node != nil {
		return node.pods[pod.UID]
	}
	return nil
}

// isSurged trusts our own record over the snapshot, which may lag behind the patch.
func (r *reconciler) isSurged(pod *cluster.Pod) bool {
	if state := r.stateOf(pod); state != nil {
		return state.surge == surged
	}
	return pod.Surge != nil
}

func (r *reconciler) denied(pod *cluster.Pod) bool {
	state := r.stateOf(pod)
	return state != nil && state.last.Answer == Denied
}

// wanted caps a count of pods at what the pod's workload asks for. A Deployment that is deleted
// with --cascade=orphan wants none, but leaves a ReplicaSet that does.
func (r *reconciler) wanted(pod *cluster.Pod, workload cluster.Ref, pods int) int {
	wanted := r.index.Workload(workload).Wanted(pods)
	if wanted == 0 && pod.Owner != nil && pod.Owner.Is(cluster.KindReplicaSet) && !r.replicaSetRetired(pod) {
		return r.index.Workload(pod.Owner.Ref).Wanted(pods)
	}
	return wanted
}
