package tokens

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Prune removes tokens that can never work again, and what tokens that are gone have left behind.
// It does all that it may, and then fails if part of the scope could not be read.
func (c *Cluster) Prune(ctx context.Context, filter Filter) error {
	listing, err := c.listTokens(ctx, c.Scope, filter)
	if err != nil {
		return err
	}
	// A legacy token that is Invalidated works again once its label is removed, so it stays.
	dead := newTargets(slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool {
		return tok.Status != token.Expired && tok.Status != token.Orphaned &&
			(tok.Status != token.Invalidated || !tok.IsRestored())
	})...)
	if err := c.linkPullSecrets(ctx, dead); err != nil {
		return err
	}
	// Only legacy tokens have leftovers, and those have no labels to select by.
	if filter.Selector == nil && filter.includes(token.Legacy) {
		leftovers, err := c.findLeftovers(ctx, c.Scope.Namespace, (*target).wasToken)
		if apierrors.IsForbidden(err) {
			listing.addUnchecked("%v", err)
		} else if err != nil {
			return err
		}
		dead = append(dead, leftovers...)
	}

	if err := c.markInUse(ctx, dead); err != nil {
		return err
	}
	for _, t := range dead {
		if !t.Record.OwnsAccount {
			continue
		}
		others, err := c.workingTokens(ctx, t.Namespace, t.Account.Name)
		if err != nil {
			return err
		}
		other := lists.Find(others, func(other *token.Token) bool { return !other.Record.OwnsAccount })
		if other != nil {
			t.inUse = "it owns the service account of secret/" + other.Name + ", which still works"
		}
	}
	dead = dead.withoutInUse(func(secret string, t *target) {
		c.Warnf("left secret/%s in namespace %s: %s", secret, t.Namespace, t.inUse)
	})
	return cmp.Or(c.remove(ctx, dead, Pruned), listing.uncheckedError())
}

// findLeftovers finds the pull Secrets and the service accounts' references that point to a Secret
// which does not exist, and returns those that wanted accepts.
//
// An entry of imagePullSecrets counts only along with one in secrets or with a linked pull
// Secret. Alone, it is an ordinary registry login, which someone may be about to create.
func (c *Cluster) findLeftovers(ctx context.Context, namespace string, wanted func(*target) bool) (targets, error) {
	const failure = "cannot look for dangling references: %w"
	pullSecrets, err := c.listPullSecrets(ctx, namespace)
	if err != nil {
		return nil, err
	}
	accounts, err := c.ServiceAccounts(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf(failure, err)
	}
	candidates := map[types.NamespacedName]*target{}
	refer := func(namespace, secret, account string) *target {
		key := token.NamespacedName(namespace, secret)
		if candidates[key] == nil {
			summary := token.Summary{Namespace: namespace, Name: secret, Type: token.Legacy}
			candidates[key] = &target{Token: &token.Token{Summary: summary}, gone: true}
		}
		candidates[key].accounts = append(candidates[key].accounts, account)
		return candidates[key]
	}
	for _, pull := range pullSecrets {
		t := refer(pull.Namespace, linkedToken(pull), pull.Annotations[corev1.ServiceAccountNameKey])
		t.pullSecrets = append(t.pullSecrets, pull)
	}
	for _, account := range accounts {
		for _, reference := range account.Secrets {
			if token.ValidNames(reference.Name) {
				refer(account.Namespace, reference.Name, account.Name)
			}
		}
	}
	maps.DeleteFunc(candidates, func(_ types.NamespacedName, t *target) bool { return !wanted(t) })
	if len(candidates) == 0 {
		return nil, nil
	}

	// Most candidates are existing tokens and pull Secrets, which need no request each.
	existing, err := c.secrets(byType(namespace, token.Legacy.SecretType())).List(ctx)
	if err != nil {
		return nil, err
	}
	for _, secret := range append(existing.Items, pullSecrets...) {
		delete(candidates, token.NamespacedName(secret.Namespace, secret.Name))
	}
	var leftovers targets
	for _, t := range slices.SortedFunc(maps.Values(candidates), compareTargets) {
		if _, err := get(ctx, c, c.Core.Secrets(t.Namespace), t.Name); apierrors.IsNotFound(err) {
			leftovers = append(leftovers, t)
		} else if err != nil {
			return nil, fmt.Errorf(failure, err)
		}
	}
	return leftovers, nil
}

// leftoversOf returns what the token of one deleted Secret has left behind, as far as we may see.
func (c *Cluster) leftoversOf(ctx context.Context, namespace, secret string) (targets, error) {
	leftovers, err := c.findLeftovers(ctx, namespace, func(t *target) bool { return t.Name == secret })
	return leftovers, kube.IgnoreForbidden(err)
}

// wasToken reports whether a missing Secret is known to have been a token: by a pull Secret that was made
// from it, or by a name that the token controller generates. An account's other entries, such as
// Tekton's logins, name Secrets that someone may be about to create.
func (t *target) wasToken() bool {
	const randomLength, randomLetters = 5, "bcdfghjklmnpqrstvwxz2456789"
	cut := max(len(t.Name)-randomLength, 0)
	account, generated := strings.CutSuffix(t.Name[:cut], "-token-")
	return len(t.pullSecrets) > 0 ||
		generated && (slices.Contains(t.accounts, account) || strings.Trim(t.Name[cut:], randomLetters) == "")
}

// pullLinkAnnotation names the legacy token of which an OpenShift pull Secret holds a copy.
const pullLinkAnnotation = "openshift.io/token-secret.name"

// linkedToken returns the name of the token's Secret that a pull Secret was made from, or "".
func linkedToken(pull *corev1.Secret) string {
	if name := pull.Annotations[pullLinkAnnotation]; pull.Type == corev1.SecretTypeDockercfg && token.ValidNames(name) {
		return name
	}
	return ""
}

// listPullSecrets returns those that were made from a token.
func (c *Cluster) listPullSecrets(ctx context.Context, namespace string) ([]*corev1.Secret, error) {
	listing, err := c.secrets(byType(namespace, corev1.SecretTypeDockercfg)).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot look for linked pull Secrets: %w", err)
	}
	return slices.DeleteFunc(listing.Items, func(pull *corev1.Secret) bool { return linkedToken(pull) == "" }), nil
}

// linkPullSecrets gives each legacy token among the targets its pull Secrets. It goes on past a
// namespace that it may not read.
func (c *Cluster) linkPullSecrets(ctx context.Context, all targets) (forbidden error) {
	for namespace, group := range all.byNamespace(func(t *target) bool { return !t.gone && t.Type == token.Legacy }) {
		pullSecrets, err := c.listPullSecrets(ctx, namespace)
		if kube.IgnoreForbidden(err) != nil {
			return err
		}
		forbidden = cmp.Or(forbidden, err)
		for _, pull := range pullSecrets {
			name := linkedToken(pull)
			if t := lists.Find(group, func(t *target) bool { return t.Name == name }); t != nil {
				t.pullSecrets = append(t.pullSecrets, pull)
				t.accounts = append(t.accounts, pull.Annotations[corev1.ServiceAccountNameKey])
			}
		}
	}
	return forbidden
}
