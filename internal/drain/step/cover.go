package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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
	// node open, the eviction may still be sent.
	RecheckLimit = 1500 * time.Millisecond
	// closedMemory is how long a node counts as closed after a fresh read, whatever the watch says.
	closedMemory = 15 * time.Second
)

// otherPods are the pods that could keep a workload up without a certain one.
type otherPods struct {
	// covering are on nodes that are open, which come first, or that only this command is draining.
	covering []*cluster.Pod
	// inTurn are on nodes that another command is draining.
	inTurn []*cluster.Pod
	// available counts these, and the available pods that do not cover. closed is the node of such a pod.
	available int
	closed    *cluster.Node
	// notYetAvailable counts those that lack only their minReadySeconds.
	notYetAvailable int
}

// otherPods adds to cluster.Cover what only this command knows: the pods that it has surged or
// evicted, and those whose eviction a webhook has denied, since their operator may restart them.
func (r *reconciler) otherPods(task *nodeState, pod *cluster.Pod) (others otherPods) {
	workload := r.WorkloadOf(pod)
	// Budgets ignore minReadySeconds, so we keep it, and add the second that timestamps round off.
	minReady := r.Workload(workload).Spec().MinReady
	for _, other := range r.PodsOf(workload) {
		if other.UID == pod.UID || other.CoverOn(nil) == cluster.NoCover || r.leaves(other) {
			continue
		}
		if minReady > 0 && r.beforeOnServer(other.ReadySince.Add(minReady+time.Second)) {
			others.notYetAvailable++
			continue
		}
		others.available++
		node := r.nodeNamed(other.Node)
		switch cover := other.CoverOn(node); {
		// Of two nodes that we drain, one that is about to be removed does not wait for its turn.
		case r.drainsAlone(task, other.Node) && (!node.GoingDown() || r.nodeNamed(pod.Node).GoingDown()):
			others.covering = append(others.covering, other)
		case cover == cluster.Covers:
			others.covering = slices.Insert(others.covering, 0, other)
		case cover == cluster.CoversInTurn && !r.awaitsCommand(node):
			others.inTurn = append(others.inTurn, other)
		default:
			others.closed = node
		}
	}
	return others
}

// leaves goes by our own record, since the snapshot may lag behind it.
func (r *reconciler) leaves(pod *cluster.Pod) bool {
	if node := r.task(pod.Node); node != nil {
		if p := node.pods[pod.UID]; p != nil && (p.surge.active || p.last.Answer == Denied) {
			return true
		}
	}
	return r.evicted(pod)
}

// nodeNamed returns nil for a node of which nothing is known.
func (r *reconciler) nodeNamed(name string) *cluster.Node {
	node := r.AllNodes[name]
	if node == nil && len(r.AllNodes) > 0 {
		return &cluster.Node{Name: name, Terminating: true}
	}
	if read := r.closed[name]; (node == nil || node.Closed() == "") && !r.passed(read.at, closedMemory) {
		return read.FreshNode
	}
	return node
}

// awaitsCommand reports whether our own roll has emptied the node, and so is about to take it down.
func (r *reconciler) awaitsCommand(node *cluster.Node) bool {
	return node.InRollPhase(marks.PhaseDrain) && r.drained[node.UID]
}

// rollReturnsRoom reports whether a roll has a node out that it will soon open again.
func (r *reconciler) rollReturnsRoom() bool {
	for _, node := range r.AllNodes {
		if r.awaitsCommand(node) || node.InRollPhase(marks.PhaseCommand, marks.PhaseReady) {
			return true
		}
	}
	return false
}

// drainsAlone reports whether the evictions on a node are ours to order.
func (r *reconciler) drainsAlone(task *nodeState, name string) bool {
	if node := r.nodeNamed(name); name != task.Node && node != nil && len(node.Mark.Drain.Holds()) > 1 {
		return false
	}
	return r.task(name) != nil || slices.Contains(task.Together, name)
}

// relyOn lets an eviction go ahead on pods that cover. One of them is read once more, with its node,
// unless several cover and a Risk may be taken. Every command cordons before it reads, so of two
// that rely on each other's pods, one sees the other's cordon.
func (r *reconciler) relyOn(p *podState, covering []*cluster.Pod) {
	p.keptSince = time.Time{}
	if len(covering) == 1 || r.options.ZeroDowntime {
		p.request.Recheck = covering[0]
		p.request.RequireOpen = !r.drainsAlone(p.node, covering[0].Node)
	}
}

// evictInTurn is the last resort: an eviction on a pod that another command is to evict. The order of
// the two nodes' names says whose turn it is, so no circle of commands can all be in turn.
func (r *reconciler) evictInTurn(p *podState, others []*cluster.Pod) *report.Wait {
	turn := r.Taken.Truncate(turnInterval)
	ascending := turn.Equal(turn.Truncate(2 * turnInterval))
	cover := lists.Find(others, func(other *cluster.Pod) bool { return ascending == (p.node.Node < other.Node) })
	// The other command may have read this node just before its cordon, and have an eviction in flight.
	justCordoned := r.now.Sub(p.node.started) < turnInterval
	if cover != nil && !justCordoned && r.Taken.Sub(turn) < turnLength {
		p.request.Recheck, p.request.NotAfter = cover, r.now.Add(RecheckLimit)
		return nil
	}
	r.before(r.now.Add(turn.Add(turnInterval).Sub(r.Taken)))
	return report.WaitOtherDrain.For(p.Workload, cluster.NodeRef(others[0].Node))
}

// wanted caps a count of pods at what the pod's workload asks for. A Deployment that is deleted
// with --cascade=orphan wants none, but leaves a ReplicaSet that does.
func (r *reconciler) wanted(pod *cluster.Pod, pods int) int {
	wanted := r.Workload(r.WorkloadOf(pod)).Wanted(pods)
	if wanted == 0 && pod.Owner != nil && pod.Owner.Is(cluster.KindReplicaSet) && !r.deletedIfGivenBack(pod) {
		return r.Workload(pod.Owner.Ref).Wanted(pods)
	}
	return wanted
}
