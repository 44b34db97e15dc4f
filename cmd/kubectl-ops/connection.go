package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

// connection turns kubectl's connection flags into a client.
type connection struct {
	flags *genericclioptions.ConfigFlags
	// overlay holds --as and --request-timeout apart from the loader, which gives up on
	// in-cluster configuration as soon as either is set.
	overlay *genericclioptions.ConfigFlags
	stderr  io.Writer
}

func newConnection(set *pflag.FlagSet, stderr io.Writer) *connection {
	flags := genericclioptions.NewConfigFlags(true)
	flags.AddFlags(set)
	// Taken, so that kubectl's flags can be passed on, but nothing is cached.
	set.Lookup("cache-dir").Hidden = true
	overlay := &genericclioptions.ConfigFlags{}
	overlay.Timeout, flags.Timeout = flags.Timeout, nil
	overlay.Impersonate, flags.Impersonate = flags.Impersonate, nil
	overlay.ImpersonateUID, flags.ImpersonateUID = flags.ImpersonateUID, nil
	overlay.ImpersonateGroup, flags.ImpersonateGroup = flags.ImpersonateGroup, nil
	overlay.ImpersonateUserExtra, flags.ImpersonateUserExtra = flags.ImpersonateUserExtra, nil
	return &connection{flags: flags, overlay: overlay, stderr: stderr}
}

// connect makes a client. It sends no request.
func (c *connection) connect() (*kube.Client, error) {
	timeout, err := c.requestTimeout()
	if err != nil {
		return nil, err
	}
	config, err := c.flags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	if c.fellBackToDefaultServer(config) {
		return nil, c.whyNoCluster()
	}
	if err := c.impersonate(config); err != nil {
		return nil, err
	}
	config.Timeout = timeout
	config.UserAgent = "kubectl-ops"
	config.WarningHandler = &serverWarnings{stderr: c.stderr}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	client.OnOutage = func(err error) { printers.Line(c.stderr, "Warning: retrying, because %v", err) }
	return client, nil
}

// namespace returns the namespace in effect, and whether -n named it.
func (c *connection) namespace() (name string, explicit bool, err error) {
	name, explicit, err = c.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return "", false, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	return name, explicit, nil
}

// fellBackToDefaultServer spots client-go's guess of localhost:8080, which nobody asked for.
func (c *connection) fellBackToDefaultServer(config *rest.Config) bool {
	if config.Host != clientcmd.ClusterDefaults.Server || *c.flags.APIServer != "" {
		return false
	}
	kubeconfig, _ := c.flags.ToRawKubeConfigLoader().RawConfig()
	for _, cluster := range kubeconfig.Clusters {
		if cluster.Server == config.Host {
			return false
		}
	}
	return true
}

func (c *connection) whyNoCluster() error {
	kubeconfig, _ := c.flags.ToRawKubeConfigLoader().RawConfig()
	name := cmp.Or(*c.flags.Context, kubeconfig.CurrentContext)
	if context := kubeconfig.Contexts[name]; context != nil {
		return fmt.Errorf("the kubeconfig has no server for cluster %q, which context %q names", cmp.Or(*c.flags.ClusterName, context.Cluster), name)
	}
	return errors.New("no cluster is configured; pass --kubeconfig or --context, or set KUBECONFIG")
}

func (c *connection) requestTimeout() (time.Duration, error) {
	// As in kubectl, a bare number is in seconds here.
	timeout, err := clientcmd.ParseTimeout(*c.overlay.Timeout)
	if err != nil {
		timeout, err = parseDuration(*c.overlay.Timeout)
	}
	if err != nil || timeout < 0 {
		return 0, usageErrorf("invalid --request-timeout %q: use a duration such as 30s", *c.overlay.Timeout)
	}
	return timeout, nil
}

func (c *connection) impersonate(config *rest.Config) error {
	as := &config.Impersonate
	if user := *c.overlay.Impersonate; user != "" {
		as.UserName = user
	}
	if uid := *c.overlay.ImpersonateUID; uid != "" {
		as.UID = uid
	}
	if groups := *c.overlay.ImpersonateGroup; len(groups) > 0 {
		as.Groups = groups
	}
	if extras := *c.overlay.ImpersonateUserExtra; len(extras) > 0 {
		as.Extra = map[string][]string{}
		for _, extra := range extras {
			key, value, ok := strings.Cut(extra, "=")
			if !ok {
				return usageErrorf("invalid --as-user-extra %q: use KEY=VALUE", extra)
			}
			as.Extra[key] = append(as.Extra[key], value)
		}
	}
	if as.UserName == "" && (as.UID != "" || len(as.Groups) > 0 || len(as.Extra) > 0) {
		return usageErrorf("--as-group, --as-uid and --as-user-extra need --as")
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
