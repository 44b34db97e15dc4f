package drain

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Uncordon releases all holds on the nodes, removes all that we put on them, and finishes the surges that a killed
// drain left. A failure on one node does not stop the others.
func (d *Drainer) Uncordon(ctx context.Context, selection observe.Selection, dryRun kube.DryRun) report.Report {
	nodes, err := d.Reader.Select(ctx, selection)
	if err != nil {
		return FailureReport(ctx, err)
	}
	o := d.NewOperation(ctx, Settings{DryRun: dryRun})
	defer o.Close()
	summary := report.New()
	success := report.Uncordoned
	if dryRun.Active() {
		success = report.Planned
	}
	for _, node := range nodes {
		result := report.NodeReport{Name: node.Name, Outcome: success, Pods: []report.PodReport{}}
		leftovers, err := o.uncordon(ctx, node, &result)
		if err != nil {
			result.Outcome, result.Message = FailureOutcome(ctx), err.Error()
		} else if len(leftovers) > 0 {
			result.Outcome, result.Message = report.Failed, "a surge could be neither finished nor undone"
			d.Listen(report.Event{Kind: report.FindingsAdded, Findings: leftovers})
		}
		summary.Update(result, leftovers)
	}
	summary.Conclude(success)
	return summary
}

func (o *Operation) uncordon(
	ctx context.Context, node *cluster.Node, result *report.NodeReport,
) (report.Findings, error) {
	d := o.drainer
	// Surges are finished first: on an open node, a pending replacement would land beside its pod.
	surges, finishErr := d.finishSurges(ctx, node.Name, o.settings.DryRun)
	if apierrors.IsForbidden(finishErr) {
		d.Warn(node.Name, "did not look for surges that a drain may have left: %v", finishErr)
		finishErr = nil
	}
	before := node
	lifted, err := o.EditNode(ctx, node, func(state *NodeState) {
		if state.Cordoned {
			before = state.Node
		}
		progress := state.Mark.Roll
		state.Cordoned, state.Mark = false, marks.Node{}
		if progress.IsDone() {
			state.Mark.Roll = progress
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot lift the cordon: %w", err)
	}
	kind := report.NodeAlreadyUncordoned
	if lifted == nil {
		kind, result.Outcome = report.NodeGone, report.Gone
	} else if before.Cordoned {
		kind = report.NodeUncordoned
	}
	d.Listen(report.Event{Kind: kind, Node: node.Name})
	o.announceReleases(before)

	var leftovers report.Findings
	for _, surge := range surges {
		if surge.err != nil {
			leftovers = append(leftovers, surge.leftoverFinding())
		}
	}
	return leftovers.Merged(), finishErr
}

// announceReleases says what an uncordon took from other people and from rolls.
func (o *Operation) announceReleases(node *cluster.Node) {
	o.drainer.warnOfUnreadableMark(node)
	// The user's name costs a request, so it is asked for only if there is a hold.
	others := slices.DeleteFunc(node.Holds(), func(hold marks.Hold) bool { return hold.By == o.User() })
	if len(others) > 0 {
		o.drainer.Listen(report.Event{Kind: report.HoldsReleased, Node: node.Name, Holds: others})
	}
	if node.Mark.Roll != nil && !node.Mark.Roll.IsDone() {
		o.drainer.Listen(report.Event{Kind: report.ProgressForgotten, Node: node.Name, Progress: node.Mark.Roll})
	}
}
