package drain

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// Uncordon lifts the nodes' cordons, removes our marks, and settles the surges that a killed
// drain left. A failure on one node does not stop the others.
func (d *Drainer) Uncordon(ctx context.Context, selection observe.Selection, dryRun kube.DryRun) model.Report {
	nodes, err := d.Select(ctx, selection)
	if err != nil {
		return FailureReport(ctx, err)
	}
	report := model.Report{Nodes: []model.NodeReport{}, Findings: model.Findings{}}
	success := model.Uncordoned
	if dryRun.Active() {
		success = model.Planned
	}
	for _, node := range nodes {
		result := model.NodeReport{Name: node.Name, Outcome: success, Pods: []model.PodReport{}}
		leftovers, err := d.uncordon(ctx, node, dryRun, &result)
		if err != nil {
			result.Outcome, result.Message = FailureOutcome(ctx), err.Error()
		} else if len(leftovers) > 0 {
			result.Outcome, result.Message = model.Failed, "a surge could be neither finished nor undone"
			d.Listen(model.Event{Kind: model.Judged, Findings: leftovers})
		}
		report.Update(result, leftovers)
	}
	report.Conclude(success)
	return report
}

func (d *Drainer) uncordon(ctx context.Context, node *model.Node, dryRun kube.DryRun, result *model.NodeReport) (model.Findings, error) {
	// Surges are settled first: on an open node, a pending replacement would land beside its pod.
	settlements, settleErr := d.settleSurges(ctx, node.Name, dryRun)
	if apierrors.IsForbidden(settleErr) {
		d.warn(node.Name, "did not look for surges that a drain may have left: %v", settleErr)
		settleErr = nil
	}
	lifted, err := d.EditNode(ctx, node, dryRun, func(*model.Node) NodeState { return NodeState{} })
	if err != nil {
		return nil, fmt.Errorf("cannot lift the cordon: %w", err)
	}
	kind := model.NodeAlreadyUncordoned
	if lifted == nil {
		kind, result.Outcome = model.NodeGone, model.Gone
	} else if node.Cordoned {
		kind = model.NodeUncordoned
	}
	d.Listen(model.Event{Kind: kind, Node: node.Name})

	var leftovers model.Findings
	for _, settled := range settlements {
		if settled.err != nil {
			leftovers = append(leftovers, settled.leftover())
		}
	}
	return leftovers.Merged(), settleErr
}
