package drain

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// Request is what one drain command is asked to do.
type Request struct {
	Nodes    observe.Selection
	Parallel int
	// NodeTimeout is 0 for none.
	NodeTimeout       time.Duration
	Reason            string
	UncordonOnFailure bool
	DryRun            kube.DryRun
}

// run is one drain command.
type run struct {
	*Drainer
	Request
	cordon *Cordon

	lock   sync.Mutex
	report model.Report
}

// Drain judges the nodes, cordons them all, judges them again, and empties them.
func (d *Drainer) Drain(ctx context.Context, request Request) model.Report {
	judgement, err := d.selectAndJudge(ctx, request.Nodes, d.Depth(request.DryRun.Active()), plan.Together)
	if err == nil {
		err = d.CheckRights(ctx, &judgement, request.DryRun == kube.DryRunClient)
	}
	if err != nil {
		return FailureReport(ctx, err)
	}
	return d.DrainJudged(ctx, request, judgement)
}

// DrainJudged is Drain for nodes that have been selected and judged.
func (d *Drainer) DrainJudged(ctx context.Context, request Request, judgement Judgement) model.Report {
	d.Listen(model.Event{Kind: model.Judged, Findings: judgement.Findings})
	r := &run{Drainer: d, Request: request, report: judgement.Report(d.Options.FailOn)}
	if r.report.Outcome == model.Refused {
		return Refusal(r.report)
	}

	undo, release := kube.WithGrace(ctx, kube.UndoTime)
	defer release()
	r.cordon = d.NewCordon(ctx, request.Reason, request.DryRun)
	judgement, err := r.cordonAll(ctx, judgement)
	if err != nil || r.report.Outcome == model.Refused {
		return r.retreat(ctx, undo, err)
	}
	if request.DryRun.Active() {
		return r.rehearse(ctx, judgement)
	}
	r.emptyAll(ctx, judgement)
	r.conclude(ctx, undo)
	return r.report
}

// Refusal words a report whose findings stop all nodes.
func Refusal(report model.Report) model.Report {
	report.Message = fmt.Sprintf("refused, and nothing was changed: %s", report.Message)
	for i := range report.Nodes {
		if node := &report.Nodes[i]; node.Outcome == model.Planned {
			node.Outcome = model.Skipped
		}
	}
	return report
}

// cordonAll cordons the nodes and judges again, since pods may have landed in between.
func (r *run) cordonAll(ctx context.Context, first Judgement) (Judgement, error) {
	if len(first.Nodes) == 0 {
		return first, nil
	}
	owed := r.Owed(first)
	nodes := make([]*model.Node, len(first.Nodes))
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for i, node := range first.Nodes {
		group.Go(func() (err error) {
			nodes[i], err = r.cordon.Place(ctx, node, owed[node.Name])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Judgement{}, err
	}
	var gone []model.NodeReport
	for i, node := range first.Nodes {
		r.cordon.Announce(node, nodes[i])
		if nodes[i] == nil {
			gone = append(gone, model.NodeReport{Name: node.Name, Outcome: model.Gone, Pods: []model.PodReport{}})
		}
	}
	if r.DryRun.Active() {
		return first, nil
	}

	second, err := r.Rejudge(ctx, first, slices.DeleteFunc(nodes, func(node *model.Node) bool { return node == nil }))
	if err != nil {
		return Judgement{}, err
	}
	r.Listen(model.Event{Kind: model.Judged, Findings: second.Findings.Beyond(first.Findings)})
	r.report = second.Report(r.Options.FailOn)
	for _, node := range gone {
		r.report.Update(node, nil)
	}
	return second, nil
}

// retreat lifts the cordons just placed, when no pod has been touched yet.
func (r *run) retreat(ctx, undo context.Context, cause error) model.Report {
	liftErr := undoAll(undo, r.report.NodeNames(), r.cordon.Withdraw)
	if apierrors.IsForbidden(cause) && liftErr == nil {
		finding := forbiddenFinding(r.report.NodeNames(), cause.Error(), "grant patch on nodes")
		r.Listen(model.Event{Kind: model.Judged, Findings: model.Findings{finding}})
		r.report.Findings = append(r.report.Findings, finding).Merged()
		r.report.EndAll(model.Refused, model.Findings{finding}.Summary())
		return Refusal(r.report)
	}
	switch {
	case cause != nil:
		r.report.EndAll(FailureOutcome(ctx), cause.Error())
	case liftErr == nil:
		return Refusal(r.report)
	default:
		r.report.Outcome, r.report.Message = model.Failed, "refused after the cordon: "+r.report.Message
	}
	if liftErr != nil {
		r.report.Message += "; " + liftErr.Error()
	}
	return r.report
}

func (r *run) emptyAll(ctx context.Context, judgement Judgement) {
	if len(judgement.Nodes) == 0 {
		return
	}
	engine := r.StartEngine(ctx)
	defer engine.Stop()
	owed := r.Owed(judgement)
	var refused atomic.Bool
	var group errgroup.Group
	group.SetLimit(r.Parallel)
	for _, node := range judgement.Nodes {
		group.Go(func() error {
			if ctx.Err() != nil || refused.Load() {
				return nil
			}
			nodeCtx, cancel := WithNodeTimeout(ctx, r.NodeTimeout)
			defer cancel()
			ending := engine.Empty(nodeCtx, r.cordon.Task(judgement, node, owed[node.Name]), judgement.Observation)
			if ending.Report.Outcome == model.Refused {
				refused.Store(true)
				engine.EndAll(model.Skipped, "stopped, because node "+node.Name+" was refused")
			}
			r.lock.Lock()
			defer r.lock.Unlock()
			r.report.Update(ending.Report, ending.Findings)
			return nil
		})
	}
	_ = group.Wait()
}

// WithNodeTimeout applies --node-timeout, where 0 means none.
func WithNodeTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after --node-timeout=%s", timeout))
}

// conclude settles the nodes that did not succeed, and the outcome of the whole.
func (r *run) conclude(ctx, undo context.Context) {
	var undrained []string
	for i := range r.report.Nodes {
		node := &r.report.Nodes[i]
		if node.Outcome == model.Planned {
			node.Outcome, node.Message = model.Skipped, "its turn never came"
			if ctx.Err() != nil {
				node.Outcome, node.Message = FailureOutcome(ctx), fmt.Sprintf("%v before its turn", context.Cause(ctx))
			}
		}
		if r.UncordonOnFailure && node.Outcome != model.Drained && node.Outcome != model.Gone {
			undrained = append(undrained, node.Name)
		}
	}
	if err := undoAll(undo, undrained, r.cordon.Lift); err != nil {
		r.warn("", "%v", err)
	}
	r.report.Conclude(model.Drained)
}
