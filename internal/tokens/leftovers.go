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
func (c *Client) findLeftovers(
	ctx context.Context, namespace string, wanted func(*deletionTarget) bool,
) ([]*deletionTarget, error) {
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

// pullLinkAnnotation names the legacy token that an OpenShift pull Secret was made from.
const pullLinkAnnotation = "openshift.io/token-secret.name"

// pullSecret is a registry credential that holds a copy of a legacy token.
type pullSecret struct {
	namespace, name string
	uid             types.UID
	tokenName       string
	account         string
}

func asPullSecret(secret *corev1.Secret) (pullSecret, bool) {
	pull := pullSecret{
		namespace: secret.Namespace,
		name:      secret.Name,
		uid:       secret.UID,
		tokenName: secret.Annotations[pullLinkAnnotation],
		account:   secret.Annotations[corev1.ServiceAccountNameKey],
	}
	return pull, secret.Type == corev1.SecretTypeDockercfg && token.ValidNames(pull.tokenName)
}

// listPullSecrets returns the linked pull Secrets of a namespace, by their token's Secret.
func (c *Client) listPullSecrets(ctx context.Context, namespace string) (map[types.NamespacedName][]pullSecret, error) {
	listing, err := c.secrets(secretQuery{namespace: namespace, secretType: corev1.SecretTypeDockercfg}).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot look for linked pull Secrets: %w", err)
	}
	byToken := map[types.NamespacedName][]pullSecret{}
	for _, secret := range listing.Items {
		if pull, linked := asPullSecret(secret); linked {
			tok := namespacedName(pull.namespace, pull.tokenName)
			byToken[tok] = append(byToken[tok], pull)
		}
	}
	return byToken, nil
}

// linkPullSecrets gives each legacy token among the targets its pull Secrets.
func (c *Client) linkPullSecrets(ctx context.Context, targets []*deletionTarget) error {
	byNamespace := map[string]map[types.NamespacedName][]pullSecret{}
	for _, t := range targets {
		if t.token == nil || t.token.Type != token.Legacy {
			continue
		}
		if byNamespace[t.Namespace] == nil {
			pullSecrets, err := c.listPullSecrets(ctx, t.Namespace)
			if err != nil {
				return err
			}
			byNamespace[t.Namespace] = pullSecrets
		}
		t.pullSecrets = byNamespace[t.Namespace][t.NamespacedName]
	}
	return nil
}
