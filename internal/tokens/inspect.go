package tokens

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
)

// The statuses that only a pasted token can have.
const (
	// Gone means that the cluster has nothing to back the token: it was revoked, or is another cluster's.
	Gone Status = "Revoked"
	// Unknown means that the cluster was not asked, or could not tell.
	Unknown Status = "Unknown"
)

// Inspection is what a pasted token is, and how to be rid of it.
type Inspection struct {
	Claims
	Status Status
	Reason string
	// Remedy says how to revoke the token. It is empty if there is no need.
	Remedy string
	// Token is set if the token has a Secret of its own in the cluster.
	Token *Token
}

// InspectOffline tells what the claims alone can.
func InspectOffline(claims Claims, now time.Time) *Inspection {
	i := &Inspection{Claims: claims, Status: Unknown, Reason: "the cluster was not asked"}
	switch to := claims.BoundTo; {
	case claims.Kind == ForeignToken:
		i.Reason, i.Remedy = "it is no Kubernetes service account token", "revoke it with its issuer"
	case claims.Kind == UnboundToken:
		i.Remedy = fmt.Sprintf("wait until it expires, or run `%s` and create the account again, which ends all its tokens",
			ServiceAccountKind.deleteCommand(claims.Namespace, claims.Account.Name))
	case to.Kind == SecretKind:
		i.Remedy = fmt.Sprintf("run `kubectl ops tokens revoke secret/%s -n %s`", to.Name, claims.Namespace)
	default:
		i.Remedy = fmt.Sprintf("run `%s`", to.Kind.deleteCommand(claims.Namespace, to.Name))
	}
	if !claims.Expires.IsZero() && !claims.Expires.After(now) {
		i.dead(Expired, "it expired at "+timestamp(claims.Expires))
	}
	return i
}

func (i *Inspection) dead(status Status, reason string) {
	i.Status, i.Reason, i.Remedy = status, reason, ""
}

// Inspect looks up the objects that a token depends on. It never tries the token.
func (s *Service) Inspect(ctx context.Context, claims Claims) (*Inspection, error) {
	if claims.Kind == ForeignToken {
		return InspectOffline(claims, s.client.Now()), nil
	}
	to := claims.BoundTo
	bound, err := s.findBound(ctx, claims)
	if err != nil && (to.Kind == SecretKind || !apierrors.IsForbidden(err)) {
		return nil, err
	}
	i := InspectOffline(claims, s.client.Now())
	if secret, isSecret := bound.(*corev1.Secret); isSecret {
		if settled, err := s.matchSecret(ctx, i, secret); settled || err != nil {
			return i, err
		}
	}
	switch {
	case i.Status == Expired:
	case err != nil:
		i.Reason = fmt.Sprintf("it lives as long as %s, which you may not read", to.Kind.Ref(to.Name))
	case to.Kind != "" && bound == nil:
		i.dead(Gone, to.Kind.Ref(to.Name)+" does not exist")
	case to.Kind != "" && bound.GetUID() != to.UID:
		i.dead(Gone, to.Kind.Ref(to.Name)+" is not the one that the token was issued for")
	default:
		return i, s.inspectWithoutSecret(ctx, i)
	}
	return i, nil
}

// inspectWithoutSecret settles a token that only its account or some other object can end.
func (s *Service) inspectWithoutSecret(ctx context.Context, i *Inspection) error {
	account, err := s.findAccount(ctx, i.Namespace, i.Account.Name)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	orphaned := evidence{account: account, accountRead: err == nil}.orphanReason(i.Account)
	switch to := i.BoundTo; {
	case orphaned != "":
		i.dead(Orphaned, orphaned)
	case to.Kind == "":
		i.Status, i.Reason = Valid, "it is tied to nothing but its service account"
	default:
		i.Status, i.Reason = Valid, fmt.Sprintf("it lives as long as %s, which has other uses", to.Kind.Ref(to.Name))
		i.Remedy = fmt.Sprintf("run `%s`", to.Kind.deleteCommand(i.Namespace, to.Name))
	}
	return nil
}

// findBound returns nil if the token is bound to nothing, or to an object that does not exist.
func (s *Service) findBound(ctx context.Context, claims Claims) (metav1.Object, error) {
	switch core, name := s.client.Core, claims.BoundTo.Name; claims.BoundTo.Kind {
	case SecretKind:
		return asObject(s.findSecret(ctx, claims.Namespace, name))
	case PodKind:
		return asObject(find(ctx, s, core.Pods(claims.Namespace), name))
	case NodeKind:
		return asObject(find(ctx, s, core.Nodes(), name))
	default:
		return nil, nil //nolint:nilnil // As with find.
	}
}

func asObject[T any, P object[T]](found P, err error) (metav1.Object, error) {
	if found == nil {
		return nil, err
	}
	return found, err
}

// matchSecret settles the inspection if the Secret is the token's own, or has taken its name.
func (s *Service) matchSecret(ctx context.Context, i *Inspection, secret *corev1.Secret) (bool, error) {
	tokens, err := s.assess(ctx, secret)
	if err != nil || len(tokens) == 0 {
		return false, err
	}
	token, pasted := tokens[0], i.Value.Reveal()
	own := false
	switch {
	case i.Kind == BoundToken:
		own = token.Type == Bound && token.UID == i.BoundTo.UID
	case i.Kind == BootstrapToken && token.Type == Bootstrap:
		own = i.Value.Equal(NewValue(i.ID + "." + strings.TrimSpace(string(secret.Data[bootstrapapi.BootstrapTokenSecretKey]))))
	case i.Kind == LegacyToken && token.Type == Legacy:
		// An empty Secret is about to be filled with this very token.
		own = i.Value.Equal(token.Value) || token.Status == Pending && token.Account.Name == i.Account.Name
		if signed := pasted[:strings.LastIndex(pasted, ".")+1]; !own && strings.HasPrefix(token.Value.Reveal(), signed) {
			// Calling it revoked would leave the whole token, which also leaked, alive.
			i.Reason = fmt.Sprintf("secret/%s holds a token that differs only in its signature, so this copy may be cut short", secret.Name)
			return true, nil
		}
	}
	if own {
		i.Token = token
		if i.Status != Expired {
			i.Status, i.Reason = token.Status, token.Reason
		}
	}
	return own, nil
}
