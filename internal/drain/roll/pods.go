package roll

import (
	"context"
	"errors"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
)

// evacuate empties the node, and returns what can be awaited only after the uncordon.
func (t *turn) evacuate() (model.Owed, error) {
	t.enter(model.PhaseDrain)
	ctx, cancel := t.whileMandated()
	defer cancel()
	task := t.cordon.Task(t.judgement, t.node, t.owed)
	task.NodeReturns = !keepsCordon(t.node)
	ending := t.engine.Empty(ctx, task, t.judgement.Observation)
	t.report.Pods, t.report.WaitingFor, t.findings = ending.Report.Pods, ending.Report.WaitingFor, ending.Findings

	deferred := model.NewOwed()
	switch ending.Report.Outcome {
	case model.Drained:
	case model.Gone:
		t.node, t.goneAnnounced = nil, true
		return t.owed, goneError{}
	case model.Refused:
		return deferred, refusedError{errors.New(ending.Report.Message)}
	default:
		return deferred, errors.New(ending.Report.Message)
	}
	for _, workload := range ending.Deferred {
		if task.NodeReturns {
			deferred.Ready[workload] = t.owed.Ready[workload]
		}
	}
	return deferred, nil
}

// whileMandated is the turn's context for work that must not go on without the Lease.
func (t *turn) whileMandated() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(t.ctx)
	stop := context.AfterFunc(t.mandate, func() {
		if _, lost := errors.AsType[lostError](context.Cause(t.mandate)); lost {
			cancel(context.Cause(t.mandate))
		}
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// awaitWorkloads waits for the pods that could not be scheduled without the node.
func (t *turn) awaitWorkloads(owed model.Owed) error {
	if len(owed.Ready) == 0 {
		return nil
	}
	t.enter(model.PhaseWorkloads)
	seed := t.judgement.Observation
	if seed.Snapshot == nil {
		seed.Snapshot = model.NewSnapshot(t.started)
	}
	ending := t.engine.Empty(t.ctx, step.Task{Node: t.report.Name, Owed: owed, OnlyWait: true}, seed)
	if t.report.WaitingFor = ending.Report.WaitingFor; ending.Report.Outcome != model.Drained {
		return errors.New(ending.Report.Message)
	}
	return nil
}
