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

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type execFlags struct {
	credentialOutput
	spec tokens.Spec
}

func newExecCommand(factory *cli.Factory) *cobra.Command {
	var f execFlags
	f.spec.Type, f.spec.TTL = token.Bound, 10*time.Minute
	f.define(factory, f.run, &cobra.Command{
		Use:   "exec (SERVICEACCOUNT | --role R... | --clusterrole R...) -- COMMAND [ARG...]",
		Short: "Run a command with a token that ends when the command does",
		Long: `
			Make a short-lived token, run COMMAND with KUBECONFIG set to a private file that holds only that token, and
			revoke the token when COMMAND ends. COMMAND keeps standard input, the terminal and signals, and its exit
			code is that of this command.

			COMMAND gets no other Kubernetes credential from the environment. With roles, the token is for a temporary
			service account that has those and nothing else. The token is renewed while COMMAND runs, so if this command
			is killed, the token works for no longer than --ttl.`,
		Example: `
			# Deploy with the right to edit one namespace, and no other right
			kubectl ops tokens exec -n shop --clusterrole edit -- helm upgrade shop ./chart

			# See what an existing service account may do
			kubectl ops tokens exec deployer -n ci -- kubectl auth can-i --list`,
		ValidArgsFunction: f.completeFirst(f.accountNames),
	})
	addSpecFlags(f.Flags(), &f.spec, "10m")
	f.Flag("ttl").Usage = "How long each token lives, as a `duration` such as 90m (default 10m)"
	f.addEndpointFlags(f.Flags(), "the kubeconfig")
	f.GroupFlags("Role", "role", "clusterrole")
	f.GroupFlags("Token", "ttl", "min-ttl", "audience", "description", "labels")
	f.GroupFlags("Kubeconfig", "kubeconfig-server", "kubeconfig-ca")
	return f.Command
}

func (f *execFlags) run(args []string) error {
	args, program, err := f.splitProgram(args)
	switch {
	case err != nil:
		return err
	case len(program) == 0 || len(args) > 1:
		return cli.UsageErrorf("give the command to run after --, " +
			"as in `kubectl ops tokens exec --clusterrole view -- kubectl get pods`")
	case len(args) == 0 && len(f.spec.Roles) == 0:
		return cli.UsageErrorf("name a SERVICEACCOUNT, or pass --role or --clusterrole for a temporary one")
	case f.spec.TTL == tokens.Never:
		return cli.UsageErrorf("the token must expire; it is renewed for as long as COMMAND runs, so leave --ttl out")
	case len(args) == 1:
		f.spec.ServiceAccount, err = token.ParseAccountName(args[0])
	}
	f.wanted.Format = tokens.KubeconfigFormat
	if err := cmp.Or(err, f.readEndpointFlags(), f.spec.Validate(f.wanted)); err != nil {
		return err
	}
	// Only the program's name: its arguments may hold secrets.
	f.spec.Description = cmp.Or(f.spec.Description, "tokens exec: "+filepath.Base(program[0]))
	// Stdout is COMMAND's alone.
	f.reporter.Results = io.Discard

	return f.onCluster(func(ctx context.Context) error {
		folder, err := child.NewFolder()
		if err != nil {
			return fmt.Errorf("cannot make a folder for the kubeconfig: %w", err)
		}
		defer folder.Close()
		// A program reads its kubeconfig only at the start, but client-go reads a tokenFile again every minute.
		configFile, tokenFile := filepath.Join(folder.Path, "kubeconfig"), filepath.Join(folder.Path, "token")
		deliver := func(credential *tokens.Credential) error {
			config, err := credential.Endpoint.Kubeconfig(credential.Token, tokenFile)
			value := []byte(credential.Value.Reveal())
			return cmp.Or(err, replaceFile(tokenFile, value), replaceFile(configFile, config))
		}
		return f.Exec(ctx, f.spec, tokens.Delivery{Output: f.wanted, Deliver: deliver}, func() error {
			code, err := child.RunInForeground(ctx, program, f.environment(configFile), f.Files)
			if err != nil {
				return fmt.Errorf("%s: %w", program[0], err)
			}
			return cli.ExitSilently(cli.ExitCode(code))
		})
	})
}

func replaceFile(path string, content []byte) error {
	file, err := secretfile.Open(path)
	if err != nil {
		return err
	}
	return file.Replace(content)
}

// environment returns ours without the credentials in it, and with the kubeconfig wherever tools look for one.
func (f *execFlags) environment(kubeconfig string) []string {
	// What Terraform, Ansible, Helm, kapp, Java's fabric8 and clients in a pod put before a kubeconfig.
	connection := regexp.MustCompile(`^(K8S_AUTH_|HELM_KUBE|HELMFILE_KUBE_|KAPP_KUBECONFIG_|` +
		`KUBERNETES_(AUTH_|CERTS_|MASTER$|SERVICE_(HOST|PORT)$)|KUBE_(CLIENT_|CTX|CLUSTER_CA_|` +
		`(TOKEN|TOKEN_FILE|USER|USERNAME|PASSWORD|HOST|INSECURE|TLS_SERVER_NAME|IN_CLUSTER_CONFIG)$))`)
	redirected := regexp.MustCompile(`^((K8S_AUTH_|KAPP_)?KUBECONFIG|KUBE_CONFIG(_PATHS?)?)$`)
	kubeconfigName := regexp.MustCompile(`(?i)kube_?config`)
	env := []string{"KUBECONFIG=" + kubeconfig, "KUBE_CONFIG_PATH=" + kubeconfig, "K8S_AUTH_KUBECONFIG=" + kubeconfig}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		// A private key alone is more likely one for ssh or a registry.
		forKubernetes := strings.Contains(strings.ToUpper(name), "KUBE")
		holdsCredential := slices.ContainsFunc(token.Find(value), func(m token.Match) bool {
			return m.Namespace != "" || forKubernetes
		}) || strings.Contains(value, "client-key-data") || kubeconfigName.MatchString(name)
		switch {
		case redirected.MatchString(name):
			env = append(env, name+"="+kubeconfig)
		case connection.MatchString(name):
		case holdsCredential:
			f.Warnf("COMMAND does not get $%s, which seems to hold a Kubernetes credential", name)
		default:
			env = append(env, variable)
		}
	}
	return env
}
