package roll

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
)

// reportOf returns what the report says of a node so far.
func (r *run) reportOf(name string) model.NodeReport {
	if i := slices.IndexFunc(r.report.Nodes, func(node model.NodeReport) bool { return node.Name == name }); i >= 0 {
		return r.report.Nodes[i]
	}
	return model.NodeReport{Name: name, Outcome: model.Planned, Pods: []model.PodReport{}}
}

// record puts in a node's result, and announces it.
func (r *run) record(node model.NodeReport, findings model.Findings) {
	if node.Pods == nil {
		node.Pods = []model.PodReport{}
	}
	r.report.Update(node, findings)
	r.observer.Ended(node)
}

// disclose reports the findings that a later plan has added.
func (r *run) disclose(findings model.Findings) {
	// A budget that our own evictions have spent looks unhealthy, and its wait will say so.
	if len(r.pool.inHand) > 0 {
		findings = slices.DeleteFunc(slices.Clone(findings), func(f model.Finding) bool { return f.Reason == model.BudgetUnhealthy })
	}
	r.Listen(model.Event{Kind: model.Judged, Findings: findings.Beyond(r.report.Findings)})
	r.report.Findings = append(r.report.Findings, findings...).Merged()
}

func (r *run) count() {
	r.tally.InHand, r.tally.Left = slices.Sorted(maps.Keys(r.pool.inHand)), len(r.pool.queue)
	r.observer.Counted(r.tally)
}

func (r *run) skipQueue() {
	for i := range r.report.Nodes {
		if node := &r.report.Nodes[i]; node.Outcome == model.Planned {
			node.Outcome, node.Message = model.Skipped, "its turn never came"
		}
	}
}

// conclude settles the outcome of the whole. halt is why nodes are left, if no node is to blame.
func (r *run) conclude(ctx context.Context, halt error) {
	r.skipQueue()
	r.report.Conclude(model.Rolled)
	refused := slices.IndexFunc(r.report.Nodes, func(node model.NodeReport) bool { return node.Outcome == model.Refused })
	switch {
	case refused >= 0 && !r.touched:
		r.report.Outcome = model.Refused
		r.report = drain.Refusal(r.report)
		return
	case !r.report.Outcome.Unsuccessful() && halt != nil:
		r.report.Outcome, r.report.Message = drain.FailureOutcome(ctx), halt.Error()
	}
	if r.report.Outcome.Unsuccessful() && r.RunID != "" {
		r.report.Message += "; the same command goes on from here"
	}
}
