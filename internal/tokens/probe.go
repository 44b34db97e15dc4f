package tokens

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// verdict is the server's answer about a token.
type verdict int

const (
	// notAsked means that there was no way to ask.
	notAsked verdict = iota
	rejected
	// acceptedByReview means that a TokenReview accepts the token, but a request that bears it failed.
	acceptedByReview
	accepted
)

// probe asks the server about one token.
type probe struct {
	*Cluster
	subject string
	value   token.Value
	// audiences is empty for a token meant for the API server.
	audiences []string
	// bearer holds the token and no other credential. It is nil without TLS, or without a value.
	bearer          *kube.Client
	reviewForbidden bool
}

// newProbe sends no request.
func (c *Cluster) newProbe(subject string, value token.Value, audiences []string) (p *probe, err error) {
	p = &probe{Cluster: c, subject: subject, value: value, audiences: audiences}
	if rest.IsConfigTransportTLS(*c.Config) && !value.IsZero() {
		config := rest.AnonymousClientConfig(c.Config)
		config.BearerToken = value.Reveal()
		config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
		p.bearer, err = kube.NewClient(config)
	}
	return p, err
}

func (p *probe) check(ctx context.Context) (verdict, error) {
	direct, err := kube.Fetch(ctx, p.Client, func() (verdict, error) { return p.tryAsBearer(ctx) })
	if err != nil || direct == accepted {
		return direct, err
	}
	// A 401 proves nothing about a token for another audience, or if it came from a gateway.
	reviewed, err := kube.Fetch(ctx, p.Client, func() (verdict, error) { return p.review(ctx) })
	if reviewed == notAsked && len(p.audiences) == 0 {
		return direct, err
	}
	return reviewed, err
}

// tryAsBearer makes a request that every authenticated user may make.
func (p *probe) tryAsBearer(ctx context.Context) (verdict, error) {
	if p.bearer == nil {
		return notAsked, nil
	}
	self, err := p.bearer.Authentication.SelfSubjectReviews().
		Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil && self.Status.UserInfo.Username != p.subject {
		// A proxy has put its own identity in place of the token's.
		return notAsked, nil
	}
	if isUnavailable(err) {
		// Servers before 1.28 cannot say who we are, only that we are someone.
		var review authorizationv1.SelfSubjectAccessReview
		review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"}
		_, err = p.bearer.Authorization.SelfSubjectAccessReviews().Create(ctx, &review, metav1.CreateOptions{})
	}
	switch {
	case err == nil:
		return accepted, nil
	case apierrors.IsUnauthorized(err):
		return rejected, nil
	}
	return notAsked, ignoreNotFound(kube.IgnoreForbidden(err))
}

func (p *probe) review(ctx context.Context) (verdict, error) {
	if p.reviewForbidden {
		return notAsked, nil
	}
	review, err := p.Authentication.TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: p.value.Reveal(), Audiences: p.audiences},
	}, metav1.CreateOptions{})
	switch {
	// A 401 is for the caller, who may just have revoked their own token.
	case isUnavailable(err) || apierrors.IsUnauthorized(err):
		p.reviewForbidden = true
		return notAsked, nil
	case err != nil:
		return notAsked, err
	case review.Status.Authenticated:
		return acceptedByReview, nil
	}
	return rejected, nil
}

// acceptTimeout covers the moment in which a server has not yet seen a new Secret.
const acceptTimeout = 20 * time.Second

// waitUntilAccepted returns once the server accepts the token, or if there is no way to ask it.
func (c *Cluster) waitUntilAccepted(ctx context.Context, tok *token.Token, output Output) error {
	if !tok.Authenticates() {
		c.Warnf("the token was not tried: it is for signing only")
		return nil
	}
	p, err := c.newProbe(tok.Subject, tok.Value, tok.Audiences)
	if err != nil {
		return err
	}
	// A kubeconfig for this very address must work as it stands, so a TokenReview is not enough.
	asBearer := output.Format == KubeconfigFormat && output.Server == "" && !output.anyAudience
	for attempt, started := 1, time.Now(); ; attempt++ {
		got, err := p.check(ctx)
		advice := "check that kube-apiserver's --service-account-key-file has the key that signed it"
		if got == acceptedByReview {
			advice = "something in front of the API server turns it away; " +
				"give the server's own address with --kubeconfig-server"
		} else if tok.Type == token.Bootstrap {
			advice = "check that kube-apiserver runs with --enable-bootstrap-token-auth"
		}
		switch {
		case err != nil:
			return fmt.Errorf("cannot try the token: %w", err)
		case got == accepted, got == acceptedByReview && !asBearer:
			return nil
		case got != rejected && asBearer && len(tok.Audiences) > 0:
			return errors.New("the API server is not among the token's audiences, " +
				"so a kubeconfig for it would not work; use -o token, or create a token without --audience")
		case got == notAsked:
			c.Warnf("the token was not proved: that takes the right to create tokenreviews, " +
				"as it cannot be tried on the API server itself")
			return nil
		case time.Since(started) > acceptTimeout:
			return errors.New("the server does not accept the token: " + advice)
		case attempt == 8:
			c.Progressf("waiting for the server to accept the token: %s", advice)
		}
		if err := kube.Sleep(ctx, time.Duration(min(10*attempt, 250))*time.Millisecond); err != nil {
			return fmt.Errorf("%w waiting for the server to accept the token: %s", err, advice)
		}
	}
}

// stillAcceptedError says that the server accepts a token that was revoked.
type stillAcceptedError struct{ error }

// checkRejected fails if the server accepts the token. It passes if there is no way to ask.
func (c *Cluster) checkRejected(ctx context.Context, claims token.Claims) error {
	if len(claims.OtherAudiences()) < len(claims.Audiences) {
		claims.Audiences = nil // the API server itself should take it
	}
	p, err := c.newProbe(claims.Subject, claims.Value, claims.Audiences)
	if err != nil {
		return err
	}
	switch got, err := p.check(ctx); {
	case err != nil:
		return fmt.Errorf("cannot check that the server rejects the token of %s: %w", claims.Subject, err)
	case got == accepted || got == acceptedByReview:
		return stillAcceptedError{fmt.Errorf("the server still accepts the token of %s; look for a finalizer, "+
			"a Secret created again under the same name, or --service-account-lookup=false", claims.Subject)}
	}
	return nil
}

// countRules returns how many rules the token has in a namespace, if it can be presented to the server.
func (p *probe) countRules(ctx context.Context, namespace string) (count int, known bool) {
	if p.bearer == nil {
		return 0, false
	}
	review := &authorizationv1.SelfSubjectRulesReview{}
	review.Spec.Namespace = namespace
	review, err := p.bearer.Authorization.SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return 0, false
	}
	return len(review.Status.ResourceRules) + len(review.Status.NonResourceRules), true
}
