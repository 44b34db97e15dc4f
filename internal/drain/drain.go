package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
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
		node, err := o.drainer.Node(ctx, result.Name)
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
		node, _ = o.drainer.Node(brief, result.Name)
	}
	if node != nil {
		result.Cordoned = node.Cordoned
	}
	return err
}
