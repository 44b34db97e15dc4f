package roll

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// prepare judges and orders the nodes, and changes nothing. The Lease is read first, so that
// taking it later also proves that no other roll has been at the nodes since they were read.
func (r *roller) prepare() error {
	steps := []func() error{r.awaitLease, r.selectNodes, r.checkOnNode, r.askNodes, r.tryPrograms, r.planAll}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// awaitLease only warns in a dry run, which needs no Lease.
func (r *roller) awaitLease() error {
	if !r.Settings.DryRun.Active() {
		return r.lease.waitUntilFree(r.ctx, r.announceWait)
	}
	if err := r.lease.read(r.ctx); r.ctx.Err() == nil && err != nil && !r.Client.Transient(err) {
		r.Warn("", "%v", err)
	} else if r.lease.remaining() > 0 {
		r.Warn("", "another roll is under way: %v", heldError{r.lease.seen})
	}
	return nil
}

// selectNodes finds out which run this is, and fills the pool.
func (r *roller) selectNodes() error {
	// The nodes that an earlier run has replaced are gone.
	lenient := r.Nodes
	lenient.IgnoreNotFound = true
	selected, err := r.Reader.Select(r.ctx, lenient)
	if err != nil {
		return err
	}
	for _, node := range selected {
		r.Reader.Latest(node)
	}
	view, err := r.nodeCache.Sync(r.ctx)
	if err != nil {
		return err
	}
	r.namedOnly = view.NamedOnly
	if r.namedOnly && r.ExpectReplacement == Yes {
		return errors.New("--expect-replacement needs the right to list nodes, to see the new ones")
	}
	r.begin(view.Nodes)
	if r.AvoidWaitingNodes == Unstated && taintIsHarmless(selected, view.Nodes) {
		r.AvoidWaitingNodes = Yes
	}
	for name, node := range view.Nodes {
		// The same selection has picked it before, and COMMAND may have changed its labels.
		picked := r.Nodes.Matches(node) || slices.Contains(r.Nodes.Exclude, name)
		if r.run.derived && r.run.inProgress(node) && !r.run.isNew(node) && !picked {
			selected = append(selected, node)
		}
	}
	if err := r.checkSelection(selected, view.Nodes); err != nil {
		return err
	}
	if err := r.waitOutSecond(r.ctx, r.run.mark().NewestNode); err != nil {
		return err
	}
	r.Reader.CacheReads(r.undoCtx, len(selected), view)
	pods, err := r.Reader.AllPods(r.ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if pod.MirrorDaemon().IsEtcd() {
			r.run.etcd.Insert(pod.Node)
		}
	}
	r.pool = newPool(r.Request, r.run, selected, view.Nodes)
	return nil
}

// begin starts the run, or goes on with it.
func (r *roller) begin(all nodeMap) {
	r.run = newRun(r.Request, r.lease.seen, all, r.Client.Now())
	if r.run.resumed {
		r.Listen(report.Event{Kind: report.RollResumed, Text: r.run.id})
	}
	last := runOn(r.lease.seen)
	for _, old := range last.Replacing {
		if last.RunID != r.run.id && (all[old.Name] == nil || last.Replacement == marks.ReplacementExpected) {
			r.Warn("", "run %q still awaits a replacement for node %s; a roll under the same Lease forgets that",
				last.RunID, old.Name)
		}
	}
	if r.run.mark().Replacement == marks.ReplacementExpected {
		r.ExpectReplacement = Yes
	}
}

// checkSelection fails for a selection that picks nothing, or names a missing node, unless the run explains that.
func (r *roller) checkSelection(selected []*cluster.Node, all nodeMap) error {
	gone := sets.New(r.run.mark().Gone...)
	for _, node := range all {
		gone.Insert(r.run.progressOf(node).Replaces)
	}
	strict := r.Nodes
	strict.Names = lists.Filter(strict.Names, func(name string) bool {
		return !gone.Has(name) && r.run.awaited(name) == nil
	})
	isMissing := func(name string) bool { return all[name] == nil }
	explained := len(r.run.mark().Replacing) > 0 || len(strict.Names) < len(r.Nodes.Names)
	if (len(selected) > 0 || explained) && !slices.ContainsFunc(strict.Names, isMissing) {
		return nil
	}
	_, err := r.Reader.Select(r.ctx, strict)
	return err
}

// planAll judges each node that is yet to be drained as leaving alone, since the others will
// be back by then, and orders the nodes.
func (r *roller) planAll() error {
	planned, err := r.plan(r.ctx, r.pool.nodesToDrain()...)
	if err != nil {
		return err
	}
	r.operation.NoteTolerations(planned)
	if err := r.readControlPlanes(); err != nil {
		return err
	}
	pods := podsToMove(planned)
	r.pool.sort(pods)
	groups := r.pool.groups()
	planned.Findings = r.setAside(
		slices.Concat(planned.Findings, r.findSharedDowntime(planned, groups), r.findControlPlanesDown()))
	if err := r.CheckRights(r.ctx, &planned, true); err != nil {
		return err
	}
	r.startReport(planned)
	order := r.numberNodes(groups)
	if r.report.Unsuccessful() || r.tooManyFailed() || len(order) == 0 {
		return nil
	}
	if err := r.pool.checkEarlierCordons(); err != nil {
		return drain.RefusedError{Cause: err}
	}
	moves := expectedMoves(groups, pods, r.AvoidWaitingNodes == Yes)
	r.report.ExpectedMoves = &moves
	r.Listen(report.Event{Kind: report.RollPlanned, Nodes: order, Total: r.pool.limit, Moves: moves})
	if r.MaxFailures >= r.pool.limit {
		r.Warn("", "a failed node counts as unavailable, so going on past --max-failures=%d takes --max-unavailable=%d",
			r.MaxFailures, r.MaxFailures+1)
	}
	if r.namedOnly && r.pool.controlPlaneQueued() {
		r.Warn("", "without the right to list nodes, the control-plane nodes that are not named are not checked")
	}
	return nil
}

// startReport tells the findings, and the results of the nodes that have no turn.
func (r *roller) startReport(planned drain.PlanResult) {
	if r.Settings.DryRun == kube.DryRunServer {
		// Each cordon and eviction is tried, but a line for every pod would bury the order.
		quiet := drain.New(r.Reader, func(event report.Event) {
			if event.Kind == report.FindingsAdded || event.Kind == report.Warned {
				r.Listen(event)
			}
		})
		r.report = quiet.DrainPlanned(r.ctx, drain.Request{Settings: r.Settings}, planned)
	} else {
		r.Listen.AnnounceFindings(planned.Findings...)
		r.report = planned.Report()
		if r.report.Outcome == report.Refused {
			r.report = r.report.AsRefusal()
		}
	}
	r.report.RunID = r.run.id
	for _, result := range r.pool.withoutTurn {
		r.record(result)
	}
	for name := range r.pool.selected {
		if node := r.pool.nodes[name]; node != nil {
			result := r.report.Node(name)
			result.Before = &node.NodeInfo
			r.report.Update(result)
		}
	}
}

// numberNodes gives the queued nodes their places in the report, and returns them in that order.
func (r *roller) numberNodes(groups [][]member) (order []report.NodeReport) {
	for i, group := range groups {
		for _, m := range group {
			node := r.report.Node(m.name)
			node.Order, node.Group, node.Zone = len(order)+1, i+1, m.zone
			order = append(order, node)
			r.report.Update(node)
		}
	}
	return order
}

// waitOutSecond returns once a new timestamp would differ from this one, since the server keeps
// only whole seconds.
func (s *shared) waitOutSecond(ctx context.Context, timestamp time.Time) error {
	return kube.Sleep(ctx, min(timestamp.Add(time.Second).Sub(s.Client.Now()), time.Second))
}
