package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

type exitCode int

const (
	exitDone     exitCode = 0
	exitFailed   exitCode = 1
	exitUsage    exitCode = 2
	exitRefused  exitCode = 3
	exitDeadline exitCode = 4
)

// exitError gives an error its exit code. Any other error exits with exitFailed.
type exitError struct {
	code exitCode
	err  error
}

func (e exitError) Error() string { return e.err.Error() }
func (e exitError) Unwrap() error { return e.err }

func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// unlessReaderLeft drops the error of printing into a closed pipe. A reader that has seen
// enough, such as head, changes nothing about the outcome.
func unlessReaderLeft(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// reportExit prints the error, once, and returns the code to exit with.
func reportExit(ctx context.Context, stderr io.Writer, command *cobra.Command, err error) exitCode {
	if err == nil {
		return exitDone
	}
	code := exitFailed
	if interruption, ok := errors.AsType[interruptedError](context.Cause(ctx)); ok {
		code = interruption.exitCode()
	} else if coded, ok := errors.AsType[exitError](err); ok {
		code = coded.code
	}
	if code == exitUsage {
		// These quote what was typed, which may be a token in the wrong place.
		printers.Line(stderr, "error: %s (see '%s --help')", tokens.Redact(err.Error()), command.CommandPath())
	} else {
		printers.Line(stderr, "error: %v", err)
	}
	return code
}

// withDeadline runs a whole command under --timeout, where 0 means none. A failure after the
// deadline has passed exits with exitDeadline.
func withDeadline(ctx context.Context, timeout time.Duration, run func(context.Context) error) error {
	if timeout == 0 {
		return run(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
	defer cancel()
	// A write to a pipe that nobody reads heeds no context.
	watchdog := time.AfterFunc(timeout, func() {
		time.Sleep(kube.UndoTime + 2*time.Second)
		os.Exit(int(exitDeadline))
	})
	defer watchdog.Stop()
	err := run(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return exitError{exitDeadline, err}
	}
	return err
}
