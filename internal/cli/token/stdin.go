package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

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
		return token.Findings{}, fmt.Errorf("%w waiting for a token on standard input, or for a file", context.Cause(ctx))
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
