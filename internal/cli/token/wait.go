package token

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

type waitFlags struct {
	account    accountFlag
	keys       []string
	credential credentialFlags
	timeout    time.Duration
}

func newWaitCommand(factory *cli.Factory, name string) *cobra.Command {
	f := waitFlags{timeout: 30 * time.Second}
	command := &cobra.Command{
		Use:   name + " (NAME | --service-account SA)",
		Short: "Wait until a token's Secret is ready",
		Long: templates.LongDesc(`
			Wait until a token's Secret exists and is ready, then print "secret/NAME ready", or with -o the token
			itself.

			A missing Secret or namespace is waited for. A Secret that is deleted, or can never be ready, fails at
			once.`),
		Example: templates.Examples(`
			# Wait for the token controller to fill a Secret, and read the token
			TOKEN=$(kubectl ops tokens wait ci-token -o token)

			# Wait for keys in a Secret of any type
			kubectl ops tokens wait web-tls --key tls.crt --key tls.key --timeout 5m`),
		ValidArgsFunction: firstArgOnly(completeTokens(factory)),
		RunE:              bind(factory, f.run),
	}
	addAccountFlag(factory, command, &f.account, "Wait for any legacy token of this service account")
	command.Flags().StringSliceVar(&f.keys, "key", nil,
		"Wait for this key to be non-empty, in a Secret of any type (repeatable)")
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Selection", "service-account", "key")
	f.credential.addTo(command)
	return command
}

func (f *waitFlags) options(args []string) (options tokens.WaitOptions, err error) {
	options.Keys = f.keys
	for _, key := range f.keys {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return options, cli.UsageErrorf("invalid --key %q: a key has only letters, digits, '-', '_' and '.'", key)
		}
	}
	options.ServiceAccount, err = f.account.name()
	switch {
	case err != nil:
	case options.ServiceAccount == "":
		options.Name, err = parseTokenName(args)
	case len(args) > 0:
		err = cli.UsageErrorf("give a NAME or --service-account, not both")
	case len(f.keys) > 0:
		err = cli.UsageErrorf("--key needs a Secret's NAME, not --service-account")
	}
	return options, err
}

func (f *waitFlags) run(ctx context.Context, factory *cli.Factory, args []string) error {
	options, err := f.options(args)
	if err != nil {
		return err
	}
	writer, err := f.credential.open(factory, kube.DryRunNone)
	if err != nil {
		return err
	}
	if f.credential.asked() {
		options.Output = writer.wanted
	}
	return withSession(ctx, factory, f.timeout, tokenProgress(factory), func(ctx context.Context, s session) error {
		options.Scope = s.scope
		credential, err := s.client.Wait(ctx, options)
		if err != nil {
			return err
		}
		if f.credential.asked() {
			if err := writer.checkDestination(credential.Subject, nil); err != nil {
				return err
			}
			if err := writer.write(credential); err != nil || writer.usesStdout() {
				return err
			}
		}
		_, err = fmt.Fprintf(factory.Out, "secret/%s ready\n", printers.Clean(credential.Name))
		return cli.IgnoreClosedPipe(err)
	})
}
