package token

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type inspectFlags struct {
	offline  bool
	exitCode bool
	output   cli.OutputFlags
	timeout  time.Duration
}

func newInspectCommand(factory *cli.Factory) *cobra.Command {
	var f inspectFlags
	command := &cobra.Command{
		Use:   "inspect [FILE|DIR...]",
		Short: "Find the tokens in logs and files, and say whose they are and whether they work",
		Long: templates.LongDesc(`
			Find every token in the files and folders, or on standard input, and say where it stands, which Secret
			it belongs to, whether it still works and how to revoke it. No token is printed or sent anywhere.

			It sees into gzip, bzip2, tar, zip, base64 and UTF-16, up to 100 MiB unpacked and 10 layers deep. Input
			that it cannot read is named, and never passes for clean. With no cluster at hand, tokens are still
			decoded.`),
		Example: templates.Examples(`
			# Find out which tokens the logs of a CI run give away
			kubectl ops tokens inspect logs.zip

			# Fail a pipeline if a token in its output still works
			kubectl ops tokens inspect --exit-code build.log dist/`),
		RunE: bind(factory, f.run),
	}
	command.Flags().BoolVar(&f.offline, "offline", false, "Only decode the tokens; do not look them up in the cluster")
	command.Flags().BoolVar(&f.exitCode, "exit-code", false, "Exit 3 if a token is still valid, "+
		"and otherwise 1 if that is not known of one, or some input could not be read")
	f.output.AddTo(command, tokenprinters.DetailStyles()...)
	cli.AddTimeoutFlag(command, &f.timeout)
	return command
}

func (f *inspectFlags) run(ctx context.Context, factory *cli.Factory, paths []string) error {
	format, err := f.output.Format()
	if err != nil {
		return err
	}
	progress := tokenProgress(factory)
	return cli.WithDeadline(ctx, f.timeout, func(ctx context.Context) error {
		if len(paths) == 0 {
			paths = []string{"-"}
		}
		found, err := search(ctx, factory, paths...)
		if err != nil {
			return err
		}
		unread := checkRead(found, !f.exitCode, progress)
		if unread != nil && len(found.Matches) == 0 {
			return unread
		}
		inspections := f.inspect(ctx, factory, progress, found.Matches)
		err = tokenprinters.PrintInspections(factory.Out, format, inspections, time.Now())
		if cli.IgnoreClosedPipe(err) != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil || !f.exitCode {
			return cmp.Or(err, unread)
		}
		return cmp.Or(checkNoneValid(inspections), unread)
	})
}

// inspect falls back on decoding the tokens, which is still of use without a cluster.
func (f *inspectFlags) inspect(
	ctx context.Context, factory *cli.Factory, progress tokens.Observer, matches []token.Match,
) (inspections []*tokens.Inspection) {
	var failure error
	if !f.offline && len(matches) > 0 {
		failure = withSession(ctx, factory, 0, progress, func(ctx context.Context, s session) error {
			inspections = s.client.Inspect(ctx, matches)
			return nil
		})
	}
	if inspections == nil {
		for _, match := range matches {
			inspections = append(inspections, tokens.InspectOffline(match, time.Now()))
		}
	}
	for _, i := range inspections {
		if err := cmp.Or(i.Err, failure); err != nil {
			progress.Warn(i.Where() + "the token was only decoded: " + err.Error())
		}
	}
	return inspections
}

func checkNoneValid(inspections []*tokens.Inspection) error {
	counts := map[token.Status]int{}
	for _, i := range inspections {
		counts[i.Status]++
	}
	// A Pending Secret is about to hold the token again.
	if valid := counts[token.Valid] + counts[token.Pending]; valid > 0 {
		return cli.WithExitCode(cli.ExitRefused, fmt.Errorf("tokens still valid: %d", valid))
	}
	if counts[token.Unknown] > 0 {
		return fmt.Errorf("credentials that may still be valid: %d", counts[token.Unknown])
	}
	return nil
}

// search finds the credentials in files and folders, where "-" stands for standard input.
func search(ctx context.Context, factory *cli.Factory, paths ...string) (token.Findings, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil && len(token.Find(path)) > 0 {
			return token.Findings{}, cli.UsageErrorf("that is a token, not a file; pipe it to standard input, " +
				"which keeps it out of the shell's history")
		}
	}
	s := token.NewSearch()
	readStdin := func() { s.ReadStdin(factory.Files.In) }
	// On a terminal one line is read, and not shown.
	if file, isFile := factory.Files.In.(*os.File); isFile && slices.Contains(paths, "-") {
		terminal := int(file.Fd())
		if state, err := term.GetState(terminal); err == nil {
			// A signal leaves ReadPassword waiting, with the echo off.
			defer func() {
				_ = term.Restore(terminal, state)
				_, _ = fmt.Fprintln(factory.ErrOut)
			}()
			_, _ = fmt.Fprint(factory.ErrOut, "Paste the token (it will not show) and press Enter: ")
			readStdin = func() {
				line, _ := term.ReadPassword(terminal) // after a failure it is empty, which is reported
				s.ReadStdin(bytes.NewReader(line))
			}
		}
	}
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		for _, path := range paths {
			if path == "-" {
				readStdin()
			} else {
				s.ReadPath(path)
			}
		}
	}()
	select {
	case <-finished:
		return s.Findings()
	case <-ctx.Done():
		return token.Findings{},
			fmt.Errorf("%w waiting for a token on standard input, or for a file", context.Cause(ctx))
	}
}

// checkRead fails if part of the input was not read, or if a token was required and there is none.
func checkRead(found token.Findings, required bool, observer tokens.Observer) error {
	switch {
	case len(found.Unread) == 1 && len(found.Matches) == 0:
		return found.Unread[0]
	case len(found.Unread) > 0:
		for _, err := range found.Unread {
			observer.Warn(err.Error())
		}
		return fmt.Errorf("inputs that could not be read, and may hold a token: %d", len(found.Unread))
	case len(found.Matches) > 0:
	case required:
		return errors.New("the input holds neither a bootstrap token (6 characters, a dot, 16 characters) nor a JWT")
	default:
		observer.Progress("No token found.")
	}
	return nil
}

// readBootstrapToken reads the value for --token-stdin.
func readBootstrapToken(ctx context.Context, factory *cli.Factory) (token.Value, error) {
	found, err := search(ctx, factory, "-")
	if err != nil {
		return token.Value{}, fmt.Errorf("--token-stdin: %w", err)
	}
	if len(found.Matches) != 1 || found.Matches[0].Claims.Kind != token.BootstrapToken {
		return token.Value{}, errors.New("--token-stdin takes one bootstrap token, " +
			"such as `kubectl ops tokens generate` prints")
	}
	return found.Matches[0].Claims.Value, nil
}
