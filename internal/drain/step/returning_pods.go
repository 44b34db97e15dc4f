package step

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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
func (r *reconciler) limitReturns(p *podState) {
	if count := p.node.returns[p.Workload]; !p.Action.Removes() || count.returned <= returnsPerPod*count.original {
		return
	}
	how := fmt.Sprintf("came back to the node after each of %d evictions", returnsPerPod+1)
	p.failure = r.reportReturn(p, report.WaitReturnsToNode, how)
	if p.failure == nil {
		p.Verdict, p.outcome = p.With(report.ActionSkip, "keeps coming back, which is accepted"), report.PodUntouched
	}
}

// reportReturn records that a workload cannot be kept off the node, and stops waiting for it. It
// returns the failure, or nil if that is accepted.
func (r *reconciler) reportReturn(p *podState, reason report.WaitReason, how string) *report.Wait {
	finding := r.options.Accept.Apply(plan.Returns(r.Snapshot, p.Verdict, how))
	p.node.findings = append(p.node.findings, finding)
	count := p.node.returns[p.Workload]
	count.mayReturn, count.lastGone = false, nil
	if finding.Accepted {
		return nil
	}
	return reason.For(p.Workload).WithDetails(report.Sentence(finding.Fixes))
}

// unscheduledReplacements waits for the replacements that could be scheduled to the node again.
func (r *reconciler) unscheduledReplacements(node *nodeState) []*report.Wait {
	var waits []*report.Wait
	for _, workload := range cluster.SortedRefs(node.returns) {
		lastGone := node.returns[workload].lastGone
		if lastGone == nil || r.scheduledElsewhere(node, workload) {
			continue
		}
		if !r.passed(lastGone.ended, returnWindow) {
			waits = append(waits, report.WaitScheduling.Routine(workload))
		} else if workload.Is(cluster.KindJob) && r.TemplateNodeOf(lastGone.Pod) == node.Node {
			// A Job backs off for ten seconds or more before it replaces a pod.
			const how = "names the node in its template, and will come back"
			node.failure = cmp.Or(r.reportReturn(lastGone, report.WaitJobReturnsToNode, how), node.failure)
		}
	}
	return waits
}

func (r *reconciler) scheduledElsewhere(node *nodeState, workload cluster.Ref) bool {
	replicas, known := r.Workload(workload).Replicas()
	if !known || r.watchPods(node, workload) != nil {
		return false
	}
	elsewhere := func(pod *cluster.Pod) bool {
		return pod.Live() && pod.Node != "" && pod.Node != node.Node && !r.evicted(pod)
	}
	return lists.Count(r.PodsOf(workload), elsewhere) >= replicas
}
