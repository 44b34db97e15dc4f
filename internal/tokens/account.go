package tokens

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// account returns the service account that a new token is for, making it if the spec allows.
func (m *maker) account(ctx context.Context, spec Spec) (Account, error) {
	account, err := m.findAccount(ctx, spec.Namespace, spec.ServiceAccount)
	switch {
	case err != nil:
		return Account{}, err
	case account == nil && !spec.CreateAccount:
		return Account{}, fmt.Errorf("serviceaccount/%s does not exist in namespace %s; check -n, or make it with `kubectl ops tokens create --create-service-account`",
			spec.ServiceAccount, spec.Namespace)
	case account == nil:
		if account, err = m.makeAccount(ctx, spec); err != nil {
			return Account{}, err
		}
	case account.DeletionTimestamp != nil:
		return Account{}, fmt.Errorf("serviceaccount/%s in namespace %s is being deleted", spec.ServiceAccount, spec.Namespace)
	}
	return Account{Name: account.Name, UID: account.UID}, nil
}

func (m *maker) makeAccount(ctx context.Context, spec Spec) (*corev1.ServiceAccount, error) {
	if err := m.makeNamespace(ctx, spec.Namespace); err != nil {
		return nil, fmt.Errorf("cannot create namespace %s: %w", spec.Namespace, err)
	}
	account, ours, err := createOnce(ctx, m, ServiceAccountKind, m.client.Core.ServiceAccounts(spec.Namespace),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.ServiceAccount}})
	if err != nil {
		return nil, fmt.Errorf("cannot create serviceaccount/%s: %w", spec.ServiceAccount, err)
	}
	if ours {
		m.changed(Change{Action: Created, Kind: ServiceAccountKind, Namespace: spec.Namespace, Name: account.Name})
	}
	return account, nil
}

func (m *maker) makeNamespace(ctx context.Context, name string) error {
	namespaces := m.client.Core.Namespaces()
	// A role within one namespace may not read it, and could not make it either.
	if existing, err := find(ctx, m.Service, namespaces, name); existing != nil || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	_, ours, err := createOnce(ctx, m, NamespaceKind, namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if ours {
		m.changed(Change{Action: Created, Kind: NamespaceKind, Name: name})
	}
	if ours && m.dryRun == kube.DryRunServer {
		m.warnf("the server cannot check objects in a namespace that does not exist yet")
		m.dryRun = kube.DryRunClient
	}
	return err
}

// checkUnshared keeps the undo of an account, or of a namespace if account is empty, from
// taking with it a token that a parallel job has made there meanwhile.
func (m *maker) checkUnshared(ctx context.Context, namespace, account string) error {
	listing, err := m.List(ctx, Scope{Namespace: namespace}, Filter{ServiceAccount: account, Statuses: []Status{Valid}})
	if err != nil {
		return fmt.Errorf("cannot tell whether another token depends on it: %w", err)
	}
	for _, token := range listing.Tokens {
		// Before 1.24 every account comes with a token, which has no record.
		if token.record.Version != 0 {
			return fmt.Errorf("secret/%s now depends on it", token.Name)
		}
	}
	return nil
}
