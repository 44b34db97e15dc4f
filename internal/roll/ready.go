package roll

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// waitUntilReady waits until the node is Ready after COMMAND. A node that was replaced under its
// name needs no reboot, and its successor is the one that is waited for.
func (n *nodeRun) waitUntilReady() error {
	n.enter(report.PhaseReady)
	returning := n.progress.Phase == marks.CommandSucceeded
	awaitsReboot := func() bool {
		return returning && n.roller.request.ExpectReboot && n.node.UID == n.first.UID && !rebooted(n.node, n.progress)
	}
	pending := func() *report.Wait {
		switch {
		case n.node == nil:
			return nil
		case awaitsReboot():
			return report.NewWait(report.WaitReboot, n.node.Ref()).WithDetails(n.node.Trouble)
		case !n.node.Ready():
			return report.NewWait(report.WaitKubelet, n.node.Ref()).WithDetails(n.node.Trouble)
		default:
			return nil
		}
	}
	var err error
	if returning {
		err = n.awaitCordoned(nil, pending)
	} else {
		err = n.await(nil, func() (*report.Wait, error) { return pending(), nil })
	}
	switch {
	case n.node == nil && err == nil:
		return goneError{}
	case n.node == nil:
	case err != nil && awaitsReboot():
		n.repeatCommandIfNeverDown()
	case err == nil && n.node.Terminating && !n.roller.request.ExpectReplacement:
		n.roller.drainer.Warn(n.name, "node %s is being deleted; if COMMAND replaces nodes, pass --expect-replacement", n.name)
	}
	return err
}

// repeatCommandIfNeverDown is for a wait that has timed out. A node that is still up has not had
// what COMMAND was for, so the next run repeats it.
func (n *nodeRun) repeatCommandIfNeverDown() {
	if drain.FailureOutcome(n.ctx) == report.TimedOut && n.node.Ready() && !n.node.Terminating {
		n.progress.Phase = marks.CommandStarted
	}
}

// uncordon releases the roll's hold, and waits until the scheduler can use the node.
func (n *nodeRun) uncordon() error {
	n.enter(report.PhaseUncordon)
	before := n.node
	n.progress.Phase = marks.Verifying
	err := n.edit(n.ctx, func(state *drain.NodeState) {
		n.releaseHold(state)
		state.Remove(marks.Taints()...)
	})
	switch {
	case err != nil:
		return err
	case n.node.Cordoned && n.first.HeldApartFromRolls():
		n.report.Message = "it keeps its earlier cordon"
	case n.node.Cordoned:
		n.report.Message = "it stays cordoned, since someone else holds it too"
	case before.Cordoned:
		n.roller.drainer.Listen(report.Event{Kind: report.NodeUncordoned, Node: n.name})
	}
	// The node controller takes these off a moment later; the next plan would find no room here.
	lagging := []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}
	return n.awaitNode(nil, func() (*report.Wait, error) {
		i := slices.IndexFunc(n.node.Taints, func(taint corev1.Taint) bool {
			return taint.Effect == corev1.TaintEffectNoSchedule && slices.Contains(lagging, taint.Key)
		})
		if i < 0 || n.node.Cordoned {
			return nil, nil
		}
		return report.NewWait(report.WaitTaint, n.node.Ref()).WithDetails(n.node.Taints[i].Key).RoutineIf(n.node.Ready()), nil
	})
}

// releaseHold leaves a hold with another reason: a drain by an older plugin writes its own over a roll's.
func (n *nodeRun) releaseHold(state *drain.NodeState) {
	state.Release(func(hold marks.Hold) bool { return hold.ForRoll && hold.Reason == n.hold.Reason })
}
