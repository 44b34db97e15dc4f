package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"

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
		return fmt.Errorf("-o join-command needs a token made by `create --type bootstrap`; for a %s token use -o token or -o kubeconfig", t)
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

func (c *Client) newCredentialBuilder(ctx context.Context, output Output, namespace string) (b *credentialBuilder, err error) {
	b = &credentialBuilder{Client: c, output: output}
	if (output.Format == KubeconfigFormat || output.Format == JoinCommandFormat) && output.Server == "" && !rest.IsConfigTransportTLS(*c.kube.Config) {
		return nil, fmt.Errorf("clients send no token to %s, which is not https; give the server's own address with --kubeconfig-server", c.serverName())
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
		b.warnf("the token was not proved: that takes the right to create tokenreviews, as it cannot be tried on the API server itself")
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
		if err = probe.WaitForSignature(ctx, b.kube, tok, b.progressf); err == nil {
			credential.Join, err = b.join(ctx)
		}
	case DocumentFormat:
		if !token.CanJoin(tok.Usages) {
			break
		}
		// A document is of use without a join command, unless a flag asked for one.
		if credential.Join, err = b.join(ctx); b.output.Server == "" && b.output.CertificateKey.IsZero() {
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
