package tokens

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/jws"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/kubeconfig"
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

// problemWith says why a token cannot be given in this form, or returns "".
func (o Output) problemWith(t token.Type, usages []token.Usage) string {
	switch f := o.Format; {
	case !o.CertificateKey.IsZero() && !token.CanJoin(usages):
		return "--certificate-key-file needs a token made by `create --type bootstrap`, with both usages"
	case f == JoinCommandFormat && t != token.Bootstrap:
		return fmt.Sprintf("-o join-command needs a token made by `create --type bootstrap`; "+
			"for a %s token use -o token or -o kubeconfig", t)
	case f == JoinCommandFormat && !token.CanJoin(usages):
		return "-o join-command needs a token with both usages, authentication and signing"
	case f == KubeconfigFormat && t == token.Bootstrap && !slices.Contains(usages, token.Authentication):
		return "-o kubeconfig needs a token with the usage authentication"
	}
	return ""
}

// Credential is a token with what its holder needs in order to use it.
type Credential struct {
	*token.Token
	// Endpoint is set for KubeconfigFormat and DocumentFormat.
	Endpoint kubeconfig.Endpoint
	// Join is set for JoinCommandFormat, and for DocumentFormat where a node could join with the token.
	Join kubeconfig.Join

	output Output
}

// newCredential comes before the token, so that an address or a CA that will not do fails before
// anything is created.
func (c *Cluster) newCredential(ctx context.Context, o Output, namespace string) (credential *Credential, err error) {
	credential = &Credential{output: o}
	if (o.Format == KubeconfigFormat || o.Format == JoinCommandFormat) && o.Server == "" &&
		!rest.IsConfigTransportTLS(*c.Config) {
		return nil, fmt.Errorf("clients send no token to %s, which is not https; "+
			"give the server's own address with --kubeconfig-server", c.serverName())
	}
	if o.Format == KubeconfigFormat || o.Format == DocumentFormat {
		credential.Endpoint, err = c.kubeconfigEndpoint(ctx, o, namespace)
	}
	// A document is of use without a CA, unless a flag asked for one.
	if o.Format == DocumentFormat && o.Server == "" && o.CA == nil {
		err = nil
	}
	return credential, err
}

// complete gives a credential its token, and what a node needs to join with it.
func (c *Cluster) complete(ctx context.Context, credential *Credential, tok *token.Token) error {
	credential.Token = tok
	o := credential.output
	if o.Format == KubeconfigFormat && credential.Endpoint.DroppedLogin {
		c.Warnf("the kubeconfig leaves out the user name and password in the server's or the proxy's URL")
	}
	if o.Format == JoinCommandFormat {
		if err := c.waitForSignature(ctx, tok); err != nil {
			return err
		}
	} else if o.Format != DocumentFormat || !token.CanJoin(tok.Usages) {
		return nil
	}
	endpoint, err := c.joinEndpoint(ctx, o)
	if err == nil {
		credential.Join, err = endpoint.Join(tok.Value, o.CertificateKey)
	}
	// A document is of use without a join command, unless a flag asked for one.
	if o.Format == DocumentFormat && o.Server == "" && o.CertificateKey.IsZero() {
		return nil
	}
	return err
}

// kubeconfigEndpoint returns the address for a kubeconfig, with the CA that signed its certificate.
func (c *Cluster) kubeconfigEndpoint(ctx context.Context, o Output, namespace string) (kubeconfig.Endpoint, error) {
	current, err := kubeconfig.NewEndpoint(c.Config)
	wanted := current.At(o.Server)
	switch {
	case err != nil:
		return current, err
	case o.CA != nil:
		return c.chooseEndpoint(ctx, wanted.WithCA(o.CA))
	case wanted.Server == current.Server && !c.Config.Insecure:
		return current, nil
	}
	published, err := c.readPublishedEndpoint(ctx, namespace)
	if err != nil {
		return current, err
	}
	if current.IsGatewayFor(published) {
		return c.chooseEndpoint(ctx, wanted.WithCA(published.CA), wanted, wanted.WithCA(nil))
	}
	return c.chooseEndpoint(ctx, wanted, wanted.WithCA(nil))
}

