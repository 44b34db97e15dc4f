package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// phase is one row of a node's way through a roll.
type phase struct {
	// name is empty for a row that is reported as part of the one before.
	name marks.Phase
	// applies is nil for a row that every node has. It sees the node as the row before last read it.
	applies func() bool
	// stores is written to the node's mark first, and edit goes into the same write.
	stores marks.Phase
	edit   func(*drain.NodeState)
	run    func() error
}

// phases lists all that happens to a node once it has passed --gate and has been planned and cordoned.
// A node that is deleted or replaced after COMMAND has started goes on from Replace.
func (t *turn) phases() []phase {
	return []phase{
		{name: marks.PhaseDrain, run: t.evictPods},
		{applies: t.member.isControlPlane, run: t.awaitControlPlanes},
		{applies: t.needsCommand, run: t.prepareCommand},
		{name: marks.PhaseCommand, applies: func() bool { return t.commandDue }, run: t.runCommand},
		{name: marks.PhaseReplace, applies: t.needsSuccessor, stores: marks.PhaseReady, run: t.awaitSuccessor},
		{name: marks.PhaseReady, stores: marks.PhaseReady, run: t.awaitReturn},
		{applies: t.If.given, run: t.askAgain},
		{name: marks.PhaseUncordon, stores: marks.PhaseVerify, edit: t.releaseHold, run: t.announceUncordon},
		{name: marks.PhaseWorkloads, applies: t.hasDeferredWorkloads, run: t.awaitWorkloads},
		{run: t.awaitService},
		{name: marks.PhaseVerify, applies: t.Verify.given, run: t.runVerify},
		{name: marks.PhaseSoak, applies: func() bool { return t.Soak > 0 }, run: t.awaitSoak},
		{stores: marks.PhaseDone, edit: t.complete},
	}
}

var (
	// errGone is a node that has been deleted, or whose Node another machine has taken over.
	errGone = errors.New("the node is gone")
	// errNoSuccessor is a node that is gone, and in whose place no other is awaited.
	errNoSuccessor = errors.New("the node is gone for good")
)

func isGone(err error) bool { return errors.Is(err, errGone) }

// runPhases goes through the table, from the first row of a phase.
func (t *turn) runPhases(from marks.Phase) error {
	phases := t.phases()
	first := slices.IndexFunc(phases, func(p phase) bool { return p.name == from })
	for _, p := range phases[first:] {
		if p.applies != nil && !p.applies() {
			continue
		}
		err := t.store(p.stores, p.edit)
		// Replace is the one phase that needs no node.
		if p.run != nil && (err == nil || isGone(err) && p.name == marks.PhaseReplace) {
			t.enter(p.name)
			err = p.run()
		}
		switch {
		// An earlier run's COMMAND may have the node deleted during this run's drain.
		case isGone(err) && (t.progress.Phase != marks.PhaseDrain || t.run.awaited(t.member.name) != nil):
			return t.runPhases(marks.PhaseReplace)
		case isGone(err) || errors.Is(err, errNoSuccessor):
			t.announceGone()
			return t.awaitWorkloads()
		case err != nil:
			return err
		}
	}
	return nil
}

// store is the one place where a node's progress advances. A resumed node may be further on already.
func (t *turn) store(phase marks.Phase, edit func(*drain.NodeState)) error {
	if phase == "" {
		return nil
	}
	if t.progress.Phase != marks.PhaseVerify || phase == marks.PhaseDone {
		t.progress.Phase = phase
	}
	return t.edit(t.ctx, edit)
}

// cordon cordons the node, unless its plan refuses it.
func (t *turn) cordon() error {
	t.findings = t.planned.Findings
	err := t.planned.Refusal()
	if err != nil {
		return err
	}
	t.repeatsCommand = commandInEffect(t.progress) && t.node.Cordoned
	t.progress = startOver(t.progress, t.node, t.ExpectReboot)
	// For a pod that tolerates the cordon, this node must score worse than the waiting ones.
	keepTaint := t.AvoidWaitingNodes == Yes && t.operation.NoteTolerations(t.planned)
	t.planned, err = t.operation.Cordon(t.ctx, t.planned, func(state *drain.NodeState) {
		t.claim(state)
		state.Remove(marks.WaitingTaint)
		if keepTaint {
			state.Add(marks.WaitingTaint)
		}
	})
	t.findings = append(t.findings, t.planned.Findings.Beyond(t.findings)...)
	if len(t.planned.Nodes) == 0 {
		t.node, t.gone = nil, true
		return nil
	}
	t.node, t.report.Pods = t.planned.Nodes[0], t.planned.Report().Nodes[0].Pods
	return err
}

