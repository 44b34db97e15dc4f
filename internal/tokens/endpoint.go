package tokens

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/kubeconfig"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/probe"
)

// kubeconfigEndpoint returns the address for a kubeconfig, with the CA that signed its certificate.
func (c *Client) kubeconfigEndpoint(ctx context.Context, output Output, namespace string) (kubeconfig.Endpoint, error) {
	current, err := kubeconfig.NewEndpoint(c.kube.Config)
	switch server := cmp.Or(output.Server, current.Cluster.Server); {
	case err != nil:
		return current, err
	case output.CA != nil:
		return c.chooseEndpoint(ctx, current.At(server).WithCA(output.CA))
	case server == current.Cluster.Server && !c.kube.Config.Insecure:
		return current, nil
	}
	published, err := c.readPublishedEndpoint(ctx, namespace)
	if err != nil {
		return current, err
	}
	current = current.At(output.Server)
	candidates := []kubeconfig.Endpoint{current, current.WithCA(nil)}
	// A context that does not trust the cluster's own CA goes through a gateway.
	if ca := published.Cluster.CertificateAuthorityData; ca != nil && !current.Trusts(ca) {
		candidates = slices.Insert(candidates, 0, current.WithCA(ca))
	}
	return c.chooseEndpoint(ctx, candidates...)
}

// joinEndpoint returns the address and the CA for a join command. kubeadm accepts only the CA that
// is in cluster-info, and a new node can reach no ClusterIP.
func (c *Client) joinEndpoint(ctx context.Context, output Output) (kubeconfig.Endpoint, error) {
	endpoint, err := kubeconfig.NewEndpoint(c.kube.Config)
	if err != nil {
		return endpoint, err
	}
	ca := output.CA
	if ca == nil {
		published, err := c.readPublishedEndpoint(ctx, metav1.NamespaceSystem)
		if err != nil {
			return endpoint, err
		}
		ca = published.Cluster.CertificateAuthorityData
		gateway := ca != nil && !endpoint.Trusts(ca)
		switch {
		case output.Server != "":
		case c.kube.Config.Insecure && published.Cluster.Server == "" && !endpoint.IsInCluster():
		case !gateway && !endpoint.IsInCluster():
			return endpoint, nil
		case published.Cluster.Server != "":
			return published, nil
		default:
			return endpoint, errors.New("a node cannot join at the current context's address, and cluster-info has no other; give one with --kubeconfig-server")
		}
		if !gateway {
			ca = endpoint.Cluster.CertificateAuthorityData
		}
	}
	return c.chooseEndpoint(ctx, endpoint.At(output.Server).WithCA(ca))
}

// chooseEndpoint returns the first of several candidates for one address whose CA fits the
// certificate there. If nothing answers at the address, it returns the very first.
func (c *Client) chooseEndpoint(ctx context.Context, candidates ...kubeconfig.Endpoint) (kubeconfig.Endpoint, error) {
	server := candidates[0].Cluster.Server
	var untrusted *tls.CertificateVerificationError
	for _, candidate := range candidates {
		switch err := probe.Connect(ctx, candidate.Cluster); {
		case err == nil:
			return candidate, nil
		case !errors.As(err, &untrusted):
			c.warnf("%s was not tried, because it cannot be reached from here; if clients do not trust its certificate, give its CA with --kubeconfig-ca", server)
			return candidates[0], nil
		}
	}
	return candidates[0].WithCA(nil), refusef("clients would not trust %s: %v; give its CA with --kubeconfig-ca", server, untrusted.Err)
}

// readPublishedEndpoint returns the address and the CA in cluster-info, or else the CA alone from
// kube-root-ca.crt. The result is empty if neither can be read.
func (c *Client) readPublishedEndpoint(ctx context.Context, namespace string) (kubeconfig.Endpoint, error) {
	// A list, which is the right that waiting for a signature needs too.
	infos, err := kube.NewQuery(c.kube, c.kube.Core.ConfigMaps(metav1.NamespacePublic), kube.Selection{Fields: "metadata.name=" + bootstrapapi.ConfigMapClusterInfo},
		func(info *corev1.ConfigMap) string { return info.Data[bootstrapapi.KubeConfigKey] }).List(ctx)
	if ignoreForbidden(err) != nil {
		return kubeconfig.Endpoint{}, err
	}
	for _, info := range infos.Items {
		if published, found := kubeconfig.ParseClusterInfo(info); found {
			return published, nil
		}
	}
	root, err := getIfExists(ctx, c, c.kube.Core.ConfigMaps(namespace), "kube-root-ca.crt")
	if root == nil {
		return kubeconfig.Endpoint{}, ignoreForbidden(err)
	}
	ca, _ := kubeconfig.Certificates([]byte(root.Data[corev1.ServiceAccountRootCAKey]))
	return kubeconfig.Endpoint{}.WithCA(ca), nil
}
