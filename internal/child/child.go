// Package child runs a program of the user's, and passes signals and deadlines on to it.
package child

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const (
	// stopTime is how long a program gets between the signal and the kill.
	stopTime = 5 * time.Second
	// flushTime is how long output is still read after the exit. A daemon that the program
	// started, such as ssh's control master, may keep the pipe open for ever.
	flushTime = time.Second
)

// Program is a command line, which is run without a shell.
type Program struct {
	Args []string
	// Env adds to our own environment.
	Env []string
	// Stdin is nil for none.
	Stdin *os.File
	// Output gets both stdout and stderr. It must not block, or the last lines may be lost.
	Output io.Writer
	// Detached gives the program a session of its own. Signals then reach its children too,
	// also if we are killed, and a prompt on the terminal fails where it would hang.
	Detached bool
}

// Run runs the program to its end. If ctx ends first, the program gets the signal that ended it,
// or else SIGTERM, and is killed a few seconds later; the error is then the context's cause.
func (p Program) Run(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Linux sends the parent-death signal when the starting thread ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	command := exec.Command(p.Args[0], p.Args[1:]...)
	command.Env = append(os.Environ(), p.Env...)
	command.Stdout, command.Stderr = input, input
	if p.Detached {
		command.SysProcAttr = ownSession()
		signalOurDeath(command.SysProcAttr)
	}
	if p.Stdin != nil {
		command.Stdin = p.Stdin
	}
	err = command.Start()
	_ = input.Close()
	outputEnded := inBackground(func() {
		_, _ = io.Copy(p.Output, output)
		// After a failed write, as to a closed stderr, the program must not block.
		_, _ = io.Copy(io.Discard, output)
	})
	defer func() {
		waitAtMost(flushTime, outputEnded)
		_ = output.Close()
		<-outputEnded
	}()
	if err != nil {
		return err
	}

	if p.Detached {
		defer stopGroupIfWeDie(command.Process)()
	}

	exited := inBackground(func() { err = command.Wait() })
	select {
	case <-exited:
		return err
	case <-ctx.Done():
	}
	send(command.Process, p.Detached, signalFromCause(ctx))
	// Children that are still cleaning up show by holding the pipe open.
	waitAtMost(stopTime, exited, outputEnded)
	send(command.Process, p.Detached, syscall.SIGKILL)
	<-exited
	return context.Cause(ctx)
}

func waitAtMost(limit time.Duration, events ...<-chan struct{}) {
	timeout := time.After(limit)
	for _, event := range events {
		select {
		case <-event:
		case <-timeout:
			return
		}
	}
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

func signalFromCause(ctx context.Context) syscall.Signal {
	type interruption interface {
		error
		Signal() os.Signal
	}
	if cause, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
		if signal, ok := cause.Signal().(syscall.Signal); ok {
			return signal
		}
	}
	return syscall.SIGTERM
}

// ExitCode returns the code behind an error of Run, or -1 if the program did not exit by itself.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
