package drain

import (
	"context"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Cordon puts a hold on each node, and evicts nothing. A failure on one node does not stop the others.
func (d *Drainer) Cordon(ctx context.Context, selection Selection, settings Settings) report.Report {
	nodes, err := d.Reader.Select(ctx, selection)
	if err != nil {
		return FailureReport(ctx, err)
	}
	o := d.NewOperation(ctx, settings)
	defer o.Close()
	cordoned := make([]*cluster.Node, len(nodes))
	errs := inParallel(nodes, func(i int, node *cluster.Node) (err error) {
		cordoned[i], err = o.cordonNode(ctx, node, cordonEvent, func(state *NodeState) {
			state.SetWaits(state.Node.PostDrainWaits())
		})
		return err
	})

	summary, success := report.New(), report.Cordoned
	if settings.DryRun.Active() {
		success = report.Planned
	}
	for i, node := range nodes {
		result := report.NodeReport{Name: node.Name, Outcome: success}
		switch {
		case errs[i] != nil:
			result.Outcome, result.Message = FailureOutcome(ctx), errs[i].Error()
		case cordoned[i] == nil:
			o.AnnounceCordon(node, nil)
			result.Outcome = report.Gone
		default:
			o.AnnounceCordon(node, cordoned[i])
			d.warnOfUnreadableMark(node)
			result.Cordoned = cordoned[i].Cordoned
		}
		summary.Update(result, nil)
	}
	summary.Conclude(success)
	return summary
}

func (d *Drainer) warnOfUnreadableMark(node *cluster.Node) {
	if node.MarkErr != nil {
		d.Listen(report.Event{Kind: report.FindingsAdded, Findings: report.Findings{plan.UnreadableMark(node)}})
	}
}
