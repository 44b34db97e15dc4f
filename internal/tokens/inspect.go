package tokens

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Provenance says what is known of where a token's text came from.
type Provenance int

// The provenances of a token. It is sent to a cluster only if it was IssuedHere.
const (
	IssuerUnknown Provenance = iota
	// IssuedHere is shown by the signature, by a UID in the claims, or by a Secret's value.
	IssuedHere
	IssuedElsewhere
	// DamagedCopy means that the text differs from what was issued, so its claims cannot be trusted.
	DamagedCopy
)

// Inspection says whose a token is, whether it works, and how to revoke it.
type Inspection struct {
	token.Claims
	Locations  []token.Location
	Provenance Provenance
	Status     token.Status
	Reason     string
	// Remedy says how to revoke the token. It is empty if the cluster has nothing to revoke.
	Remedy string
	// Token is set if the token has a Secret of its own in the cluster.
	Token *token.Token
	// Err is set if the cluster could not be asked.
	Err error
}

// InspectOffline inspects a token by its claims alone.
func InspectOffline(match token.Match, now time.Time) *Inspection {
	claims := match.Claims
	i := &Inspection{
		Claims: claims, Locations: match.Locations, Status: token.Unknown, Reason: "the cluster was not asked",
	}
	switch to := claims.BoundTo; {
	case claims.Kind == token.UnreadableToken:
		i.markDamaged("it starts like a JWT but is damaged or cut short", findWholeRemedy)
	case claims.Kind == token.PrivateKey:
		i.Reason = "it is a private key, and Kubernetes cannot revoke a client certificate"
		i.Remedy = "remove the bindings of the certificate's user and groups, or replace the cluster's CA"
	case claims.Kind == token.ForeignToken:
		i.Reason, i.Remedy = "it is no Kubernetes service account token", "revoke it with its issuer"
	case claims.Kind == token.UnboundToken:
		i.Remedy = fmt.Sprintf("wait until it expires, or run `%s` and create the account again, "+
			"which ends all its tokens",
			token.ServiceAccountKind.DeleteCommand(claims.Namespace, claims.Account.Name))
	case to.Kind == token.SecretKind:
		i.Remedy = revokeRemedy(claims.Namespace, to.Name)
	default:
		i.Remedy = fmt.Sprintf("run `%s`", to.Kind.DeleteCommand(claims.Namespace, to.Name))
	}
	if !claims.Expires.IsZero() && !claims.Expires.After(now) {
		i.markDead(token.Expired, "it expired at "+token.FormatTime(claims.Expires))
	}
	return i
}

const findWholeRemedy = "find the whole token, or revoke it by name"

func revokeRemedy(namespace, secret string) string {
	return fmt.Sprintf("run `kubectl ops tokens revoke secret/%s -n %s`", secret, namespace)
}

func (i *Inspection) markDead(status token.Status, reason string) {
	i.Status, i.Reason, i.Remedy = status, reason, ""
}

