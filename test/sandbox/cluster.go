package sandbox

import (
	"path/filepath"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Cluster is all that a client needs of a running sandbox. It is plain data, so
// it can be handed on as JSON.
type Cluster struct {
	// Server is the API server's URL, and CA the certificate that signed its own.
	Server string
	CA     []byte
	// Dir holds the logs, keys and kubeconfigs.
	Dir string
	// Bin holds the Kubernetes programs.
	Bin string
	// Secret is the part that all static tokens share.
	Secret string
}

// Program returns the path of a Kubernetes program of the cluster's version, such as kubectl.
func (c *Cluster) Program(name string) string { return filepath.Join(c.Bin, name) }

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// Config is for arranging and inspecting the cluster: it has every right, no rate
// limit, and stays out of the audit log.
func (c *Cluster) Config() *rest.Config {
	return &rest.Config{
		Host:            c.Server,
		BearerToken:     c.token(systemUser),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// KubeconfigName names the cluster, the user and the context of every Kubeconfig.
const KubeconfigName = "sandbox"

// Kubeconfig returns a self-contained kubeconfig that presents the token.
func (c *Cluster) Kubeconfig(token, namespace string) *clientcmdapi.Config {
	const name = KubeconfigName
	return &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.Server, CertificateAuthorityData: c.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}
}
