package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/probe"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// RevokeOptions says how tokens are revoked.
type RevokeOptions struct {
	// Force revokes a token even if pods or pod templates use its Secret.
	Force bool
	// Wait returns only once the server rejects the tokens.
	Wait           bool
	IgnoreNotFound bool
	DryRun         kube.DryRun
}

// revocation is a deletion that has been checked and has not run yet.
type revocation struct {
	deletion
	options RevokeOptions
	// given holds the tokens whose text the user gave.
	given []*Inspection
	// inUse says why some tokens were taken out of the targets.
	inUse error
	// pullSecretsErr is a failure to list pull Secrets. It is reported after the tokens are deleted.
	pullSecretsErr error
}

// Revoke revokes the named tokens, and every token of a named series. A name that is not
// found does not stop the others, so that a run which was cut short can be repeated.
func (c *Client) Revoke(ctx context.Context, scope Scope, names []token.Name, options RevokeOptions) error {
	var targets []*deletionTarget
	var missing []error
	for _, name := range names {
		res, err := c.resolveToken(ctx, scope, name)
		if apierrors.IsForbidden(err) {
			missing = append(missing, err)
			continue
		} else if err != nil {
			return err
		}
		if len(res.tokens) > 0 {
			targets = append(targets, newDeletionTargets(res.tokens)...)
			continue
		}
		leftovers, err := c.findLeftovers(ctx, res.scope.Namespace, func(t *deletionTarget) bool {
			return t.Name == res.name.Text
		})
		if ignoreForbidden(err) != nil {
			missing = append(missing, err)
			continue
		}
		targets = append(targets, leftovers...)
		switch {
		case len(leftovers) > 0:
		case !options.IgnoreNotFound || res.mayBeUnreadable():
			missing = append(missing, res.notFound())
		case len(res.forbidden) > 0:
			c.warnf("%v", res.notFound())
		}
	}
	err := c.revokeTargets(ctx, targets, options)
	if len(missing) == 0 {
		return err
	}
	return failure(append(missing, err)...)
}

// RevokeAccount revokes every token of a service account that has a Secret.
func (c *Client) RevokeAccount(ctx context.Context, namespace, name string, options RevokeOptions) error {
	listing, err := c.listTokens(ctx, Scope{Namespace: namespace}, Filter{ServiceAccount: name}, false)
	if err != nil {
		return err
	}
	targets, err := c.findLeftovers(ctx, namespace, func(t *deletionTarget) bool {
		return t.wasToken() && slices.Contains(t.accounts, name) ||
			slices.ContainsFunc(t.pullSecrets, func(pull pullSecret) bool { return pull.account == name })
	})
	if ignoreForbidden(err) != nil {
		return err
	}
	targets = append(targets, newDeletionTargets(listing.Tokens)...)
	if len(targets) == 0 {
		if account, err := c.getAccount(ctx, namespace, name); err == nil && account == nil && !options.IgnoreNotFound {
			return fmt.Errorf("serviceaccount/%s does not exist in namespace %s, and has no tokens; "+
				"check the name and -n", name, namespace)
		}
		c.progressf("serviceaccount/%s has no token with a Secret", name)
	}
	if err := c.revokeTargets(ctx, targets, options); err != nil {
		return err
	}
	c.warnf("tokens with no Secret, such as those of pods and of `kubectl create token`, "+
		"work until they expire or serviceaccount/%s is deleted", name)
	return nil
}

// RevokeSelected revokes the tokens whose Secrets match a selector. It does all that it may, and
// then fails if part of the scope could not be read.
func (c *Client) RevokeSelected(
	ctx context.Context, scope Scope, selector labels.Selector, options RevokeOptions,
) error {
	var listing Listing
	secrets, err := c.listSecrets(ctx, scope, Filter{Selector: selector}, &listing)
	if err == nil {
		listing.Tokens, err = c.parse(ctx, secrets, accountIndex{})
	}
	if err != nil {
		return err
	}
	if len(listing.Tokens) == 0 {
		c.progressf("no token matches %s", selector)
	}
	return cmp.Or(c.revokeTargets(ctx, newDeletionTargets(listing.Tokens), options), listing.uncheckedError())
}

func (c *Client) revokeTargets(
	ctx context.Context, targets []*deletionTarget, options RevokeOptions, given ...*Inspection,
) error {
	r, err := c.newRevocation(ctx, targets, options)
	if err != nil {
		return err
	}
	if r.inUse != nil && len(r.targets) == 0 {
		return r.inUse
	}
	r.given = slices.DeleteFunc(given, func(i *Inspection) bool { return i.Token != nil && !r.has(i.Token) })
	return r.run(ctx)
}

