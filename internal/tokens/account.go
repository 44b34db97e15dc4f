package tokens

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// ensureAccount returns the service account that a new token is for, making it if the spec allows.
func (tx *transaction) ensureAccount(ctx context.Context, spec Spec) (token.Account, error) {
	account, err := tx.getAccount(ctx, spec.Namespace, spec.ServiceAccount)
	switch {
	case err != nil:
		return token.Account{}, err
	case account == nil && !spec.CreateAccount:
		return token.Account{}, fmt.Errorf("serviceaccount/%s does not exist in namespace %s; check -n, or make it with `kubectl ops tokens create %[1]s -n %[2]s --create-service-account`",
			spec.ServiceAccount, spec.Namespace)
	case account == nil:
		if account, err = tx.createAccount(ctx, spec); err != nil {
			return token.Account{}, err
		}
	case spec.predecessor == nil && account.Annotations[token.RequestAnnotation] != "" && len(account.OwnerReferences) > 0:
		return token.Account{}, refusef("serviceaccount/%s is temporary, and is deleted with secret/%s; rotate that token, "+
			"or create one with roles of its own", account.Name, account.OwnerReferences[0].Name)
	case account.DeletionTimestamp != nil:
		return token.Account{}, fmt.Errorf("serviceaccount/%s in namespace %s is being deleted", spec.ServiceAccount, spec.Namespace)
	}
	return token.Account{Name: account.Name, UID: account.UID}, nil
}

func (tx *transaction) createAccount(ctx context.Context, spec Spec) (*corev1.ServiceAccount, error) {
	if err := tx.createNamespace(ctx, spec.Namespace); err != nil {
		return nil, fmt.Errorf("cannot create namespace %s: %w", spec.Namespace, err)
	}
	account, ours, err := createOnce(ctx, tx, token.ServiceAccountKind, tx.kube.Core.ServiceAccounts(spec.Namespace),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.ServiceAccount}})
	if err != nil {
		return nil, fmt.Errorf("cannot create serviceaccount/%s: %w", spec.ServiceAccount, err)
	}
	if ours {
		tx.changed(Created, token.ServiceAccountKind, spec.Namespace, account.Name, "")
	}
	return account, nil
}

func (tx *transaction) createNamespace(ctx context.Context, name string) error {
	namespaces := tx.kube.Core.Namespaces()
	// A role within one namespace may not read it, and could not make it either.
	if existing, err := getIfExists(ctx, tx.Client, namespaces, name); existing != nil || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	_, ours, err := createOnce(ctx, tx, token.NamespaceKind, namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	if ours {
		tx.changed(Created, token.NamespaceKind, "", name, "")
	}
	if ours && tx.dryRun == kube.DryRunServer {
		tx.warnf("the server cannot check objects in a namespace that does not exist yet")
		tx.dryRun = kube.DryRunClient
	}
	return err
}

// workingTokens returns those that we made for an account, or in the whole namespace if account is empty.
func (c *Client) workingTokens(ctx context.Context, namespace, account string) ([]*token.Token, error) {
	filter := Filter{ServiceAccount: account, Statuses: []token.Status{token.Valid}}
	listing, err := c.listTokens(ctx, Scope{Namespace: namespace}, filter, false)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether another token depends on it: %w", err)
	}
	// Before 1.24 every account comes with a token, which has no record.
	return slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool { return tok.Record.Version == 0 }), nil
}
