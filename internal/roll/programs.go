package roll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/onnode"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// connectionLost is how ssh exits when the host goes down under it.
	connectionLost exitError = 255
	// notNeeded is how --if says that a node needs no COMMAND.
	notNeeded exitError = 1

	firstCheckPause   = 250 * time.Millisecond
	longestCheckPause = 5 * time.Second
	// concurrentQuestions bounds how many nodes --if runs for at once.
	concurrentQuestions = 32
)

// Runner runs a program for a node. The error is for a program that gave no exit code.
type Runner interface {
	Run(ctx context.Context, node string, argv, env []string, output io.Writer) (exitCode int, err error)
}

// Program is a command line of the user's, and where it runs. It is zero for none.
type Program struct {
	Args   []string
	Runner Runner
}

func (p Program) given() bool { return len(p.Args) > 0 }

// exitError is an exit code other than 0.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func (p Program) run(ctx context.Context, node *cluster.Node, controlPlane bool, output io.Writer) error {
	role := "worker"
	if controlPlane {
		role = "control-plane"
	}
	code, err := p.Runner.Run(ctx, node.Name, p.Args, []string{
		"NODE_NAME=" + node.Name, "NODE_INTERNAL_IP=" + node.InternalIP, "NODE_PROVIDER_ID=" + node.ProviderID,
		"NODE_ZONE=" + zoneOf(node), "NODE_ROLE=" + role,
	}, output)
	if err == nil && code != 0 {
		return exitError(code)
	}
	return err
}

// runCommand watches the node while COMMAND runs. COMMAND is not cut short, whatever that shows.
func (t *turn) runCommand() error {
	if !t.node.Cordoned {
		t.progress = startOver(t.progress, t.node, No)
		return errors.New("someone lifted its cordon before COMMAND")
	}
	request := t.roller.request
	output := request.Output(t.name, false)
	defer output.Close()
	running, ended := context.WithCancel(context.Background())
	var err error
	go func(node *cluster.Node) {
		defer ended()
		err = request.Command.run(t.ctx, node, t.member.controlPlane, output)
	}(t.node)
	watchErr := t.awaitNode(running.Done(), func() (*report.Wait, error) {
		if running.Err() != nil {
			return nil, nil
		}
		return report.NewWait(report.WaitCommand).RoutineIf(true), nil
	})
	<-running.Done()
	if t.repeatsCommand && t.node != nil && rebooted(t.node, t.progress.Baseline) {
		t.evidence.earlierBoot = t.node.BootID
	}
	t.report.Waits, t.progress.ConnectionLost = nil, errors.Is(err, connectionLost)
	switch {
	case err != nil && t.ctx.Err() != nil:
		return fmt.Errorf("%w during COMMAND", err)
	case err != nil && !t.progress.ConnectionLost:
		return commandFailedError{fmt.Errorf("COMMAND failed: %w", err)}
	case t.ctx.Err() != nil:
		// A success is worth recording even after a signal: it saves the next run a reboot.
		return nil
	}
	return watchErr
}

// gate runs --gate until it succeeds, until the node is gone, or until no node may start any more.
func (t *turn) gate(startCtx context.Context) error {
	ctx, cancel := context.WithCancelCause(t.ctx)
	defer cancel(nil)
	defer context.AfterFunc(startCtx, func() { cancel(context.Cause(startCtx)) })()
	return t.runUntilSuccess(ctx, t.roller.request.Gate, report.WaitGate)
}

func (t *turn) verify() error {
	err := t.runUntilSuccess(t.ctx, t.roller.request.Verify, report.WaitVerify)
	if err != nil && !isGone(err) {
		return t.endedWhileWaiting(err)
	}
	return err
}

func (t *turn) runUntilSuccess(ctx context.Context, program Program, reason report.WaitReason) error {
	output := t.roller.request.Output(t.name, true)
	defer output.Close()
	t.announceWait(report.NewWait(reason).RoutineIf(true))
	for pause := firstCheckPause; ; pause = min(2*pause, longestCheckPause) {
		err := program.run(ctx, t.node, t.member.controlPlane, output)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			t.announceWait(report.NewWait(reason).WithDetails(err.Error()))
		}
		if err := kube.Sleep(ctx, pause); err != nil {
			return err
		}
		node, _, _ := t.roller.nodes.Get(t.name)
		if err := t.see(node); err != nil {
			return err
		}
	}
}

// ask runs --if, and reports whether the node needs COMMAND.
func (r *roller) ask(ctx context.Context, node *cluster.Node, controlPlane bool) (needed bool, err error) {
	output := r.request.Output(node.Name, false)
	defer output.Close()
	err = r.request.If.run(ctx, node, controlPlane, output)
	if err == nil || errors.Is(err, notNeeded) {
		return err == nil, nil
	}
	return false, fmt.Errorf("--if failed: %w", err)
}

// tryOnNode shows that --on-node can run the program on the queued nodes. A dry run creates no pod for that.
func (r *roller) tryOnNode(ctx context.Context, program Program) error {
	runner := r.request.OnNode
	var nodes []string
	for _, queued := range r.pool.queue {
		// A node whose turn has begun may be going down.
		if !r.pool.halfDone(queued) {
			nodes = append(nodes, queued.name)
		}
	}
	if runner == nil || !program.given() || len(nodes) == 0 {
		return nil
	}
	if err := runner.Check(ctx, nodes[0]); err != nil || r.request.Settings.DryRun.Active() {
		return err
	}
	r.announceWait(report.NewWait(report.WaitOnNode).RoutineIf(true))
	return runner.Try(ctx, nodes, program.Args[0])
}

// askNodes takes out of the queue the nodes that need no COMMAND, or that give no answer. One whose turn an
// earlier run has begun must be brought back in any case.
func (r *roller) askNodes(ctx context.Context) {
	if !r.request.If.given() {
		return
	}
	if r.request.OnNode != nil && r.request.Settings.DryRun.Active() {
		r.drainer.Warn("", "a dry run creates no pod, so it does not ask --if, and plans for every node")
		return
	}
	r.announceWait(report.NewWait(report.WaitIf).RoutineIf(true))
	results := make([]report.NodeReport, len(r.pool.queue))
	var asking errgroup.Group
	asking.SetLimit(concurrentQuestions)
	if r.request.OnNode != nil {
		asking.SetLimit(onnode.PodsAtOnce)
	}
	for i, queued := range r.pool.queue {
		if r.pool.halfDone(queued) {
			continue
		}
		asking.Go(func() error {
			ctx, cancel := r.request.Settings.WithNodeTimeout(ctx)
			defer cancel()
			if needed, err := r.ask(ctx, r.pool.nodes[queued.name], queued.controlPlane); err != nil {
				results[i] = report.NodeReport{
					Name: queued.name, Outcome: drain.FailureOutcome(ctx), Message: err.Error(),
				}
			} else if !needed {
				results[i] = report.NodeReport{
					Name: queued.name, Outcome: report.Skipped, Message: "--if says that it has no need",
				}
			}
			return nil
		})
	}
	_ = asking.Wait()
	for _, result := range results {
		if result.Name != "" {
			r.pool.dequeue(result.Name)
			r.withoutTurn = append(r.withoutTurn, result)
		}
	}
}

// askAgain fails a node that is back, and still needs COMMAND.
func (t *turn) askAgain() error {
	needed, err := t.roller.ask(t.ctx, t.node, t.member.controlPlane)
	if needed {
		return commandFailedError{errors.New("it is back, but --if says that it still needs COMMAND")}
	}
	return err
}
