package roll

import (
	"context"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// plan judges each node as leaving alone, and adds the findings that only a roll has.
func (r *roller) plan(ctx context.Context, nodes ...*cluster.Node) (drain.PlanResult, error) {
	planned, err := r.drainer.PlanEachAlone(ctx, r.request.Settings.DryRun, nodes...)
	for i, finding := range planned.Findings {
		// What only the old node can run is awaited in vain once it has been replaced.
		if r.request.ExpectReplacement && finding.Reason == report.PinnedToNode {
			planned.Findings[i].Severity = report.Stall
		}
	}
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

// findDowntimeBeside is findSharedDowntime for a node whose turn has come, and those in progress.
func (r *roller) findDowntimeBeside(ctx context.Context, node *cluster.Node) (report.Findings, error) {
	nodes, names := []*cluster.Node{node}, []string{node.Name}
	for name := range r.pool.inProgress {
		if other, _, _ := r.nodes.Get(name); other != nil && other.Mark.Roll != nil && other.Mark.Roll.Phase == marks.Draining {
			nodes, names = append(nodes, other), append(names, name)
		}
	}
	if r.drainer.Options.ZeroDowntime || len(nodes) == 1 {
		return nil, nil
	}
	planned, err := r.drainer.PlanEachAlone(ctx, r.request.Settings.DryRun, nodes...)
	if err != nil {
		return nil, err
	}
	return r.findSharedDowntime(planned, [][]string{names}), nil
}

// isTransientRefusal reports whether a refusal may be due to no more than nodes or pods that are
// out of service for the moment.
func (r *roller) isTransientRefusal(finding report.Finding) bool {
	passing := []report.Reason{report.Downtime, report.NoRoom, report.BudgetUnhealthy, report.BudgetNeedsRoom, report.BudgetNeverAllows, report.LastWebhookBackend}
	return finding.Fails(r.drainer.Options.FailOn) && slices.Contains(passing, finding.Reason)
}

func (r *roller) findHolds(node *cluster.Node) (findings report.Findings) {
	for _, hold := range node.Holds() {
		if !hold.ForRoll && hold.Reason != "" {
			finding := report.NewFinding(report.NodeHeld{Node: node.Name, Hold: hold}, report.ExcludeNode.Pass("--exclude", node.Name))
			findings = append(findings, r.drainer.Options.Accept.Apply(finding.OnNodes(node.Name)))
		}
	}
	return findings
}

// findOwnPod covers our own pod where a drain would leave it running, as with a DaemonSet's.
func (r *roller) findOwnPod(planned drain.PlanResult, node *cluster.Node) report.Findings {
	if !r.request.ExpectReboot && !r.request.ExpectReplacement {
		return nil
	}
	for _, verdict := range planned.Verdicts[node.Name] {
		if pod := verdict.Pod; verdict.Action == report.ActionSkip && r.drainer.Options.Self.Is(pod) {
			cause := report.OwnPod{Pod: pod.Ref(), ByReboot: r.request.ExpectReboot}
			return report.Findings{report.NewFinding(cause, report.OwnPodFixes(node.Name)...).OnPod(pod, cluster.Ref{})}
		}
	}
	return nil
}

// findControlPlanesDown foretells a wait for a control-plane node that no turn of this roll would end.
func (r *roller) findControlPlanesDown() (findings report.Findings) {
	waiting, down := r.pool.stalledControlPlanes()
	for _, trouble := range down {
		finding := report.NewFinding(report.ControlPlaneDown{Down: trouble}, report.RepairNode.Do()).OnNodes(waiting...)
		findings = append(findings, r.drainer.Options.Accept.Apply(finding))
	}
	return findings
}
