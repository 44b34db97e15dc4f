package tokens

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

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
