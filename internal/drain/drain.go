package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Request is what one drain command is asked to do.
type Request struct {
	Nodes    Selection
	Parallel int
	Settings Settings
}

// Drain plans for the nodes, cordons them all, and empties them.
func (d *Drainer) Drain(ctx context.Context, request Request) report.Report {
	dryRun := request.Settings.DryRun
	// Both answers are kept, so that the cordon need not wait for them.
	go d.WhoAmI(ctx)
	go d.denied(ctx, rightTo(step.Evict), cluster.Ref{})
	planned, err := d.Planner().selectAndPlan(ctx, request.Nodes, d.depth(dryRun), plan.Together)
	if err == nil {
		err = d.CheckRights(ctx, &planned, dryRun == kube.DryRunClient)
	}
	if err != nil {
		return FailureReport(ctx, err)
	}
	return d.DrainPlanned(ctx, request, planned)
}

// DrainPlanned is Drain for nodes that have been selected and planned for.
func (d *Drainer) DrainPlanned(ctx context.Context, request Request, first PlanResult) report.Report {
	d.Listen(report.Event{Kind: report.FindingsAdded, Findings: first.Findings})
	if first.Refusal() != nil {
		return first.Report().AsRefusal()
	}
	o := d.NewOperation(ctx, request.Settings)
	defer o.Close()
	planned, err := o.Cordon(ctx, first, func(*NodeState) {})
	d.Listen(report.Event{Kind: report.FindingsAdded, Findings: planned.Findings.Beyond(first.Findings)})

	result, remaining := planned.Report(), namesOf(planned.Nodes)
	for _, node := range first.Nodes {
		if !slices.Contains(remaining, node.Name) {
			result.Update(report.NodeReport{Name: node.Name, Outcome: report.Gone}, nil)
		}
	}
	switch {
	case IsRefused(err):
		return result.AsRefusal()
	case apierrors.IsForbidden(err):
		return d.refuse(result, cordonForbidden(result.NodeNames(), err))
	case err != nil:
		result.EndAll(FailureOutcome(ctx), err.Error())
		o.noteCordons(result.Nodes)
	case request.Settings.DryRun.Active():
		return o.dryRunEvictions(ctx, planned, result)
	default:
		(&evictions{operation: o, planned: planned, result: &result}).run(ctx, request.Parallel)
		o.conclude(ctx, &result)
	}
	return result
}

// refuse ends a command that has changed nothing, because of findings that the plan lacked.
func (d *Drainer) refuse(result report.Report, findings ...report.Finding) report.Report {
	added := report.Findings(findings).Merged()
	d.Listen(report.Event{Kind: report.FindingsAdded, Findings: added})
	result.Findings = append(result.Findings, added...).Merged()
	result.EndAll(report.Refused, added.Failing(d.Options.FailOn).Summary())
	return result.AsRefusal()
}

// noteCordons reads which nodes a failed cordon has left cordoned. The read is not worth a wait.
func (o *Operation) noteCordons(nodes []report.NodeReport) {
	ctx, cancel := context.WithTimeout(o.undoCtx, time.Second)
	defer cancel()
	inParallel(nodes, func(i int, result report.NodeReport) error {
		node, err := o.drainer.Reader.Node(ctx, result.Name)
		nodes[i].Cordoned = node != nil && node.Cordoned
		return err
	})
}

// conclude gives an outcome to the nodes that were never started, and to the command.
func (o *Operation) conclude(ctx context.Context, result *report.Report) {
	undoCtx, cancel := o.UndoContext()
	defer cancel()
	inParallel(result.Nodes, func(i int, _ report.NodeReport) error {
		node := &result.Nodes[i]
		if node.Outcome == report.Planned {
			node.Outcome, node.Message = report.Skipped, "its turn never came, since another node was refused"
			if ctx.Err() != nil {
				node.Outcome, node.Message = FailureOutcome(ctx), fmt.Sprintf("%v before its turn", context.Cause(ctx))
			}
		}
		if err := o.endDrain(undoCtx, node); err != nil {
			o.drainer.Warn("", "%v", err)
		}
		return nil
	})
	result.Workloads = o.Workloads()
	result.Conclude(report.Drained)
}

// endDrain takes off a node what is there only for the length of a drain, and notes whether it
// is left cordoned.
func (o *Operation) endDrain(ctx context.Context, result *report.NodeReport) (err error) {
	cordon, _ := o.cordonOf(result.Name)
	added := cordon.state.Mark.Added
	result.Cordoned = result.Outcome != report.Gone
	var node *cluster.Node
	switch {
	case result.Outcome == report.Gone:
	case result.Outcome != report.Drained && o.settings.UncordonOnFailure:
		node, err = o.UndoCordon(ctx, result.Name)
	case slices.ContainsFunc(added, lastsForDrain) || result.Outcome == report.Failed && len(added) > 0:
		if node, err = o.editByName(ctx, result.Name, removeDrainKeys); err != nil {
			err = fmt.Errorf("node %s may keep %v until kubectl ops uncordon is run: %w", result.Name, added, err)
		}
	case result.Outcome == report.Failed:
		// The failure may be that someone has uncordoned it. The read is not worth a wait.
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		node, _ = o.drainer.Reader.Node(brief, result.Name)
	}
	if node != nil {
		result.Cordoned = node.Cordoned
	}
	return err
}

const (
	// drainsPerNode bounds how often a node is emptied, since pods may move back and forth.
	drainsPerNode = 4
	// recheckInterval is how often drained nodes are checked while others are still being drained.
	recheckInterval = 2 * time.Second
)

