package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/jws"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// rulesTimeout ends the wait for a role that has no rules.
const rulesTimeout = 3 * time.Second

// WaitForMoreRules calls bind, and then waits until the server gives the token more rules in the
// namespace than before: the authorizer learns of a new RoleBinding a moment after its creation.
// It does not wait for a token that cannot be presented to the server.
func WaitForMoreRules(
	ctx context.Context, client *kube.Client, tok *token.Token, namespace string, bind func() error,
) error {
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
		&authorizationv1.SelfSubjectRulesReview{
			Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace},
		}, metav1.CreateOptions{})
	if err != nil {
		return 0, err
	}
	return len(review.Status.ResourceRules) + len(review.Status.NonResourceRules), nil
}

// WaitForSignature waits until cluster-info is signed with the token, since a node that finds
// a stale signature there gives up at once.
func WaitForSignature(ctx context.Context, client *kube.Client, tok *token.Token, progressf Progressf) error {
	const subject = "the token's signature in ConfigMap kube-public/" + bootstrapapi.ConfigMapClusterInfo
	following, stop := context.WithCancel(ctx)
	defer stop()
	signed, announced := false, "it could not be read"
	err := kube.NewQuery(client, client.Core.ConfigMaps(metav1.NamespacePublic),
		kube.Selection{Fields: "metadata.name=" + bootstrapapi.ConfigMapClusterInfo},
		func(info *corev1.ConfigMap) string { return signatureProblem(info, tok) },
	).Follow(following, "", func(update kube.Update[string]) {
		if signed || update.Change == kube.Interrupted {
			return
		}
		missing := "the ConfigMap does not exist; kubeadm makes it, so nodes may not join this cluster by token"
		if len(update.Items) == 1 && update.Change != kube.Removed {
			missing = update.Items[0]
		}
		signed = missing == ""
		if signed {
			stop()
		} else if missing != announced {
			announced = missing
			progressf("waiting for %s: %s", subject, missing)
		}
	})
	switch {
	case signed:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), subject, announced)
	default:
		return fmt.Errorf("cannot check %s: %w", subject, err)
	}
}

func signatureProblem(info *corev1.ConfigMap, tok *token.Token) string {
	const hint = "; if that lasts, check that kube-controller-manager runs the bootstrapsigner controller"
	_, secretHalf, _ := strings.Cut(tok.Value.Reveal(), ".")
	signature, found := info.Data[bootstrapapi.JWSSignatureKeyPrefix+tok.ID]
	switch {
	case !found:
		return "there is none yet" + hint
	case !jws.DetachedTokenIsValid(signature, info.Data[bootstrapapi.KubeConfigKey], tok.ID, secretHalf):
		return "the one there is stale" + hint
	default:
		return ""
	}
}
