// Package probe asks the API server whether it accepts a token.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Result is the server's answer about a token.
type Result int

// The results of a probe.
const (
	// Unknown means that there was no way to ask.
	Unknown Result = iota
	Rejected
	// AcceptedByReview means that a TokenReview accepts the token, but a request that bears it failed.
	AcceptedByReview
	Accepted
)

// Probe asks the server about one token.
type Probe struct {
	client  *kube.Client
	subject string
	value   token.Value
	// audiences is empty for a token meant for the API server.
	audiences []string
	// bearer holds the token and no other credential. It is nil without TLS.
	bearer          *kube.Client
	reviewForbidden bool
}

// New makes a Probe for a token of the user named by subject. It sends no request.
func New(client *kube.Client, subject string, value token.Value, audiences []string) (*Probe, error) {
	p := &Probe{client: client, subject: subject, value: value, audiences: audiences}
	if !rest.IsConfigTransportTLS(*client.Config) {
		return p, nil
	}
	config := rest.AnonymousClientConfig(client.Config)
	config.BearerToken = value.Reveal()
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
	var err error
	p.bearer, err = kube.NewClient(config)
	return p, err
}

func (p *Probe) check(ctx context.Context) (Result, error) {
	direct, err := kube.Fetch(ctx, p.client, func() (Result, error) { return p.tryAsBearer(ctx) })
	if err != nil || direct == Accepted {
		return direct, err
	}
	// A 401 proves nothing about a token for another audience, or if it came from a gateway.
	reviewed, err := kube.Fetch(ctx, p.client, func() (Result, error) { return p.review(ctx) })
	if reviewed == Unknown && len(p.audiences) == 0 {
		return direct, err
	}
	return reviewed, err
}

// tryAsBearer makes a request that every authenticated user may make.
func (p *Probe) tryAsBearer(ctx context.Context) (Result, error) {
	if p.bearer == nil {
		return Unknown, nil
	}
	self, err := p.bearer.Authentication.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{},
		metav1.CreateOptions{})
	if err == nil && self.Status.UserInfo.Username != p.subject {
		// A proxy has put its own identity in place of the token's.
		return Unknown, nil
	}
	if isUnavailable(err) {
		// Servers before 1.28 cannot say who we are, only that we are someone.
		_, err = p.bearer.Authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"},
			},
		}, metav1.CreateOptions{})
	}
	switch {
	case err == nil:
		return Accepted, nil
	case apierrors.IsUnauthorized(err):
		return Rejected, nil
	case isUnavailable(err):
		return Unknown, nil
	default:
		return Unknown, err
	}
}

func (p *Probe) review(ctx context.Context) (Result, error) {
	if p.reviewForbidden {
		return Unknown, nil
	}
	review, err := p.client.Authentication.TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: p.value.Reveal(), Audiences: p.audiences},
	}, metav1.CreateOptions{})
	switch {
	// A 401 is for the caller, who may just have revoked their own token.
	case isUnavailable(err) || apierrors.IsUnauthorized(err):
		p.reviewForbidden = true
		return Unknown, nil
	case err != nil:
		return Unknown, err
	case review.Status.Authenticated:
		return AcceptedByReview, nil
	default:
		return Rejected, nil
	}
}

func isUnavailable(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

const (
	// acceptTimeout covers the moment in which a server has not yet seen a new Secret.
	acceptTimeout = 20 * time.Second
	interval      = 250 * time.Millisecond
)

// Progressf is told what a wait is waiting for.
type Progressf func(format string, args ...any)

// WaitUntilAccepted returns once the server accepts the token, or Unknown if it cannot be asked.
// With asBearer a TokenReview is not enough. hint says what to check if the token is rejected.
func (p *Probe) WaitUntilAccepted(
	ctx context.Context, asBearer bool, hint string, progressf Progressf,
) (Result, error) {
	for attempt, started := 1, time.Now(); ; attempt++ {
		got, err := p.check(ctx)
		advice := hint
		if got == AcceptedByReview {
			advice = "something in front of the API server turns it away; " +
				"give the server's own address with --kubeconfig-server"
		}
		switch {
		case err != nil:
			return got, fmt.Errorf("cannot try the token: %w", err)
		case got == Accepted, got != Rejected && !asBearer, got == Unknown && len(p.audiences) == 0:
			return got, nil
		case got != Rejected && len(p.audiences) > 0:
			return got, errors.New("the API server is not among the token's audiences, " +
				"so a kubeconfig for it would not work; use -o token, or create a token without --audience")
		case time.Since(started) > acceptTimeout:
			return got, errors.New("the server does not accept the token: " + advice)
		case attempt == 8:
			progressf("waiting for the server to accept the token: %s", advice)
		}
		if err := kube.Sleep(ctx, min(time.Duration(attempt)*10*time.Millisecond, interval)); err != nil {
			return got, fmt.Errorf("%w waiting for the server to accept the token: %s", err, advice)
		}
	}
}

// StillAcceptedError says that the server accepts a token that was revoked.
type StillAcceptedError struct{ subject string }

func (e StillAcceptedError) Error() string {
	return "the server still accepts the token of " + e.subject +
		"; look for a finalizer, a Secret created again under the same name, or --service-account-lookup=false"
}

// CheckRejected fails with a StillAcceptedError if the server accepts the token. It passes if there is no way to ask.
func CheckRejected(ctx context.Context, client *kube.Client, claims token.Claims) error {
	audiences := claims.Audiences
	if len(claims.OtherAudiences()) < len(audiences) {
		audiences = nil // the API server itself should take it
	}
	p, err := New(client, claims.Subject, claims.Value, audiences)
	if err != nil {
		return err
	}
	switch got, err := p.check(ctx); {
	case err != nil:
		return fmt.Errorf("cannot check that the server rejects the token of %s: %w", claims.Subject, err)
	case got == Accepted || got == AcceptedByReview:
		return StillAcceptedError{claims.Subject}
	}
	return nil
}

// connectTimeout is short because an address may well be meant for another network.
const connectTimeout = 3 * time.Second

// Connect makes one request with no credential, to see whether a client that has this entry of a
// kubeconfig would trust the server. Any answer will do.
func Connect(ctx context.Context, cluster clientcmdapi.Cluster) error {
	config := &rest.Config{Host: cluster.Server, TLSClientConfig: rest.TLSClientConfig{
		CAData: cluster.CertificateAuthorityData, ServerName: cluster.TLSServerName,
	}}
	if proxy, err := url.Parse(cluster.ProxyURL); err == nil && cluster.ProxyURL != "" {
		config.Proxy = http.ProxyURL(proxy)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		strings.TrimSuffix(cluster.Server, "/")+"/version", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