// joinEndpoint returns the address and the CA for a join command. kubeadm accepts only the CA that
// is in cluster-info, and a new node can reach no ClusterIP.
func (c *Cluster) joinEndpoint(ctx context.Context, o Output) (kubeconfig.Endpoint, error) {
	current, err := kubeconfig.NewEndpoint(c.Config)
	if err != nil {
		return current, err
	}
	if o.CA != nil {
		return c.chooseEndpoint(ctx, current.At(o.Server).WithCA(o.CA))
	}
	published, err := c.readPublishedEndpoint(ctx, metav1.NamespaceSystem)
	gateway := current.IsGatewayFor(published)
	switch {
	case err != nil:
		return current, err
	case o.Server != "":
	case c.Config.Insecure && published.Server == "" && !current.IsInCluster():
		// A context that trusts no CA shows no gateway, so its address is tried with the cluster's.
	case !gateway && !current.IsInCluster():
		return current, nil
	case published.Server != "":
		return published, nil
	default:
		return current, errors.New("a node cannot join at the current context's address, " +
			"and cluster-info has no other; give one with --kubeconfig-server")
	}
	if gateway {
		current.CA = published.CA
	}
	return c.chooseEndpoint(ctx, current.At(o.Server).WithCA(current.CA))
}

// chooseEndpoint returns the first of several candidates for one address whose CA fits the
// certificate there. If nothing answers at the address, it returns the very first.
func (c *Cluster) chooseEndpoint(ctx context.Context, candidates ...kubeconfig.Endpoint) (kubeconfig.Endpoint, error) {
	first := candidates[0]
	var untrusted *tls.CertificateVerificationError
	for _, candidate := range candidates {
		switch err := candidate.Connect(ctx); {
		case err == nil:
			return candidate, nil
		case !errors.As(err, &untrusted):
			c.Warnf("%s was not tried, because it cannot be reached from here; "+
				"if clients do not trust its certificate, give its CA with --kubeconfig-ca", first.Server)
			return first, nil
		}
	}
	return first.WithCA(nil),
		Refusef("clients would not trust %s: %v; give its CA with --kubeconfig-ca", first.Server, untrusted.Err)
}

// clusterInfo is the data of the ConfigMap cluster-info. It is listed even where a get would do, so
// that one right serves for reading it and for waiting on it.
func (c *Cluster) clusterInfo() kube.Query[map[string]string] {
	return kube.NewQuery(c.Client, c.Core.ConfigMaps(metav1.NamespacePublic),
		kube.Selection{Fields: "metadata.name=" + bootstrapapi.ConfigMapClusterInfo},
		func(info *corev1.ConfigMap) map[string]string { return info.Data })
}

// readPublishedEndpoint returns the address and the CA in cluster-info, or else the CA alone from
// kube-root-ca.crt. The result is empty if neither can be read.
func (c *Cluster) readPublishedEndpoint(ctx context.Context, namespace string) (e kubeconfig.Endpoint, err error) {
	infos, err := c.clusterInfo().List(ctx)
	if kube.IgnoreForbidden(err) != nil {
		return e, err
	}
	for _, info := range infos.Items {
		if published := kubeconfig.ParseClusterInfo(info[bootstrapapi.KubeConfigKey]); published.CA != nil {
			return published, nil
		}
	}
	root, err := getIfExists(ctx, c, c.Core.ConfigMaps(namespace), "kube-root-ca.crt")
	if root != nil {
		e.CA, _ = kubeconfig.Certificates([]byte(root.Data[corev1.ServiceAccountRootCAKey]))
	}
	return e, kube.IgnoreForbidden(err)
}

// waitForSignature waits until cluster-info is signed with the token, since a node that finds
// a stale signature there gives up at once.
func (c *Cluster) waitForSignature(ctx context.Context, tok *token.Token) error {
	const subject = "the token's signature in ConfigMap kube-public/cluster-info"
	following, stop := context.WithCancel(ctx)
	defer stop()
	missing := "it could not be read"
	err := c.clusterInfo().Follow(following, "", func(update kube.Update[map[string]string]) {
		if missing == "" || update.Change == kube.Interrupted {
			return
		}
		before := missing
		missing = "the ConfigMap does not exist; kubeadm makes it, so nodes may not join this cluster by token"
		if len(update.Items) == 1 && update.Change != kube.Removed {
			missing = signatureProblem(update.Items[0], tok)
		}
		if missing == "" {
			stop()
		} else if missing != before {
			c.Progressf("waiting for %s: %s", subject, missing)
		}
	})
	switch {
	case missing == "":
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), subject, missing)
	}
	return fmt.Errorf("cannot check %s: %w", subject, err)
}

func signatureProblem(info map[string]string, tok *token.Token) string {
	const hint = "; if that lasts, check that kube-controller-manager runs the bootstrapsigner controller"
	_, secretHalf, _ := strings.Cut(tok.Value.Reveal(), ".")
	switch signature, found := info[bootstrapapi.JWSSignatureKeyPrefix+tok.ID]; {
	case !found:
		return "there is none yet" + hint
	case !jws.DetachedTokenIsValid(signature, info[bootstrapapi.KubeConfigKey], tok.ID, secretHalf):
		return "the one there is stale" + hint
	}
	return ""
}
