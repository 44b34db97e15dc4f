package kubeconfig

import (
	"net/url"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Kubeconfig returns a file that needs nothing else and holds no credential but the token. If
// tokenFile is set, clients that are running read a renewed token from there.
func (e Endpoint) Kubeconfig(t *token.Token, tokenFile string) (token.Value, error) {
	address, err := url.Parse(e.Cluster.Server)
	if err != nil {
		return token.Value{}, err
	}
	cluster, user, namespace := address.Host, t.Account.Name+"."+t.Namespace, t.Namespace
	if t.Type == token.Bootstrap {
		user, namespace = t.Name, ""
	}
	// The names include the server, so that files for several clusters can be merged.
	name := user + "@" + cluster
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{cluster: &e.Cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: t.Value.Reveal(), TokenFile: tokenFile}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: cluster, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
	return token.NewValue(string(text)), err
}
