package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	var missing []string
	for _, name := range names {
		res, err := c.resolveToken(ctx, scope, name)
		if apierrors.IsForbidden(err) {
			missing = append(missing, err.Error())
			continue
		} else if err != nil {
			return err
		}
		if len(res.tokens) > 0 {
			targets = append(targets, newDeletionTargets(res.tokens)...)
			continue
		}
		leftovers, err := c.findLeftovers(ctx, res.scope.Namespace, func(t *deletionTarget) bool { return t.Name == res.name.Text })
		if ignoreForbidden(err) != nil {
			return err
		}
		targets = append(targets, leftovers...)
		switch {
		case len(leftovers) > 0:
		case !options.IgnoreNotFound || res.mayBeUnreadable():
			missing = append(missing, res.notFound().Error())
		case len(res.forbidden) > 0:
			c.warnf("%v", res.notFound())
		}
	}
	err := c.revokeTargets(ctx, targets, options)
	if len(missing) == 0 {
		return err
	} else if err != nil {
		missing = append(missing, err.Error())
	}
	return errors.New(strings.Join(missing, "; and "))
}

// RevokeAccount revokes every token of a service account that has a Secret.
func (c *Client) RevokeAccount(ctx context.Context, namespace, name string, options RevokeOptions) error {
	listing, err := c.listTokens(ctx, Scope{Namespace: namespace}, Filter{ServiceAccount: name}, false)
	if err != nil {
		return err
	}
	targets, err := c.findLeftovers(ctx, namespace, func(t *deletionTarget) bool {
		return t.wasToken() && slices.Contains(t.accounts, name) || slices.ContainsFunc(t.pullSecrets, func(pull pullSecret) bool { return pull.account == name })
	})
	if ignoreForbidden(err) != nil {
		return err
	}
	if targets = append(targets, newDeletionTargets(listing.Tokens)...); len(targets) == 0 {
		if account, err := c.getAccount(ctx, namespace, name); err == nil && account == nil && !options.IgnoreNotFound {
			return fmt.Errorf("serviceaccount/%s does not exist in namespace %s, and has no tokens; check the name and -n", name, namespace)
		}
		c.progressf("serviceaccount/%s has no token with a Secret", name)
	}
	if err := c.revokeTargets(ctx, targets, options); err != nil {
		return err
	}
	c.warnf("tokens with no Secret, such as those of pods and of `kubectl create token`, work until they expire or serviceaccount/%s is deleted", name)
	return nil
}

// RevokeSelected revokes the tokens whose Secrets match a selector. It does all that it may, and
// then fails if part of the scope could not be read.
func (c *Client) RevokeSelected(ctx context.Context, scope Scope, selector labels.Selector, options RevokeOptions) error {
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

func (c *Client) revokeTargets(ctx context.Context, targets []*deletionTarget, options RevokeOptions, given ...*Inspection) error {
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
func (c *Client) newRevocation(ctx context.Context, targets []*deletionTarget, options RevokeOptions) (*revocation, error) {
	slices.SortFunc(targets, compareTargets)
	targets = slices.CompactFunc(targets, func(a, b *deletionTarget) bool { return a.NamespacedName == b.NamespacedName })
	r := &revocation{deletion: deletion{Client: c, action: Revoked, dryRun: options.DryRun, targets: targets}, options: options}
	if r.pullSecretsErr = c.linkPullSecrets(ctx, targets); ignoreForbidden(r.pullSecretsErr) != nil {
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
	var problems []string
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
	if r.inUse != nil {
		problems = append(problems, r.inUse.Error())
	}
	if r.pullSecretsErr != nil {
		problems = append(problems, "the tokens are gone, but "+r.pullSecretsErr.Error())
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems, "; and "))
}

// survivals says how a token outlives the deletion of a Secret that held it.
func (r *revocation) survivals(ctx context.Context, tok *token.Token) (problems []string) {
	switch {
	case tok.Type == token.Bound:
	case tok.Manager != "":
		problems = append(problems, fmt.Sprintf("the next sync would bring back the token of secret/%s, which has %s; "+
			"take the Secret out of its chart or repository, or rename it there", tok.Name, tok.Manager))
	case tok.Type == token.Legacy && tok.Record.Version == 0 && len(tok.Copies) == 0:
		r.warnf("do not create secret/%s again, from a manifest or a backup: "+
			"the same name brings back the same token", tok.Name)
	}
	for _, i := range r.Inspect(ctx, tok.Copies) {
		if i.Err != nil || i.mayWork() && (i.Token == nil || !r.has(i.Token)) {
			problems = append(problems, fmt.Sprintf("secret/%s held only a copy of a token that may still work; %s",
				tok.Name, cmp.Or(i.Remedy, i.Reason)))
		}
	}
	return problems
}
