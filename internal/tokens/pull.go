package tokens

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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
	return pull, secret.Type == corev1.SecretTypeDockercfg && areObjectNames(pull.tokenName)
}

func key(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// pullSecrets returns the linked pull Secrets of a namespace, by their token's Secret.
func (s *Service) pullSecrets(ctx context.Context, namespace string) (map[types.NamespacedName][]pullSecret, error) {
	listing, err := s.query(place{namespace: namespace, secretType: corev1.SecretTypeDockercfg}).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot look for linked pull Secrets: %w", err)
	}
	byToken := map[types.NamespacedName][]pullSecret{}
	for _, secret := range listing.Items {
		if pull, linked := asPullSecret(secret); linked {
			token := key(pull.namespace, pull.tokenName)
			byToken[token] = append(byToken[token], pull)
		}
	}
	return byToken, nil
}

// linkPullSecrets gives each legacy token among the targets its pull Secrets.
func (s *Service) linkPullSecrets(ctx context.Context, targets []*target) error {
	byNamespace := map[string]map[types.NamespacedName][]pullSecret{}
	for _, t := range targets {
		if t.token == nil || t.token.Type != Legacy {
			continue
		}
		if byNamespace[t.Namespace] == nil {
			pulls, err := s.pullSecrets(ctx, t.Namespace)
			if err != nil {
				return err
			}
			byNamespace[t.Namespace] = pulls
		}
		t.pulls = byNamespace[t.Namespace][t.NamespacedName]
	}
	return nil
}
