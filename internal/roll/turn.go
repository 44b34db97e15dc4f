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

// turn is one node's way through its phases. Once admitted, it has a goroutine of its own.
type turn struct {
	*shared
	member member
	// from is the phase at which it begins.
	from marks.Phase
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
	commandDue bool
	// wasCordoned is set if the write that releases the hold found a cordon.
	wasCordoned bool

	// wait is the last that was announced.
	wait     *report.Wait
	report   report.NodeReport
	findings report.Findings
}

func (r *roller) newTurn(name string) *turn {
	t := &turn{shared: &r.shared, started: time.Now(), name: name, report: r.report.Node(name)}
	t.ctx, t.cancel = r.Settings.WithNodeTimeout(r.ctx)
	return t
}

// refresh takes the node as the pool has it now.
func (t *turn) refresh(m member, p *pool) {
	t.member, t.from, t.node = m, p.resumeAt(m), nil
	if !m.deleted {
		t.adopt(p.nodes[m.name])
		t.deferred = cluster.PostDrainWaitsIn(t.node.Mark.Drain)
	}
}

// adopt picks up a node where an earlier run has left it.
func (t *turn) adopt(node *cluster.Node) {
	t.follow(node.Name)
	t.node, t.first = node, node
	t.progress = t.run.progressOf(node)
	t.progress.Message = ""
	if t.run.derived {
		t.progress.Updated = t.Client.Now().UTC().Truncate(time.Second)
	}
}

// follow drops what has been seen under any other name.
func (t *turn) follow(name string) {
	if name != t.name {
		t.watch.Stop()
		t.watch = t.Reader.WatchHealth(t.ctx, name)
		t.name, t.evidence = name, evidence{}
	}
}

// proceed takes an admitted node through the rest of its phases.
func (t *turn) proceed() {
	// The first lists then overlap with the drain.
	t.watch = t.Reader.WatchHealth(t.ctx, t.name)
	err := t.runPhases(t.from)
	t.report.Outcome = report.Rolled
	if t.gone {
		t.report.Outcome = report.Gone
	}
	if old := t.run.awaited(t.member.name); old != nil {
		t.report.Before = &old.NodeInfo
	}
	if err == nil {
		t.run.settle(t.member.name, t.node)
	}
	t.end(err)
}

// end closes the node's report.
func (t *turn) end(err error) {
	if err != nil {
		t.fail(err)
	}
	t.endPhase()
	t.report.Seconds = report.SecondsOf(time.Since(t.started))
	t.cancel()
}

// enter does nothing for the phase that the node is in.
func (t *turn) enter(phase marks.Phase) {
	if phase != "" && phase != t.endPhase() {
		started := time.Now().Truncate(time.Millisecond).UTC()
		t.report.Phases = append(t.report.Phases, report.PhaseReport{Name: phase, Started: started})
		t.wait = nil
		t.Listen(report.Event{Kind: report.PhaseStarted, Node: t.member.name, Phase: phase})
	}
}

// endPhase notes how long the present phase has lasted so far, and returns it.
func (t *turn) endPhase() marks.Phase {
	if t.report.Phases == nil {
		return ""
	}
	last := &t.report.Phases[len(t.report.Phases)-1]
	last.Seconds = report.SecondsOf(time.Since(last.Started))
	return last.Name
}

func (t *turn) announceGone() {
	if !t.gone {
		t.gone = true
		t.Listen.Announce(report.NodeGone, t.member.name)
	}
}

// until returns the node's context, for work that must also end with another one.
func (t *turn) until(other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(t.ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// edit writes the node's progress and a change, which may be nil, through any outage.
func (t *turn) edit(ctx context.Context, change func(*drain.NodeState)) error {
	if t.node == nil {
		return errGone
	}
	return t.Client.RetryThroughOutages(ctx, func() error {
		edited, err := t.operation.EditNode(ctx, t.node, func(state *drain.NodeState) {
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
			return errGone
		}
		return nil
	})
}

// claim marks the node as this roll's, and keeps autoscalers from removing it, until it is meant to go.
func (t *turn) claim(state *drain.NodeState) {
	state.Mark.Holder, state.Mark.Roll = new(t.lease.holder), new(t.progress)
	state.Add(marks.Annotations()...)
	if t.ExpectReplacement == Yes && t.progress.Phase != marks.PhaseDrain {
		state.Remove(marks.Annotations()...)
	}
}

// fail words the node's failure, keeps the cause in its mark, and leaves it cordoned.
func (t *turn) fail(cause error) {
	t.report.Outcome = drain.FailureOutcome(t.ctx)
	if drain.IsRefused(cause) {
		t.report.Outcome = report.Refused
	}
	t.report.Message = report.TextIf(t.name != t.member.name, "its replacement "+t.name+": ") + cause.Error()
	if !t.admitted {
		return
	}
	ctx, cancel := t.operation.UndoContext()
	defer cancel()
	t.progress = afterFailure(t.progress, cause)
	cordonChanged := false
	err := t.edit(ctx, func(state *drain.NodeState) {
		t.cordonAfterFailure(state)
		letGo(state)
		// After a lost reply, the second try sees the first's work.
		cordonChanged = cordonChanged || state.Cordoned != state.Node.Cordoned
	})
	switch {
	case err != nil:
		isNews := !isGone(err) && !errors.Is(err, cause) && err.Error() != cause.Error()
		t.report.Message += report.TextIf(isNews, "; "+err.Error())
	case cordonChanged && t.node.Cordoned:
		t.Listen.Announce(report.NodeCordoned, t.name)
		t.report.Message += "; it is cordoned again"
	case cordonChanged:
		t.Listen.Announce(report.NodeUncordoned, t.name)
	case t.node.Cordoned:
		t.report.Message += "; it stays cordoned"
	}
}

func (t *turn) cordonAfterFailure(state *drain.NodeState) {
	phase := t.progress.Phase
	outcomeKnown := t.evidence.settled || t.progress.CommandFailed && t.ExpectReplacement != Yes
	mayBeDown := awaitsReturn(phase) && (!outcomeKnown || !state.Node.Ready())
	// An interruption says nothing against a node that is back, and pods may be waiting for it.
	suspect := phase != marks.PhaseDrain && t.report.Outcome != report.Interrupted
	switch {
	case mayBeDown || suspect && !t.Settings.UncordonOnFailure:
		state.Hold(t.operation.NewHold())
	case t.Settings.UncordonOnFailure && phase != marks.PhaseVerify && !heldForRoll(t.first):
		state.Release(isRollHold)
		if !state.Cordoned {
			state.Mark.Drain, state.Mark.Roll = nil, t.first.Mark.Roll
		}
	}
}

func isRollHold(hold marks.Hold) bool { return hold.ForRoll }

func heldForRoll(node *cluster.Node) bool { return slices.ContainsFunc(node.Holds(), isRollHold) }
