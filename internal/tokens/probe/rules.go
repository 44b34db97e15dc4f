package probe

import (
	"context"
	"errors"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// rulesTimeout ends the wait for a role that has no rules.
const rulesTimeout = 3 * time.Second

// WaitForMoreRules calls bind, and then waits until the server gives the token more rules in the
// namespace than before: the authorizer learns of a new RoleBinding a moment after its creation.
// It does not wait for a token that cannot be presented to the server.
func WaitForMoreRules(ctx context.Context, client *kube.Client, tok *token.Token, namespace string, bind func() error) error {
	p, err := New(client, tok.Subject, tok.Value, nil)
	if err != nil {
		return err
	}
	before, err := p.countRules(ctx, namespace)
	if bindErr := bind(); bindErr != nil || err != nil {
		return bindErr
	}
	for started := time.Now(); time.Since(started) < rulesTimeout; {
		if count, err := p.countRules(ctx, namespace); err == nil && count > before {
			break
		}
		if err := kube.Sleep(ctx, 10*time.Millisecond+time.Since(started)/4); err != nil {
			return err
		}
	}
	return nil
}

func (p *Probe) countRules(ctx context.Context, namespace string) (int, error) {
	if p.bearer == nil || p.value.IsZero() {
		return 0, errors.New("the token cannot be presented")
	}
	review, err := p.bearer.Authorization.SelfSubjectRulesReviews().Create(ctx,
		&authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}, metav1.CreateOptions{})
	if err != nil {
		return 0, err
	}
	return len(review.Status.ResourceRules) + len(review.Status.NonResourceRules), nil
}
