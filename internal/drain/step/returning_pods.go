package step

import (
	"fmt"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// returnsPerPod is how often a pod that comes back is evicted again.
	returnsPerPod = 3
	// returnWindow is how long a replacement that could come back gets to be scheduled.
	returnWindow = 3 * time.Second
)

// returnCount counts a workload's pods on a node: those that it had, and those that came back.
type returnCount struct {
	original, returned int
	evicted, mayReturn bool
	// lastGone is the latest pod to go whose replacement may come back.
	lastGone *podState
}

func (n *nodeState) countPod(workload cluster.Ref) {
	if n.returns[workload] == nil {
		n.returns[workload] = &returnCount{}
	}
	if count := n.returns[workload]; count.evicted {
		count.returned++
	} else {
		count.original++
	}
}

// limitReturns gives up on a new pod whose workload has come back too often.
func (r *reconciler) limitReturns(node *nodeState, pod *podState) {
	count := node.returns[pod.verdict.Workload]
	if !pod.verdict.Action.Removes() || count.returned <= returnsPerPod*count.original {
		return
	}
	if r.reportReturn(node, pod, fmt.Sprintf("came back to the node after each of %d evictions", returnsPerPod+1)) {
		pod.verdict = pod.verdict.With(report.ActionSkip, "keeps coming back, which is accepted")
		pod.outcome = report.PodUntouched
	} else {
		pod.failure = r.returnFailure(report.WaitReturnsToNode, pod)
	}
}

func (r *reconciler) returnFailure(reason report.WaitReason, pod *podState) *report.Wait {
	fixes := plan.Returns(r.index.Snapshot, pod.verdict, "").Fixes
	return &report.Wait{Reason: reason, Objects: []cluster.Ref{pod.verdict.Workload}, Fixes: fixes}
}

// reportReturn records that a workload cannot be kept off the node, and stops waiting for it.
func (r *reconciler) reportReturn(node *nodeState, pod *podState, how string) (accepted bool) {
	finding := r.options.Accept.Apply(plan.Returns(r.index.Snapshot, pod.verdict, how))
	node.findings = append(node.findings, finding)
	count := node.returns[pod.verdict.Workload]
	count.mayReturn, count.lastGone = false, nil
	return finding.Accepted
}

// unscheduledReplacements waits for the replacements that could be scheduled to the node again.
func (r *reconciler) unscheduledReplacements(node *nodeState) []*report.Wait {
	var waits []*report.Wait
	for _, workload := range sortedRefs(node.returns) {
		lastGone := node.returns[workload].lastGone
		if lastGone == nil || r.scheduledElsewhere(node, workload) {
			continue
		}
		owner := r.index.OwnerOf(lastGone.verdict.Pod)
		if r.before(lastGone.ended.Add(returnWindow)) {
			waits = append(waits, report.NewWait(report.WaitScheduling, workload).RoutineIf(true))
		} else if owner != nil && workload.Is(cluster.KindJob) && owner.TemplateNode == node.task.Node {
			// A Job backs off for ten seconds or more before it replaces a pod.
			if !r.reportReturn(node, lastGone, "names the node in its template, and will come back") {
				node.failure = r.returnFailure(report.WaitJobReturnsToNode, lastGone)
			}
		}
	}
	return waits
}

func (r *reconciler) scheduledElsewhere(node *nodeState, workload cluster.Ref) bool {
	replicas, known := r.index.Workload(workload).Replicas()
	if !known || r.watchPods(node, workload) != nil {
		return false
	}
	elsewhere := func(pod *cluster.Pod) bool {
		return pod.Live() && pod.Node != "" && pod.Node != node.task.Node && !r.evicted(pod)
	}
	return cluster.Count(r.index.PodsOf(workload), elsewhere) >= replicas
}
