package roll

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// phase is one row of a node's way through a roll.
type phase struct {
	// name is empty for a row that is reported as part of the one before.
	name marks.Phase
	// applies is nil for a row that every node has.
	applies func() bool
	// stores is written to the node's mark first, and edit goes into the same write.
	stores marks.Phase
	edit   func(*drain.NodeState)
	run    func() error
}

// phases lists all that happens to a node once it has passed --gate and has been planned and cordoned.
// A node that is deleted or replaced after COMMAND has started goes on from Replace.
func (t *turn) phases() []phase {
	request := t.roller.request
	commandDue := func() bool { return t.commandDue }
	return []phase{
		{name: marks.PhaseDrain, run: t.evictPods},
		{applies: t.member.isControlPlane, run: t.awaitControlPlanes},
		{applies: t.needsCommand, run: t.recordBaseline},
		{name: marks.PhaseCommand, applies: commandDue, stores: marks.PhaseCommand, edit: t.startCommand, run: t.runCommand},
		{name: marks.PhaseReplace, applies: t.needsSuccessor, stores: marks.PhaseReady, run: t.awaitSuccessor},
		{name: marks.PhaseReady, stores: marks.PhaseReady, run: t.awaitReturn},
		{applies: request.If.given, run: t.askAgain},
		{name: marks.PhaseUncordon, stores: marks.PhaseVerify, edit: t.releaseHold, run: t.announceUncordon},
		{name: marks.PhaseWorkloads, applies: t.hasDeferredWorkloads, run: t.awaitWorkloads},
		{run: t.awaitService},
		{name: marks.PhaseVerify, applies: request.Verify.given, run: t.verify},
		{name: marks.PhaseSoak, applies: func() bool { return request.Soak > 0 }, run: t.soak},
		{stores: marks.PhaseDone, edit: t.complete},
	}
}

// goneError is a node that has been deleted, or whose Node another machine has taken over.
type goneError struct{}

func (goneError) Error() string { return "the node is gone" }

func isGone(err error) bool { return errors.Is(err, goneError{}) }

// noSuccessorError is a node that is gone, and in whose place no other is awaited.
type noSuccessorError struct{}

func (noSuccessorError) Error() string { return "the node is gone for good" }

// runPhases goes through the table, from the first row of a phase.
func (t *turn) runPhases(from marks.Phase) error {
	phases := t.phases()
	first := slices.IndexFunc(phases, func(p phase) bool { return p.name == from })
	for _, p := range phases[first:] {
		if p.applies != nil && !p.applies() {
			continue
		}
		err := t.store(p)
		// Replace is the one phase that needs no node.
		if err == nil || isGone(err) && p.name == marks.PhaseReplace {
			t.enter(p.name)
			if p.run != nil {
				err = p.run()
			}
		}
		// An earlier run's COMMAND may have the node deleted during this run's drain.
		_, hadCommand := t.roller.run.awaited(t.member.name)
		switch {
		case isGone(err) && (hadCommand || t.progress.Phase != marks.PhaseDrain):
			return t.runPhases(marks.PhaseReplace)
		case isGone(err) || errors.Is(err, noSuccessorError{}):
			t.announceGone()
			return t.awaitWorkloads()
		case err != nil:
			return err
		}
	}
	return nil
}

// store is the one place where a node's progress advances. A resumed node may be further on already.
func (t *turn) store(p phase) error {
	if p.stores == "" {
		return nil
	}
	if t.progress.Phase != marks.PhaseVerify || p.stores == marks.PhaseDone {
		t.progress.Phase = p.stores
	}
	return t.edit(t.ctx, p.edit)
}

