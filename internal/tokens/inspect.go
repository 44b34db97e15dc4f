package tokens

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// provenance says what is known of where a token's text came from. It is sent to a cluster only
// if it was issuedHere.
type provenance int

const (
	issuerUnknown provenance = iota
	// issuedHere is shown by the signature, by a UID in the claims, or by a Secret's value.
	issuedHere
	issuedElsewhere
	// damagedCopy means that the text differs from what was issued, so its claims cannot be trusted.
	damagedCopy
)

// Inspection says whose a token is, whether it works, and how to revoke it.
type Inspection struct {
	token.Match
	Status token.Status
	Reason string
	// Remedy says how to revoke the token. It is empty if the cluster has nothing to revoke.
	Remedy string
	// Token is set if the token has a Secret of its own in the cluster.
	Token *token.Token
	// Err is set if the cluster could not be asked.
	Err error

	provenance provenance
}

const findWholeRemedy = "find the whole token, or revoke it by name"

func revokeRemedy(namespace, secret string) string {
	return fmt.Sprintf("run `kubectl ops tokens revoke secret/%s -n %s`", secret, namespace)
}

// InspectOffline inspects a token by its claims alone.
func InspectOffline(match token.Match, now time.Time) *Inspection {
	i := &Inspection{Match: match, Status: token.Unknown, Reason: "the cluster was not asked"}
	switch {
	case i.Type == token.Unreadable:
		i.markDamaged("it starts like a JWT but is damaged or cut short", findWholeRemedy)
	case i.Type == token.PrivateKey:
		i.Reason = "it is a private key, and Kubernetes cannot revoke a client certificate"
		i.Remedy = "remove the bindings of the certificate's user and groups, or replace the cluster's CA"
	case i.Type == token.Foreign:
		i.Reason, i.Remedy = "it is no Kubernetes service account token", "revoke it with its issuer"
	case i.Type == token.Unbound:
		i.Remedy = fmt.Sprintf("wait until it expires, or run `kubectl delete serviceaccount/%s -n %s` "+
			"and create the account again, which ends all its tokens", i.Account.Name, i.Namespace)
	case i.BoundTo.Kind == token.SecretKind:
		i.Remedy = revokeRemedy(i.Namespace, i.BoundTo.Name)
	default:
		i.Remedy = i.deleteRemedy()
	}
	if !i.Expires.IsZero() && !i.Expires.After(now) {
		i.markDead(token.Expired, "it expired at %s", token.FormatTime(i.Expires))
	}
	return i
}

func (i *Inspection) deleteRemedy() string {
	return "run `" + i.BoundTo.DeleteCommand(i.Namespace) + "`"
}

func (i *Inspection) markDead(status token.Status, format string, args ...any) {
	i.Status, i.Reason, i.Remedy = status, fmt.Sprintf(format, args...), ""
}

func (i *Inspection) markDamaged(reason, remedy string) {
	i.provenance, i.Status, i.Reason, i.Remedy = damagedCopy, token.Unknown, reason, remedy
}

// mayWork is false only with evidence that the token is dead.
func (i *Inspection) mayWork() bool {
	return i.Status == token.Valid || i.Status == token.Pending || i.Status == token.Unknown
}

// Where names a token within a text, as the start of a message. It is "" for a token that was given alone.
func (i *Inspection) Where() string {
	if len(i.Locations) == 0 {
		return ""
	}
	return i.Locations[0].String() + ": "
}

// Inspect looks up the objects that each token depends on. It sends no token anywhere.
func (c *Cluster) Inspect(ctx context.Context, matches []token.Match) []*Inspection {
	in := &inspector{Cluster: c, listed: map[secretQuery][]*token.Token{}}
	inspections := lists.Map(matches, func(match token.Match) *Inspection { return &Inspection{Match: match} })
	_ = forEachParallel(inspections, func(i *Inspection) error {
		found, err := c.readDependencies(ctx, i.Claims)
		// After the reads, because their answers show the server's clock.
		*i = *InspectOffline(i.Match, c.Now())
		if err == nil && i.Namespace != "" {
			err = in.inspect(ctx, i, found)
		}
		i.Err = err
		return nil
	})
	for _, i := range inspections {
		if i.Err == nil && i.provenance == issuerUnknown && i.Remedy == "" && i.Status != token.Expired {
			c.Warnf("%s%s does not accept this token, but is not known to be its issuer; "+
				"if it came from another cluster, it may still work there", i.Where(), c.serverName())
		}
	}
	return inspections
}

