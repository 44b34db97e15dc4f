package cli

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// CheckProgram finds a program of the user's before anything is changed.
func CheckProgram(role, program string) error {
	_, err := exec.LookPath(program)
	return UsageErrorIf(err != nil, "cannot run %s: %w%s", role, err, report.TextIf(strings.Contains(program, " "),
		"; it is run without a shell, so all of that was taken for a program's name"))
}

// KubeconfigFiles returns the paths from which the connection's kubeconfig is loaded.
func (f *Factory) KubeconfigFiles() []string {
	return f.flags.ToRawKubeConfigLoader().ConfigAccess().GetLoadingPrecedence()
}

// PinnedContext makes the kubectl of the user's programs reach the cluster that we do, as the same user.
// A file with nothing but the current context goes in front of the user's own, so no credential is copied.
type PinnedContext struct {
	Cluster report.Cluster
	// folder is nil inside a pod, where kubectl finds the cluster as we do.
	folder  *child.Folder
	context string
	files   []string
}

// PinContext pins the context of a client. The caller must Close the result.
func (f *Factory) PinContext(client *kube.Client) (_ *PinnedContext, err error) {
	kubeconfig := f.kubeconfig()
	p := &PinnedContext{context: cmp.Or(*f.flags.Context, kubeconfig.CurrentContext)}
	p.Cluster = report.Cluster{Context: p.context, Server: client.Server()}
	// Flags may have changed the cluster or the user, and a pipe cannot be read a second time.
	inFiles := !slices.ContainsFunc(connectionFlags(), f.flagSet.Changed)
	for _, path := range slices.Concat(f.KubeconfigFiles(), clientcmd.NewDefaultClientConfigLoadingRules().Precedence) {
		info, err := os.Stat(path)
		absolute, _ := filepath.Abs(path)
		switch {
		case err != nil || slices.Contains(p.files, absolute) || path == os.DevNull:
		case info.Mode().IsRegular() && !strings.HasPrefix(absolute, "/dev/fd/") && absolute != "/dev/stdin":
			p.files = append(p.files, absolute)
		default:
			inFiles = false
		}
	}
	if inFiles && p.context == "" {
		return p, nil
	}
	if p.folder, err = child.NewFolder(); err != nil {
		return nil, fmt.Errorf("cannot make a folder for the programs' kubeconfig: %w; set TMPDIR", err)
	}
	if !inFiles {
		if err := p.addContext(client.Config, kubeconfig); err != nil {
			p.Close()
			return nil, fmt.Errorf("cannot write the programs' kubeconfig: %w", err)
		}
	}
	return p, nil
}

func connectionFlags() []string {
	return []string{
		"cluster", "server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority", "proxy-url",
		"user", "token", "client-certificate", "client-key", "as", "as-uid", "as-group", "as-user-extra",
	}
}

// addContext pins a context of our own, for a connection that no context of the user's describes.
func (p *PinnedContext) addContext(config *rest.Config, original clientcmdapi.Config) error {
	const name = "kubectl-ops"
	absolute := func(path string) string {
		if path != "" {
			path, _ = filepath.Abs(path)
		}
		return path
	}
	cluster := &clientcmdapi.Cluster{
		Server: config.Host, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
		CertificateAuthority: absolute(config.CAFile), CertificateAuthorityData: config.CAData,
	}
	if config.Proxy != nil {
		// The proxy of a kubeconfig is the same for every request.
		if proxy, _ := config.Proxy(nil); proxy != nil {
			cluster.ProxyURL = proxy.String()
		}
	}
	as := config.Impersonate
	user := &clientcmdapi.AuthInfo{
		ClientCertificate: absolute(config.CertFile), ClientCertificateData: config.CertData,
		ClientKey: absolute(config.KeyFile), ClientKeyData: config.KeyData,
		Token: config.BearerToken, TokenFile: absolute(config.BearerTokenFile),
		Username: config.Username, Password: config.Password,
		Exec: config.ExecProvider, AuthProvider: config.AuthProvider,
		Impersonate: as.UserName, ImpersonateUID: as.UID, ImpersonateGroups: as.Groups, ImpersonateUserExtra: as.Extra,
	}
	context := &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	if base := original.Contexts[p.context]; base != nil {
		context.Namespace = base.Namespace
	}
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:  map[string]*clientcmdapi.Context{name: context},
	})
	if err != nil {
		return err
	}
	path := filepath.Join(p.folder.Path, "connection")
	p.context, p.files = name, slices.Insert(p.files, 0, path)
	return p.folder.WriteSecret(path, content)
}

// Environment returns the variables for one run of a program. Each run has a file of its own, since
// kubectl config use-context writes to the first one.
func (p *PinnedContext) Environment() ([]string, error) {
	if p.folder == nil {
		return nil, nil
	}
	file, err := os.CreateTemp(p.folder.Path, "context-")
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	files := strings.Join(append([]string{file.Name()}, p.files...), string(filepath.ListSeparator))
	pin := clientcmdapi.Config{CurrentContext: p.context}
	return []string{"KUBECONFIG=" + files}, clientcmd.WriteToFile(pin, file.Name())
}

// Close removes the files.
func (p *PinnedContext) Close() {
	if p.folder != nil {
		p.folder.Close()
	}
}