// planAndCordon judges the node as it is now, and cordons it.
func (t *turn) planAndCordon() (err error) {
	r := t.roller
	t.enter(marks.PhasePlan)
	if t.planned, err = r.planTurn(t.ctx, t.member, t.node); err != nil {
		return err
	}
	t.findings = t.planned.Findings
	if err := t.planned.Refusal(); err != nil {
		return err
	}
	t.repeatsCommand = commandInEffect(t.progress) && t.node.Cordoned
	t.progress = startOver(t.progress, t.node, r.request.ExpectReboot)
	// For a pod that tolerates the cordon, this node must score worse than the waiting ones.
	keepTaint := r.request.AvoidWaitingNodes == Yes && r.operation.NoteTolerations(t.planned)
	t.planned, err = r.operation.Cordon(t.ctx, t.planned, func(state *drain.NodeState) {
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
		return goneError{}
	}
	ctx, cancel := t.untilLeaseIsLost()
	defer cancel()
	// A new node brings back the room that the old one had, whoever has cordoned that.
	roomReturns := t.roller.request.ExpectReplacement == Yes || !t.node.HeldApartFromRolls()
	ended := t.roller.operation.EvictPods(ctx, t.planned, t.node, roomReturns)
	t.report.Pods, t.report.Waits = ended.Report.Pods, ended.Report.Waits
	t.findings, t.deferred = ended.Findings, ended.Deferred
	if ended.Report.Outcome == report.Gone {
		t.node, t.gone = nil, true
		return goneError{}
	}
	return ended.Err()
}

// needsCommand is false if the reboot of an earlier run's COMMAND has come during this run's drain.
func (t *turn) needsCommand() bool {
	node := t.roller.drainer.Reader.Latest(t.node)
	return resumeAt(t.progress, node, t.roller.request.ExpectReboot) == marks.PhaseDrain
}

// recordBaseline notes what the node is like before COMMAND. The Lease gets a copy, since COMMAND may
// delete the node. That write also proves that the Lease is still ours.
func (t *turn) recordBaseline() error {
	r := t.roller
	if err := t.look(); err != nil {
		return err
	}
	baseline := baselineOf(t.node, t.progress.Baseline)
	if r.request.WaitForDaemons {
		baseline.Daemons = withReadyDaemons(baseline.Daemons, t.evidence.health.Daemons)
	}
	for _, daemon := range baseline.Daemons {
		if err := r.waitOutSecond(t.ctx, daemon.ReadySince); err != nil {
			return err
		}
	}
	if r.leaseCtx.Err() != nil {
		return context.Cause(r.leaseCtx)
	}
	r.run.expectBack(t.node, baseline)
	if err := r.lease.renew(t.ctx); err != nil {
		return err
	}
	t.progress.Baseline, t.evidence, t.commandDue = baseline, evidence{}, true
	return nil
}

// waitOutSecond returns once a new timestamp would differ from this one, since the server keeps
// only whole seconds.
func (r *roller) waitOutSecond(ctx context.Context, timestamp time.Time) error {
	return kube.Sleep(ctx, min(timestamp.Add(time.Second).Sub(r.drainer.Client.Now()), time.Second))
}

// startCommand takes the boot ID from the copy that the write is conditional on, which is thus current.
func (t *turn) startCommand(state *drain.NodeState) {
	t.progress.NodeInfo = state.Node.NodeInfo
	t.claim(state)
	// If only someone else had cordoned the node, they may yet uncordon it.
	if state.Cordoned {
		state.Hold(t.roller.operation.NewHold())
		state.SetWaits(t.deferred)
	}
}

// releaseHold uncordons the node, unless someone else holds it too.
func (t *turn) releaseHold(state *drain.NodeState) {
	t.wasCordoned = t.wasCordoned || state.Cordoned
	state.Release(isRollHold)
	state.Remove(marks.Taints()...)
}

func isRollHold(hold marks.Hold) bool { return hold.ForRoll }

func (t *turn) announceUncordon() error {
	switch {
	case t.node.Cordoned && t.first.HeldApartFromRolls():
		t.report.Message = "it keeps its earlier cordon"
	case t.node.Cordoned:
		t.report.Message = "it stays cordoned, since someone else holds it too"
	case t.wasCordoned:
		t.roller.drainer.Listen(report.Event{Kind: report.NodeUncordoned, Node: t.name})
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
		return t.gone && t.roller.drainer.Options.Accept.Cover(report.PinnedToNode, workload)
	})
	if !t.hasDeferredWorkloads() {
		return nil
	}
	t.enter(marks.PhaseWorkloads)
	ctx := t.ctx
	if t.node != nil && t.node.Cordoned {
		cause := fmt.Errorf("someone else keeps it cordoned, and its pods found no other node within %s",
			heldNodeTimeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, heldNodeTimeout, cause)
		defer cancel()
	}
	ended := t.roller.operation.AwaitWorkloads(ctx, t.planned, t.member.name, t.deferred)
	t.report.Waits, t.deferred = ended.Report.Waits, cluster.PostDrainWaits{}
	return ended.Err()
}

// complete leaves on the node only what a repeated run needs, and the holds of others.
func (t *turn) complete(state *drain.NodeState) {
	releaseNode(state)
	state.SetWaits(cluster.NewPostDrainWaits())
	p := t.progress
	state.Mark.Roll = &marks.Roll{RunID: p.RunID, Phase: p.Phase, Replaces: p.Replaces, Updated: p.Updated}
}
