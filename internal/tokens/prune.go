package tokens

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// PruneOptions says what may be pruned.
type PruneOptions struct {
	Scope  Scope
	Filter Filter
	DryRun kube.DryRun
}

// Prune removes tokens that can never work again, and what tokens that are gone have left behind.
// It does all that it may, and then fails if part of the scope could not be read.
func (c *Client) Prune(ctx context.Context, options PruneOptions) error {
	listing, err := c.listTokens(ctx, options.Scope, options.Filter, false)
	if err != nil {
		return err
	}
	// A legacy token that is Invalidated works again once its label is removed, so it stays.
	targets := newDeletionTargets(slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool {
		return tok.Status != token.Expired && tok.Status != token.Orphaned &&
			(tok.Status != token.Invalidated || !tok.IsRestored())
	}))
	if err := c.linkPullSecrets(ctx, targets); err != nil {
		return err
	}
	// Only legacy tokens have leftovers, and those have no labels to select by.
	if options.Filter.Selector == nil && options.Filter.Includes(token.Legacy) {
		leftovers, err := c.findLeftovers(ctx, options.Scope.Namespace, (*deletionTarget).wasToken)
		if apierrors.IsForbidden(err) {
			listing.addUnchecked("%v", err)
		} else if err != nil {
			return err
		}
		targets = append(targets, leftovers...)
	}

	inUse, err := c.targetsInUse(ctx, targets)
	if err != nil {
		return err
	}
	d := deletion{Client: c, action: Pruned, dryRun: options.DryRun}
	for _, t := range targets {
		if t.token == nil || !t.token.Record.OwnsAccount {
			continue
		}
		others, err := d.tokensThatStay(ctx, t.token)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(others, func(other *token.Token) bool { return !other.Record.OwnsAccount }); i >= 0 {
			inUse[t] = "it owns the service account of secret/" + others[i].Name + ", which still works"
		}
	}
	d.targets = slices.DeleteFunc(targets, func(t *deletionTarget) bool {
		reason, used := inUse[t]
		if used {
			c.warnf("left %s in namespace %s: %s", t.ref(), t.Namespace, reason)
		}
		return used
	})
	return cmp.Or(d.run(ctx), listing.uncheckedError())
}
