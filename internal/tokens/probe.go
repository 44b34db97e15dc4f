package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

const (
	// proofPatience covers the moment in which a server has not yet seen a new Secret.
	proofPatience = 20 * time.Second
	probeInterval = 250 * time.Millisecond
)

// answer is what the server makes of a token.
type answer int

const (
	noAnswer answer = iota
	rejected
	// vouched means that a TokenReview accepts the token, but a request that bears it failed.
	vouched
	accepted
)

// probe asks the server about one token.
type probe struct {
	*Service
	subject string
	value   Value
	// audiences is empty for a token meant for the API server.
	audiences []string
	// bearer holds the token and no other credential. It is nil without TLS.
	bearer       *kube.Client
	mayNotReview bool
}

func (s *Service) newProbe(subject string, value Value, audiences []string) (*probe, error) {
	p := &probe{Service: s, subject: subject, value: value, audiences: audiences}
	if !rest.IsConfigTransportTLS(*s.client.Config) {
		return p, nil
	}
	config := rest.AnonymousClientConfig(s.client.Config)
	config.BearerToken = value.Reveal()
	config.WarningHandler, config.WarningHandlerWithContext = rest.NoWarnings{}, nil
	var err error
	p.bearer, err = kube.NewClient(config)
	return p, err
}

func (p *probe) ask(ctx context.Context) (answer, error) {
	direct, err := kube.Fetch(ctx, p.client, func() (answer, error) { return p.present(ctx) })
	if err != nil || direct == accepted {
		return direct, err
	}
	// A 401 proves nothing about a token for another audience, or if it came from a gateway.
	reviewed, err := kube.Fetch(ctx, p.client, func() (answer, error) { return p.review(ctx) })
	if reviewed == noAnswer && len(p.audiences) == 0 {
		return direct, err
	}
	return reviewed, err
}

// present makes a request that every authenticated user may make.
func (p *probe) present(ctx context.Context) (answer, error) {
	if p.bearer == nil {
		return noAnswer, nil
	}
	self, err := p.bearer.Authentication.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err == nil && self.Status.UserInfo.Username != p.subject {
		// A proxy has put its own identity in place of the token's.
		return noAnswer, nil
	}
	if isUnavailable(err) {
		// Servers before 1.28 cannot say who we are, only that we are someone.
		_, err = p.bearer.Authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"}},
		}, metav1.CreateOptions{})
	}
	switch {
	case err == nil:
		return accepted, nil
	case apierrors.IsUnauthorized(err):
		return rejected, nil
	case isUnavailable(err):
		return noAnswer, nil
	default:
		return noAnswer, err
	}
}

func (p *probe) review(ctx context.Context) (answer, error) {
	if p.mayNotReview {
		return noAnswer, nil
	}
	review, err := p.client.Authentication.TokenReviews().Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: p.value.Reveal(), Audiences: p.audiences},
	}, metav1.CreateOptions{})
	switch {
	// A 401 is for the caller, who may just have revoked their own token.
	case isUnavailable(err) || apierrors.IsUnauthorized(err):
		p.mayNotReview = true
		return noAnswer, nil
	case err != nil:
		return noAnswer, err
	case review.Status.Authenticated:
		return vouched, nil
	default:
		return rejected, nil
	}
}

func isUnavailable(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// prove fails unless the server accepts the token, or there is no way to ask it.
func (s *Service) prove(ctx context.Context, token *Token, output Output) error {
	if token.Type == Bootstrap && !slices.Contains(token.Usages, Authentication) {
		s.warnf("the token was not tried: it is for signing only")
		return nil
	}
	if output.Server != "" {
		s.warnf("%s was not tried; the token was checked at the current context's server", output.Server)
	}
	p, err := s.newProbe(token.Subject, token.Value, token.Audiences)
	if err != nil {
		return err
	}
	// A kubeconfig for this very address must work as it stands.
	mustPresent := output.Form == KubeconfigForm && output.Server == ""
	const subject = "the server to accept the token"
	for attempt, started := 1, time.Now(); ; attempt++ {
		got, err := p.ask(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("cannot try the token: %w", err)
		case got == accepted || got == vouched && !mustPresent:
			return nil
		case got == noAnswer && (!mustPresent || len(token.Audiences) == 0):
			s.warnf("the token was not proved: that takes the right to create tokenreviews, as it cannot be tried on the API server itself")
			return nil
		case got != rejected && len(token.Audiences) > 0:
			return errors.New("the API server is not among the token's audiences, so a kubeconfig for it would not work; drop --audience, or use -o token")
		case time.Since(started) > proofPatience:
			return errors.New("the server does not accept the token: " + rejectionHint(token.Type, got))
		case attempt == 8:
			s.progressf("waiting for %s: %s", subject, rejectionHint(token.Type, got))
		}
		if err := kube.Sleep(ctx, min(time.Duration(attempt)*10*time.Millisecond, probeInterval)); err != nil {
			return fmt.Errorf("%w waiting for %s: %s", err, subject, rejectionHint(token.Type, got))
		}
	}
}

func rejectionHint(t Type, got answer) string {
	switch {
	case got == vouched:
		return "something in front of the API server turns it away; give the server's own address with --kubeconfig-server"
	case t == Bootstrap:
		return "check that kube-apiserver runs with --enable-bootstrap-token-auth"
	default:
		return "check that kube-apiserver's --service-account-key-file has the key that signed it"
	}
}
