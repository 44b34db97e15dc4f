package step

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodeState is one Task in progress.
type nodeState struct {
	Task
	started time.Time
	pods    map[types.UID]*podState
	// unclassified is set while the owners of a new pod are still being read.
	unclassified bool
	returns      map[cluster.Ref]*returnCount
	replacements map[cluster.Ref]*replacements
	findings     report.Findings
	// failure says why the node will not stay empty.
	failure  *report.Wait
	deferred []cluster.Ref
	// emptied is when the last pod left, and zero until then.
	emptied time.Time
	// waits are what the node waits for besides its pods.
	waits []*report.Wait

	// rank is the lowest among the pods that are still to go, and so says which may go now.
	rank int
	// detach is set while a volume of the pods before them is attached.
	detach *report.Wait

	// watched holds the workloads that the node has asked to watch. Its watches last as long as its task.
	watched                            sets.Set[cluster.Ref]
	watchesBudgets, watchesAttachments bool

	// These are what the last events said.
	announced []*report.Event
	progress  report.Event

	confirming bool
	// confirmation is the last fresh read. It is Outdated once it has been used, or the node has more to do.
	confirmation Result
}

// reconcileNode returns an outcome once the task has ended.
func (r *reconciler) reconcileNode(node *nodeState) (report.Outcome, string) {
	if node.OnlyWait {
		r.setWaits(node, r.unreadyWorkloads(node)...)
		r.announce(node)
		if len(node.waits) == 0 {
			return report.Drained, ""
		}
		return "", ""
	}
	current := r.Nodes[node.Node]
	if outcome, message := node.checkCordon(current); outcome != "" || !r.HasPodsOf(current.Ref()) {
		return outcome, message
	}
	r.observePods(node)
	pending := lists.Filter(node.sortedPods(), (*podState).pending)
	var refused []plan.Verdict
	for _, p := range pending {
		if p.Action == report.ActionRefuse {
			refused = append(refused, p.Verdict)
		}
	}
	if len(refused) > 0 {
		node.findings = append(node.findings, plan.Refusals(refused)...)
		return report.Refused, fmt.Sprintf("pod %s arrived or changed during the drain, and %s",
			refused[0].Path(), refused[0].ActionReason)
	}
	pending = lists.SortedBy(pending, (*podState).budgetRank)
	r.setRank(node, pending)
	for _, p := range pending {
		p.wait = r.withSince(r.tryRemove(p), p.wait)
	}
	r.setWaits(node, r.postDrainWaits(node, len(pending) == 0)...)
	r.announce(node)

	switch failed := r.failedPod(pending); {
	case failed != nil:
		return report.Failed, fmt.Sprintf("pod %s cannot be removed: %s", failed.Path(), failed.failure)
	case node.failure != nil:
		return report.Failed, node.failure.String()
	case len(pending) > 0 || node.unclassified || len(node.waits) > 0:
		node.confirmation.Answer = Outdated
		return "", ""
	default:
		return r.confirm(node)
	}
}

// checkCordon returns an outcome if the node is gone or schedulable.
func (n *nodeState) checkCordon(current *cluster.Node) (report.Outcome, string) {
	switch {
	case current == nil || current.UID != n.UID:
		return report.Gone, ""
	case !current.Cordoned:
		return report.Failed, "someone lifted its cordon during the drain"
	default:
		return "", ""
	}
}

func (n *nodeState) sortedPods() []*podState {
	return slices.SortedFunc(maps.Values(n.pods), func(a, b *podState) int { return a.Compare(b.Pod) })
}

// failedPod returns a pod that cannot leave, once all others that can have left.
func (r *reconciler) failedPod(pending []*podState) *podState {
	fatal := lists.Find(pending, func(p *podState) bool { return p.last.Answer == Fatal })
	moving := func(p *podState) bool { return p.failure == nil && r.inEvictionOrder(p) == nil }
	if fatal != nil || slices.ContainsFunc(pending, moving) {
		return fatal
	}
	return lists.Find(pending, func(p *podState) bool { return p.failure != nil })
}

// confirm ends the task on a fresh read, since the watches that say it is done may lag.
func (r *reconciler) confirm(node *nodeState) (report.Outcome, string) {
	result := node.confirmation
	node.confirmation.Answer = Outdated
	if result.Answer == Fatal {
		return report.Failed, result.Message
	}
	if result.Answer == Accepted {
		outcome, message := node.checkCordon(result.FreshNode)
		landed := lists.Find(result.FreshPods, func(pod *cluster.Pod) bool { return node.pods[pod.UID] == nil })
		if outcome != "" || landed == nil {
			return cmp.Or(outcome, report.Drained), message
		}
	}
	r.setWaits(node, report.WaitVerification.Routine())
	if !node.confirming && !r.before(node.NotBefore) && r.passed(result.at, firstRetry) {
		node.confirming = true
		r.Actions = append(r.Actions, Action{Verb: Confirm, Node: node.Node})
	}
	return "", ""
}

// otherPendingPod looks on all nodes for another pod that is still to leave.
func (r *reconciler) otherPendingPod(p *podState, test func(*podState) bool) *podState {
	for _, node := range r.tasks {
		for _, other := range node.pods {
			if other != p && other.pending() && other.failure == nil && test(other) {
				return other
			}
		}
	}
	return nil
}

// watchPods asks for a watch on a workload's pods, and returns a wait until they are listed.
func (r *reconciler) watchPods(node *nodeState, workload cluster.Ref) *report.Wait {
	node.watched.Insert(workload)
	if r.HasPodsOf(workload) {
		return nil
	}
	return report.WaitPodList.Routine(workload)
}
