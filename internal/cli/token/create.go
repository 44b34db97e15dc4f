package token

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type createFlags struct {
	spec       tokens.Spec
	tokenStdin bool
	credential credentialFlags
	dryRun     kube.DryRun
	timeout    time.Duration
}

func newCreateCommand(factory *cli.Factory) *cobra.Command {
	f := createFlags{spec: tokens.Spec{Type: token.Bound}, timeout: time.Minute}
	command := &cobra.Command{
		Use:   "create [SERVICEACCOUNT]",
		Short: "Create a token that can be listed and revoked",
		Long: templates.LongDesc(`
			Create a token, check that the server accepts it, and print it. If any step fails, nothing is left behind.

			The default is a bound token for one hour. It is stored nowhere, so this is the only time that it is shown.
			With roles in place of a SERVICEACCOUNT, the token gets a service account of its own, which is deleted with
			it.`),
		Example: templates.Examples(`
			# A token for one job
			TOKEN=$(kubectl ops tokens create deployer -n shop)

			# A kubeconfig for 30 days, which "kubectl ops tokens rotate ci" can renew
			kubectl ops tokens create deployer --name ci --ttl 30d -o kubeconfig --output-file ci.kubeconfig

			# A token that can only read one namespace, with no service account to set up
			kubectl ops tokens create -n shop --clusterrole view --ttl 8h -o kubeconfig --output-file viewer.kubeconfig

			# The command with which a new node joins
			kubectl ops tokens create --type bootstrap --ttl 15m -o join-command`),
		Args:              cli.UsageArgs(cobra.MaximumNArgs(1)),
		ValidArgsFunction: firstArgOnly(completeAccounts(factory)),
		RunE:              bind(factory, f.run),
	}
	flags := command.Flags()
	cli.AddChoiceFlag(command, &f.spec.Type, "type", "The type of token", token.Types()...)
	addLifetimeFlags(command, &f.spec.TTL, &f.spec.MinTTL, "1h for bound, 24h for bootstrap")
	flags.StringVar(&f.spec.Series, "name", "", "Start a series: a name for this token that outlives rotation")
	addMetadataFlags(command, &f.spec)
	addRoleFlags(command, &f.spec.Roles)
	flags.BoolVar(&f.spec.CreateAccount, "create-service-account", false,
		"Create the service account, and its namespace, if missing")
	addChoicesFlag(command, &f.spec.Usages, "usages", "What a bootstrap token may do (default both)", token.Usages()...)
	flags.StringSliceVar(&f.spec.Groups, "groups", nil,
		"Extra groups of a bootstrap token (default kubeadm's node group)")
	flags.BoolVar(&f.tokenStdin, "token-stdin", false, "Read the value of a bootstrap token from standard input")
	cli.AddDryRunFlag(command, &f.dryRun)
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Token", "type", "ttl", "name", "description", "labels")
	cli.GroupFlags(command, "Service Account", "role", "clusterrole", "audience", "min-ttl", "create-service-account")
	cli.GroupFlags(command, "Bootstrap Token", "usages", "groups", "token-stdin")
	f.credential.addTo(command, printers.Name, printers.JSONPath, printers.GoTemplate)
	return command
}

func (f *createFlags) run(ctx context.Context, factory *cli.Factory, args []string) (err error) {
	if len(args) == 1 {
		f.spec.ServiceAccount, err = token.ParseAccountName(args[0])
		if err != nil {
			return cli.WithExitCode(cli.ExitUsage, err)
		}
	}
	writer, err := f.credential.open(factory, f.dryRun)
	if err != nil {
		return err
	}
	if f.tokenStdin && f.spec.Type != token.Bootstrap {
		return cli.UsageErrorf("--token-stdin needs --type bootstrap; " +
			"only the server can make the value of a service account's token")
	}
	if err := f.spec.Validate(writer.wanted); err != nil {
		return cli.WithExitCode(cli.ExitUsage, err)
	}
	progress := writer.progress()
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) error {
		if f.spec.Type == token.Bootstrap && !s.scope.WithBootstrap && s.scope.Namespace != metav1.NamespaceSystem {
			return cli.UsageErrorf("bootstrap tokens live in kube-system; drop -n")
		}
		if f.tokenStdin {
			f.spec.Value, err = readBootstrapToken(ctx, factory)
			if err != nil {
				return err
			}
		}
		if writer.format.Style == printers.Name && writer.file == nil && f.spec.Type == token.Bound &&
			!f.dryRun.Active() {
			progress.Warn("a bound token is stored nowhere, so nobody will have this one; --output-file keeps it")
		}
		f.spec.Namespace = s.scope.Namespace
		return s.client.Create(ctx, f.spec, writer.delivery(progress))
	})
}

func newGenerateCommand(factory *cli.Factory) *cobra.Command {
	return &cobra.Command{
		Use:   "generate",
		Short: "Print a random bootstrap token, without creating it",
		Long: templates.LongDesc(`
			Print a random value for a bootstrap token. No cluster is contacted, and the token does not work until it is
			created.`),
		Example: templates.Examples(`
			# Choose a token before the cluster exists, and create it later
			kubectl ops tokens generate > join.token
			kubectl ops tokens create --type bootstrap --token-stdin -o name < join.token`),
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