func (i *Inspection) markDamaged(reason, remedy string) {
	i.Provenance, i.Status, i.Reason, i.Remedy = DamagedCopy, token.Unknown, reason, remedy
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
func (c *Client) Inspect(ctx context.Context, matches []token.Match) []*Inspection {
	in := &inspector{Client: c, listed: map[secretQuery][]*token.Token{}}
	inspections := make([]*Inspection, len(matches))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for n, match := range matches {
		group.Go(func() error {
			found, err := c.readDependencies(ctx, match.Claims)
			// After the reads, because their answers show the server's clock.
			i := InspectOffline(match, c.kube.Now())
			if err == nil && i.Namespace != "" {
				err = in.inspect(ctx, i, found)
			}
			inspections[n], i.Err = i, err
			return nil
		})
	}
	_ = group.Wait()
	for _, i := range inspections {
		if i.Err == nil && i.Provenance == IssuerUnknown && i.Remedy == "" && i.Status != token.Expired {
			c.warnf("%s%s does not accept this token, but is not known to be its issuer; "+
				"if it came from another cluster, it may still work there", i.Where(), c.serverName())
		}
	}
	return inspections
}

// inspector holds what the inspections of one text share.
type inspector struct {
	*Client

	lock   sync.Mutex
	listed map[secretQuery][]*token.Token
}

// dependencies are the objects that a token's claims name.
type dependencies struct {
	// bound is nil if the token is bound to nothing, or the object is missing or boundErr is set.
	bound    metav1.Object
	boundErr error
	state    token.ClusterState
	// own is set if bound is the token's own Secret.
	own *token.Token
}

func (in *inspector) inspect(ctx context.Context, i *Inspection, found dependencies) error {
	signature := token.SignatureUnchecked
	if i.Kind != token.BootstrapToken &&
		(found.own == nil || found.own.Value.IsZero() && found.own.Status != token.Invalidated) {
		keys, err := in.getSigningKeys(ctx)
		if err != nil {
			return err
		}
		signature = keys.Check(i.Value)
	}
	if found.own == nil && signature != token.SignatureValid {
		original, err := in.findResembling(ctx, i.Claims)
		if original != nil {
			i.markDamaged(fmt.Sprintf("it resembles the working token of secret/%s but differs from it, "+
				"so this copy may be damaged or cut short", original.Name),
				revokeRemedy(original.Namespace, original.Name))
		}
		if original != nil || err != nil {
			return err
		}
	}

	sameUID := found.state.Account != nil && found.state.Account.UID == i.Account.UID ||
		found.bound != nil && found.bound.GetUID() == i.BoundTo.UID
	server := in.serverName()
	switch {
	case signature == token.SignatureInvalid && found.own != nil:
		// The claims name the Secret by its UID, so deleting that revokes the original.
		i.Token = found.own
		i.markDamaged("its signature is wrong, so it is a damaged copy of the token of secret/"+found.own.Name,
			revokeRemedy(i.Namespace, found.own.Name))
	case signature == token.SignatureInvalid || signature == token.SignatureOfOtherKey && sameUID:
		i.markDamaged("its signature fits no key of "+server+", so this copy may be damaged or cut short",
			findWholeRemedy)
	case i.Contradictory() && found.own == nil:
		i.markDamaged("its claims contradict each other, so this copy is damaged", findWholeRemedy)
	case signature == token.SignatureOfOtherKey:
		i.Provenance = IssuedElsewhere
		if i.Status != token.Expired {
			i.Reason = "another cluster issued it: it is signed with no key of " + server
			i.Remedy = "use the --context of the cluster that issued it"
		}
	default:
		if signature == token.SignatureValid || found.own != nil || sameUID {
			i.Provenance = IssuedHere
		}
		i.Token = found.own
		i.setStatus(found, server)
	}
	return nil
}

// setStatus applies the API server's checks to a token that may be this cluster's.
func (i *Inspection) setStatus(found dependencies, server string) {
	to := i.BoundTo
	switch orphaned := found.state.OrphanReason(i.Account); {
	case i.Status == token.Expired:
	case found.own != nil && i.Kind == token.LegacyToken && found.own.Reason == token.KeyGoneReason:
		i.Reason = "its key is not among the cluster's public ones, but an external signer may still accept it"
	case found.own != nil:
		i.Status, i.Reason = found.own.Status, found.own.Reason
	case found.boundErr != nil:
		i.Reason = fmt.Sprintf("it lives as long as %s, which you may not read", to.Kind.Ref(to.Name))
	case to.Kind != "" && found.bound == nil:
		i.markDead(token.Revoked, to.Kind.Ref(to.Name)+" does not exist")
	case to.Kind != "" && found.bound.GetUID() != to.UID:
		i.markDead(token.Revoked, to.Kind.Ref(to.Name)+" is not the one that the token was issued for")
	case orphaned != "":
		i.markDead(token.Orphaned, orphaned)
	case !found.state.AccountRead && to.Kind == "":
		i.Reason = "it is tied to nothing but its service account, which you may not read"
	case to.Kind == "":
		i.Status, i.Reason = token.Valid, "it is tied to nothing but its service account"
	case found.bound.GetDeletionTimestamp() != nil &&
		found.state.Now.Sub(found.bound.GetDeletionTimestamp().Time) > token.BoundLeeway:
		i.markDead(token.Invalidated, to.Kind.Ref(to.Name)+" is being deleted")
	default:
		i.Status, i.Reason = token.Valid, fmt.Sprintf("it lives as long as %s, which has other uses",
			to.Kind.Ref(to.Name))
		i.Remedy = fmt.Sprintf("run `%s`", to.Kind.DeleteCommand(i.Namespace, to.Name))
	}

	switch {
	case i.Status == token.Expired || i.Remedy != "":
	case i.Provenance == IssuerUnknown && i.Kind != token.BootstrapToken:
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

func (c *Client) readDependencies(ctx context.Context, claims token.Claims) (found dependencies, err error) {
	found.bound, found.boundErr = c.getBoundObject(ctx, claims)
	if found.boundErr != nil && (claims.BoundTo.Kind == token.SecretKind || !apierrors.IsForbidden(found.boundErr)) {
		return found, found.boundErr
	}
	if secret, isSecret := found.bound.(*corev1.Secret); isSecret {
		parsed, err := c.parseWithAccounts(ctx, secret)
		if err != nil {
			return found, err
		}
		if token.List(parsed).Contains(claims) {
			found.own = parsed[0]
			return found, nil
		}
	}
	if claims.Account.Name != "" {
		found.state.Account, err = c.getAccount(ctx, claims.Namespace, claims.Account.Name)
		found.state.AccountRead, found.state.Now = err == nil, c.kube.Now()
	}
	return found, ignoreForbidden(err)
}

// findResembling returns the working token that the claims may be a damaged copy of, or nil.
func (in *inspector) findResembling(ctx context.Context, claims token.Claims) (*token.Token, error) {
	if claims.BoundTo.Kind != token.SecretKind {
		return nil, nil //nolint:nilnil // As with getIfExists.
	}
	in.lock.Lock()
	defer in.lock.Unlock()
	query := secretQuery{namespace: claims.Namespace, secretType: token.Type(claims.Kind).SecretType()}
	candidates, cached := in.listed[query]
	if !cached {
		listing, err := in.secrets(query).List(ctx)
		if apierrors.IsForbidden(err) {
			query.name = claims.BoundTo.Name
			listing, err = in.secrets(query).List(ctx)
		}
		if err == nil {
			candidates, err = in.parse(ctx, listing.Items, accountIndex{})
		}
		if err != nil {
			return nil, err
		}
		in.listed[query] = candidates
	}
	if n := slices.IndexFunc(candidates, func(tok *token.Token) bool { return tok.Resembles(claims) }); n >= 0 {
		return candidates[n], nil
	}
	return nil, nil //nolint:nilnil // As with getIfExists.
}

// getBoundObject returns nil if the token is bound to nothing, or to an object that does not exist.
func (c *Client) getBoundObject(ctx context.Context, claims token.Claims) (metav1.Object, error) {
	switch core, name := c.kube.Core, claims.BoundTo.Name; claims.BoundTo.Kind {
	case token.SecretKind:
		return asObject(c.getSecret(ctx, claims.Namespace, name))
	case token.PodKind:
		return asObject(getIfExists(ctx, c, core.Pods(claims.Namespace), name))
	case token.NodeKind:
		return asObject(getIfExists(ctx, c, core.Nodes(), name))
	default:
		return nil, nil //nolint:nilnil // As with getIfExists.
	}
}

func asObject[T any, P object[T]](found P, err error) (metav1.Object, error) {
	if found == nil {
		return nil, err
	}
	return found, err
}