// inspector holds what the inspections of one text share.
type inspector struct {
	*Cluster

	lock   sync.Mutex
	listed map[secretQuery][]*token.Token
}

// dependencies are the objects that a token's claims name.
type dependencies struct {
	token.ClusterState
	// bound is nil if the token is bound to nothing, or the object is missing or forbidden.
	bound     metav1.Object
	forbidden bool
	// own is set if bound is the token's own Secret.
	own *token.Token
}

func (c *Cluster) readDependencies(ctx context.Context, claims token.Claims) (found dependencies, err error) {
	var bound metav1.Object
	switch name := claims.BoundTo.Name; claims.BoundTo.Kind {
	case token.SecretKind:
		bound, err = get(ctx, c, c.Core.Secrets(claims.Namespace), name)
	case token.PodKind:
		bound, err = get(ctx, c, c.Core.Pods(claims.Namespace), name)
	case token.NodeKind:
		bound, err = get(ctx, c, c.Core.Nodes(), name)
	}
	switch {
	case err == nil:
		found.bound = bound
	case apierrors.IsForbidden(err) && claims.BoundTo.Kind != token.SecretKind:
		found.forbidden = true
	case !apierrors.IsNotFound(err):
		return found, err
	}
	if secret, isSecret := found.bound.(*corev1.Secret); isSecret {
		parsed, err := c.parseWithAccounts(ctx, secret)
		if slices.ContainsFunc(parsed, claims.BelongTo) {
			found.own = parsed[0]
		}
		if err != nil || found.own != nil {
			return found, err
		}
	}
	found.Accounts = token.Accounts{}
	err = c.readAccount(ctx, found.ClusterState, claims.Namespace, claims.Account.Name)
	found.Now = c.Now()
	return found, err
}

func (in *inspector) inspect(ctx context.Context, i *Inspection, found dependencies) error {
	own, signature := found.own, token.SignatureUnchecked
	if i.Type != token.Bootstrap && (own == nil || own.Value.IsZero() && own.Status != token.Invalidated) {
		keys, err := in.getSigningKeys(ctx)
		if err != nil {
			return err
		}
		signature = keys.Check(i.Value)
	}
	if own == nil && signature != token.SignatureValid && i.BoundTo.Kind == token.SecretKind {
		candidates, err := in.possibleOriginals(ctx, i.Claims)
		if err != nil {
			return err
		}
		if original := lists.Find(candidates, i.Resemble); original != nil {
			i.markDamaged("it resembles the working token of secret/"+original.Name+" but differs from it, "+
				"so this copy may be damaged or cut short", revokeRemedy(i.Namespace, original.Name))
			return nil
		}
	}

	account, _ := found.Account(i.Namespace, i.Account.Name)
	sameUID := account != nil && account.UID == i.Account.UID ||
		found.bound != nil && found.bound.GetUID() == i.BoundTo.UID
	server := in.serverName()
	switch {
	case signature == token.SignatureInvalid && own != nil:
		// The claims name the Secret by its UID, so deleting that revokes the original.
		i.Token = own
		i.markDamaged("its signature is wrong, so it is a damaged copy of the token of secret/"+own.Name,
			revokeRemedy(i.Namespace, own.Name))
	case signature == token.SignatureInvalid || signature == token.SignatureOfOtherKey && sameUID:
		i.markDamaged("its signature fits no key of "+server+", so this copy may be damaged or cut short",
			findWholeRemedy)
	case i.Contradictory() && own == nil:
		i.markDamaged("its claims contradict each other, so this copy is damaged", findWholeRemedy)
	case signature == token.SignatureOfOtherKey:
		i.provenance = issuedElsewhere
		if i.Status != token.Expired {
			i.Reason = "another cluster issued it: it is signed with no key of " + server
			i.Remedy = "use the --context of the cluster that issued it"
		}
	default:
		if signature == token.SignatureValid || own != nil || sameUID {
			i.provenance = issuedHere
		}
		i.Token = own
		i.setStatus(found, server)
	}
	return nil
}

