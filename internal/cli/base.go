package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

// Base is what a command that acts has: its definition, the process's streams, and the flags that commands share.
type Base struct {
	*cobra.Command
	*Factory
	// Timeout is --timeout, where 0 means none. Its value at AddTimeoutFlag is the default.
	Timeout time.Duration
	// Format is -o and --no-headers.
	Format printers.Format
}

// Define has the command call run with its arguments.
func (b *Base) Define(factory *Factory, run func(args []string) error, command *cobra.Command) {
	b.Command, b.Factory = command, factory
	b.Annotations = map[string]string{}
	b.RunE = func(_ *cobra.Command, args []string) error {
		// --timeout covers the printing of the output too. A default timeout does not, since the reader may be a pager.
		if b.Given("timeout") && b.Timeout > 0 {
			time.AfterFunc(b.Timeout, func() { b.Console.StopWaiting(WithExitCode(ExitDeadline, b.timedOut())) })
		}
		return run(args)
	}
}

// Given reports whether the flag is on the command line.
func (b *Base) Given(flag string) bool { return b.Flags().Changed(flag) }

// AddTimeoutFlag adds --timeout.
func (b *Base) AddTimeoutFlag() {
	b.Flags().Var(DurationValue(&b.Timeout), "timeout", "One deadline for the whole command; 0 means none")
}

// WithDeadline runs the whole command under --timeout. A failure after the deadline exits with ExitDeadline.
func (b *Base) WithDeadline(run func(context.Context) error) error {
	if b.Timeout == 0 {
		return run(b.Context())
	}
	ctx, cancel := context.WithTimeoutCause(b.Context(), b.Timeout, b.timedOut())
	defer cancel()
	// A read of stdin, or a write to a named pipe, heeds no context.
	const overrun = kube.UndoTime + 2*time.Second
	watchdog := time.AfterFunc(min(b.Timeout, math.MaxInt64-overrun)+overrun, func() { os.Exit(int(ExitDeadline)) })
	defer watchdog.Stop()
	err := run(ctx)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return WithExitCode(ExitDeadline, err)
	}
	return err
}

func (b *Base) timedOut() error { return fmt.Errorf("timed out after %s", b.Timeout) }

// AddOutputFlags adds -o for these styles and, if the command prints tables, --no-headers.
func (b *Base) AddOutputFlags(styles ...printers.Style) {
	usages := lists.Map(styles, printers.Style.Usage)
	output := b.Flags().StringP("output", "o", "", "Output format: "+strings.Join(usages, ", "))
	b.CompleteFlag("output", usages)
	if slices.Contains(styles, printers.CustomColumns) {
		b.Flags().BoolVar(&b.Format.NoHeaders, "no-headers", false, "Leave out the headers of tables")
	}
	b.PreRunE = func(*cobra.Command, []string) error { return WithExitCode(ExitUsage, b.Format.Parse(*output, styles)) }
}

// AddDryRunFlag adds --dry-run.
func (b *Base) AddDryRunFlag(target *kube.DryRun) {
	*target = kube.DryRunNone
	AddChoiceFlag(b, target, "dry-run", "Change nothing; the `mode` server also tries each change",
		kube.DryRunNone, kube.DryRunClient, kube.DryRunServer)
	flag := b.Flag("dry-run")
	flag.NoOptDefVal, flag.Value = string(kube.DryRunClient), dryRunValue{flag.Value}
}

// dryRunValue also takes the booleans that kubectl still does.
type dryRunValue struct{ pflag.Value }

func (d dryRunValue) Set(text string) error {
	if on, err := strconv.ParseBool(text); err == nil {
		text = string(map[bool]kube.DryRun{true: kube.DryRunClient, false: kube.DryRunNone}[on])
	}
	return d.Value.Set(text)
}

// AddChoiceFlag adds a flag that takes one of a few words, in any case, and completes them.
func AddChoiceFlag[T ~string](to *Base, target *T, name, usage string, choices ...T) {
	words := lists.Strings(choices)
	to.Flags().Var(ParsedValue(strings.Join(words, "|"), target, Choice(choices)), name, usage)
	to.CompleteFlag(name, words)
}
