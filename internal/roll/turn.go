package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// turn is one node's way through its phases.
type turn struct {
	roller *roller
	member member
	// ctx ends with --node-timeout.
	ctx     context.Context
	cancel  context.CancelFunc
	started time.Time
	// name is the member's, until a successor has taken its place.
	name string
	// node is as last seen, and nil once it is deleted. first is as it was when its turn came.
	node, first *cluster.Node
	// progress goes into every write, so that it is put back if someone has removed the mark.
	progress marks.Roll
	planned  drain.PlanResult
	// deferred is what can be awaited only after the uncordon.
	deferred cluster.PostDrainWaits
	watch    *observe.HealthWatch
	evidence evidence
	// podMissingSince is when a DaemonSet was first seen to have no pod on the node.
	podMissingSince time.Time
	// admitted is set once the node has been cordoned, and gone once its deletion has been announced.
	admitted, gone bool
	// repeatsCommand is set if an earlier run's COMMAND was cut short, and may yet take the node down.
	repeatsCommand bool
	// commandDue is set once the baseline for COMMAND has been recorded.
	commandDue, wasCordoned bool

	// wait is the last that was announced.
	wait     *report.Wait
	report   report.NodeReport
	findings report.Findings
}

func (r *roller) newTurn(ctx context.Context, m member) *turn {
	t := &turn{roller: r, started: time.Now(), name: m.name, report: r.reportOf(m.name)}
	t.ctx, t.cancel = r.request.Settings.WithNodeTimeout(ctx)
	t.refresh(m)
	return t
}

// refresh takes the node as the pool has it now.
func (t *turn) refresh(m member) {
	t.member, t.node = m, nil
	if !m.deleted {
		t.adopt(t.roller.pool.nodes[m.name])
		t.deferred = cluster.PostDrainWaitsIn(t.node.Mark.Drain)
	}
}

// adopt picks up a node where an earlier run has left it.
func (t *turn) adopt(node *cluster.Node) {
	t.follow(node.Name)
	t.node, t.first = node, node
	t.progress = t.roller.run.progressOf(node)
	t.progress.Message = ""
	if t.roller.run.derived {
		t.progress.Updated = t.roller.drainer.Client.Now().UTC().Truncate(time.Second)
	}
}

func (t *turn) watchHealth() {
	if t.watch == nil {
		t.watch = t.roller.drainer.Reader.WatchHealth(t.ctx, t.name)
	}
}

// follow drops what has been seen under any other name.
func (t *turn) follow(name string) {
	if name != t.name && t.watch != nil {
		t.watch.Stop()
		t.watch, t.evidence = nil, evidence{}
	}
	t.name = name
}

// run takes an admitted node through the rest of its phases.
func (t *turn) run(from marks.Phase) {
	// The first lists then overlap with the drain.
	t.watchHealth()
	err := t.runPhases(from)
	t.report.Outcome = report.Rolled
	if t.gone {
		t.report.Outcome = report.Gone
	}
	if old, found := t.roller.run.awaited(t.member.name); found {
		t.report.Before = &old.NodeInfo
	}
	if err == nil {
		t.roller.run.settle(t.member.name, t.node)
	}
	t.end(err)
}

// end closes the node's report.
func (t *turn) end(err error) {
	defer t.cancel()
	if err != nil {
		t.fail(err)
	}
	t.endPhase()
	t.report.Seconds = report.SecondsOf(time.Since(t.started))
}

// enter does nothing for the phase that the node is in.
func (t *turn) enter(phase marks.Phase) {
	if phases := t.report.Phases; phase == "" || len(phases) > 0 && phases[len(phases)-1].Name == phase {
		return
	}
	t.endPhase()
	started := time.Now().Truncate(time.Millisecond).UTC()
	t.report.Phases, t.wait = append(t.report.Phases, report.PhaseReport{Name: phase, Started: started}), nil
	t.roller.drainer.Listen(report.Event{Kind: report.PhaseStarted, Node: t.member.name, Phase: phase})
}

func (t *turn) endPhase() {
	if phases := t.report.Phases; len(phases) > 0 {
		last := &phases[len(phases)-1]
		last.Seconds = report.SecondsOf(time.Since(last.Started))
	}
}

