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
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// RevokeOptions says how tokens are revoked.
type RevokeOptions struct {
	// Force revokes a token even if pods or pod templates use its Secret.
	Force bool
	// Wait returns only once the server rejects the tokens.
	Wait           bool
	IgnoreNotFound bool
}

// Revoke revokes the named tokens, and every token of a named series. A name that is ambiguous or
// not found does not stop the others, so a run that was cut short can be repeated. A Secret that is no
// token does: it shows that the names are not what the user took them for.
func (c *Cluster) Revoke(ctx context.Context, names []token.Name, options RevokeOptions) error {
	var all targets
	var problems []error
	for _, name := range names {
		res, err := c.resolveToken(ctx, name)
		switch {
		case apierrors.IsForbidden(err) || errors.As(err, &ambiguousError{}):
			problems = append(problems, err)
			continue
		case err != nil:
			return err
		case len(res.tokens) > 0:
			all = append(all, newTargets(res.tokens...)...)
			continue
		}
		switch leftovers, err := c.leftoversOf(ctx, res.namespace, res.name); {
		case err != nil || len(leftovers) > 0:
			all = append(all, leftovers...)
			problems = append(problems, err)
		case !options.IgnoreNotFound || res.mayBeUnreadable():
			problems = append(problems, res.notFound())
		case res.forbidden != nil:
			c.Warnf("%v", res.notFound())
		}
	}
	err := c.revokeTargets(ctx, all, options)
	return outcome(len(all) > 0 && !IsRefusal(err), append(problems, err)...)
}

// outcome joins problems on one line. The result is a refusal only if each of them is one and
// nothing was changed, since that is what a refusal's exit code promises.
func outcome(changed bool, problems ...error) error {
	joined := errors.Join(problems...)
	if joined == nil {
		return nil
	}
	err := errors.New(strings.ReplaceAll(joined.Error(), "\n", "; and "))
	if changed || slices.ContainsFunc(problems, isFailure) {
		return err
	}
	return refusedError{err}
}

func isFailure(err error) bool { return err != nil && !IsRefusal(err) }

// RevokeAccount revokes every token of a service account that has a Secret.
func (c *Cluster) RevokeAccount(ctx context.Context, name string, options RevokeOptions) error {
	namespace := c.Scope.Namespace
	listing, err := c.listTokens(ctx, Scope{Namespace: namespace}, Filter{ServiceAccount: name})
	if err != nil {
		return err
	}
	all, err := c.findLeftovers(ctx, namespace, func(t *target) bool {
		return t.wasToken() && slices.Contains(t.accounts, name)
	})
	if kube.IgnoreForbidden(err) != nil {
		return err
	}
	all = append(all, newTargets(listing.Tokens...)...)
	if len(all) == 0 {
		if account, err := c.getAccount(ctx, namespace, name); err == nil && account == nil && !options.IgnoreNotFound {
			return fmt.Errorf("serviceaccount/%s does not exist in namespace %s, and has no tokens; "+
				"check the name and -n", name, namespace)
		}
		c.Progressf("serviceaccount/%s has no token with a Secret", name)
	}
	err = c.revokeTargets(ctx, all, options)
	if err == nil {
		c.Warnf("tokens with no Secret, such as those of pods and of `kubectl create token`, "+
			"work until they expire or serviceaccount/%s is deleted", name)
	}
	return err
}

// RevokeSelected revokes the tokens whose Secrets match a selector. It does all that it may, and
// then fails if part of the scope could not be read.
func (c *Cluster) RevokeSelected(ctx context.Context, selector labels.Selector, options RevokeOptions) error {
	var listing Listing
	secrets, err := c.listSecrets(ctx, Filter{Selector: selector}.queries(c.Scope), &listing)
	if err == nil {
		listing.Tokens, err = c.parse(ctx, secrets, token.ClusterState{})
	}
	if err != nil {
		return err
	}
	if len(listing.Tokens) == 0 {
		c.Progressf("no token matches %s", selector)
	}
	return cmp.Or(c.revokeTargets(ctx, newTargets(listing.Tokens...), options), listing.uncheckedError())
}