// setStatus applies the API server's checks to a token that may be this cluster's.
func (i *Inspection) setStatus(found dependencies, server string) {
	to, bound := i.BoundTo, found.bound
	_, accountRead := found.Account(i.Namespace, i.Account.Name)
	switch orphaned := found.OrphanReason(i.Namespace, i.Account); {
	case i.Status == token.Expired:
	case i.Token != nil && i.Type == token.Legacy && i.Token.Reason == token.KeyGoneReason:
		i.Reason = "its key is not among the cluster's public ones, but an external signer may still accept it"
	case i.Token != nil:
		i.Status, i.Reason = i.Token.Status, i.Token.Reason
	case found.forbidden:
		i.Reason = fmt.Sprintf("it lives as long as %s, which you may not read", to)
	case to.Kind != "" && bound == nil:
		i.markDead(token.Revoked, "%s does not exist", to)
	case bound != nil && bound.GetUID() != to.UID:
		i.markDead(token.Revoked, "%s is not the one that the token was issued for", to)
	case orphaned != "":
		i.markDead(token.Orphaned, "%s", orphaned)
	case bound == nil && !accountRead:
		i.Reason = "it is tied to nothing but its service account, which you may not read"
	case bound == nil:
		i.Status, i.Reason = token.Valid, "it is tied to nothing but its service account"
	case bound.GetDeletionTimestamp() != nil && found.Now.Sub(bound.GetDeletionTimestamp().Time) > token.BoundLeeway:
		i.markDead(token.Invalidated, "%s is being deleted", to)
	default:
		i.Status, i.Remedy = token.Valid, i.deleteRemedy()
		i.Reason = fmt.Sprintf("it lives as long as %s, which has other uses", to)
	}

	switch {
	case i.Status == token.Expired || i.Remedy != "":
	case i.provenance == issuerUnknown && i.Type != token.Bootstrap:
		// A bootstrap token never shows its issuer, so its status is always that on this cluster.
		i.Status, i.Reason = token.Unknown, i.Reason+" on "+server+", which may not have issued it"
	case len(i.OtherAudiences()) > 0:
		i.Reason += "; " + offlineAcceptance(i.OtherAudiences(), i.Expires)
	}
}

// offlineAcceptance explains that revoking a token does not reach a service that never asks the server.
func offlineAcceptance(audiences []string, expires time.Time) string {
	return fmt.Sprintf("a service that checks only the signature (audience %s) accepts the token until %s",
		strings.Join(audiences, ", "), token.FormatTime(expires))
}

// possibleOriginals returns the tokens that the claims may be a damaged copy of: those of their type
// and namespace, or else the one that they name.
func (in *inspector) possibleOriginals(ctx context.Context, claims token.Claims) ([]*token.Token, error) {
	in.lock.Lock()
	defer in.lock.Unlock()
	query := byType(claims.Namespace, claims.Type.SecretType())
	if tokens, cached := in.listed[query]; cached {
		return tokens, nil
	}
	listing, err := in.secrets(query).List(ctx)
	if apierrors.IsForbidden(err) {
		query.name = claims.BoundTo.Name
		listing, err = in.secrets(query).List(ctx)
	}
	if err != nil {
		return nil, err
	}
	tokens, err := in.parse(ctx, listing.Items, token.ClusterState{})
	if err == nil {
		in.listed[query] = tokens
	}
	return tokens, err
}
