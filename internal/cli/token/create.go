package token

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type createFlags struct {
	credentialOutput
	spec       tokens.Spec
	tokenStdin bool
}

func newCreateCommand(factory *cli.Factory) *cobra.Command {
	var f createFlags
	f.Timeout, f.spec.Type = time.Minute, token.Bound
	f.define(factory, f.run, &cobra.Command{
		Use:   "create [SERVICEACCOUNT]",
		Short: "Create a token that can be listed and revoked",
		Long: `
			Create a token, check that the server accepts it, and print it. If any step fails, nothing is left behind.

			The default is a bound token for one hour. It is stored nowhere, so this is the only time that it is shown.
			With roles in place of a SERVICEACCOUNT, the token gets a service account of its own, which is deleted with
			it.`,
		Example: `
			# A token for one job
			TOKEN=$(kubectl ops tokens create deployer -n shop)

			# A kubeconfig for 30 days, which "kubectl ops tokens rotate ci" can renew
			kubectl ops tokens create deployer --name ci --ttl 30d -o kubeconfig --output-file ci.kubeconfig

			# A token that can only read one namespace, with no service account to set up
			kubectl ops tokens create -n shop --clusterrole view --ttl 8h -o kubeconfig --output-file viewer.kubeconfig

			# The command with which a new node joins
			kubectl ops tokens create --type bootstrap --ttl 15m -o join-command`,
		Args:              cli.UsageArgs(cobra.MaximumNArgs(1)),
		ValidArgsFunction: f.completeFirst(f.accountNames),
	})
	flags := f.Flags()
	cli.AddChoiceFlag(&f.Base, &f.spec.Type, "type", "The type of token", token.Types()...)
	addSpecFlags(flags, &f.spec, "1h for bound, 24h for bootstrap")
	flags.StringVar(&f.spec.Series, "name", "", "Start a series: a name for this token that outlives rotation")
	flags.BoolVar(&f.spec.CreateAccount, "create-service-account", false,
		"Create the service account, and its namespace, if missing")
	addChoicesFlag(&f.Base, &f.spec.Usages, "usages", "What a bootstrap token may do (default both)", token.Usages()...)
	flags.StringSliceVar(&f.spec.Groups, "groups", nil,
		"Extra groups of a bootstrap token (default kubeadm's node group)")
	flags.BoolVar(&f.tokenStdin, "token-stdin", false, "Read the value of a bootstrap token from standard input")
	f.AddDryRunFlag(&f.DryRun)
	f.GroupFlags("Token", "type", "ttl", "name", "description", "labels")
	f.GroupFlags("Service Account", "role", "clusterrole", "audience", "min-ttl", "create-service-account")
	f.GroupFlags("Bootstrap Token", "usages", "groups", "token-stdin")
	f.addOutputFlags(printers.Name, printers.JSONPath, printers.GoTemplate)
	return f.Command
}

func (f *createFlags) run(args []string) (err error) {
	if len(args) == 1 {
		if f.spec.ServiceAccount, err = token.ParseAccountName(args[0]); err != nil {
			return err
		}
	}
	// All three run, and the first error counts. The last needs what open has read.
	err = cmp.Or(f.open(),
		cli.UsageErrorIf(f.tokenStdin && f.spec.Type != token.Bootstrap,
			"--token-stdin needs --type bootstrap; only the server can make the value of a service account's token"),
		f.spec.Validate(f.wanted))
	if err != nil {
		return err
	}
	return f.onCluster(func(ctx context.Context) error {
		if f.spec.Type == token.Bootstrap && !f.Scope.HasBootstrap() {
			return cli.UsageErrorf("bootstrap tokens live in kube-system; drop -n")
		}
		if f.tokenStdin {
			found, err := f.search(ctx, "-")
			if err != nil {
				return fmt.Errorf("--token-stdin: %w", err)
			}
			if len(found.Matches) != 1 || found.Matches[0].Type != token.Bootstrap {
				return errors.New("--token-stdin takes one bootstrap token, " +
					"such as `kubectl ops tokens generate` prints")
			}
			f.spec.Value = found.Matches[0].Value
		}
		if f.Format.Style == printers.Name && f.file == nil && f.spec.Type == token.Bound && !f.DryRun.Active() {
			f.Warnf("a bound token is stored nowhere, so nobody will have this one; --output-file keeps it")
		}
		return f.Create(ctx, f.spec, f.delivery())
	})
}