// RevokeFound revokes each token that was found in a text. One that is dead already is no error.
// One that cannot be revoked here does not stop the others, and is named in the error.
func (c *Cluster) RevokeFound(ctx context.Context, matches []token.Match, options RevokeOptions) error {
	var all targets
	var given []*Inspection
	var problems []error
	for _, i := range c.Inspect(ctx, matches) {
		where, err := i.Where(), i.Err
		switch {
		case err != nil:
		case i.Token != nil:
			if where != "" {
				c.Progressf("%sthe token of %s", where, i.Token.Where())
			}
			all = append(all, newTargets(i.Token)...)
			given = append(given, i)
		case i.Remedy != "":
			err = fmt.Errorf("cannot revoke this token: %s; %s", i.Reason, i.Remedy)
			// Scripts know exit code 3 for a legacy token that was cut short.
			if i.provenance != issuedElsewhere && (i.provenance != damagedCopy || i.Type == token.Legacy) {
				err = refusedError{err}
			}
		case i.mayWork():
			err = fmt.Errorf("cannot tell that this token is dead: %s; use the --context of "+
				"the cluster that issued it, as a user who may get /openid/v1/jwks", i.Reason)
		default:
			c.Progressf("%snothing to revoke on %s: %s", where, c.serverName(), i.Reason)
			given = append(given, i)
			if i.Type == token.Legacy && i.provenance == issuedHere {
				var leftovers targets
				leftovers, err = c.leftoversOf(ctx, i.Namespace, i.BoundTo.Name)
				all = append(all, leftovers...)
			}
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s%w", where, err))
		}
	}

	failed := len(all) > 0 || slices.ContainsFunc(problems, isFailure)
	if len(matches) > 1 && len(problems) > 0 {
		// Warned of now, so that they are not lost if the rest fails.
		for _, problem := range problems {
			c.Warnf("%v", problem)
		}
		problems = []error{Refusef("%d of the %d tokens found could not be revoked", len(problems), len(matches))}
	}
	return cmp.Or(c.revokeTargets(ctx, all, options, given...), outcome(failed, problems...))
}

// revokeTargets takes, as given, the tokens whose text the user gave.
func (c *Cluster) revokeTargets(ctx context.Context, all targets, options RevokeOptions, given ...*Inspection) error {
	r, err := c.newRevocation(ctx, all, options)
	if err != nil {
		return err
	}
	if r.inUse != nil && len(r.targets) == 0 {
		return r.inUse
	}
	return r.run(ctx, given...)
}

// revocation holds targets that have been checked, and are not deleted yet.
type revocation struct {
	*Cluster
	targets
	wait bool
	// inUse says why some tokens were taken out of the targets.
	inUse error
	// pullSecretsErr is a failure to list pull Secrets. It is reported after the tokens are deleted.
	pullSecretsErr error
}

// newRevocation checks all targets before any is deleted, and leaves out those that are in use.
func (c *Cluster) newRevocation(ctx context.Context, all targets, options RevokeOptions) (*revocation, error) {
	slices.SortFunc(all, compareTargets)
	all = slices.CompactFunc(all, func(a, b *target) bool { return compareTargets(a, b) == 0 })
	r := &revocation{Cluster: c, wait: options.Wait && !c.DryRun.Active()}
	r.pullSecretsErr = c.linkPullSecrets(ctx, all)
	err := kube.IgnoreForbidden(r.pullSecretsErr)
	if err == nil && !options.Force {
		err = c.markInUse(ctx, all)
	}
	var reasons []string
	r.targets = all.withoutInUse(func(secret string, t *target) {
		reasons = append(reasons, "secret/"+secret+": "+t.inUse)
	})
	if len(reasons) > 0 {
		r.inUse = Refusef("will not revoke %s; move them to another token, or pass --force",
			strings.Join(reasons, "; "))
	}
	return r, err
}