// newRevocation checks all targets before any is deleted, and leaves out those that are in use.
func (c *Client) newRevocation(
	ctx context.Context, targets []*deletionTarget, options RevokeOptions,
) (*revocation, error) {
	slices.SortFunc(targets, compareTargets)
	targets = slices.CompactFunc(targets, func(a, b *deletionTarget) bool {
		return a.NamespacedName == b.NamespacedName
	})
	r := &revocation{
		deletion: deletion{Client: c, action: Revoked, dryRun: options.DryRun, targets: targets}, options: options,
	}
	r.pullSecretsErr = c.linkPullSecrets(ctx, targets)
	if ignoreForbidden(r.pullSecretsErr) != nil {
		return nil, r.pullSecretsErr
	}
	if options.Force {
		return r, nil
	}
	inUse, err := c.targetsInUse(ctx, targets)
	if err != nil || len(inUse) == 0 {
		return r, err
	}
	var reasons []string
	r.targets = slices.DeleteFunc(targets, func(t *deletionTarget) bool {
		reason, used := inUse[t]
		if used {
			reasons = append(reasons, t.ref()+": "+reason)
		}
		return used
	})
	r.inUse = refusef("will not revoke %s; move them to another token, or pass --force", strings.Join(reasons, "; "))
	return r, nil
}

// run fails unless each token is dead and will stay so.
func (r *revocation) run(ctx context.Context) error {
	if err := r.deletion.run(ctx); err != nil {
		return err
	}
	var wait rejectionWait
	for _, i := range r.given {
		wait.addGiven(i, r.kube.Now())
	}
	var problems []error
	for _, t := range r.targets {
		wait.addSecret(t.token, r.kube.Now())
		if t.token != nil {
			problems = append(problems, r.survivals(ctx, t.token)...)
		}
	}
	if r.options.Wait && !r.options.DryRun.Active() {
		if err := wait.run(ctx, r.Client); err != nil {
			return err
		}
	}
	if r.pullSecretsErr != nil {
		problems = append(problems, fmt.Errorf("the tokens are gone, but %w", r.pullSecretsErr))
	}
	return failure(append(problems, r.inUse)...)
}

// failure joins errors on one line. It wraps none: a refusal's exit code would promise that nothing had changed.
func failure(problems ...error) error {
	if err := errors.Join(problems...); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "\n", "; and "))
	}
	return nil
}

// survivals says how a token outlives the deletion of a Secret that held it.
func (r *revocation) survivals(ctx context.Context, tok *token.Token) (problems []error) {
	switch {
	case tok.Type == token.Bound:
	case tok.Manager != "":
		problems = append(problems, fmt.Errorf("the next sync would bring back the token of secret/%s, which has %s; "+
			"take the Secret out of its chart or repository, or rename it there", tok.Name, tok.Manager))
	case tok.Type == token.Legacy && tok.Record.Version == 0 && len(tok.Copies) == 0:
		r.warnf("do not create secret/%s again, from a manifest or a backup: "+
			"the same name brings back the same token", tok.Name)
	}
	for _, i := range r.Inspect(ctx, tok.Copies) {
		if i.Err != nil || i.mayWork() && (i.Token == nil || !r.has(i.Token)) {
			problems = append(problems, fmt.Errorf("secret/%s held only a copy of a token that may still work; %s",
				tok.Name, cmp.Or(i.Remedy, i.Reason)))
		}
	}
	return problems
}

