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
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodeRun is one node's way through its phases.
type nodeRun struct {
	roller *roller
	member member
	// ctx ends with --node-timeout.
	ctx     context.Context
	cancel  context.CancelFunc
	started time.Time
	// name is the member's, until a new node has taken its place.
	name string
	// node is as last seen, and nil once it is gone. first is as it was when its turn came.
	node, first *cluster.Node
	// progress goes into every write, so that it is put back if someone has removed the mark.
	progress marks.Roll
	hold     marks.Hold
	planned  drain.PlanResult
	// deferred is what can be awaited only after the uncordon.
	deferred cluster.PostDrainWaits
	// admitted is set once the node has been cordoned.
	admitted      bool
	goneAnnounced bool

	// wait is the last that was announced.
	wait     *report.Wait
	report   report.NodeReport
	findings report.Findings
}

// goneError cuts short the phases of a node that has been deleted.
type goneError struct{}

func (goneError) Error() string { return "the node is gone" }

func (r *roller) newNodeRun(ctx context.Context, m member) *nodeRun {
	n := &nodeRun{roller: r, started: time.Now(), name: m.name, hold: r.operation.NewHold(), report: r.reportOf(m.name)}
	n.ctx, n.cancel = r.request.Settings.WithNodeTimeout(ctx)
	n.refresh(m)
	return n
}

// refresh takes the node as the pool has it now.
func (n *nodeRun) refresh(m member) {
	if n.member, n.node = m, nil; !m.deleted {
		n.adopt(n.roller.pool.nodes[m.name])
	}
}

// adopt picks up a node where an earlier run has left it.
func (n *nodeRun) adopt(node *cluster.Node) {
	n.name, n.node = node.Name, n.roller.operation.WithUnwrittenMark(node)
	n.first, n.progress, n.deferred = n.node, n.roller.request.progressOf(n.node), cluster.PostDrainWaitsIn(n.node.Mark.Drain)
	n.progress.Message = ""
	n.adoptHold()
}

// adoptHold makes the hold of a roll, if the node has one, the one that is later released.
func (n *nodeRun) adoptHold() {
	holds := n.node.Holds()
	if i := slices.IndexFunc(holds, isRollHold); i >= 0 {
		n.hold = holds[i]
	}
}

func isRollHold(hold marks.Hold) bool { return hold.ForRoll }

// runPhases takes an admitted node through the rest of its phases.
func (n *nodeRun) runPhases() {
	err := n.drainAndRunCommand()
	switch {
	case err != nil:
	case n.roller.request.ExpectReplacement:
		err = n.replace()
	default:
		err = n.bringBack()
	}
	n.report.Outcome = report.Rolled
	if errors.Is(err, goneError{}) {
		n.announceGone()
		err = n.waitForWorkloads()
	}
	if n.goneAnnounced {
		n.report.Outcome = report.Gone
	}
	n.end(err)
}

// drainAndRunCommand does what an earlier run has not.
func (n *nodeRun) drainAndRunCommand() error {
	switch {
	case n.member.deleted:
		return nil
	case n.node == nil:
		return goneError{}
	case n.progress.Phase == marks.Draining:
		if err := n.evictPods(); err != nil {
			return err
		}
		return n.command()
	case n.progress.Phase == marks.CommandStarted:
		n.progress.Phase = marks.CommandSucceeded
	}
	n.enter(n.phaseAfterCommand())
	// The write makes this roll the node's holder.
	return n.editOrFindSuccessor(n.ctx)
}

// bringBack sees a node into service, and watches it there.
func (n *nodeRun) bringBack() error {
	steps := []func() error{n.waitUntilReady, n.waitForDaemons, n.uncordon, n.verify, n.soak, n.complete}
	if len(n.deferred.Ready) > 0 {
		steps = slices.Insert(steps, 3, n.waitForWorkloads, n.waitForDaemons)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// complete leaves on the node only what a repeated run needs, and the holds of others.
func (n *nodeRun) complete() error {
	return n.edit(n.ctx, func(state *drain.NodeState) {
		releaseNode(state)
		state.SetWaits(cluster.NewPostDrainWaits())
		if state.Mark.Roll = nil; n.progress.RunID != "" {
			state.Mark.Roll = &marks.Roll{RunID: n.progress.RunID, Phase: marks.Done, Replaces: n.progress.Replaces}
		}
	})
}

// end closes the node's report.
func (n *nodeRun) end(err error) {
	defer n.cancel()
	if err != nil {
		n.fail(err)
	}
	n.endPhase()
	n.report.Seconds = report.SecondsOf(time.Since(n.started))
}

// enter does nothing for the phase that the node is in.
func (n *nodeRun) enter(phase report.Phase) {
	if phases := len(n.report.Phases); phases > 0 && n.report.Phases[phases-1].Name == phase {
		return
	}
	n.endPhase()
	n.report.Phases = append(n.report.Phases, report.PhaseReport{Name: phase, Started: time.Now().Truncate(time.Millisecond).UTC()})
	n.roller.drainer.Listen(report.Event{Kind: report.PhaseStarted, Node: n.member.name, Phase: phase})
}

func (n *nodeRun) endPhase() {
	if phases := len(n.report.Phases); phases > 0 {
		last := &n.report.Phases[phases-1]
		last.Seconds = report.SecondsOf(time.Since(last.Started))
	}
}

// announceGone says so once, and warns if COMMAND is the likely cause.
func (n *nodeRun) announceGone() {
	if n.goneAnnounced {
		return
	}
	n.goneAnnounced = true
	n.roller.drainer.Listen(report.Event{Kind: report.NodeGone, Node: n.member.name})
	if !n.roller.request.ExpectReplacement && n.progress.Phase != marks.Draining {
		n.roller.drainer.Warn(n.member.name, "node %s was deleted, and the roll does not wait for another; if COMMAND replaces nodes, pass --expect-replacement", n.member.name)
	}
}

// edit writes to the node, through any outage.
func (n *nodeRun) edit(ctx context.Context, change func(*drain.NodeState)) error {
	return retryThroughOutages(ctx, n.roller.drainer.Client, func() error {
		edited, err := n.roller.operation.EditNode(ctx, n.node, func(state *drain.NodeState) {
			n.claim(state)
			change(state)
		})
		if err != nil {
			return fmt.Errorf("cannot update the node: %w", err)
		}
		if n.node = edited; edited == nil {
			return goneError{}
		}
		return nil
	})
}

// claim marks the node as this roll's, and keeps autoscalers from removing it while it is empty.
func (n *nodeRun) claim(state *drain.NodeState) {
	state.Mark.Holder, state.Mark.Roll = new(n.roller.lease.holder()), new(n.progress)
	if !n.roller.request.ExpectReplacement {
		state.Add(marks.Annotations()...)
	}
}
