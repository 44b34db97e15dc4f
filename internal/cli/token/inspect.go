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

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type inspectFlags struct {
	common
	offline, exitCode bool
}

func newInspectCommand(factory *cli.Factory) *cobra.Command {
	var f inspectFlags
	f.define(factory, f.run, &cobra.Command{
		Use:   "inspect [FILE|DIR...]",
		Short: "Find the tokens in logs and files, and say whose they are and whether they work",
		Long: `
			Find every token in the files and folders, or on standard input, and say where it stands, which Secret
			it belongs to, whether it still works and how to revoke it. No token is printed or sent anywhere.

			It sees into gzip, bzip2, tar, zip, base64 and UTF-16, up to 100 MiB unpacked and 10 layers deep. Input
			that it cannot read is named, and never passes for clean. With no cluster at hand, tokens are still
			decoded.`,
		Example: `
			# Find out which tokens the logs of a CI run give away
			kubectl ops tokens inspect logs.zip

			# Fail a pipeline if a token in its output still works
			kubectl ops tokens inspect --exit-code build.log dist/`,
	})
	f.Flags().BoolVar(&f.offline, "offline", false, "Only decode the tokens; do not look them up in the cluster")
	f.Flags().BoolVar(&f.exitCode, "exit-code", false, "Exit 3 if a token is still valid, "+
		"and otherwise 1 if that is not known of one, or some input could not be read")
	f.AddOutputFlags(printers.DetailStyles()...)
	return f.Command
}

func (f *inspectFlags) run(paths []string) error {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	return f.WithDeadline(func(ctx context.Context) error {
		found, err := f.search(ctx, paths...)
		if err != nil {
			return err
		}
		unread := f.checkRead(found, !f.exitCode)
		if unread != nil && len(found.Matches) == 0 {
			return unread
		}
		inspections := f.inspect(ctx, found.Matches)
		err = tokenprinters.PrintInspections(f.Out, f.Format, inspections, time.Now())
		return cmp.Or(cli.IgnoreClosedPipe(err), context.Cause(ctx), f.checkNoneValid(inspections), unread)
	})
}

// inspect falls back on decoding the tokens, which is still of use without a cluster.
func (f *inspectFlags) inspect(ctx context.Context, matches []token.Match) (inspections []*tokens.Inspection) {
	var failure error
	if !f.offline && len(matches) > 0 {
		failure = f.connect()
		if failure == nil {
			inspections = f.Inspect(ctx, matches)
		}
	}
	for _, match := range matches[len(inspections):] {
		inspections = append(inspections, tokens.InspectOffline(match, time.Now()))
	}
	for _, i := range inspections {
		if err := cmp.Or(i.Err, failure); err != nil {
			f.Warnf("%sthe token was only decoded: %v", i.Where(), err)
		}
	}
	return inspections
}

func (f *inspectFlags) checkNoneValid(inspections []*tokens.Inspection) error {
	counts := map[token.Status]int{}
	for _, i := range inspections {
		counts[i.Status]++
	}
	// A Pending Secret is about to hold the token again.
	switch valid := counts[token.Valid] + counts[token.Pending]; {
	case !f.exitCode:
	case valid > 0:
		return cli.WithExitCode(cli.ExitRefused, fmt.Errorf("tokens still valid: %d", valid))
	case counts[token.Unknown] > 0:
		return fmt.Errorf("credentials that may still be valid: %d", counts[token.Unknown])
	}
	return nil
}

// search finds the credentials in files and folders, where "-" stands for standard input.
func (c *common) search(ctx context.Context, paths ...string) (*token.Findings, error) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil && len(token.Find(path)) > 0 {
			return nil, cli.UsageErrorf("that is a token, not a file; pipe it to standard input, " +
				"which keeps it out of the shell's history")
		}
	}
	s := token.NewSearch()
	readStdin := func() { s.ReadStdin(c.Files.In) }
	// On a terminal one line is read, and not shown.
	if file, isFile := c.Files.In.(*os.File); isFile && slices.Contains(paths, "-") {
		terminal := int(file.Fd())
		if state, err := term.GetState(terminal); err == nil {
			// A signal leaves ReadPassword waiting, with the echo off.
			defer func() {
				_ = term.Restore(terminal, state)
				fmt.Fprintln(c.ErrOut)
			}()
			fmt.Fprint(c.ErrOut, "Paste the token (it will not show) and press Enter: ")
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
		return &s.Findings, s.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w waiting for a token on standard input, or for a file", context.Cause(ctx))
	}
}

// checkRead fails if part of the input was not read, or if a token was required and there is none.
func (c *common) checkRead(found *token.Findings, required bool) error {
	switch {
	case len(found.Unread) == 1 && len(found.Matches) == 0:
		return found.Unread[0]
	case len(found.Unread) > 0:
		for _, err := range found.Unread {
			c.Warnf("%v", err)
		}
		return fmt.Errorf("inputs that could not be read, and may hold a token: %d", len(found.Unread))
	case len(found.Matches) > 0:
	case required:
		return errors.New("the input holds neither a bootstrap token (6 characters, a dot, 16 characters) nor a JWT")
	default:
		c.Progressf("No token found.")
	}
	return nil
}