// RevokeFound revokes each token that was found in a text. One that is dead already is no error.
// One that cannot be revoked here does not stop the others, and is named in the error.
func (c *Client) RevokeFound(ctx context.Context, matches []token.Match, options RevokeOptions) error {
	var targets []*deletionTarget
	var revoked []*Inspection
	var problems []string
	failed := false
	for _, i := range c.Inspect(ctx, matches) {
		switch {
		case i.Err != nil:
			problems, failed = append(problems, i.Where()+i.Err.Error()), true
		case i.Token != nil:
			if i.Where() != "" {
				c.progressf("%sthe token of secret/%s in namespace %s", i.Where(), i.Token.Name, i.Token.Namespace)
			}
			targets, revoked = append(targets, newDeletionTarget(i.Token)), append(revoked, i)
		case i.Remedy != "":
			problems = append(problems,
				fmt.Sprintf("%scannot revoke this token: %s; %s", i.Where(), i.Reason, i.Remedy))
			// Scripts know exit code 3 for a legacy token that was cut short.
			failed = failed || i.Provenance == IssuedElsewhere ||
				i.Provenance == DamagedCopy && i.Kind != token.LegacyToken
		case i.mayWork():
			problems = append(problems, fmt.Sprintf("%scannot tell that this token is dead: %s; use the --context of "+
				"the cluster that issued it, as a user who may get /openid/v1/jwks", i.Where(), i.Reason))
			failed = true
		default:
			c.progressf("%snothing to revoke on %s: %s", i.Where(), c.serverName(), i.Reason)
			revoked = append(revoked, i)
			if i.Kind == token.LegacyToken && i.Provenance == IssuedHere {
				leftovers, err := c.findLeftovers(ctx, i.Namespace, func(t *deletionTarget) bool {
					return t.Name == i.BoundTo.Name
				})
				if ignoreForbidden(err) != nil {
					problems, failed = append(problems, i.Where()+err.Error()), true
				}
				targets = append(targets, leftovers...)
			}
		}
	}

	// Warned of now, so that they are not lost if the rest fails.
	if len(matches) > 1 {
		for _, problem := range problems {
			c.warnf("%s", problem)
		}
		if len(problems) > 0 {
			problems = []string{fmt.Sprintf("%d of the %d tokens found could not be revoked", len(problems),
				len(matches))}
		}
	}
	switch err := c.revokeTargets(ctx, targets, options, revoked...); {
	case err != nil || len(problems) == 0:
		return err
	case failed || len(targets) > 0:
		return errors.New(problems[0])
	default:
		return refusef("%s", problems[0])
	}
}

// tokenCacheTTL is how long an API server remembers that it accepted a token, and a second for
// it to hear of a deletion.
const tokenCacheTTL = 11 * time.Second

// rejectionWait is the wait until no API server accepts some revoked tokens any more.
type rejectionWait struct {
	// duration is the longest that any of them may still be accepted.
	duration time.Duration
	// toTry holds those whose value is known, and may be sent to this cluster.
	toTry []token.Claims
}

// addSecret adds the token of a deleted Secret, which is nil if that was gone already.
func (w *rejectionWait) addSecret(tok *token.Token, now time.Time) {
	switch {
	case tok == nil:
		w.duration = max(w.duration, tokenCacheTTL)
	case longExpired(tok.Expires, now):
	case tok.Type == token.Bound && len(tok.Finalizers) > 0:
		w.duration = token.BoundLeeway + tokenCacheTTL
	default:
		w.duration = max(w.duration, tokenCacheTTL)
		if !tok.Value.IsZero() {
			w.toTry = append(w.toTry, token.Claims{Subject: tok.Subject, Value: tok.Value})
		}
	}
}

// addGiven adds a token that the user gave. Even if nothing is left to delete, an earlier run may
// have deleted its Secret a moment ago.
func (w *rejectionWait) addGiven(i *Inspection, now time.Time) {
	if i.Namespace == "" || i.Provenance == IssuedElsewhere || longExpired(i.Expires, now) {
		return
	}
	w.duration = max(w.duration, tokenCacheTTL)
	if i.Provenance == IssuedHere && (i.Token == nil || i.Token.Value.IsZero()) {
		w.toTry = append(w.toTry, i.Claims)
	}
}

func longExpired(expires, now time.Time) bool {
	return !expires.IsZero() && now.Sub(expires) > token.BoundLeeway+tokenCacheTTL
}

// run waits out the cache before it tries a token. One server's rejection proves nothing, since
// each API server has a cache of its own, and a try that is accepted fills one again.
func (w *rejectionWait) run(ctx context.Context, c *Client) error {
	if w.duration == 0 {
		return nil
	}
	c.progressf("waiting %s for the token cache of every API server to run out (--wait=false skips this)", w.duration)
	until := c.kube.Now().Add(w.duration)
	if err := kube.Sleep(ctx, w.duration); err != nil {
		return fmt.Errorf("%w: the Secret is deleted, but the server may accept the token until %s", err,
			token.FormatTime(until))
	}
	for {
		stillAccepted := forEachParallel(w.toTry, func(claims token.Claims) error {
			return probe.CheckRejected(ctx, c.kube, claims)
		})
		if _, accepted := errors.AsType[probe.StillAcceptedError](stillAccepted); !accepted {
			return stillAccepted
		}
		c.progressf("waiting, because %v", stillAccepted)
		if err := kube.Sleep(ctx, tokenCacheTTL); err != nil {
			return fmt.Errorf("%w: %v", err, stillAccepted)
		}
	}
}
