package roll

import (
	"errors"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// fail words the node's failure, keeps the cause in its mark, and leaves it cordoned.
func (n *nodeRun) fail(cause error) {
	n.report.Outcome, n.report.Message = drain.FailureOutcome(n.ctx), cause.Error()
	if drain.IsRefused(cause) {
		n.report.Outcome = report.Refused
	}
	if n.name != n.member.name {
		n.report.Message = "its replacement " + n.name + ": " + n.report.Message
	}
	if n.node == nil || !n.admitted {
		return
	}
	undo, cancel := n.roller.operation.UndoContext()
	defer cancel()
	n.progress.Message = marks.Truncate(cause.Error())
	var before, after bool
	err := n.edit(undo, func(state *drain.NodeState) {
		n.cordonAfterFailure(state)
		releaseNode(state)
		// After a lost reply, the second try sees the first's work.
		if state.Cordoned != state.Node.Cordoned {
			before, after = state.Node.Cordoned, state.Cordoned
		}
	})
	switch {
	case errors.Is(err, goneError{}):
	case err != nil && !errors.Is(err, cause) && err.Error() != cause.Error():
		n.report.Message += "; " + err.Error()
	case err != nil:
	case before && !after:
		n.roller.drainer.Listen(report.Event{Kind: report.NodeUncordoned, Node: n.name})
	case after && !before:
		n.roller.drainer.Listen(report.Event{Kind: report.NodeCordoned, Node: n.name})
		n.report.Message += "; it is cordoned again"
	case n.node.Cordoned:
		n.report.Message += "; it stays cordoned"
	}
}

func (n *nodeRun) cordonAfterFailure(state *drain.NodeState) {
	request := n.roller.request
	beingReplaced := request.ExpectReplacement && n.progress.Phase != marks.Draining
	switch {
	case !request.Settings.UncordonOnFailure:
		// An interruption says nothing against the node, and pods may be waiting for it.
		if n.progress.Phase != marks.Draining && n.report.Outcome != report.Interrupted {
			state.Hold(n.hold)
		}
	case n.progress.Phase != marks.Verifying && !beingReplaced && !slices.ContainsFunc(n.first.Holds(), isRollHold):
		if n.releaseHold(state); !state.Cordoned {
			state.Mark.Drain, state.Mark.Roll = nil, n.first.Mark.Roll
		}
	}
}
