package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// reportOf returns what the report says of a node so far.
func (r *roller) reportOf(name string) report.NodeReport {
	if node := r.report.Node(name); node.Name == name {
		return node
	}
	return report.NodeReport{Name: name, Outcome: report.Planned, Pods: []report.PodReport{}}
}

// record puts in a node's result, and announces it.
func (r *roller) record(node report.NodeReport, findings report.Findings) {
	r.report.Update(node, findings)
	r.drainer.Listen(report.Event{Kind: report.NodeFinished, Node: node.Name, Report: node, Counts: r.counts})
}

// count adds a node's result to the progress.
func (r *roller) count(node report.NodeReport) {
	if node.Outcome.Unsuccessful() {
		r.counts.Failed++
	} else {
		r.counts.Done++
	}
}

// recordDropped is for a node that was deleted, or left the selection, before its turn.
func (r *roller) recordDropped(name string) {
	result := report.NodeReport{Name: name, Outcome: report.Gone, RollDetails: r.reportOf(name).RollDetails}
	if r.pool.nodes[name] == nil {
		r.drainer.Listen(report.Event{Kind: report.NodeGone, Node: name})
	} else {
		result.Outcome, result.Message = report.Skipped, "it left the selection before its turn"
	}
	r.count(result)
	r.record(result, nil)
}

// recordJoined names the nodes that have joined the selection, and are no successors.
func (r *roller) recordJoined() {
	successors := sets.New[string]()
	for _, result := range r.report.Nodes {
		successors.Insert(result.ReplacedBy)
	}
	for _, name := range slices.Sorted(maps.Keys(r.pool.nodes)) {
		known := r.report.Node(name)
		unnamed := known.Name == "" || known.Outcome == report.Gone && known.ReplacedBy == ""
		if unnamed && !successors.Has(name) && r.request.Nodes.Matches(r.pool.nodes[name]) {
			r.record(report.NodeReport{Name: name, Outcome: report.Skipped, Message: "it joined during the roll"}, nil)
		}
	}
}

// addFindings reports the findings that a later plan has added.
func (r *roller) addFindings(findings report.Findings) {
	// A budget that our own evictions have spent looks unhealthy, and its wait will say so.
	if len(r.pool.inProgress) > 0 {
		findings = slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool {
			return f.Reason == report.BudgetUnhealthy
		})
	}
	r.drainer.Listen(report.Event{Kind: report.FindingsAdded, Findings: findings.Beyond(r.report.Findings)})
	r.report.Findings = append(r.report.Findings, findings...).Merged()
}

func (r *roller) announceCounts() {
	r.counts.InProgress, r.counts.Left = slices.Sorted(maps.Keys(r.pool.inProgress)), len(r.pool.queue)
	r.drainer.Listen(report.Event{Kind: report.RollProgressed, Counts: r.counts})
}

// announceWait says what holds up the whole roll.
func (r *roller) announceWait(wait *report.Wait) {
	r.drainer.Listen(report.Event{Kind: report.Waiting, Wait: wait})
}

func (r *roller) whileWaiting(cause error, wait *report.Wait) error {
	return fmt.Errorf("%w, while waiting for %s", cause, r.drainer.DescribeWait(wait))
}

func (r *roller) skipQueue(cause error) {
	for i := range r.report.Nodes {
		if node := &r.report.Nodes[i]; node.Outcome == report.Planned {
			node.Outcome, node.Message = report.Skipped, fmt.Sprintf("its turn never came: %v", cause)
		}
	}
}

// conclude gives the outcome of the whole. stopErr is why nodes are left, if any are.
func (r *roller) conclude(ctx context.Context, stopErr error) {
	r.skipQueue(stopErr)
	r.recordJoined()
	r.checkNodesAtExit()
	r.report.Workloads = r.operation.Workloads()
	r.report.Conclude(report.Rolled)
	_, stopped := errors.AsType[stoppedError](stopErr)
	switch {
	case !r.touched && slices.ContainsFunc(r.report.Nodes,
		func(node report.NodeReport) bool { return node.Outcome == report.Refused }):
		r.report = r.report.AsRefusal()
		return
	case r.report.Outcome.Unsuccessful():
		if r.counts.Failed <= r.request.MaxFailures && stopErr != nil && ctx.Err() == nil {
			r.report.Message += "; no other node was started: " + stopErr.Error()
		}
	case stopped && ctx.Err() == nil:
		r.report.Outcome, r.report.Message = report.Stopped, fmt.Sprintf("%v, with %d of %d nodes left",
			stopErr, r.counts.Left, r.counts.Left+r.counts.Done)
	case stopErr != nil:
		r.report.Outcome, r.report.Message = drain.FailureOutcome(ctx), stopErr.Error()
	}
	if r.report.Outcome.Unsuccessful() {
		r.report.Message += "; the same command goes on from here"
	}
}

// failForLeftovers adds to the conclusion that the nodes could not be released.
func (r *roller) failForLeftovers(ctx context.Context, err error) {
	if r.report.Outcome == report.Rolled || r.report.Outcome == report.Stopped {
		r.report.Outcome = drain.FailureOutcome(ctx)
	}
	r.report.Message = fmt.Sprintf("%s; nodes may keep this roll's taints and annotations (%v); "+
		"the same command removes them", cmp.Or(r.report.Message, "every node was rolled"), err)
}

// checkNodesAtExit notes which nodes the roll leaves cordoned, and fails those that have gone
// down since their turn, in this run or an earlier one of the same ID.
func (r *roller) checkNodesAtExit() {
	for i := range r.report.Nodes {
		result := &r.report.Nodes[i]
		node := r.currentNode(*result)
		if node == nil {
			continue
		}
		hadTurn := len(result.Phases) > 0
		result.After = &node.NodeInfo
		result.Cordoned = node.Cordoned && (hadTurn || slices.ContainsFunc(node.Holds(), isRollHold))
		wentWell := (hadTurn || result.AlreadyRolled) && !result.Outcome.Unsuccessful()
		if wentWell && !node.Ready() && !node.Terminating && !node.ScalingDown() {
			result.Outcome = report.Failed
			result.Message = fmt.Sprintf("its turn went well, but %s is not Ready now (%s)", node.Name, node.Trouble)
		}
	}
}

// currentNode returns the node of a result, or the one that has replaced it, or nil.
func (r *roller) currentNode(result report.NodeReport) *cluster.Node {
	name := result.Name
	if result.ReplacedBy != "" {
		name = result.ReplacedBy
	} else if result.Outcome == report.Gone {
		return nil
	}
	node, _, _ := r.nodes.Get(name)
	return node
}
