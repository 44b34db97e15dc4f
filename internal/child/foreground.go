package child

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// RunInForeground runs a program in our place: with our streams, terminal and signals, and env alone.
// It returns the exit code as a shell would report it. From then on no signal ends this process, so
// the caller can clean up. If ctx ends first, the program is stopped, and the error is the cause.
func RunInForeground(ctx context.Context, args, env []string, streams genericiooptions.IOStreams) (int, error) {
	forwarded := slices.DeleteFunc(forwardedSignals(), signal.Ignored) // as SIGHUP is under nohup
	signals := make(chan os.Signal, len(forwarded))
	// Ignore removes the earlier handlers, one of which exits at the second Ctrl-C.
	signal.Ignore(forwarded...)
	signal.Notify(signals, forwarded...)

	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = env
	command.Stdin, command.Stdout, command.Stderr = streams.In, streams.Out, streams.ErrOut
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, stopTime
	if err := command.Start(); err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	exited := make(chan error)
	go func() { exited <- command.Wait() }()
	for {
		select {
		case received := <-signals:
			if !sentByTerminal(received) {
				_ = command.Process.Signal(received)
			}
		case err := <-exited:
			if ctx.Err() != nil || command.ProcessState == nil {
				return 0, cmp.Or(context.Cause(ctx), err)
			}
			if status, ok := command.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return command.ProcessState.ExitCode(), nil
		}
	}
}
