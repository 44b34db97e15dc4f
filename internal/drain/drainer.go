// Package drain empties nodes. It observes the cluster, has plan judge it and step decide what
// is next, and makes the writes. It reports through events, and never prints.
package drain

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
)

// Drainer plans, drains and uncordons under one set of options.
type Drainer struct {
	*observe.Reader
	Listen model.Listener
}

// Judgement is a plan, with the nodes and the observation that it was made from.
type Judgement struct {
	plan.Plan
	Nodes       []*model.Node
	Observation observe.Observation
}

// Plan judges the selected nodes as leaving together or, if the selection names none, each
// node alone. It needs only read rights.
func (d *Drainer) Plan(ctx context.Context, selection observe.Selection) model.Report {
	judge := plan.Together
	if selection.All() {
		judge = plan.EachAlone
	}
	judgement, err := d.selectAndJudge(ctx, selection, observe.Everything, judge)
	if err != nil {
		return FailureReport(ctx, err)
	}
	report := judgement.Report(d.Options.FailOn)
	// A gate does not pass on what it could not see.
	if unseen := report.Findings.Unaccepted(model.NotChecked); len(unseen) > 0 {
		report.Outcome = model.Failed
		report.Message = fmt.Sprintf("the plan is incomplete (%s); see the findings, or pass --accept NotChecked", unseen.Summary())
	}
	return report
}

// Required lists the pods that a fresh node would also run, and the critical ones.
func (d *Drainer) Required(ctx context.Context, selection observe.Selection) model.Report {
	depth := observe.Nearby
	if selection.All() {
		depth = observe.Everything
	}
	judgement, err := d.selectAndJudge(ctx, selection, depth, plan.EachAlone)
	if err != nil {
		return FailureReport(ctx, err)
	}
	return judgement.Required()
}

// Planner is plan.Together or plan.EachAlone.
type Planner func(*model.Snapshot, []string, model.Options) plan.Plan

func (d *Drainer) selectAndJudge(ctx context.Context, selection observe.Selection, depth observe.Depth, judge Planner) (Judgement, error) {
	nodes, err := d.Select(ctx, selection)
	if err != nil {
		return Judgement{}, err
	}
	return d.Judge(ctx, nodes, depth, judge)
}

// Judge reads what a plan for the nodes needs, and makes it.
func (d *Drainer) Judge(ctx context.Context, nodes []*model.Node, depth observe.Depth, judge Planner) (Judgement, error) {
	if len(nodes) == 0 {
		return Judgement{Plan: plan.Plan{Findings: model.Findings{}}}, nil
	}
	observation, err := d.Read(ctx, nodes, depth)
	if err != nil {
		return Judgement{}, err
	}
	return Judgement{judge(observation.Snapshot, namesOf(nodes), d.Options), nodes, observation}, context.Cause(ctx)
}

// Rejudge judges the nodes together again, on a fresh list of their pods.
func (d *Drainer) Rejudge(ctx context.Context, earlier Judgement, nodes []*model.Node) (Judgement, error) {
	observation, err := d.Reread(ctx, earlier.Observation, nodes)
	if err != nil {
		return Judgement{}, err
	}
	return Judgement{plan.Together(observation.Snapshot, namesOf(nodes), d.Options), nodes, observation}, nil
}

// Depth is how much a command that goes on to act must read. The room check costs a read of the
// whole cluster, so it is left out where its findings could not change what happens.
func (d *Drainer) Depth(dryRun bool) observe.Depth {
	if dryRun || d.Options.ZeroDowntime || d.Options.FailOn != model.Blocker {
		return observe.Everything
	}
	return observe.Nearby
}

// Owed says what each node must still see happen once its pods are gone.
func (d *Drainer) Owed(judgement Judgement) map[string]model.Owed {
	index := model.NewIndex(judgement.Observation.Snapshot)
	owed := map[string]model.Owed{}
	for _, node := range judgement.Nodes {
		owed[node.Name] = index.OwedAfter(node, judgement.Verdicts[node.Name], d.Options.Wait)
	}
	return owed
}

func namesOf(nodes []*model.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// FailureOutcome tells a deadline and a signal from any other failure under ctx.
func FailureOutcome(ctx context.Context) model.Outcome {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return model.TimedOut
	case ctx.Err() != nil:
		return model.Interrupted
	default:
		return model.Failed
	}
}

// FailureReport is the report of a command that failed before it had judged anything.
func FailureReport(ctx context.Context, err error) model.Report {
	return model.Report{Outcome: FailureOutcome(ctx), Message: err.Error(), Nodes: []model.NodeReport{}, Findings: model.Findings{}}
}

func (d *Drainer) warn(node, format string, args ...any) {
	d.Listen(model.Event{Kind: model.Warned, Node: node, Text: fmt.Sprintf(format, args...)})
}
