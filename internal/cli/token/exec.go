package token

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type execFlags struct {
	spec     tokens.Spec
	endpoint endpointFlags
	timeout  time.Duration
}

func newExecCommand(factory *cli.Factory) *cobra.Command {
	f := execFlags{spec: tokens.Spec{Type: token.Bound, TTL: 10 * time.Minute}}
	command := &cobra.Command{
		Use:   "exec (SERVICEACCOUNT | --role R... | --clusterrole R...) -- COMMAND [ARG...]",
		Short: "Run a command with a token that ends when the command does",
		Long: templates.LongDesc(`
			Make a short-lived token, run COMMAND with KUBECONFIG set to a private file that holds only that token, and
			revoke the token when COMMAND ends. COMMAND keeps standard input, the terminal and signals, and its exit
			code is that of this command.

			COMMAND gets no other Kubernetes credential from the environment. With roles, the token is for a temporary
			service account that has those and nothing else. The token is renewed while COMMAND runs, so if this command
			is killed, the token works for no longer than --ttl.`),
		Example: templates.Examples(`
			# Deploy with the right to edit one namespace, and no other right
			kubectl ops tokens exec -n shop --clusterrole edit -- helm upgrade shop ./chart

			# See what an existing service account may do
			kubectl ops tokens exec deployer -n ci -- kubectl auth can-i --list`),
		ValidArgsFunction: firstArgOnly(completeAccounts(factory)),
		RunE:              bindWithProgram(factory, f.run),
	}
	addRoleFlags(command, &f.spec.Roles)
	addLifetimeFlags(command, &f.spec.TTL, &f.spec.MinTTL, "10m")
	command.Flags().Lookup("ttl").Usage = "How long each token lives, as a `duration` such as 90m (default 10m)"
	addMetadataFlags(command, &f.spec)
	f.endpoint.addTo(command, "the kubeconfig")
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Role", "role", "clusterrole")
	cli.GroupFlags(command, "Token", "ttl", "min-ttl", "audience", "description", "labels")
	cli.GroupFlags(command, "Kubeconfig", "kubeconfig-server", "kubeconfig-ca")
	return command
}

func (f *execFlags) run(ctx context.Context, factory *cli.Factory, args, program []string) (err error) {
	switch {
	case len(program) == 0 || len(args) > 1:
		return cli.UsageErrorf("give the command to run after --, " +
			"as in `kubectl ops tokens exec --clusterrole view -- kubectl get pods`")
	case len(args) == 0 && len(f.spec.Roles) == 0:
		return cli.UsageErrorf("name a SERVICEACCOUNT, or pass --role or --clusterrole for a temporary one")
	case f.spec.TTL == tokens.Never:
		return cli.UsageErrorf("the token must expire; it is renewed for as long as COMMAND runs, so leave --ttl out")
	case len(args) == 1:
		f.spec.ServiceAccount, err = token.ParseAccountName(args[0])
		if err != nil {
			return cli.WithExitCode(cli.ExitUsage, err)
		}
	}
	output := tokens.Output{Format: tokens.KubeconfigFormat}
	if err := f.endpoint.apply(&output); err != nil {
		return err
	}
	// Only the program's name: its arguments may hold secrets.
	f.spec.Description = cmp.Or(f.spec.Description, "tokens exec: "+filepath.Base(program[0]))

	// Stdout is COMMAND's alone.
	progress := &tokenprinters.Reporter{Results: io.Discard, Messages: factory.ErrOut}
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) error {
		folder, err := os.MkdirTemp("", "kubectl-ops-")
		if err != nil {
			return fmt.Errorf("cannot make a folder for the kubeconfig: %w", err)
		}
		defer func() { _ = os.RemoveAll(folder) }()
		folder, err = filepath.Abs(folder)
		if err != nil {
			return err
		}
		config := filepath.Join(folder, "kubeconfig")
		deliver := func(credential *tokens.Credential) error { return writeRenewable(config, credential) }

		f.spec.Namespace = s.scope.Namespace
		return s.client.Exec(ctx, f.spec, tokens.Delivery{Output: output, Deliver: deliver}, func() error {
			code, err := child.RunInForeground(ctx, program, environment(config, progress), factory.Files)
			if err != nil {
				return fmt.Errorf("%s: %w", program[0], err)
			}
			return cli.ExitSilently(cli.ExitCode(code))
		})
	})
}

// environment returns ours without the credentials in it, and with the kubeconfig wherever tools look for one.
func environment(kubeconfig string, observer tokens.Observer) []string {
	// What Terraform, Ansible, Helm, kapp, Java's fabric8 and clients in a pod put before a kubeconfig.
	connection := regexp.MustCompile(`^(K8S_AUTH_|HELM_KUBE|HELMFILE_KUBE_|KAPP_KUBECONFIG_|` +
		`KUBERNETES_(AUTH_|CERTS_|MASTER$|SERVICE_(HOST|PORT)$)|KUBE_(CLIENT_|CTX|CLUSTER_CA_|` +
		`(TOKEN|TOKEN_FILE|USER|USERNAME|PASSWORD|HOST|INSECURE|TLS_SERVER_NAME|IN_CLUSTER_CONFIG)$))`)
	kubeconfigName := regexp.MustCompile(`(?i)kube_?config`)
	env := []string{"KUBECONFIG=" + kubeconfig, "KUBE_CONFIG_PATH=" + kubeconfig, "K8S_AUTH_KUBECONFIG=" + kubeconfig}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		// A private key alone is more likely one for ssh or a registry.
		forKubernetes := strings.Contains(strings.ToUpper(name), "KUBE")
		holdsCredential := slices.ContainsFunc(token.Find(value), func(m token.Match) bool {
			return m.Claims.Namespace != "" || forKubernetes
		}) || strings.Contains(value, "client-key-data") || kubeconfigName.MatchString(name)
		switch {
		case slices.Contains([]string{"KUBECONFIG", "KUBE_CONFIG_PATH", "K8S_AUTH_KUBECONFIG", "KUBE_CONFIG_PATHS",
			"KUBE_CONFIG", "KAPP_KUBECONFIG"}, name):
			env = append(env, name+"="+kubeconfig)
		case connection.MatchString(name):
		case holdsCredential:
			observer.Warn("COMMAND does not get $" + name + ", which seems to hold a Kubernetes credential")
		default:
			env = append(env, variable)
		}
	}
	return env
}

// writeRenewable writes a kubeconfig, and the token once more in a file beside it. A program reads
// its kubeconfig only at the start, but client-go reads a tokenFile again every minute.
func writeRenewable(path string, credential *tokens.Credential) error {
	tokenFile := filepath.Join(filepath.Dir(path), "token")
	config, err := credential.Endpoint.Kubeconfig(credential.Token, tokenFile)
	write := func(path string, content token.Value) error {
		file, err := secretfile.Open(path)
		if err != nil {
			return err
		}
		return file.Replace([]byte(content.Reveal()))
	}
	return cmp.Or(err, write(tokenFile, credential.Value), write(path, config))
}
