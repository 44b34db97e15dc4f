package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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

func (p Program) run(ctx context.Context, node *cluster.Node, m member, output io.Writer) error {
	role := "worker"
	if m.controlPlane {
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
	output := t.Output(t.name, false)
	defer output.Close()
	running, ended := context.WithCancel(context.Background())
	node := t.node
	var err error
	go func() {
		defer ended()
		err = t.Command.run(t.ctx, node, t.member, output)
	}()
	watchErr := t.awaitNode(running.Done(), func() (*report.Wait, error) {
		if running.Err() != nil {
			return nil, nil
		}
		return report.WaitCommand.Routine(), nil
	})
	<-running.Done()
	if t.repeatsCommand && t.node != nil && rebooted(t.node, t.progress.Baseline) {
		t.evidence.earlierBoot = t.node.BootID
	}
	t.report.Waits = nil
	t.progress.ConnectionLost = errors.Is(err, connectionLost)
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

// runGate runs --gate until it succeeds, until the node is gone, or until no node may start any more.
func (t *turn) runGate(startCtx context.Context) error {
	ctx, cancel := t.until(startCtx)
	defer cancel()
	return t.runUntilSuccess(ctx, t.Gate, report.WaitGate)
}

func (t *turn) runVerify() error {
	err := t.runUntilSuccess(t.ctx, t.Verify, report.WaitVerify)
	if err != nil && !isGone(err) {
		return t.endedWhileWaiting(err)
	}
	return err
}

func (t *turn) runUntilSuccess(ctx context.Context, program Program, reason report.WaitReason) error {
	output := t.Output(t.name, true)
	defer output.Close()
	t.announceWait(reason.Routine())
	for pause := firstCheckPause; ; pause = min(2*pause, longestCheckPause) {
		err := program.run(ctx, t.node, t.member, output)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			t.announceWait(reason.For().WithDetails(err.Error()))
		}
		if err := cmp.Or(kube.Sleep(ctx, pause), t.readNode()); err != nil {
			return err
		}
	}
}

// checkOnNode shows, without creating a pod, that --on-node could. Like the steps that follow it, it leaves
// out the nodes whose turn an earlier run has begun, since they may be going down.
func (r *roller) checkOnNode() error {
	if nodes := r.pool.queuedNodes(r.pool.untouched); r.OnNode != nil && nodes != nil {
		return r.OnNode.Check(r.ctx, nodes[0].Name)
	}
	return nil
}

// tryOnNode shows that --on-node can run the programs on the queued nodes. A dry run creates no pod for that.
func (r *roller) tryOnNode(programs ...Program) error {
	nodes := namesOf(lists.Filter(r.pool.queue, r.pool.untouched))
	if r.OnNode == nil || len(nodes) == 0 || r.Settings.DryRun.Active() {
		return nil
	}
	for _, program := range lists.Filter(programs, Program.given) {
		r.announceWait(report.WaitOnNode.Routine())
		if err := r.OnNode.Try(r.ctx, nodes, program.Args[0]); err != nil {
			return err
		}
	}
	return nil
}

func (r *roller) tryPrograms() error { return r.tryOnNode(r.Command, r.Verify) }

// askNodes takes out of the queue the nodes that need no COMMAND, or that give no answer. One whose turn an
// earlier run has begun must be brought back in any case.
func (r *roller) askNodes() error {
	if err := r.tryOnNode(r.If); err != nil || !r.If.given() {
		return err
	}
	if r.OnNode != nil && r.Settings.DryRun.Active() {
		r.Warn("", "a dry run creates no pod, so it does not ask --if, and plans for every node")
		return nil
	}
	r.announceWait(report.WaitIf.Routine())
	limit := concurrentQuestions
	if r.OnNode != nil {
		limit = onnode.PodsAtOnce
	}
	for _, result := range lists.MapInParallel(limit, lists.Filter(r.pool.queue, r.pool.untouched), r.askFirst) {
		if result.Outcome != report.Planned {
			r.pool.dequeue(result.Name)
			r.pool.withoutTurn = append(r.pool.withoutTurn, result)
		}
	}
	return nil
}

// askFirst returns the result of a node that is to have no turn, or else Planned.
func (r *roller) askFirst(m member) report.NodeReport {
	ctx, cancel := r.Settings.WithNodeTimeout(r.ctx)
	defer cancel()
	switch err := r.ask(ctx, r.pool.nodes[m.name], m); {
	case err == nil:
		return report.NodeReport{Outcome: report.Planned}
	case errors.Is(err, notNeeded):
		return skipped(m.name, "--if says that it has no need")
	default:
		return report.NodeReport{Name: m.name, Outcome: drain.FailureOutcome(ctx), Message: err.Error()}
	}
}

// ask runs --if. It returns nil if the node needs COMMAND, and wraps notNeeded if it does not.
func (s *shared) ask(ctx context.Context, node *cluster.Node, m member) error {
	output := s.Output(node.Name, false)
	defer output.Close()
	if err := s.If.run(ctx, node, m, output); err != nil {
		return fmt.Errorf("--if failed: %w", err)
	}
	return nil
}

// askAgain fails a node that is back, and still needs COMMAND.
func (t *turn) askAgain() error {
	err := t.ask(t.ctx, t.node, t.member)
	if errors.Is(err, notNeeded) {
		return nil
	}
	return cmp.Or[error](err, commandFailedError{errors.New("it is back, but --if says that it still needs COMMAND")})
}
