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
	deletion deletion
	options  RevokeOptions
	client   *Client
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
		res, err := resolveToken(ctx, c.store, scope, name)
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
		leftovers, err := findLeftovers(ctx, c.store, res.scope.Namespace, func(t *deletionTarget) bool { return t.Name == res.name.Text })
		if ignoreForbidden(err) != nil {
			return err
		}
		targets = append(targets, leftovers...)
		switch {
		case len(leftovers) > 0:
		case !options.IgnoreNotFound || res.mayBeUnreadable():
			missing = append(missing, res.notFound().Error())
		case len(res.forbidden) > 0:
			c.report.warnf("%v", res.notFound())
		}
	}
	err := revokeTargets(ctx, c, targets, options)
	if len(missing) == 0 {
		return err
	} else if err != nil {
		missing = append(missing, err.Error())
	}
	return errors.New(strings.Join(missing, "; and "))
}

// RevokeAccount revokes every token of a service account that has a Secret.
func (c *Client) RevokeAccount(ctx context.Context, namespace, name string, options RevokeOptions) error {
	listing, err := listTokens(ctx, c.store, Scope{Namespace: namespace}, Filter{ServiceAccount: name}, false)
	if err != nil {
		return err
	}
	targets, err := findLeftovers(ctx, c.store, namespace, func(t *deletionTarget) bool {
		return t.wasToken() && slices.Contains(t.accounts, name) || slices.ContainsFunc(t.pullSecrets, func(pull pullSecret) bool { return pull.account == name })
	})
	if ignoreForbidden(err) != nil {
		return err
	}
	if targets = append(targets, newDeletionTargets(listing.Tokens)...); len(targets) == 0 {
		if account, err := c.store.getAccount(ctx, namespace, name); err == nil && account == nil && !options.IgnoreNotFound {
			return fmt.Errorf("serviceaccount/%s does not exist in namespace %s, and has no tokens; check the name and -n", name, namespace)
		}
		c.report.progressf("serviceaccount/%s has no token with a Secret", name)
	}
	if err := revokeTargets(ctx, c, targets, options); err != nil {
		return err
	}
	c.report.warnf("tokens with no Secret, such as those of pods and of `kubectl create token`, work until they expire or serviceaccount/%s is deleted", name)
	return nil
}

// RevokeSelected revokes the tokens whose Secrets match a selector. It does all that it may, and
// then fails if part of the scope could not be read.
func (c *Client) RevokeSelected(ctx context.Context, scope Scope, selector labels.Selector, options RevokeOptions) error {
	var listing Listing
	secrets, err := listSecrets(ctx, c.store, scope, Filter{Selector: selector}, &listing)
	if err == nil {
		listing.Tokens, err = c.store.parse(ctx, secrets, accountIndex{})
	}
	if err != nil {
		return err
	}
	if len(listing.Tokens) == 0 {
		c.report.progressf("no token matches %s", selector)
	}
	return cmp.Or(revokeTargets(ctx, c, newDeletionTargets(listing.Tokens), options), listing.uncheckedError())
}

func revokeTargets(ctx context.Context, c *Client, targets []*deletionTarget, options RevokeOptions, given ...*Inspection) error {
	r, err := newRevocation(ctx, c, targets, options)
	if err != nil {
		return err
	}
	if r.inUse != nil && len(r.deletion.targets) == 0 {
		return r.inUse
	}
	r.given = slices.DeleteFunc(given, func(i *Inspection) bool { return i.Token != nil && !r.deletion.has(i.Token) })
	return r.run(ctx)
}

// newRevocation checks all targets before any is deleted, and leaves out those that are in use.
func newRevocation(ctx context.Context, c *Client, targets []*deletionTarget, options RevokeOptions) (*revocation, error) {
	slices.SortFunc(targets, compareTargets)
	targets = slices.CompactFunc(targets, func(a, b *deletionTarget) bool { return a.NamespacedName == b.NamespacedName })
	r := &revocation{deletion: deletion{client: c, action: Revoked, dryRun: options.DryRun, targets: targets}, options: options, client: c}
	if r.pullSecretsErr = linkPullSecrets(ctx, c.store, targets); ignoreForbidden(r.pullSecretsErr) != nil {
		return nil, r.pullSecretsErr
	}
	if options.Force {
		return r, nil
	}
	inUse, err := targetsInUse(ctx, c, targets)
	if err != nil || len(inUse) == 0 {
		return r, err
	}
	var reasons []string
	r.deletion.targets = slices.DeleteFunc(targets, func(t *deletionTarget) bool {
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
		wait.addGiven(i, r.client.kube.Now())
	}
	var problems []string
	for _, t := range r.deletion.targets {
		wait.addSecret(t.token, r.client.kube.Now())
		if t.token != nil {
			problems = append(problems, r.survivals(ctx, t.token)...)
		}
	}
	if r.options.Wait && !r.options.DryRun.Active() {
		if err := wait.run(ctx, r.client); err != nil {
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
		r.client.report.warnf("do not create secret/%s again, from a manifest or a backup: "+
			"the same name brings back the same token", tok.Name)
	}
	for _, i := range r.client.Inspect(ctx, tok.Copies) {
		if i.Err != nil || i.mayWork() && (i.Token == nil || !r.deletion.has(i.Token)) {
			problems = append(problems, fmt.Sprintf("secret/%s held only a copy of a token that may still work; %s",
				tok.Name, cmp.Or(i.Remedy, i.Reason)))
		}
	}
	return problems
}