// run fails unless each token is dead and will stay so.
func (r *revocation) run(ctx context.Context, given ...*Inspection) error {
	if err := r.remove(ctx, r.targets, Revoked); err != nil {
		return err
	}
	var problems []error
	for _, t := range r.targets {
		problems = append(problems, r.survivals(ctx, t)...)
	}
	if r.wait {
		if err := r.waitUntilRejected(ctx, given); err != nil {
			return err
		}
	}
	if r.pullSecretsErr != nil {
		problems = append(problems, fmt.Errorf("the tokens are gone, but %w", r.pullSecretsErr))
	}
	return outcome(true, append(problems, r.inUse)...)
}

// survivals says how a token outlives the deletion of a Secret that held it.
func (r *revocation) survivals(ctx context.Context, t *target) (problems []error) {
	switch {
	case t.gone || t.Type == token.Bound:
	case t.Manager != "":
		problems = append(problems, fmt.Errorf("the next sync would bring back the token of secret/%s, which has %s; "+
			"take the Secret out of its chart or repository, or rename it there", t.Name, t.Manager))
	case t.Type == token.Legacy && t.Record.Version == 0 && len(t.Copies) == 0:
		r.Warnf("do not create secret/%s again, from a manifest or a backup: "+
			"the same name brings back the same token", t.Name)
	}
	for _, i := range r.Inspect(ctx, t.Copies) {
		if i.Err != nil || i.mayWork() && (i.Token == nil || !r.has(i.Token)) {
			problems = append(problems, fmt.Errorf("secret/%s held only a copy of a token that may still work; %s",
				t.Name, cmp.Or(i.Remedy, i.Reason)))
		}
	}
	return problems
}

// tokenCacheTTL is how long an API server remembers that it accepted a token, and a second for
// it to hear of a deletion.
const tokenCacheTTL = 11 * time.Second

// waitUntilRejected waits out the cache before it tries a token. One server's rejection proves
// nothing, since each API server has a cache of its own, and a try that is accepted fills one again.
func (r *revocation) waitUntilRejected(ctx context.Context, given []*Inspection) error {
	var longest time.Duration
	// toTry holds the tokens whose value is known, and may be sent to this cluster.
	var toTry []token.Claims
	add := func(claims token.Claims, leeway time.Duration, try bool) {
		if claims.Expires.IsZero() || r.Now().Sub(claims.Expires) <= token.BoundLeeway+tokenCacheTTL {
			longest = max(longest, leeway+tokenCacheTTL)
			if try {
				toTry = append(toTry, claims)
			}
		}
	}
	// Even if nothing is left to delete for a given token, an earlier run may have deleted its Secret a moment ago.
	for _, i := range given {
		if i.Namespace != "" && i.provenance != issuedElsewhere && (i.Token == nil || r.has(i.Token)) {
			add(i.Claims, 0, i.provenance == issuedHere && (i.Token == nil || i.Token.Value.IsZero()))
		}
	}
	for _, t := range r.targets {
		var leeway time.Duration
		if t.Type == token.Bound && len(t.Finalizers) > 0 {
			leeway = token.BoundLeeway
		}
		add(token.Claims{Subject: t.Subject, Value: t.Value, Expires: t.Expires}, leeway, !t.Value.IsZero())
	}
	if longest == 0 {
		return nil
	}

	r.Progressf("waiting %s for the token cache of every API server to run out (--wait=false skips this)", longest)
	until := token.FormatTime(r.Now().Add(longest))
	if err := kube.Sleep(ctx, longest); err != nil {
		return fmt.Errorf("%w: the Secret is deleted, but the server may accept the token until %s", err, until)
	}
	for {
		problem := forEachParallel(toTry, func(claims token.Claims) error { return r.checkRejected(ctx, claims) })
		if !errors.As(problem, &stillAcceptedError{}) {
			return problem
		}
		r.Progressf("waiting, because %v", problem)
		if err := kube.Sleep(ctx, tokenCacheTTL); err != nil {
			return fmt.Errorf("%w: %v", err, problem)
		}
	}
}
