package roll

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// prepare judges and orders the nodes, and changes nothing. The Lease is read first, so that
// taking it later also proves that no other roll has been at the nodes since they were read.
func (r *roller) prepare(ctx, undoCtx context.Context) error {
	if r.request.Settings.DryRun.Active() {
		r.warnOfLease(ctx)
	} else if err := r.lease.waitUntilFree(ctx, r.announceWait); err != nil {
		return err
	}
	selected, view, err := r.selectNodes(ctx)
	if err != nil {
		return err
	}
	r.pool = newPool(r.request, selected, view.Nodes, r.replacements)
	r.drainer.CacheReads(undoCtx, len(r.pool.queue), view)
	planned, groups, err := r.planAll(ctx)
	if err != nil {
		return err
	}
	r.reportPlan(ctx, planned)
	r.skipFinished(selected)
	order := r.numberNodes(groups)
	if r.report.Outcome.Unsuccessful() {
		return nil
	}
	if err := r.pool.checkEarlierCordons(); err != nil {
		return drain.RefusedError{Cause: err}
	}
	if len(order) > 0 {
		moves := expectedMoves(groups, r.request.AvoidWaitingNodes)
		r.report.ExpectedMoves = &moves
		r.drainer.Listen(report.Event{Kind: report.RollPlanned, Nodes: order, Total: r.pool.limit, Moves: moves})
		r.warnOfLimits(view)
	}
	return nil
}

// selectNodes returns the nodes of the roll, and all nodes.
func (r *roller) selectNodes(ctx context.Context) ([]*cluster.Node, drain.NodeView, error) {
	last := r.lease.lastRun()
	if r.replacements = newReplacements(r.request, last); last != nil && !r.replacements.resumed() {
		for _, old := range last.Replacing {
			r.drainer.Warn("", "run %q still awaits a replacement for node %s; a roll under the same Lease forgets that", last.RunID, old.Name)
		}
	}
	selection := r.request.Nodes
	// The nodes that an earlier run has replaced are gone.
	selection.IgnoreNotFound = selection.IgnoreNotFound || r.replacements.resumed()
	selected, err := r.drainer.Select(ctx, selection)
	if err != nil {
		return nil, drain.NodeView{}, err
	}
	for _, node := range selected {
		r.drainer.Latest(node)
	}
	view, err := r.nodes.Sync(ctx)
	switch {
	case err != nil || !r.request.ExpectReplacement:
	case view.NamedOnly:
		err = errors.New("--expect-replacement needs the right to list nodes, to see the new ones")
	case !r.replacements.resumed():
		err = r.replacements.begin(ctx, r.drainer.Client, view.Nodes)
	}
	return selected, view, err
}

// planAll judges each node that is yet to be drained as leaving alone, since the others will
// be back by then, and orders the nodes.
func (r *roller) planAll(ctx context.Context) (planned drain.PlanResult, groups [][]member, err error) {
	var nodes []*cluster.Node
	for _, queued := range r.pool.queue {
		if !r.pool.commandHasSucceeded(queued) {
			nodes = append(nodes, r.pool.nodes[queued.name])
		}
	}
	resumed := slices.ContainsFunc(r.pool.queue, r.pool.halfDone)
	r.drainer.Options.RollUnderWay = resumed || len(r.pool.queue) < len(r.pool.selected)
	if planned, err = r.plan(ctx, nodes...); err != nil {
		return planned, nil, err
	}
	r.operation.NoteTolerations(planned)
	if err := r.readControlPlanes(ctx); err != nil {
		return planned, nil, err
	}
	r.pool.sort(podsToMove(planned))
	groups = r.pool.groups()
	drainedTogether := make([][]string, len(groups))
	for i, group := range groups {
		for _, m := range group {
			if !r.pool.commandHasSucceeded(m) {
				drainedTogether[i] = append(drainedTogether[i], m.name)
			}
		}
	}
	planned.Findings = slices.Concat(planned.Findings, r.findSharedDowntime(planned, drainedTogether), r.findControlPlanesDown())
	if resumed {
		planned.Findings = slices.DeleteFunc(planned.Findings, r.isTransientRefusal)
	}
	// What a later run finds may be an earlier one's doing, and nobody may be there to read it.
	if !r.drainer.Options.RollUnderWay {
		r.operation.SetReportedFindings(planned.Findings)
	}
	r.drainer.Options.RollUnderWay = true
	err = r.drainer.CheckRights(ctx, &planned, true)
	return planned, groups, err
}

// reportPlan starts the report, and tells the findings.
func (r *roller) reportPlan(ctx context.Context, planned drain.PlanResult) {
	if r.request.Settings.DryRun == kube.DryRunServer {
		r.report = r.dryRunOnServer(ctx, planned)
		return
	}
	r.drainer.Listen(report.Event{Kind: report.FindingsAdded, Findings: planned.Findings})
	if r.report = planned.Report(); r.report.Outcome == report.Refused {
		r.report = r.report.AsRefusal()
	}
}

// podsToMove counts, for each node, the pods that must leave it.
func podsToMove(planned drain.PlanResult) map[string]podCounts {
	counts := map[string]podCounts{}
	for node, verdicts := range planned.Verdicts {
		leaving := slices.DeleteFunc(slices.Clone(verdicts), func(v plan.Verdict) bool { return v.Action == report.ActionSkip || !v.Pod.Live() })
		count := podCounts{leaving: len(leaving)}
		for _, verdict := range leaving {
			if verdict.Action.Removes() && verdict.Replaced() {
				count.replaced++
			}
		}
		counts[node] = count
	}
	return counts
}

// skipFinished reports the selected nodes that have no turn.
func (r *roller) skipFinished(selected []*cluster.Node) {
	for _, node := range selected {
		switch {
		case r.replacements.hasGone(node.Name, r.pool.nodes):
			// It has the name of the node that it replaces, which still has a turn.
		case r.request.finished(node):
			r.counts.Done++
			r.record(report.NodeReport{Name: node.Name, Outcome: report.Skipped, Message: "already rolled by run " + r.request.RunID}, nil)
		case r.replacements.isNew(node):
			r.report.Update(report.NodeReport{Name: node.Name, Outcome: report.Skipped, Message: "it joined after the start of run " + r.request.RunID}, nil)
		}
	}
}

// numberNodes gives the queued nodes their places in the report, and returns them in that order.
func (r *roller) numberNodes(groups [][]member) []report.NodeReport {
	var order []report.NodeReport
	for i, group := range groups {
		for _, queued := range group {
			node := r.reportOf(queued.name)
			node.Order, node.Group, node.Zone = len(order)+1, i+1, queued.zone
			order = append(order, node)
			r.report.Update(node, nil)
		}
	}
	return order
}

// warnOfLimits says what the flags or the role keep the roll from doing.
func (r *roller) warnOfLimits(view drain.NodeView) {
	if r.request.MaxFailures >= r.pool.limit {
		r.drainer.Warn("", "a failed node counts as unavailable, so going on past --max-failures=%d takes --max-unavailable=%d",
			r.request.MaxFailures, r.request.MaxFailures+1)
	}
	if view.NamedOnly && slices.ContainsFunc(r.pool.queue, member.isControlPlane) {
		r.drainer.Warn("", "without the right to list nodes, the control-plane nodes that are not named are not checked")
	}
}
