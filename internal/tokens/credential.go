package tokens

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/kubeconfig"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/probe"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Format is what a token is delivered as.
type Format int

// The formats of a token.
const (
	// NoCredential means that the value is not wanted.
	NoCredential Format = iota
	TokenFormat
	KubeconfigFormat
	JoinCommandFormat
	// DocumentFormat is the token with all that is known about it.
	DocumentFormat
)

func (o Output) validateFor(t token.Type, usages []token.Usage) error {
	switch f := o.Format; {
	case !o.CertificateKey.IsZero() && !token.CanJoin(usages):
		return errors.New("--certificate-key-file needs a token made by `create --type bootstrap`, with both usages")
	case f == JoinCommandFormat && t != token.Bootstrap:
		return fmt.Errorf("-o join-command needs a token made by `create --type bootstrap`; "+
			"for a %s token use -o token or -o kubeconfig", t)
	case f == JoinCommandFormat && !token.CanJoin(usages):
		return errors.New("-o join-command needs a token with both usages, authentication and signing")
	case f == KubeconfigFormat && t == token.Bootstrap && !slices.Contains(usages, token.Authentication):
		return errors.New("-o kubeconfig needs a token with the usage authentication")
	}
	return nil
}

// Output says how a token is wanted.
type Output struct {
	Format Format
	// Server replaces the API server's address in a kubeconfig or join command.
	Server string
	// CA is that of the server, in PEM. If it is nil, the CA is looked up.
	CA []byte
	// CertificateKey makes a join command a control plane's.
	CertificateKey token.Value
	// anyAudience allows a kubeconfig whose token is not for the API server.
	anyAudience bool
}

// Credential is a token with what its holder needs in order to use it.
type Credential struct {
	*token.Token
	// Endpoint is set for KubeconfigFormat and DocumentFormat.
	Endpoint kubeconfig.Endpoint
	// Join is set for JoinCommandFormat, and for DocumentFormat where a node could join with the token.
	Join *kubeconfig.Join
}

// credentialBuilder turns a token into a Credential. It is made first, so that an address or a CA
// that will not do fails before anything is created.
type credentialBuilder struct {
	*Client
	output   Output
	endpoint kubeconfig.Endpoint
}

func (c *Client) newCredentialBuilder(
	ctx context.Context, output Output, namespace string,
) (b *credentialBuilder, err error) {
	b = &credentialBuilder{Client: c, output: output}
	if (output.Format == KubeconfigFormat || output.Format == JoinCommandFormat) && output.Server == "" &&
		!rest.IsConfigTransportTLS(*c.kube.Config) {
		return nil, fmt.Errorf("clients send no token to %s, which is not https; "+
			"give the server's own address with --kubeconfig-server", c.serverName())
	}
	if output.Format == KubeconfigFormat || output.Format == DocumentFormat {
		b.endpoint, err = c.kubeconfigEndpoint(ctx, output, namespace)
	}
	// A document is of use without a CA, unless a flag asked for one.
	if output.Format == DocumentFormat && output.Server == "" && output.CA == nil {
		err = nil
	}
	return b, err
}

// verify fails unless the server accepts the token, or there is no way to ask it.
func (b *credentialBuilder) verify(ctx context.Context, tok *token.Token) error {
	if !tok.Authenticates() {
		b.warnf("the token was not tried: it is for signing only")
		return nil
	}
	p, err := probe.New(b.kube, tok.Subject, tok.Value, tok.Audiences)
	if err != nil {
		return err
	}
	// A kubeconfig for this very address must work as it stands.
	asBearer := b.output.Format == KubeconfigFormat && b.output.Server == "" && !b.output.anyAudience
	hint := "check that kube-apiserver's --service-account-key-file has the key that signed it"
	if tok.Type == token.Bootstrap {
		hint = "check that kube-apiserver runs with --enable-bootstrap-token-auth"
	}
	result, err := p.WaitUntilAccepted(ctx, asBearer, hint, b.progressf)
	if err == nil && result == probe.Unknown {
		b.warnf("the token was not proved: that takes the right to create tokenreviews, " +
			"as it cannot be tried on the API server itself")
	}
	return err
}

func (b *credentialBuilder) build(ctx context.Context, tok *token.Token) (credential *Credential, err error) {
	credential = &Credential{Token: tok, Endpoint: b.endpoint}
	switch b.output.Format {
	case KubeconfigFormat:
		if b.endpoint.DroppedLogin {
			b.warnf("the kubeconfig leaves out the user name and password in the server's or the proxy's URL")
		}
	case JoinCommandFormat:
		err = probe.WaitForSignature(ctx, b.kube, tok, b.progressf)
		if err == nil {
			credential.Join, err = b.join(ctx)
		}
	case DocumentFormat:
		if !token.CanJoin(tok.Usages) {
			break
		}
		// A document is of use without a join command, unless a flag asked for one.
		credential.Join, err = b.join(ctx)
		if b.output.Server == "" && b.output.CertificateKey.IsZero() {
			err = nil
		}
	case NoCredential, TokenFormat:
	}
	return credential, err
}

func (b *credentialBuilder) join(ctx context.Context) (*kubeconfig.Join, error) {
	endpoint, err := b.joinEndpoint(ctx, b.output)
	if err != nil {
		return nil, err
	}
	return endpoint.Join(b.output.CertificateKey)
}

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
			// A context that trusts no CA shows no gateway, so its address is tried with the cluster's.
		case !gateway && !endpoint.IsInCluster():
			return endpoint, nil
		case published.Cluster.Server != "":
			return published, nil
		default:
			return endpoint, errors.New("a node cannot join at the current context's address, " +
				"and cluster-info has no other; give one with --kubeconfig-server")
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
			c.warnf("%s was not tried, because it cannot be reached from here; "+
				"if clients do not trust its certificate, give its CA with --kubeconfig-ca", server)
			return candidates[0], nil
		}
	}
	return candidates[0].WithCA(nil),
		refusef("clients would not trust %s: %v; give its CA with --kubeconfig-ca", server, untrusted.Err)
}

// readPublishedEndpoint returns the address and the CA in cluster-info, or else the CA alone from
// kube-root-ca.crt. The result is empty if neither can be read.
func (c *Client) readPublishedEndpoint(ctx context.Context, namespace string) (kubeconfig.Endpoint, error) {
	// A list, which is the right that waiting for a signature needs too.
	infos, err := kube.NewQuery(c.kube, c.kube.Core.ConfigMaps(metav1.NamespacePublic), kube.Selection{
		Fields: "metadata.name=" + bootstrapapi.ConfigMapClusterInfo,
	},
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