func (t *turn) evictPods() error {
	if t.node == nil {
		return errGone
	}
	ctx, cancel := t.until(t.leaseCtx)
	defer cancel()
	// A new node brings back the room that the old one had, whoever has cordoned that.
	roomReturns := t.ExpectReplacement == Yes || !t.node.HeldApartFromRolls()
	ended := t.operation.EvictPods(ctx, t.planned, t.node, roomReturns)
	t.report.Pods, t.report.Waits = ended.Report.Pods, ended.Report.Waits
	t.findings, t.deferred = ended.Findings, ended.Deferred
	if ended.Report.Outcome == report.Gone {
		t.node, t.gone = nil, true
		return errGone
	}
	return ended.Err()
}

// needsCommand is false if the reboot of an earlier run's COMMAND has come during this run's drain.
func (t *turn) needsCommand() bool {
	return resumeAt(t.progress, t.Reader.Latest(t.node), t.ExpectReboot) == marks.PhaseDrain
}

// prepareCommand notes what the node is like before COMMAND, on the node and, since COMMAND may delete that, on
// the Lease. COMMAND is due only if the two writes show that the node is cordoned, and the Lease ours.
func (t *turn) prepareCommand() error {
	if err := t.look(); err != nil {
		return err
	}
	baseline := updatedBaseline(t.node, t.progress.Baseline)
	if t.WaitForDaemons {
		baseline.Daemons = withReadyDaemons(baseline.Daemons, t.evidence.health.Daemons)
	}
	for _, daemon := range baseline.Daemons {
		if err := t.waitOutSecond(t.ctx, daemon.ReadySince); err != nil {
			return err
		}
	}
	if err := cmp.Or(context.Cause(t.ctx), context.Cause(t.leaseCtx)); err != nil {
		return err
	}
	t.run.expectBack(t.node, baseline)
	t.progress.Baseline = baseline
	t.evidence = evidence{}

	// Side by side, the writes take one round trip.
	var renewal errgroup.Group
	renewal.Go(func() error { return t.lease.renew(t.ctx) })
	if err := t.store(marks.PhaseCommand, t.holdForCommand); err != nil {
		return err
	}
	err := renewal.Wait()
	if err == nil && !t.node.Cordoned {
		err = errors.New("someone lifted its cordon before COMMAND")
	}
	t.commandDue = err == nil
	if err != nil {
		t.progress = startOver(t.progress, t.node, No)
	}
	return err
}

// holdForCommand takes the boot ID from the copy that the write is conditional on, which is thus current.
func (t *turn) holdForCommand(state *drain.NodeState) {
	t.progress.NodeInfo = state.Node.NodeInfo
	t.claim(state)
	// If only someone else had cordoned the node, they may yet uncordon it.
	if state.Cordoned {
		t.hold(state)
	}
}

func (t *turn) hold(state *drain.NodeState) {
	state.Hold(t.operation.NewHold())
	state.SetWaits(t.deferred)
}

// releaseHold uncordons the node, unless someone else holds it too.
func (t *turn) releaseHold(state *drain.NodeState) {
	t.wasCordoned = t.wasCordoned || state.Cordoned
	state.Release(isRollHold)
	state.Remove(marks.Taints()...)
}

func (t *turn) announceUncordon() error {
	switch {
	case t.node.Cordoned && t.first.HeldApartFromRolls():
		t.report.Message = "it keeps its earlier cordon"
	case t.node.Cordoned:
		t.report.Message = "it stays cordoned, since someone else holds it too"
	case t.wasCordoned:
		t.Listen.Announce(report.NodeUncordoned, t.name)
	}
	return nil
}

func (t *turn) hasDeferredWorkloads() bool { return len(t.deferred.Ready) > 0 }

// heldNodeTimeout bounds the wait for pods that need a node which someone else keeps cordoned.
const heldNodeTimeout = 30 * time.Second

// awaitWorkloads waits for the pods that could not be scheduled without the node.
func (t *turn) awaitWorkloads() error {
	// What only the old node could run will not come back, and the user has accepted that.
	t.deferred.Ready = maps.Clone(t.deferred.Ready)
	maps.DeleteFunc(t.deferred.Ready, func(workload cluster.Ref, _ int) bool {
		return t.gone && t.Options.Accept.Cover(report.PinnedToNode, workload)
	})
	if !t.hasDeferredWorkloads() {
		return nil
	}
	t.enter(marks.PhaseWorkloads)
	ctx := t.ctx
	if t.node != nil && t.node.Cordoned {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, heldNodeTimeout,
			fmt.Errorf("someone else keeps it cordoned, and its pods found no other node within %s", heldNodeTimeout))
		defer cancel()
	}
	ended := t.operation.AwaitWorkloads(ctx, t.planned, t.member.name, t.deferred)
	t.report.Waits, t.deferred = ended.Report.Waits, cluster.PostDrainWaits{}
	return ended.Err()
}

// complete leaves on the node only what a repeated run needs, and the holds of others.
func (t *turn) complete(state *drain.NodeState) {
	letGo(state)
	state.SetWaits(cluster.NewPostDrainWaits())
	p := t.progress
	state.Mark.Roll = &marks.Roll{RunID: p.RunID, Phase: p.Phase, Replaces: p.Replaces, Updated: p.Updated}
}
