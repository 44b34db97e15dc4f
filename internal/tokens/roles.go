package tokens

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/probe"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// This file handles the service account and the RoleBindings that --role and --clusterrole make.
// The token's Secret owns them, so the garbage collector deletes them with it. An owner reference
// cannot cross namespaces, so a binding in another is deleted with the account's last token.

// Role is a Role or a ClusterRole, and where to bind it.
type Role struct {
	token.ObjectRef
	// Namespace is empty for the token's own.
	Namespace string
}

func ownedBy(secret *corev1.Secret, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: secret.Namespace, Name: name,
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: string(token.SecretKind), Name: secret.Name, UID: secret.UID},
		},
	}
}

// checkRolesExist catches a misspelt role, which the server lets an administrator bind.
func (c *Client) checkRolesExist(ctx context.Context, spec Spec) error {
	return forEachParallel(spec.Roles, func(role Role) error {
		var found metav1.Object
		var err error
		hint := ""
		if role.Kind == token.RoleKind {
			found, err = asObject(getIfExists(ctx, c, c.kube.RBAC.Roles(role.Namespace), role.Name))
			hint = " in namespace " + role.Namespace + "; a ClusterRole, such as edit or view, takes --clusterrole"
		} else {
			found, err = asObject(getIfExists(ctx, c, c.kube.RBAC.ClusterRoles(), role.Name))
		}
		if err == nil && found == nil {
			return fmt.Errorf("%s does not exist%s", role.ObjectRef, hint)
		}
		return ignoreForbidden(err)
	})
}

func (tx *transaction) createTemporaryAccount(ctx context.Context, secret *corev1.Secret) error {
	_, err := createNew(ctx, tx, token.ServiceAccountKind, tx.kube.Core.ServiceAccounts(secret.Namespace),
		&corev1.ServiceAccount{ObjectMeta: ownedBy(secret, secret.Name)})
	if err == nil {
		tx.changed(Created, token.ServiceAccountKind, secret.Namespace, secret.Name, "")
	}
	return err
}

// bindRoles binds each role, and returns once the server honours the bindings.
func (tx *transaction) bindRoles(ctx context.Context, roles []Role, secret *corev1.Secret, tok *token.Token) error {
	for i, role := range roles {
		binding := &rbacv1.RoleBinding{
			ObjectMeta: ownedBy(secret, tok.Record.RoleBindings[i]),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: string(role.Kind), Name: role.Name},
			Subjects: []rbacv1.Subject{
				{Kind: rbacv1.ServiceAccountKind, Namespace: tok.Namespace, Name: tok.Account.Name},
			},
		}
		if namespace, name, elsewhere := strings.Cut(binding.Name, "/"); elsewhere {
			binding.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: name}
		}
		err := probe.WaitForMoreRules(ctx, tx.kube, tok, role.Namespace, func() error {
			_, err := createNew(ctx, tx, token.RoleBindingKind, tx.kube.RBAC.RoleBindings(role.Namespace), binding)
			return err
		})
		if apierrors.IsForbidden(err) {
			// The server goes on to list every missing right, over many lines.
			cause, _, _ := strings.Cut(err.Error(), ":\n")
			return refusef("you may not grant %s in namespace %s: %s", role.ObjectRef, role.Namespace, cause)
		}
		if err != nil {
			return err
		}
		tx.changed(Created, token.RoleBindingKind, role.Namespace, binding.Name, "")
	}
	return nil
}

// shareOwnership makes a successor's Secret an owner of what its predecessor's owns, which would
// otherwise be deleted with the predecessor.
func (c *Client) shareOwnership(ctx context.Context, successor *corev1.Secret, predecessor *token.Token) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{OwnerReferences: ownedBy(successor, "").OwnerReferences},
	})
	if err != nil {
		return err
	}
	err = c.kube.Retry(ctx, func() error {
		if predecessor.Record.OwnsAccount {
			_, err := c.kube.Core.ServiceAccounts(successor.Namespace).Patch(ctx, predecessor.Account.Name,
				types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			if err != nil {
				return err
			}
		}
		for _, name := range predecessor.Record.RoleBindings {
			if strings.Contains(name, "/") {
				continue
			}
			_, err := c.kube.RBAC.RoleBindings(successor.Namespace).Patch(ctx, name, types.StrategicMergePatchType,
				patch, metav1.PatchOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("cannot pass the roles of secret/%s on to its successor: %w", predecessor.Name, err)
	}
	return nil
}

// unbindElsewhere deletes a token's RoleBindings in other namespaces, unless a token that stays shares them.
func (d *deletion) unbindElsewhere(ctx context.Context, tok *token.Token) error {
	for _, ref := range tok.Record.RoleBindings {
		namespace, name, elsewhere := strings.Cut(ref, "/")
		if !elsewhere {
			continue
		}
		others, err := d.tokensThatStay(ctx, tok)
		if err != nil || len(others) > 0 {
			return err
		}
		bindings := d.kube.RBAC.RoleBindings(namespace)
		binding, err := getIfExists(ctx, d.Client, bindings, name)
		// Whoever may edit the Secret can write any name into its record.
		if binding != nil && binding.Annotations[token.RequestAnnotation] != "" && len(binding.Subjects) == 1 &&
			binding.Subjects[0].Namespace == tok.Namespace && binding.Subjects[0].Name == tok.Account.Name {
			_, err = d.deleteIf(ctx, bindings, name, metav1.Preconditions{UID: &binding.UID}, d.dryRun)
			if err == nil {
				d.changed(Deleted, token.RoleBindingKind, namespace, name, "")
			}
		}
		if err != nil {
			return fmt.Errorf("%w; run `%s`", err, token.RoleBindingKind.DeleteCommand(namespace, name))
		}
	}
	return nil
}

// tokensThatStay returns the working tokens of tok's account that are not among the targets.
func (d *deletion) tokensThatStay(ctx context.Context, tok *token.Token) ([]*token.Token, error) {
	working, err := d.workingTokens(ctx, tok.Namespace, tok.Account.Name)
	return slices.DeleteFunc(working, d.has), err
}
