package tokens

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// accountIndex holds the service accounts that were read; nil stands for one that does not exist.
type accountIndex struct {
	byName map[types.NamespacedName]*corev1.ServiceAccount
	// complete is set if every account was read, so that a missing key means a missing account.
	complete bool
}

// assess judges a few Secrets, reading each of their accounts if it may. Secrets that are
// no tokens are left out. The oldest token comes first.
func (s *Service) assess(ctx context.Context, secrets ...*corev1.Secret) ([]*Token, error) {
	accounts := accountIndex{byName: map[types.NamespacedName]*corev1.ServiceAccount{}}
	for _, secret := range secrets {
		owner := key(secret.Namespace, accountName(secret))
		if _, read := accounts.byName[owner]; read || !areObjectNames(owner.Name) {
			continue
		}
		account, err := s.findAccount(ctx, owner.Namespace, owner.Name)
		if err == nil {
			accounts.byName[owner] = account
		} else if !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	tokens, err := s.judgeAll(ctx, secrets, accounts)
	slices.SortFunc(tokens, byAge)
	return tokens, err
}

func (s *Service) judgeAll(ctx context.Context, secrets []*corev1.Secret, accounts accountIndex) ([]*Token, error) {
	known := evidence{now: s.client.Now()}
	if slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return secret.Labels[invalidSinceLabel] != "" }) {
		var err error
		if known.ignoresInvalidation, err = s.serverOlderThan(ctx, invalidatesSince); err != nil {
			return nil, err
		}
	}
	tokens := make([]*Token, 0, len(secrets))
	for _, secret := range secrets {
		known.account, known.accountRead = accounts.byName[key(secret.Namespace, accountName(secret))]
		known.accountRead = known.accountRead || accounts.complete
		if token := judge(secret, known); token != nil {
			tokens = append(tokens, token)
		}
	}
	return tokens, nil
}

func (s *Service) listAccounts(ctx context.Context, namespace string) ([]*corev1.ServiceAccount, error) {
	listing, err := kube.NewQuery(s.client, s.client.Core.ServiceAccounts(namespace), kube.Selection{PageSize: pageSize},
		func(account *corev1.ServiceAccount) *corev1.ServiceAccount {
			kept := *account
			kept.ManagedFields, kept.Annotations = nil, nil
			return &kept
		}).List(ctx)
	return listing.Items, err
}

// ServiceAccounts returns the names of the service accounts in a namespace.
func (s *Service) ServiceAccounts(ctx context.Context, namespace string) ([]string, error) {
	accounts, err := s.listAccounts(ctx, namespace)
	names := make([]string, len(accounts))
	for i, account := range accounts {
		names[i] = account.Name
	}
	return names, err
}