// evictions empties the nodes of a drain, and keeps each empty until the last is done.
type evictions struct {
	operation *Operation
	planned   PlanResult
	refused   atomic.Bool

	lock   sync.Mutex
	result *report.Report
	drains map[string]int
}

func (e *evictions) run(ctx context.Context, parallel int) {
	e.drains = map[string]int{}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var group errgroup.Group
		group.SetLimit(parallel)
		for _, node := range e.planned.inDrainOrder() {
			group.Go(func() error {
				if ctx.Err() == nil && !e.refused.Load() {
					e.drain(ctx, e.planned, node)
				}
				return nil
			})
		}
		_ = group.Wait()
	}()
	// A replacement on a drained node does not count as one, so another node may be waiting for it to move.
	var rechecks <-chan time.Time
	if e.operation.NoteTolerations(e.planned) {
		rechecks = time.Tick(recheckInterval)
	}
	for {
		select {
		case <-rechecks:
			e.recheck(ctx)
		case <-done:
			// A single node was confirmed a moment ago.
			for again := len(e.planned.Nodes) > 1; again; {
				again = e.recheck(ctx)
			}
			return
		}
	}
}

func (e *evictions) drain(ctx context.Context, planned PlanResult, node *cluster.Node) {
	ctx, cancel := e.operation.settings.WithNodeTimeout(ctx)
	defer cancel()
	ended := e.operation.EvictPods(ctx, planned, node, false)
	if ended.Report.Outcome == report.Refused {
		e.refused.Store(true)
		e.operation.engine.EndAll(report.Skipped, "stopped, because node "+node.Name+" was refused")
	}
	e.lock.Lock()
	defer e.lock.Unlock()
	e.drains[node.Name]++
	if e.drains[node.Name] > 1 {
		earlier := e.result.Node(node.Name)
		gone := slices.DeleteFunc(earlier.Pods, func(pod report.PodReport) bool { return ended.Report.HasPod(pod.UID) })
		ended.Report.Pods = append(gone, ended.Report.Pods...)
		ended.Report.Seconds += earlier.Seconds
	}
	e.result.Update(ended.Report, ended.Findings)
}

// recheck reads the drained nodes afresh, and drains again those that no longer are. It reports
// whether there were any.
func (e *evictions) recheck(ctx context.Context) bool {
	e.lock.Lock()
	results := slices.Clone(e.result.Nodes)
	e.lock.Unlock()
	failed := slices.ContainsFunc(results, func(node report.NodeReport) bool { return node.Outcome.Unsuccessful() })
	drained := slices.DeleteFunc(results, func(node report.NodeReport) bool { return node.Outcome != report.Drained })
	if len(drained) == 0 || e.refused.Load() || failed && ctx.Err() != nil {
		return false
	}
	names := (&report.Report{Nodes: drained}).NodeNames()
	nodes, readErr := e.operation.drainer.Reader.Select(ctx, Selection{Names: names, IgnoreNotFound: true})
	var again atomic.Bool
	inParallel(drained, func(_ int, result report.NodeReport) error {
		i := slices.IndexFunc(nodes, func(node *cluster.Node) bool {
			return node.UID == e.planned.Observation.Nodes[result.Name].UID
		})
		changed, err := false, readErr
		if i >= 0 {
			changed, err = e.recheckNode(ctx, nodes[i], result)
		}
		switch {
		case err != nil:
			result.Outcome, result.Message = FailureOutcome(ctx), err.Error()
		case i < 0:
			// A Node that has registered again under its name is another one.
			result.Outcome = report.Gone
			e.operation.drainer.Listen(report.Event{Kind: report.NodeGone, Node: result.Name})
		default:
			again.CompareAndSwap(false, changed)
			return nil
		}
		e.lock.Lock()
		defer e.lock.Unlock()
		e.result.Update(result, nil)
		return nil
	})
	return again.Load()
}

func (e *evictions) recheckNode(
	ctx context.Context, node *cluster.Node, result report.NodeReport,
) (drainedAgain bool, err error) {
	d := e.operation.drainer
	if !node.Cordoned {
		return false, errors.New("someone lifted its cordon after it was drained")
	}
	pods, err := d.Reader.PodsOn(ctx, node.Name)
	if !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return !result.HasPod(pod.UID) }) {
		return false, err
	}
	planned, err := d.replan(ctx, e.planned, []*cluster.Node{node})
	landed := slices.DeleteFunc(slices.Clone(planned.Verdicts[node.Name]), func(verdict plan.Verdict) bool {
		return verdict.Action == report.ActionSkip || result.HasPod(verdict.Pod.UID)
	})
	e.lock.Lock()
	exhausted := e.drains[node.Name] >= drainsPerNode
	e.lock.Unlock()
	if exhausted {
		landed = slices.DeleteFunc(landed, func(verdict plan.Verdict) bool {
			return d.Options.Accept.Cover(report.ReturnsToNode, verdict.Workload)
		})
	}
	switch {
	case len(landed) == 0:
		return false, err
	case exhausted:
		return false, fmt.Errorf("pod %s landed on it after each of %d drains (%s)",
			landed[0].Pod.Path(), drainsPerNode, report.ReturnsToNode)
	}
	d.Warn(node.Name, "pod %s landed on node %s after it was drained; draining it again",
		landed[0].Pod.Path(), node.Name)
	e.drain(ctx, planned, node)
	return true, nil
}
