package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/plugin/pkg/client/auth/exec"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/kubectl/pkg/kuberc"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

// Factory gives a command the process's streams, and a client made from kubectl's connection flags.
type Factory struct {
	// Out and ErrOut go through the Console.
	genericiooptions.IOStreams
	// Files are the streams themselves, for a child process or to ask whether one is a terminal.
	Files   genericiooptions.IOStreams
	Console *printers.Console

	flags *genericclioptions.ConfigFlags
	// overlay holds --as and --request-timeout apart from the loader, which gives up on
	// in-cluster configuration as soon as either is set.
	overlay *genericclioptions.ConfigFlags
	flagSet *pflag.FlagSet
	kuberc  string
}

func newFactory(set *pflag.FlagSet, unbuffered genericiooptions.IOStreams) *Factory {
	flags := genericclioptions.NewConfigFlags(true)
	flags.AddFlags(set)
	OneValueOnly(set.Lookup("namespace"))
	// Taken, so that kubectl's flags can be passed on, but nothing is cached.
	set.Lookup("cache-dir").Hidden = true
	overlay := &genericclioptions.ConfigFlags{}
	overlay.Timeout, flags.Timeout = flags.Timeout, nil
	overlay.Impersonate, flags.Impersonate = flags.Impersonate, nil
	overlay.ImpersonateUID, flags.ImpersonateUID = flags.ImpersonateUID, nil
	overlay.ImpersonateGroup, flags.ImpersonateGroup = flags.ImpersonateGroup, nil
	overlay.ImpersonateUserExtra, flags.ImpersonateUserExtra = flags.ImpersonateUserExtra, nil
	console := printers.NewConsole(unbuffered.Out, unbuffered.ErrOut)
	factory := &Factory{Files: unbuffered, Console: console, flags: flags, overlay: overlay, flagSet: set}
	factory.In, factory.Out, factory.ErrOut = unbuffered.In, console.Stdout(), console.Stderr()
	set.StringVar(&factory.kuberc, "kuberc", "",
		"Path to the kuberc file, of which only the policy for credential plugins applies")
	return factory
}

// Connect makes a client. It sends no request.
func (f *Factory) Connect() (*kube.Client, error) {
	timeout, err := f.requestTimeout()
	if err != nil {
		return nil, err
	}
	config, err := f.flags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	if err := cmp.Or(f.checkServer(config), f.impersonate(config)); err != nil {
		return nil, err
	}
	if err := f.applyPluginPolicy(config.ExecProvider); err != nil {
		return nil, err
	}
	config.Timeout = timeout
	config.UserAgent = "kubectl-ops"
	config.WarningHandler = &serverWarnings{stderr: f.ErrOut}
	client, err := kube.NewClient(config)
	if err == nil {
		client.OnOutage = func(err error) { printers.Line(f.ErrOut, "Warning: retrying, because %v", err) }
	}
	return client, err
}

// Namespace returns the namespace in effect, and whether -n named it.
func (f *Factory) Namespace() (name string, explicit bool, err error) {
	name, explicit, err = f.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return "", false, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	return name, explicit, nil
}

// kubeconfig is empty if it cannot be loaded, which Connect reports.
func (f *Factory) kubeconfig() clientcmdapi.Config {
	config, _ := f.flags.ToRawKubeConfigLoader().RawConfig()
	return config
}

// checkServer refuses client-go's guess of localhost:8080, which nobody asked for.
func (f *Factory) checkServer(config *rest.Config) error {
	if config.Host != clientcmd.ClusterDefaults.Server || *f.flags.APIServer != "" {
		return nil
	}
	kubeconfig := f.kubeconfig()
	for _, cluster := range kubeconfig.Clusters {
		if cluster.Server == config.Host {
			return nil
		}
	}
	name := cmp.Or(*f.flags.Context, kubeconfig.CurrentContext)
	if context := kubeconfig.Contexts[name]; context != nil {
		return fmt.Errorf("the kubeconfig has no server for cluster %q, which context %q names",
			cmp.Or(*f.flags.ClusterName, context.Cluster), name)
	}
	return errors.New("no cluster is configured; pass --kubeconfig or --context, or set KUBECONFIG")
}

func (f *Factory) requestTimeout() (time.Duration, error) {
	// As in kubectl, a bare number is in seconds here.
	timeout, err := clientcmd.ParseTimeout(*f.overlay.Timeout)
	if err != nil {
		timeout, err = ParseDuration(*f.overlay.Timeout)
	}
	return timeout, UsageErrorIf(err != nil || timeout < 0,
		"invalid --request-timeout %q: use a duration such as 30s", *f.overlay.Timeout)
}

func (f *Factory) impersonate(config *rest.Config) error {
	as := &config.Impersonate
	as.UserName = cmp.Or(*f.overlay.Impersonate, as.UserName)
	as.UID = cmp.Or(*f.overlay.ImpersonateUID, as.UID)
	if groups := *f.overlay.ImpersonateGroup; len(groups) > 0 {
		as.Groups = groups
	}
	if extras := *f.overlay.ImpersonateUserExtra; len(extras) > 0 {
		as.Extra = map[string][]string{}
		for _, extra := range extras {
			key, value, ok := strings.Cut(extra, "=")
			if !ok {
				return UsageErrorf("invalid --as-user-extra %q: use KEY=VALUE", extra)
			}
			as.Extra[key] = append(as.Extra[key], value)
		}
	}
	return UsageErrorIf(as.UserName == "" && (as.UID != "" || len(as.Groups) > 0 || len(as.Extra) > 0),
		"--as-group, --as-uid and --as-user-extra need --as")
}

// applyPluginPolicy binds a credential plugin by kuberc's credentialPluginPolicy, as kubectl
// does. The rest of kuberc, its aliases and defaults, is about kubectl's own commands.
func (f *Factory) applyPluginPolicy(plugin *clientcmdapi.ExecConfig) error {
	if plugin == nil || strings.EqualFold(os.Getenv("KUBECTL_KUBERC"), "false") {
		return nil
	}
	var warning strings.Builder
	preferences, err := kuberc.DefaultGetPreferences(f.kuberc, &warning)
	if warning.Len() > 0 {
		printers.Line(f.ErrOut, "Warning: %s", &warning)
	}
	if err != nil || preferences == nil {
		return err
	}
	plugin.PluginPolicy.PolicyType = clientcmdapi.PolicyType(preferences.CredentialPluginPolicy)
	for _, entry := range preferences.CredentialPluginAllowlist {
		plugin.PluginPolicy.Allowlist = append(plugin.PluginPolicy.Allowlist, clientcmdapi.AllowlistEntry(entry))
	}
	if err := exec.ValidatePluginPolicy(plugin.PluginPolicy); err != nil {
		return fmt.Errorf("kuberc: %w", err)
	}
	return nil
}

// serverWarnings prints each of the server's Warning headers once.
type serverWarnings struct {
	stderr io.Writer
	seen   sync.Map
}

func (w *serverWarnings) HandleWarningHeader(_ int, _, text string) {
	if _, repeated := w.seen.LoadOrStore(text, struct{}{}); !repeated && text != "" {
		printers.Line(w.stderr, "Warning: %s", text)
	}
}
