package drain

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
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
	errs := inParallel(nodes, func(node *cluster.Node) error {
		return o.cordonNode(ctx, node, "Cordon", func(state *NodeState) { state.SetWaits(state.Node.PostDrainWaits()) })
	})

	summary := report.New()
	success := o.unlessDryRun(report.Cordoned)
	for i, node := range nodes {
		result := report.NodeReport{Name: node.Name, Outcome: report.Gone}
		if errs[i] != nil {
			result.Outcome, result.Message = FailureOutcome(ctx), errs[i].Error()
		} else if after := o.announceCordon(node); after != nil {
			result.Outcome, result.Cordoned = success, after.Cordoned
			d.warnOfUnreadableMark(node)
		}
		summary.Update(result)
	}
	summary.Conclude(success)
	return summary
}

// Uncordon releases all holds on the nodes, removes all that we put on them, and finishes the surges that a killed
// drain left. A failure on one node does not stop the others.
func (d *Drainer) Uncordon(ctx context.Context, selection Selection, dryRun kube.DryRun) report.Report {
	nodes, err := d.Reader.Select(ctx, selection)
	if err != nil {
		return FailureReport(ctx, err)
	}
	o := d.NewOperation(ctx, Settings{DryRun: dryRun})
	defer o.Close()
	summary := report.New()
	success := o.unlessDryRun(report.Uncordoned)
	for _, node := range nodes {
		result := report.NodeReport{Name: node.Name, Outcome: success}
		// Surges are finished first: on an open node, a pending replacement would land beside its pod.
		leftovers, surgeErr := o.finishSurges(ctx, &result)
		if apierrors.IsForbidden(surgeErr) {
			d.Warn(node.Name, "did not look for surges that a drain may have left: %v", surgeErr)
			surgeErr = nil
		}
		switch gone, err := o.uncordon(ctx, node); {
		case err != nil || surgeErr != nil:
			result.Outcome, result.Message, leftovers = FailureOutcome(ctx), cmp.Or(err, surgeErr).Error(), nil
		case len(leftovers) > 0:
			result.Outcome, result.Message = report.Failed, "a surge could be neither finished nor undone"
			d.Listen.AnnounceFindings(leftovers...)
		case gone:
			result.Outcome = report.Gone
		}
		summary.Update(result, leftovers...)
	}
	summary.Conclude(success)
	return summary
}

// uncordon opens the node, and says what that took from other people and from rolls.
func (o *Operation) uncordon(ctx context.Context, node *cluster.Node) (gone bool, err error) {
	after, err := o.EditNode(ctx, node, func(state *NodeState) {
		// After a lost reply the node is open already, and no longer shows what it had.
		if state.Cordoned {
			node = state.Node
		}
		state.Cordoned, state.Mark = false, marks.Node{}
		if progress := state.Node.Mark.Roll; progress.IsDone() {
			state.Mark.Roll = progress
		}
	})
	if err != nil {
		return false, fmt.Errorf("cannot lift the cordon: %w", err)
	}
	kind := report.NodeAlreadyUncordoned
	if after == nil {
		kind = report.NodeGone
	} else if node.Cordoned {
		kind = report.NodeUncordoned
	}
	o.Listen.Announce(kind, node.Name)
	o.warnOfUnreadableMark(node)
	tell := func(text string) { o.Listen(report.Event{Kind: report.NodeTakenOver, Node: node.Name, Text: text}) }
	for _, hold := range node.Holds() {
		if hold.By != o.User() {
			tell("released the hold of " + hold.String())
		}
	}
	if progress := node.Mark.Roll; progress != nil && !progress.IsDone() {
		run := cmp.Or(report.Optional("run %s", progress.RunID), "a roll")
		tell(fmt.Sprintf("forgot its progress in %s, which had reached phase %s", run, progress.Phase))
	}
	return after == nil, nil
}

func (s Settings) unlessDryRun(outcome report.Outcome) report.Outcome {
	if s.DryRun.Active() {
		return report.Planned
	}
	return outcome
}

func (d *Drainer) warnOfUnreadableMark(node *cluster.Node) {
	if node.MarkErr != nil {
		d.Listen.AnnounceFindings(plan.UnreadableMark(node))
	}
}
