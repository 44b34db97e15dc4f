package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// ExitCode is how the process tells a script what happened.
type ExitCode int

// The exit codes, besides 128 plus the number of a signal.
const (
	ExitDone     ExitCode = 0
	ExitFailed   ExitCode = 1
	ExitUsage    ExitCode = 2
	ExitRefused  ExitCode = 3
	ExitDeadline ExitCode = 4
	ExitStopped  ExitCode = 5
)

// exitError gives an error its exit code. Any other error exits with ExitFailed.
type exitError struct {
	error
	code ExitCode
	// lines, if there are any, are printed in place of the error.
	lines []string
}

func (e exitError) Unwrap() error { return e.error }

// WithExitCode makes the process exit with the code if a command returns the error. Any lines are printed in
// its place. It is nil if the error is.
func WithExitCode(code ExitCode, err error, lines ...string) error {
	if err == nil {
		return nil
	}
	return exitError{err, code, lines}
}

// silentExit is the exit code of a program that has said for itself what went wrong.
type silentExit ExitCode

func (s silentExit) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// ExitSilently makes the process exit with the code, and print no error.
func ExitSilently(code ExitCode) error {
	if code == ExitDone {
		return nil
	}
	return silentExit(code)
}

// TypedCommand is the process's command line, without the credentials that it may have.
func TypedCommand() []string {
	command := []string{"kubectl", "ops"}
	for i, word := range os.Args[1:] {
		for _, secret := range []string{"--token", "--password"} {
			if os.Args[i] == secret {
				word = "REDACTED"
			} else if strings.HasPrefix(word, secret+"=") {
				word = secret + "=REDACTED"
			}
		}
		command = append(command, token.Redact(word))
	}
	return command
}

// IsUsageError reports whether the error is a mistake on the command line.
func IsUsageError(err error) bool {
	coded, _ := errors.AsType[exitError](err)
	return coded.code == ExitUsage
}

// UsageErrorf describes a mistake on the command line.
func UsageErrorf(format string, args ...any) error {
	return WithExitCode(ExitUsage, fmt.Errorf(format, args...))
}

// UsageErrorIf is UsageErrorf if the condition holds, and else nil.
func UsageErrorIf(condition bool, format string, args ...any) error {
	if condition {
		return UsageErrorf(format, args...)
	}
	return nil
}

// IgnoreClosedPipe drops the error of printing into a closed pipe. A reader that has seen
// enough, such as head, changes nothing about the outcome.
func IgnoreClosedPipe(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// reportExit prints the error, once, and returns the code to exit with.
func reportExit(ctx context.Context, stderr io.Writer, command *cobra.Command, err error) ExitCode {
	if err == nil {
		return ExitDone
	}
	if code, ok := errors.AsType[silentExit](err); ok {
		return ExitCode(code)
	}
	coded, _ := errors.AsType[exitError](err)
	code := cmp.Or(coded.code, ExitFailed)
	if interruption, ok := errors.AsType[interruptedError](context.Cause(ctx)); ok {
		code = interruption.exitCode()
	}
	if len(coded.lines) > 0 {
		printers.Lines(stderr, coded.lines)
		return code
	}
	// An error may quote what was typed, which may be a token in the wrong place.
	message := token.Redact(err.Error())
	if code == ExitUsage {
		message += " (see '" + command.CommandPath() + " --help')"
	}
	printers.Line(stderr, "error: %s", message)
	return code
}
