package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// droppedConnection is how ssh exits when the host goes down under it.
const droppedConnection = 255

func runProgram(ctx context.Context, args []string, node string, output io.Writer) error {
	return child.Program{Args: args, Env: []string{"NODE_NAME=" + node}, Output: output, Detached: true}.Run(ctx)
}

// command runs COMMAND, and records that it has succeeded.
func (n *nodeRun) command() error {
	if err := n.waitForControlPlanes(); err != nil {
		return err
	}
	earlier := n.progress
	if err := n.recordDaemons(); err != nil {
		return err
	}
	if err := n.recordStart(earlier); err != nil || n.progress.Phase == marks.CommandSucceeded {
		return err
	}
	n.enter(report.PhaseCommand)
	guardErr, err := n.runCommand()
	switch dropped := child.ExitCode(err) == droppedConnection; {
	case err == nil || dropped && n.roller.request.ExpectReboot:
	case n.ctx.Err() != nil:
		return fmt.Errorf("%w during COMMAND", err)
	case dropped && !n.roller.request.ExpectReplacement:
		n.progress.CommandFailed = true
		return fmt.Errorf("COMMAND failed: %w (if a reboot dropped its connection, pass --expect-reboot)", err)
	default:
		n.progress.CommandFailed = true
		return fmt.Errorf("COMMAND failed: %w", err)
	}

	if guardErr != nil {
		return guardErr
	}
	n.enter(n.phaseAfterCommand())
	n.progress.Phase = marks.CommandSucceeded
	// A success is worth recording even after a signal: it saves the next run a reboot.
	recording, cancel := kube.WithGrace(n.ctx, time.Second)
	defer cancel()
	return n.editOrFindSuccessor(recording)
}

// recordStart proves that the Lease and the node are ours, and writes what a later run would need.
// If the reboot of an earlier run's COMMAND has come by now, it records that as the success.
func (n *nodeRun) recordStart(earlier marks.Roll) error {
	r := n.roller
	if r.leaseCtx.Err() != nil {
		return context.Cause(r.leaseCtx)
	}
	r.replacements.expect(n.member, n.progress.Daemons)
	if err := r.recordReplacements(n.ctx); err != nil {
		return err
	}
	// The write is conditional, so the boot ID and the cordon that it sees are current.
	err := n.edit(n.ctx, func(state *drain.NodeState) {
		if n.progress.Phase, n.progress.BootID = marks.Draining, ""; state.Cordoned {
			n.progress.Phase, n.progress.BootID = marks.CommandStarted, state.Node.BootID
			if r.request.rebootWouldCount(state.Node, earlier) && rebooted(state.Node, earlier) {
				n.progress.Phase, n.progress.BootID, n.progress.Daemons = marks.CommandSucceeded, earlier.BootID, earlier.Daemons
			}
			// If all that has cordoned the node is someone else's, they may yet uncordon it.
			state.Hold(n.hold)
			state.SetWaits(n.deferred)
		}
		n.claim(state)
	})
	if err == nil && !n.node.Cordoned {
		return errors.New("someone lifted its cordon before COMMAND")
	}
	return err
}

// runCommand keeps the node cordoned while COMMAND runs. COMMAND is not cut short if that fails.
func (n *nodeRun) runCommand() (guardErr, err error) {
	output := n.roller.request.Output(n.name, false)
	defer output.Close()
	running, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		err = runProgram(n.ctx, n.roller.request.Command, n.member.name, output)
	}()
	guardErr = n.awaitCordoned(running.Done(), func() *report.Wait {
		if running.Err() != nil {
			return nil
		}
		return report.NewWait(report.WaitCommand).RoutineIf(true)
	})
	<-running.Done()
	if n.ctx.Err() != nil && errors.Is(guardErr, context.Cause(n.ctx)) {
		guardErr, n.report.Waits = nil, nil
	}
	return guardErr, err
}

func (n *nodeRun) phaseAfterCommand() report.Phase {
	if n.roller.request.ExpectReplacement && n.progress.Replaces == "" {
		return report.PhaseReplace
	}
	return report.PhaseReady
}

// editOrFindSuccessor writes the progress. If the node is gone, one of the same name may have
// taken its place.
func (n *nodeRun) editOrFindSuccessor(ctx context.Context) error {
	if n.node != nil && n.node.UID == n.first.UID {
		if err := n.edit(ctx, func(*drain.NodeState) {}); !errors.Is(err, goneError{}) {
			return err
		}
	}
	if n.roller.request.ExpectReplacement {
		return nil
	}
	return retryThroughOutages(ctx, n.roller.drainer.Client, func() (err error) {
		if n.node, err = n.roller.drainer.Node(ctx, n.name); n.node == nil {
			return cmp.Or(err, error(goneError{}))
		}
		n.roller.drainer.Latest(n.node)
		_, err = n.roller.nodes.Sync(ctx)
		return err
	})
}
