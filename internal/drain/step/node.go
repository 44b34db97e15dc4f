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
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodeState is one Task in progress.
type nodeState struct {
	task    Task
	started time.Time
	pods    map[types.UID]*podState
	// unclassified counts the pods whose owners are still being read.
	unclassified int
	returns      map[cluster.Ref]*returnCount
	findings     report.Findings
	// failure says why the node cannot be emptied, or will not stay empty.
	failure      *report.Wait
	deferred     []cluster.Ref
	replacements map[cluster.Ref]*replacements
	watches      nodeWatches
	order        evictionTier
	// emptied is when the last pod left, and zero until then.
	emptied time.Time
	// waits are what the node waits for besides its pods.
	waits []*report.Wait

	// These are what the last events said.
	announced   []report.Event
	done, total int

	confirming bool
	confirmAt  time.Time
	confirmed  *Result
}

func newNodeState(task Task, now time.Time) *nodeState {
	node := &nodeState{
		task: task, started: now, total: -1,
		pods: map[types.UID]*podState{}, returns: map[cluster.Ref]*returnCount{},
		replacements: map[cluster.Ref]*replacements{}, watches: nodeWatches{workloads: sets.New[cluster.Ref]()},
	}
	for _, verdict := range task.Planned {
		node.addPod(verdict, now)
	}
	return node
}

// reconcileNode returns an outcome once the task has ended.
func (r *reconciler) reconcileNode(node *nodeState) (report.Outcome, string) {
	if node.task.OnlyWait {
		node.setWaits(r.unreadyWorkloads(node), r.now)
		r.announce(node)
		if len(node.waits) == 0 {
			return report.Drained, ""
		}
		return "", ""
	}
	if outcome, message := node.checkCordon(r.index.Nodes[node.task.Node]); outcome != "" {
		return outcome, message
	}
	if !r.index.HasPodsOf(cluster.KindNode.Named("", node.task.Node)) {
		return "", ""
	}
	r.observePods(node)
	isRefused := func(pod *podState) bool { return pod.pending() && pod.verdict.Action == report.ActionRefuse }
	if refused := node.podsWhere(isRefused); len(refused) > 0 {
		return node.refuse(refused)
	}
	pending := node.podsWhere((*podState).pending)
	slices.SortStableFunc(pending, budgetOrder)
	node.order = r.currentTier(node, pending)
	for _, pod := range pending {
		pod.wait = withSince(r.tryRemove(node, pod), r.now, pod.wait)
	}
	node.setWaits(r.postDrainWaits(node, len(pending) == 0), r.now)
	r.announce(node)

	if failed := r.failedPod(node, pending); failed != nil {
		node.failure = failed.failure
		return report.Failed, fmt.Sprintf("pod %s cannot be removed: ", failed.verdict.Pod.Path())
	}
	if node.failure != nil {
		return report.Failed, ""
	}
	if len(pending) > 0 || node.unclassified > 0 || len(node.waits) > 0 {
		node.confirmed = nil
		return "", ""
	}
	return r.confirm(node)
}

// budgetOrder uses a budget first for the pods whose replacements will open it again.
func budgetOrder(a, b *podState) int {
	rank := func(pod *podState) int {
		switch {
		case !pod.verdict.Pod.Serving():
			return 0
		case pod.surge.stage == surged:
			return 1
		case pod.verdict.Replaced():
			return 2
		default:
			return 3
		}
	}
	return cmp.Compare(rank(a), rank(b))
}

// checkCordon returns an outcome if the node is gone or schedulable.
func (n *nodeState) checkCordon(current *cluster.Node) (report.Outcome, string) {
	switch {
	case current == nil || current.UID != n.task.UID:
		return report.Gone, ""
	case !current.Cordoned:
		return report.Failed, "someone lifted its cordon during the drain"
	default:
		return "", ""
	}
}

func (n *nodeState) podsWhere(test func(*podState) bool) []*podState {
	pods := slices.DeleteFunc(slices.Collect(maps.Values(n.pods)), func(pod *podState) bool { return !test(pod) })
	slices.SortFunc(pods, func(a, b *podState) int { return a.verdict.Pod.Compare(b.verdict.Pod) })
	return pods
}

func (n *nodeState) refuse(refused []*podState) (report.Outcome, string) {
	verdicts := make([]plan.Verdict, len(refused))
	for i, pod := range refused {
		verdicts[i] = pod.verdict
	}
	n.findings = append(n.findings, plan.Refusals(verdicts)...)
	n.failure = &report.Wait{Reason: report.WaitRefused, ActionReason: verdicts[0].ActionReason}
	return report.Refused, fmt.Sprintf("pod %s arrived or changed during the drain, and ", verdicts[0].Pod.Path())
}