func newGenerateCommand(factory *cli.Factory) *cobra.Command {
	return &cobra.Command{
		Use:   "generate",
		Short: "Print a random bootstrap token, without creating it",
		Long: `
			Print a random value for a bootstrap token. No cluster is contacted, and the token does not work until it is
			created.`,
		Example: `
			# Choose a token before the cluster exists, and create it later
			kubectl ops tokens generate > join.token
			kubectl ops tokens create --type bootstrap --token-stdin -o name < join.token`,
		Args:              noTokenArgs("it prints a random token"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			value, err := bootstraputil.GenerateBootstrapToken()
			if err == nil {
				_, err = fmt.Fprintln(factory.Out, value)
			}
			return err
		},
	}
}

type rotateFlags struct {
	credentialOutput
	options tokens.RotateOptions
}

func newRotateCommand(factory *cli.Factory) *cobra.Command {
	var f rotateFlags
	f.Timeout = 10 * time.Minute
	f.define(factory, f.run, &cobra.Command{
		Use:   "rotate NAME [-- COMMAND [ARG...]]",
		Short: "Replace a token, with no moment in which neither works",
		Long: `
			Make a successor with the same type, TTL, audiences and labels under a new name, check that the server
			accepts it, deliver it, and only then revoke the tokens before it.

			The new token goes to stdout, to --output-file, or to the standard input of COMMAND, whose own output goes
			to stderr. The file keeps its form, its server and its owner. If COMMAND fails, both tokens stay valid.
			Wherever the rotation of a series stops, running it again finishes it. By a Secret's name that works until
			the old Secret is deleted; after that, finish with "tokens revoke OLD".`,
		Example: `
			# Renew a kubeconfig in place
			kubectl ops tokens rotate ci --output-file ci.kubeconfig

			# Replace a token that never expires by one that lives for 30 days
			kubectl ops tokens rotate deployer-token -n ci --type bound --ttl 30d --output-file deployer.token

			# Run daily: store a new token in its last week, and keep the old one for jobs that are under way
			kubectl ops tokens rotate ci --if-expires-within 1w --keep-previous -- gh secret set KUBE_TOKEN`,
		ValidArgsFunction: f.completeFirst(f.tokenNames),
	})
	flags := f.Flags()
	flags.BoolVar(&f.options.KeepPrevious, "keep-previous", false,
		"Spare the token that is being replaced; older ones are still revoked")
	flags.Var(optionalDuration(&f.options.IfExpiresWithin), "if-expires-within",
		"Do nothing, and exit 0, if the token works for longer than this")
	cli.AddChoiceFlag(&f.Base, &f.options.Type, "type", "The type of the new token, "+
		"to migrate a service account's (default that of the old token)", token.Bound, token.Legacy)
	addLifetimeFlags(flags, &f.options.TTL, &f.options.MinTTL, "that of the old token")
	addRevocationFlags(flags, &f.options.RevokeOptions)
	f.AddDryRunFlag(&f.DryRun)
	f.GroupFlags("New Token", "if-expires-within", "type", "ttl", "min-ttl")
	f.GroupFlags("Old Token", "keep-previous", "force", "wait")
	f.addOutputFlags()
	return f.Command
}

func (f *rotateFlags) run(args []string) error {
	args, program, programErr := f.splitProgram(args)
	name, err := parseOneName(args)
	if err := cmp.Or(programErr, err, f.open()); err != nil {
		return err
	}
	if len(program) > 0 {
		f.toCommand = true
		f.options.AfterDelivery = func(ctx context.Context) error { return f.pipeTo(ctx, program) }
	}
	f.keepForm()
	f.options.Delivery = f.delivery()
	return f.onCluster(func(ctx context.Context) error { return f.Rotate(ctx, name, f.options) })
}

// pipeTo runs a program with the delivered content on its standard input.
func (f *rotateFlags) pipeTo(ctx context.Context, program []string) error {
	input, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	go func() {
		_, _ = feed.Write(f.content)
		_ = feed.Close()
	}()

	// It keeps the terminal, on which it may ask for a password.
	if err := (child.Program{Args: program, Stdin: input, Output: f.ErrOut}).Run(ctx); err != nil {
		return fmt.Errorf("%s failed: %w", program[0], err)
	}
	// Our end of the pipe shows whether it took the token. If not, nobody has it.
	if unread, _ := io.ReadAll(input); f.file == nil && len(bytes.TrimSpace(unread)) > 0 {
		return errors.New(program[0] + " did not read the new token from its standard input")
	}
	return nil
}
