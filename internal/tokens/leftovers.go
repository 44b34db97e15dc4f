package tokens

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// findLeftovers finds the pull Secrets and the service accounts' references that point to a Secret
// which does not exist, and returns those that wanted accepts.
//
// An entry of imagePullSecrets counts only along with one in secrets or with a linked pull
// Secret. Alone, it is an ordinary registry login, which someone may be about to create.
func (c *Client) findLeftovers(ctx context.Context, namespace string, wanted func(*deletionTarget) bool) ([]*deletionTarget, error) {
	candidates := map[types.NamespacedName]*deletionTarget{}
	candidate := func(secret types.NamespacedName) *deletionTarget {
		if candidates[secret] == nil {
			candidates[secret] = &deletionTarget{NamespacedName: secret}
		}
		return candidates[secret]
	}
	pullSecrets, err := c.listPullSecrets(ctx, namespace)
	if err != nil {
		return nil, err
	}
	for tok, linked := range pullSecrets {
		candidate(tok).pullSecrets = linked
	}
	var accounts []*corev1.ServiceAccount
	if err := listInto(ctx, c, c.kube.Core.ServiceAccounts(namespace), &accounts); err != nil {
		return nil, fmt.Errorf("cannot look for dangling references: %w", err)
	}
	for _, account := range accounts {
		for _, reference := range account.Secrets {
			if token.ValidNames(reference.Name) {
				t := candidate(namespacedName(account.Namespace, reference.Name))
				t.accounts = append(t.accounts, account.Name)
			}
		}
	}
	maps.DeleteFunc(candidates, func(_ types.NamespacedName, t *deletionTarget) bool { return !wanted(t) })
	if len(candidates) == 0 {
		return nil, nil
	}

	// Most candidates are existing tokens and pull Secrets, which need no request each.
	existing, err := c.secrets(secretQuery{namespace: namespace, secretType: token.Legacy.SecretType()}).List(ctx)
	if err != nil {
		return nil, err
	}
	for _, secret := range existing.Items {
		delete(candidates, namespacedName(secret.Namespace, secret.Name))
	}
	for _, linked := range pullSecrets {
		for _, pull := range linked {
			delete(candidates, namespacedName(pull.namespace, pull.name))
		}
	}
	var leftovers []*deletionTarget
	for _, t := range slices.SortedFunc(maps.Values(candidates), compareTargets) {
		secret, err := c.getSecret(ctx, t.Namespace, t.Name)
		if err != nil {
			return nil, fmt.Errorf("cannot look for dangling references: %w", err)
		}
		if secret == nil {
			leftovers = append(leftovers, t)
		}
	}
	return leftovers, nil
}

// wasToken reports whether a missing Secret is known to have been a token: by a pull Secret that was made
// from it, or by a name that the token controller generates. An account's other entries, such as
// Tekton's logins, name Secrets that someone may be about to create.
func (t *deletionTarget) wasToken() bool {
	const randomLength, randomLetters = 5, "bcdfghjklmnpqrstvwxz2456789"
	cut := max(len(t.Name)-randomLength, 0)
	account, generated := strings.CutSuffix(t.Name[:cut], "-token-")
	return len(t.pullSecrets) > 0 ||
		generated && (slices.Contains(t.accounts, account) || strings.Trim(t.Name[cut:], randomLetters) == "")
}
