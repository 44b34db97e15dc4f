package roll

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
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
	r.drainer.Reader.CacheReads(undoCtx, len(selected), view)
	etcd, err := r.etcdNodes(ctx)
	if err != nil {
		return err
	}
	r.pool = newPool(r.request, r.run, selected, view.Nodes, etcd)
	r.skipUnqueued(selected)
	if err := r.tryOnNode(ctx, r.request.If); err != nil {
		return err
	}
	r.askNodes(ctx)
	for _, program := range []Program{r.request.Command, r.request.Verify} {
		if err := r.tryOnNode(ctx, program); err != nil {
			return err
		}
	}
	planned, groups, err := r.planAll(ctx)
	if err != nil {
		return err
	}
	r.reportPlan(ctx, planned)
	r.report.RunID = r.run.id
	for _, result := range r.withoutTurn {
		if result.Outcome != report.Skipped || result.AlreadyRolled {
			r.count(result)
		}
		r.record(result, nil)
	}
	for _, node := range selected {
		result := r.reportOf(node.Name)
		result.Before = &node.NodeInfo
		r.report.Update(result, nil)
	}
	order := r.numberNodes(groups)
	if r.report.Outcome.Unsuccessful() || r.counts.Failed > r.request.MaxFailures {
		return nil
	}
	if err := r.pool.checkEarlierCordons(); err != nil {
		return drain.RefusedError{Cause: err}
	}
	if len(order) > 0 {
		moves := expectedMoves(groups, r.request.AvoidWaitingNodes == Yes)
		r.report.ExpectedMoves = &moves
		r.drainer.Listen(report.Event{Kind: report.RollPlanned, Nodes: order, Total: r.pool.limit, Moves: moves})
		r.warnOfLimits(view)
	}
	return nil
}

// selectNodes finds out which run this is, and returns its nodes, and all nodes.
func (r *roller) selectNodes(ctx context.Context) ([]*cluster.Node, drain.NodeView, error) {
	// The nodes that an earlier run has replaced are gone.
	lenient := r.request.Nodes
	lenient.IgnoreNotFound = true
	selected, err := r.drainer.Reader.Select(ctx, lenient)
	if err != nil {
		return nil, drain.NodeView{}, err
	}
	for _, node := range selected {
		r.drainer.Reader.Latest(node)
	}
	view, err := r.nodes.Sync(ctx)
	if err != nil {
		return nil, view, err
	} else if view.NamedOnly && r.request.ExpectReplacement == Yes {
		return nil, view, errors.New("--expect-replacement needs the right to list nodes, to see the new ones")
	}
	r.begin(selected, view.Nodes)
	for _, node := range view.Nodes {
		// The same selection has picked it before, and COMMAND may have changed its labels.
		picked := r.request.Nodes.Matches(node) || slices.Contains(r.request.Nodes.Exclude, node.Name)
		if r.run.derived && r.run.inProgress(node) && !r.run.isNew(node) && !picked {
			selected = append(selected, node)
		}
	}
	if err := r.checkSelection(ctx, selected, view.Nodes); err != nil {
		return nil, view, err
	}
	return selected, view, r.waitOutSecond(ctx, r.run.snapshot().NewestNode)
}

// begin settles the run, and what its flags leave open.
func (r *roller) begin(selected []*cluster.Node, all map[string]*cluster.Node) {
	r.run = newRun(r.request, r.lease.seen, all, r.drainer.Client.Now())
	if r.run.resumed {
		r.drainer.Listen(report.Event{Kind: report.RollResumed, Text: r.run.id})
	}
	if last := runOn(r.lease.seen); last.RunID != r.run.id {
		for _, old := range last.Replacing {
			if all[old.Name] == nil || last.Replacement == marks.ReplacementExpected {
				r.drainer.Warn("", "run %q still awaits a replacement for node %s; a roll under the same Lease forgets that",
					last.RunID, old.Name)
			}
		}
	}
	if r.run.snapshot().Replacement == marks.ReplacementExpected {
		r.request.ExpectReplacement = Yes
	}
	if r.request.AvoidWaitingNodes == Unstated && taintIsHarmless(selected, all) {
		r.request.AvoidWaitingNodes = Yes
	}
}

// checkSelection fails for a selection that picks nothing, or names a missing node, unless the run explains that.
func (r *roller) checkSelection(ctx context.Context, selected []*cluster.Node, all map[string]*cluster.Node) error {
	mark := r.run.snapshot()
	gone := sets.New(mark.Gone...)
	for _, old := range mark.Replacing {
		gone.Insert(old.Name)
	}
	for _, node := range all {
		gone.Insert(r.run.progressOf(node).Replaces)
	}
	strict := r.request.Nodes
	strict.Names = slices.DeleteFunc(slices.Clone(strict.Names), gone.Has)
	isMissing := func(name string) bool { return all[name] == nil }
	explained := len(mark.Replacing) > 0 || len(strict.Names) < len(r.request.Nodes.Names)
	if (len(selected) > 0 || explained) && !slices.ContainsFunc(strict.Names, isMissing) {
		return nil
	}
	_, err := r.drainer.Reader.Select(ctx, strict)
	return err
}

// planAll judges each node that is yet to be drained as leaving alone, since the others will
// be back by then, and orders the nodes.
func (r *roller) planAll(ctx context.Context) (planned drain.PlanResult, groups [][]member, err error) {
	if planned, err = r.plan(ctx, r.nodesToDrain()...); err != nil {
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
	planned.Findings = slices.Concat(planned.Findings, r.findSharedDowntime(planned, drainedTogether),
		r.findControlPlanesDown())
	planned.Findings = r.setAside(planned.Findings)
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
		leaving := slices.DeleteFunc(slices.Clone(verdicts), func(v plan.Verdict) bool {
			return v.Action == report.ActionSkip || !v.Pod.Live()
		})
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

// skipUnqueued notes why some of the selected nodes have no turn.
func (r *roller) skipUnqueued(selected []*cluster.Node) {
	for _, node := range selected {
		result := report.NodeReport{Name: node.Name, Outcome: report.Skipped}
		switch {
		case r.run.hasGone(node.Name, r.pool.nodes):
			// It has the name of the node that it replaces, which still has a turn.
			continue
		case r.run.finished(node):
			result.AlreadyRolled, result.Message = true, "already rolled by run "+r.run.id
		case r.run.isNew(node):
			result.Message = "it joined after the start of run " + r.run.id
		default:
			continue
		}
		r.withoutTurn = append(r.withoutTurn, result)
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
		r.drainer.Warn("",
			"without the right to list nodes, the control-plane nodes that are not named are not checked")
	}
}