// failedPod returns a pod that cannot leave, once all others that can have left.
func (r *reconciler) failedPod(node *nodeState, pending []*podState) *podState {
	if i := slices.IndexFunc(pending, func(pod *podState) bool { return pod.fatal }); i >= 0 {
		return pending[i]
	}
	i := slices.IndexFunc(pending, func(pod *podState) bool { return pod.failure != nil })
	moving := func(pod *podState) bool { return pod.failure == nil && r.orderWait(node, pod) == nil }
	if i < 0 || slices.ContainsFunc(pending, moving) {
		return nil
	}
	return pending[i]
}

// confirm ends the task on a fresh read, since the watches that say it is done may lag.
func (r *reconciler) confirm(node *nodeState) (report.Outcome, string) {
	if result := node.confirmed; result != nil && result.Answer != Outdated {
		node.confirmed = nil
		if result.Answer != Accepted {
			return report.Failed, result.Message
		}
		if outcome, message := node.checkCordon(result.FreshNode); outcome != "" {
			return outcome, message
		}
		if !slices.ContainsFunc(result.FreshPods, func(pod *cluster.Pod) bool { return node.pods[pod.UID] == nil }) {
			return report.Drained, ""
		}
	}
	node.setWaits([]*report.Wait{report.NewWait(report.WaitVerification).RoutineIf(true)}, r.now)
	if !node.confirming && !r.before(node.task.NotBefore) && !r.before(node.confirmAt) {
		node.confirming = true
		r.decision.Actions = append(r.decision.Actions, Action{Verb: Confirm, Node: node.task.Node})
	}
	return "", ""
}

func (n *nodeState) recordConfirmation(result Result, now time.Time) {
	n.confirming, n.confirmed, n.confirmAt = false, &result, now.Add(firstRetry)
}

func (n *nodeState) ending(outcome report.Outcome, message string, now time.Time) Ending {
	ending := Ending{
		Report: report.NodeReport{
			Name: n.task.Node, Outcome: outcome, Message: message,
			Seconds: report.SecondsOf(now.Sub(n.started)), Pods: []report.PodReport{},
		},
		Findings: n.findings,
		Failure:  n.failure,
		Deferred: n.deferred,
	}
	for _, pod := range n.podsWhere(func(*podState) bool { return true }) {
		result := pod.report()
		if outcome == report.Gone && pod.pending() {
			result.Outcome, result.Wait = report.PodUnconfirmed, nil
		}
		ending.Report.Pods = append(ending.Report.Pods, result)
		ending.Surged = ending.Surged || pod.surge.marked && pod.outcome != report.PodGone
	}
	if outcome.Unsuccessful() {
		ending.Report.Waits = n.waits
	}
	return ending
}

// otherPendingPod looks on all nodes for another pod that is still to leave.
func (r *reconciler) otherPendingPod(pod *podState, test func(*podState) bool) *podState {
	for _, node := range r.state.nodes {
		for _, other := range node.pods {
			if other != pod && other.pending() && other.failure == nil && test(other) {
				return other
			}
		}
	}
	return nil
}

// nodeWatches are the watches that a node has asked for. They last as long as its task.
type nodeWatches struct {
	workloads                   sets.Set[cluster.Ref]
	budgets, attachments, nodes bool
}

func (w nodeWatches) addTo(requests *cluster.WatchRequests) {
	requests.Workloads = append(requests.Workloads, w.workloads.UnsortedList()...)
	requests.Budgets = requests.Budgets || w.budgets
	requests.Attachments = requests.Attachments || w.attachments
	requests.Nodes = requests.Nodes || w.nodes
}

// watchPods asks for a watch on a workload's pods, and returns a wait until they are listed.
func (r *reconciler) watchPods(node *nodeState, workload cluster.Ref) *report.Wait {
	node.watches.workloads.Insert(workload)
	if r.index.HasPodsOf(workload) {
		return nil
	}
	return report.NewWait(report.WaitPodList, workload).RoutineIf(true)
}

// watchCover is watchPods, together with the nodes that decide which of those pods cover.
func (r *reconciler) watchCover(node *nodeState, workload cluster.Ref) *report.Wait {
	node.watches.nodes = true
	if wait := r.watchPods(node, workload); wait != nil || r.index.AllNodes != nil {
		return wait
	}
	return report.NewWait(report.WaitPodList, workload).RoutineIf(true)
}

// workloadWatched holds a pod until its workload is watched. Otherwise its replacement could not
// be told from the pods that were there before, and a short outage could go unseen.
func workloadWatched(r *reconciler, c *candidate) *report.Wait {
	if !r.options.Wait.Ready || !r.awaitsReplacement(c.pod) {
		return nil
	}
	if wait := r.watchPods(c.node, c.pod.verdict.Workload); !c.pod.overdue {
		return wait
	}
	return nil
}
