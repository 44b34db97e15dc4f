package roll

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func skipped(name, why string) report.NodeReport {
	return report.NodeReport{Name: name, Outcome: report.Skipped, Message: why}
}

// record puts in a node's result, and announces it. One that the run never meant to roll is not counted.
func (r *roller) record(node report.NodeReport, findings ...report.Finding) {
	if node.Unsuccessful() {
		r.counts.Failed++
	} else if node.Order > 0 || node.AlreadyRolled {
		r.counts.Done++
	}
	r.report.Update(node, findings...)
	r.Listen(report.Event{Kind: report.NodeFinished, Node: node.Name, Report: node, Counts: r.counts})
}

func (r *roller) tooManyFailed() bool { return r.counts.Failed > r.MaxFailures }

// addFindings reports the findings that a later plan has added.
func (r *roller) addFindings(findings report.Findings) {
	// A budget that our own evictions have spent looks unhealthy, and its wait will say so.
	findings = lists.Filter(findings, func(finding report.Finding) bool {
		return finding.Reason != report.BudgetUnhealthy || len(r.pool.inProgress) == 0
	})
	r.Listen.AnnounceFindings(findings.Beyond(r.report.Findings)...)
	r.report.Findings.Add(findings...)
}

func (r *roller) announceCounts() {
	r.counts.InProgress, r.counts.Left = namesOf(r.pool.inProgress), len(r.pool.queue)
	slices.Sort(r.counts.InProgress)
	r.Listen(report.Event{Kind: report.RollProgressed, Counts: r.counts})
}

// announceWait says what holds up the whole roll.
func (r *roller) announceWait(wait *report.Wait) {
	r.Listen(report.Event{Kind: report.Waiting, Wait: wait})
}

func whileWaiting(cause error, wait *report.Wait) error {
	return fmt.Errorf("%w, while waiting for %s", cause, wait)
}

// concludeUnchanged ends a roll that has changed no node.
func (r *roller) concludeUnchanged(err error) {
	if is[heldError](err) && r.ctx.Err() == nil {
		err = drain.RefusedError{Cause: fmt.Errorf("another roll is under way: %w; wait for it to end", err)}
	}
	r.report.Outcome, r.report.Message = drain.FailureOutcome(r.ctx), err.Error()
	if drain.IsRefused(err) {
		r.report = r.report.AsRefusal()
	}
	r.skipQueue(err)
}

// conclude gives the outcome of the whole. stopErr is why nodes are left, if any are.
func (r *roller) conclude(stopErr error) {
	r.skipQueue(stopErr)
	r.recordJoined()
	r.checkNodesAtExit()
	whole := &r.report
	whole.Workloads = r.operation.Workloads()
	whole.Conclude(report.Rolled)
	wasRefused := func(node report.NodeReport) bool { return node.Outcome == report.Refused }
	switch {
	case !r.touched && slices.ContainsFunc(whole.Nodes, wasRefused):
		r.report = whole.AsRefusal()
		return
	case whole.Unsuccessful():
		if stopErr != nil && !r.tooManyFailed() && r.ctx.Err() == nil {
			whole.Message += "; no other node was started: " + stopErr.Error()
		}
	case stopErr == nil:
		return
	case is[stoppedError](stopErr) && r.ctx.Err() == nil:
		whole.Outcome = report.Stopped
		whole.Message = fmt.Sprintf("%v, with %d of %d nodes left", stopErr, r.counts.Left, r.counts.Left+r.counts.Done)
	default:
		whole.Outcome, whole.Message = drain.FailureOutcome(r.ctx), stopErr.Error()
	}
	whole.Message += "; the same command goes on from here"
}

// failForLeftovers adds to the conclusion that the roll could not let its nodes go.
func (r *roller) failForLeftovers(err error) {
	if r.report.Outcome == report.Rolled || r.report.Outcome == report.Stopped {
		r.report.Outcome = drain.FailureOutcome(r.ctx)
	}
	r.report.Message = fmt.Sprintf("%s; nodes may keep this roll's taints and annotations (%v); "+
		"the same command removes them", cmp.Or(r.report.Message, "every node was rolled"), err)
}

func (r *roller) skipQueue(cause error) {
	r.report.SkipPlanned(fmt.Sprintf("its turn never came: %v", cause))
}

// recordJoined names the nodes that have joined the selection, and are no successors.
func (r *roller) recordJoined() {
	named := lists.Set(r.report.Nodes, currentName)
	for _, name := range sets.List(sets.KeySet(r.pool.nodes).Difference(named)) {
		if r.Nodes.Matches(r.pool.nodes[name]) && r.report.Node(name).ReplacedBy == "" {
			r.record(skipped(name, "it joined during the roll"))
		}
	}
}

// checkNodesAtExit notes which nodes the roll leaves cordoned, and fails those that have gone
// down since their turn, in this run or an earlier one of the same ID.
func (r *roller) checkNodesAtExit() {
	for i := range r.report.Nodes {
		result := &r.report.Nodes[i]
		node, _, _ := r.nodeCache.Get(currentName(*result))
		if node == nil {
			continue
		}
		hadTurn := len(result.Phases) > 0
		result.After = &node.NodeInfo
		result.Cordoned = node.Cordoned && (hadTurn || heldForRoll(node))
		wentWell := (hadTurn || result.AlreadyRolled) && !result.Unsuccessful()
		if wentWell && !node.Ready() && !node.Terminating && !node.ScalingDown() {
			result.Outcome = report.Failed
			result.Message = fmt.Sprintf("its turn went well, but %s is not Ready now (%s)", node.Name, node.Trouble)
		}
	}
}

// currentName names the node of a result, or its successor. It is empty for one that is gone for good.
func currentName(result report.NodeReport) string {
	return cmp.Or(result.ReplacedBy, report.TextIf(result.Outcome != report.Gone, result.Name))
}

// waitsOnLease keeps the Lease small under a large --max-unavailable.
const waitsOnLease = 10

// progressMark is what the roll's events say of its progress. Each renewal puts that on the Lease, where
// status reads it.
func progressMark(tracker *report.Tracker) marks.RunProgress {
	tracker.Lock()
	defer tracker.Unlock()
	counts := tracker.Counts
	progress := marks.RunProgress{Done: counts.Done, Left: counts.Left + len(counts.InProgress) + counts.Failed}
	// The wait of the whole roll is that of a node without a name.
	nodes := append([]*report.NodeProgress{{Wait: tracker.Wait}}, tracker.InProgress...)
	for _, node := range lists.SortedBy(nodes, func(node *report.NodeProgress) string { return node.Name }) {
		if node.Wait != nil && len(progress.Waits) < waitsOnLease {
			wait := marks.RunWait{Node: node.Name, WaitingFor: marks.Truncate(node.Wait.String())}
			progress.Waits = append(progress.Waits, wait)
		}
	}
	return progress
}
