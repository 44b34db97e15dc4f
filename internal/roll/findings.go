package roll

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// plan judges each node as leaving alone, and adds the findings that only a roll has.
func (r *roller) plan(ctx context.Context, nodes ...*cluster.Node) (drain.PlanResult, error) {
	planned, err := r.PlanEachAlone(ctx, r.Settings.DryRun, r.run.replacesNodes(r.pool.nodes),
		r.spentBudgets(), nodes...)
	for _, node := range planned.Nodes {
		planned.Findings = append(planned.Findings, r.findHolds(node)...)
		planned.Findings = append(planned.Findings, r.findOwnPod(planned.Verdicts[node.Name])...)
	}
	planned.Findings = planned.Findings.Merged()
	return planned, err
}

// spentBudgets accepts an unhealthy budget over a workload that the roll is moving off another node just now.
// That budget recovers with the other drain, so the next node may as well wait for it in its own.
func (r *roller) spentBudgets() (accept report.Acceptances) {
	for _, m := range r.pool.inProgress {
		if node := r.pool.nodes[m.name]; r.run.progressOf(node).Phase == marks.PhaseDrain {
			for workload := range node.PostDrainWaits().Ready {
				accept = append(accept, report.Acceptance{
					Reason: report.BudgetUnhealthy, Namespace: workload.Namespace, Name: workload.Name,
				})
			}
		}
	}
	return accept
}

// planTurn judges a node whose turn has come. If the first plan had to set findings aside, all the
// untouched nodes are judged again before the first of them.
func (r *roller) planTurn(t *turn) (drain.PlanResult, error) {
	if r.unjudged && r.pool.untouched(t.member) {
		planned, err := r.plan(t.ctx, r.pool.nodesToDrain()...)
		if err != nil || planned.Refusal() != nil {
			return planned, err
		}
		r.unjudged = false
	}
	return r.plan(t.ctx, t.node)
}

// setAside drops the refusals that may be due to no more than the nodes that an earlier run has left out
// of service, and the pods that they owe. To refuse for those would keep the nodes from ever coming back.
func (r *roller) setAside(findings report.Findings) report.Findings {
	if !slices.ContainsFunc(r.pool.queue, r.pool.halfDone) {
		return findings
	}
	halfDone, owed := r.pool.queuedNodes(r.pool.halfDone), sets.New[cluster.Ref]()
	for _, node := range halfDone {
		owed = owed.Union(sets.KeySet(cluster.PostDrainWaitsIn(node.Mark.Drain).Ready))
	}
	passing := sets.New(
		report.Downtime, report.NoRoom, report.BudgetUnhealthy, report.BudgetNeedsRoom, report.LastWebhookBackend)
	if slices.ContainsFunc(halfDone, r.run.inProgress) || len(r.run.mark().Replacing) > 0 {
		// This run has passed its plan before. Now an operator may be moving a pod for it, or lack the room
		// to, and a node that is gone makes the others count as replaced, although it may register again.
		passing.Insert(report.BudgetNeverAllows, report.EvictionDenied, report.PinnedToNode)
	}
	kept := lists.Filter(findings, func(finding report.Finding) bool {
		// An operator may close its budget while one of its pods is missing.
		closed := finding.Reason == report.BudgetNeverAllows && owed.HasAny(finding.Objects...)
		return !finding.Fails(r.Options.FailOn) || !closed && !passing.Has(finding.Reason)
	})
	r.unjudged = len(kept) < len(findings)
	return kept
}

// findSharedDowntime finds the workloads whose last ready pods are on nodes that are drained at
// the same time. Under --zero-downtime the drains wait for each other instead.
func (r *roller) findSharedDowntime(planned drain.PlanResult, groups [][]member) report.Findings {
	var together [][]string
	for _, group := range groups {
		if drained := lists.Filter(group, r.pool.needsDrain); len(drained) > 1 {
			together = append(together, namesOf(drained))
		}
	}
	if r.Options.ZeroDowntime || together == nil {
		return nil
	}
	added := planned.InGroups(together).Findings.Beyond(planned.Findings)
	return lists.Filter(added, func(finding report.Finding) bool {
		return finding.Reason == report.Downtime || finding.Reason == report.LastWebhookBackend
	})
}

func (r *roller) findHolds(node *cluster.Node) (findings report.Findings) {
	for _, hold := range node.Holds() {
		if !hold.ForRoll && hold.Reason != "" {
			message := fmt.Sprintf("Node %s is held by %s; COMMAND would run on it, and it would stay cordoned",
				node.Name, hold)
			finding := report.NewFinding(report.HeldByOther, message, report.Exclude(node.Name))
			findings = append(findings, r.Options.Accept.Apply(finding.OnNodes(node.Name)))
		}
	}
	return findings
}

// findOwnPod covers our own pod where a drain would leave it running, as with a DaemonSet's.
func (r *roller) findOwnPod(verdicts []plan.Verdict) report.Findings {
	goesDown := r.ExpectReboot != No || r.ExpectReplacement == Yes
	for _, verdict := range verdicts {
		if pod := verdict.Pod; goesDown && verdict.Action == report.ActionSkip && r.Options.Self.Is(pod) {
			fate := report.TextIf(r.ExpectReplacement != Yes, "the reboot ") + "would end halfway"
			return report.Findings{plan.OwnPod(pod, fate).OnPod(pod)}
		}
	}
	return nil
}

// findControlPlanesDown foretells a wait for a control-plane node that no turn of this roll would end.
func (r *roller) findControlPlanesDown() (findings report.Findings) {
	_, left := r.pool.simulate()
	waiting := namesOf(lists.Filter(left.queue, member.isControlPlane))
	for _, trouble := range left.controlPlanesInTheWay().sentences() {
		message := fmt.Sprintf("The control-plane node %s, and no healthy one starts while another is down", trouble)
		finding := report.NewFinding(report.NodeNotReady, message, report.Do("repair the node"))
		findings = append(findings, r.Options.Accept.Apply(finding.OnNodes(waiting...)))
	}
	return findings
}
