package roll

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// plan judges each node as leaving alone, and adds the findings that only a roll has.
func (r *roller) plan(ctx context.Context, nodes ...*cluster.Node) (drain.PlanResult, error) {
	planned, err := r.drainer.PlanEachAlone(ctx, r.request.Settings.DryRun, r.replacesNodes(), nodes...)
	for _, node := range planned.Nodes {
		planned.Findings = append(planned.Findings, r.findHolds(node)...)
		planned.Findings = append(planned.Findings, r.findOwnPod(planned, node)...)
	}
	planned.Findings = planned.Findings.Merged()
	return planned, err
}

// findSharedDowntime finds the workloads whose last ready pods are on nodes that are drained at
// the same time. Under --zero-downtime the drains wait for each other instead.
func (r *roller) findSharedDowntime(planned drain.PlanResult, groups [][]string) report.Findings {
	groups = slices.DeleteFunc(groups, func(group []string) bool { return len(group) < 2 })
	if r.drainer.Options.ZeroDowntime || len(groups) == 0 {
		return nil
	}
	return slices.DeleteFunc(planned.InGroups(groups).Findings.Beyond(planned.Findings), func(finding report.Finding) bool {
		return finding.Reason != report.Downtime && finding.Reason != report.LastWebhookBackend
	})
}

func (r *roller) replacesNodes() bool { return r.run.replacesNodes(r.pool.nodes) }

// planTurn judges a node whose turn has come. If the first plan had to set findings aside, all the
// untouched nodes are judged again before the first of them.
func (r *roller) planTurn(ctx context.Context, m member, node *cluster.Node) (drain.PlanResult, error) {
	if r.unjudged && !r.pool.halfDone(m) {
		planned, err := r.plan(ctx, r.nodesToDrain()...)
		if err != nil || planned.Refusal() != nil {
			return planned, err
		}
		r.unjudged = false
	}
	return r.plan(ctx, node)
}

func (r *roller) nodesToDrain() (nodes []*cluster.Node) {
	for _, queued := range r.pool.queue {
		if !r.pool.commandHasSucceeded(queued) {
			nodes = append(nodes, r.pool.nodes[queued.name])
		}
	}
	return nodes
}

// setAside drops the refusals that may be due to no more than the nodes that an earlier run has left out
// of service, and the pods that they owe. To refuse for those would keep the nodes from ever coming back.
func (r *roller) setAside(findings report.Findings) report.Findings {
	if !slices.ContainsFunc(r.pool.queue, r.pool.halfDone) {
		return findings
	}
	owed, sameRun := sets.New[cluster.Ref](), false
	for _, queued := range r.pool.queue {
		if !queued.deleted && r.pool.halfDone(queued) {
			sameRun = sameRun || r.run.inProgress(r.pool.nodes[queued.name])
			owed = owed.Union(sets.KeySet(cluster.PostDrainWaitsIn(r.pool.nodes[queued.name].Mark.Drain).Ready))
		}
	}
	passing := []report.Reason{
		report.Downtime, report.NoRoom, report.BudgetUnhealthy, report.BudgetNeedsRoom, report.LastWebhookBackend,
	}
	kept := slices.DeleteFunc(slices.Clone(findings), func(finding report.Finding) bool {
		// An operator may close its budget while one of its pods is missing, or is being moved for this run.
		closed := finding.Reason == report.BudgetNeverAllows && (sameRun || owed.HasAny(finding.Objects...))
		return finding.Fails(r.drainer.Options.FailOn) && (closed || slices.Contains(passing, finding.Reason))
	})
	r.unjudged = len(kept) < len(findings)
	return kept
}

func (r *roller) findHolds(node *cluster.Node) (findings report.Findings) {
	for _, hold := range node.Holds() {
		if !hold.ForRoll && hold.Reason != "" {
			message := fmt.Sprintf("Node %s is held by %s; COMMAND would run on it, and it would stay cordoned",
				node.Name, hold)
			finding := report.NewFinding(report.HeldByOther, message, report.Exclude(node.Name))
			findings = append(findings, r.drainer.Options.Accept.Apply(finding.OnNodes(node.Name)))
		}
	}
	return findings
}

// findOwnPod covers our own pod where a drain would leave it running, as with a DaemonSet's.
func (r *roller) findOwnPod(planned drain.PlanResult, node *cluster.Node) report.Findings {
	if r.request.ExpectReboot == No && r.request.ExpectReplacement != Yes {
		return nil
	}
	for _, verdict := range planned.Verdicts[node.Name] {
		if pod := verdict.Pod; verdict.Action == report.ActionSkip && r.drainer.Options.Self.Is(pod) {
			fate := report.TextIf(r.request.ExpectReplacement != Yes, "the reboot ") + "would end halfway"
			return report.Findings{plan.OwnPod(pod, fate).OnPod(pod, cluster.Ref{})}
		}
	}
	return nil
}

// findControlPlanesDown foretells a wait for a control-plane node that no turn of this roll would end.
func (r *roller) findControlPlanesDown() (findings report.Findings) {
	waiting, down := r.pool.stalledControlPlanes()
	for _, trouble := range down {
		message := fmt.Sprintf("The control-plane node %s, and no healthy one starts while another is down", trouble)
		finding := report.NewFinding(report.NodeNotReady, message, report.Do("repair the node")).OnNodes(waiting...)
		findings = append(findings, r.drainer.Options.Accept.Apply(finding))
	}
	return findings
}
