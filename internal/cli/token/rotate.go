package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type rotateFlags struct {
	options    tokens.RotateOptions
	credential credentialFlags
	dryRun     kube.DryRun
	timeout    time.Duration
}

func newRotateCommand(factory *cli.Factory) *cobra.Command {
	f := rotateFlags{timeout: 10 * time.Minute}
	command := &cobra.Command{
		Use:   "rotate NAME [-- COMMAND [ARG...]]",
		Short: "Replace a token, with no moment in which neither works",
		Long: templates.LongDesc(`
			Make a successor with the same type, TTL, audiences and labels under a new name, check that the server
			accepts it, deliver it, and only then revoke the tokens before it.

			The new token goes to stdout, to --output-file, or to the standard input of COMMAND, whose own output goes
			to stderr. The file keeps its form, its server and its owner. If COMMAND fails, both tokens stay valid.
			Wherever the rotation of a series stops, running it again finishes it. By a Secret's name that works until
			the old Secret is deleted; after that, finish with "tokens revoke OLD".`),
		Example: templates.Examples(`
			# Renew a kubeconfig in place
			kubectl ops tokens rotate ci --output-file ci.kubeconfig

			# Replace a token that never expires by one that lives for 30 days
			kubectl ops tokens rotate deployer-token -n ci --type bound --ttl 30d --output-file deployer.token

			# Run daily: store a new token in its last week, and keep the old one for jobs that are under way
			kubectl ops tokens rotate ci --if-expires-within 1w --keep-previous -- gh secret set KUBE_TOKEN`),
		ValidArgsFunction: firstArgOnly(completeTokens(factory)),
		RunE:              bindWithProgram(factory, f.run),
	}
	command.Flags().BoolVar(&f.options.KeepPrevious, "keep-previous", false,
		"Spare the token that is being replaced; older ones are still revoked")
	command.Flags().Var(optionalDuration(&f.options.IfExpiresWithin), "if-expires-within",
		"Do nothing, and exit 0, if the token works for longer than this")
	cli.AddChoiceFlag(command, &f.options.Type, "type", "The type of the new token, "+
		"to migrate a service account's (default that of the old token)", token.Bound, token.Legacy)
	addLifetimeFlags(command, &f.options.TTL, &f.options.MinTTL, "that of the old token")
	addRevocationFlags(command, &f.options.Force, &f.options.Wait)
	cli.AddDryRunFlag(command, &f.dryRun)
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "New Token", "if-expires-within", "type", "ttl", "min-ttl")
	cli.GroupFlags(command, "Old Token", "keep-previous", "force", "wait")
	f.credential.addTo(command)
	return command
}

func (f *rotateFlags) run(ctx context.Context, factory *cli.Factory, args, program []string) (err error) {
	f.options.Name, err = parseTokenName(args)
	if err != nil {
		return err
	}
	writer, err := f.credential.open(factory, f.dryRun)
	if err != nil {
		return err
	}
	if len(program) > 0 {
		writer.toCommand = true
		f.options.AfterDelivery = func(ctx context.Context) error { return writer.pipeTo(ctx, program) }
	}
	writer.keepForm()
	progress := writer.progress()
	f.options.Delivery = writer.delivery(progress)
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) error {
		f.options.Scope = s.scope
		return s.client.Rotate(ctx, f.options)
	})
}

// pipeTo runs a program with the delivered content on its standard input.
func (w *credentialWriter) pipeTo(ctx context.Context, program []string) error {
	input, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	go func() {
		_, _ = feed.Write(w.content)
		_ = feed.Close()
	}()

	// It keeps the terminal, on which it may ask for a password.
	if err := (child.Program{Args: program, Stdin: input, Output: w.factory.ErrOut}).Run(ctx); err != nil {
		return fmt.Errorf("%s failed: %w", program[0], err)
	}
	// Our end of the pipe shows whether it took the token. If not, nobody has it.
	if unread, _ := io.ReadAll(input); w.file == nil && len(bytes.TrimSpace(unread)) > 0 {
		return errors.New(program[0] + " did not read the new token from its standard input")
	}
	return nil
}
