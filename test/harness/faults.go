package harness

import (
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
)

// WithFaults runs commands through a proxy that injects the chosen faults.
func (s Shell) WithFaults(choose faultproxy.Chooser) (Shell, *faultproxy.Proxy) {
	s.T.Helper()
	proxy, err := faultproxy.Start(s.Cluster.Server, s.Cluster.CA, choose)
	check(s.T, err)
	s.T.Cleanup(proxy.Close)
	return s.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { proxy.Redirect(cluster) }), proxy
}