func (t *turn) announceGone() {
	if !t.gone {
		t.gone = true
		t.roller.drainer.Listen(report.Event{Kind: report.NodeGone, Node: t.member.name})
	}
}

// untilLeaseIsLost is the node's context for work that must not go on without the Lease.
func (t *turn) untilLeaseIsLost() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(t.ctx)
	leaseCtx := t.roller.leaseCtx
	stop := context.AfterFunc(leaseCtx, func() {
		if lost, ok := errors.AsType[lostError](context.Cause(leaseCtx)); ok {
			cancel(lost)
		}
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// edit writes the node's progress and a change, which may be nil, through any outage.
func (t *turn) edit(ctx context.Context, change func(*drain.NodeState)) error {
	if t.node == nil {
		return goneError{}
	}
	return retryThroughOutages(ctx, t.roller.drainer.Client, func() error {
		edited, err := t.roller.operation.EditNode(ctx, t.node, func(state *drain.NodeState) {
			t.claim(state)
			if change != nil {
				change(state)
			}
		})
		if err != nil {
			return fmt.Errorf("cannot update the node: %w", err)
		}
		t.node = edited
		if edited == nil {
			return goneError{}
		}
		return nil
	})
}

// claim marks the node as this roll's, and keeps autoscalers from removing it, until it is meant to go.
func (t *turn) claim(state *drain.NodeState) {
	state.Mark.Holder, state.Mark.Roll = new(t.roller.lease.holder()), new(t.progress)
	state.Add(marks.Annotations()...)
	if t.roller.request.ExpectReplacement == Yes && t.progress.Phase != marks.PhaseDrain {
		state.Remove(marks.Annotations()...)
	}
}

// fail words the node's failure, keeps the cause in its mark, and leaves it cordoned.
func (t *turn) fail(cause error) {
	t.report.Outcome, t.report.Message = drain.FailureOutcome(t.ctx), cause.Error()
	if drain.IsRefused(cause) {
		t.report.Outcome = report.Refused
	}
	if t.name != t.member.name {
		t.report.Message = "its replacement " + t.name + ": " + t.report.Message
	}
	if !t.admitted {
		return
	}
	undo, cancel := t.roller.operation.UndoContext()
	defer cancel()
	t.progress.Message = marks.Truncate(cause.Error())
	t.progress = afterFailure(t.progress, cause)
	var before, after bool
	err := t.edit(undo, func(state *drain.NodeState) {
		t.cordonAfterFailure(state)
		releaseNode(state)
		// After a lost reply, the second try sees the first's work.
		if state.Cordoned != state.Node.Cordoned {
			before, after = state.Node.Cordoned, state.Cordoned
		}
	})
	switch {
	case isGone(err):
	case err != nil && !errors.Is(err, cause) && err.Error() != cause.Error():
		t.report.Message += "; " + err.Error()
	case err != nil:
	case before && !after:
		t.roller.drainer.Listen(report.Event{Kind: report.NodeUncordoned, Node: t.name})
	case after && !before:
		t.roller.drainer.Listen(report.Event{Kind: report.NodeCordoned, Node: t.name})
		t.report.Message += "; it is cordoned again"
	case t.node.Cordoned:
		t.report.Message += "; it stays cordoned"
	}
}

func (t *turn) cordonAfterFailure(state *drain.NodeState) {
	request, phase := t.roller.request, t.progress.Phase
	outcomeKnown := t.evidence.settled || t.progress.CommandFailed && request.ExpectReplacement != Yes
	mayBeDown := awaitsReturn(phase) && (!outcomeKnown || !state.Node.Ready())
	switch {
	case mayBeDown || !request.Settings.UncordonOnFailure:
		// An interruption says nothing against a node that is back, and pods may be waiting for it.
		if mayBeDown || phase != marks.PhaseDrain && t.report.Outcome != report.Interrupted {
			state.Hold(t.roller.operation.NewHold())
		}
	case phase != marks.PhaseVerify && !slices.ContainsFunc(t.first.Holds(), isRollHold):
		state.Release(isRollHold)
		if !state.Cordoned {
			state.Mark.Drain, state.Mark.Roll = nil, t.first.Mark.Roll
		}
	}
}
