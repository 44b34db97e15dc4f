package roll

import (
	"context"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	firstCheckPause   = 250 * time.Millisecond
	longestCheckPause = 5 * time.Second
)

// gate runs the --gate program until it succeeds, or until no node may start any more.
func (n *nodeRun) gate(startCtx context.Context) error {
	ctx, cancel := context.WithCancelCause(n.ctx)
	defer cancel(nil)
	defer context.AfterFunc(startCtx, func() { cancel(context.Cause(startCtx)) })()
	return n.runUntilSuccess(ctx, n.roller.request.Gate, report.WaitGate)
}

// verify runs the --verify program until it succeeds.
func (n *nodeRun) verify() error {
	if len(n.roller.request.Verify) == 0 {
		return nil
	}
	n.enter(report.PhaseVerify)
	if err := n.runUntilSuccess(n.ctx, n.roller.request.Verify, report.WaitVerify); err != nil {
		return n.endedWhileWaiting(err, n.wait)
	} else if n.node == nil {
		return goneError{}
	}
	return nil
}

// runUntilSuccess also returns nil once the node is gone.
func (n *nodeRun) runUntilSuccess(ctx context.Context, args []string, reason report.WaitReason) error {
	output := n.roller.request.Output(n.name, true)
	defer output.Close()
	n.wait = report.NewWait(reason)
	n.wait.Since = time.Now()
	for pause := firstCheckPause; ; pause = min(2*pause, longestCheckPause) {
		err := runProgram(ctx, args, n.name, output)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			n.wait = n.announceChange(n.wait, report.NewWait(reason).WithDetails(err.Error()))
		}
		if err := kube.Sleep(ctx, pause); err != nil {
			return err
		}
		if node, _, err := n.roller.nodes.Get(n.name); node == nil && err == nil {
			n.node = nil
			return nil
		}
	}
}
