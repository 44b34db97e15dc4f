package tokens

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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

func ownedBy(tok *token.Token, name string) metav1.ObjectMeta {
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: tok.Name, UID: tok.UID}
	return metav1.ObjectMeta{Namespace: tok.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{owner}}
}

// checkRolesExist catches a misspelt role, which the server lets an administrator bind.
func (tx *transaction) checkRolesExist(ctx context.Context) error {
	return forEachParallel(tx.Roles, func(role Role) (err error) {
		hint := ""
		if role.Kind == token.RoleKind {
			_, err = get(ctx, tx.Cluster, tx.RBAC.Roles(role.Namespace), role.Name)
			hint = " in namespace " + role.Namespace + "; a ClusterRole, such as edit or view, takes --clusterrole"
		} else {
			_, err = get(ctx, tx.Cluster, tx.RBAC.ClusterRoles(), role.Name)
		}
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("%s does not exist%s", role, hint)
		}
		return kube.IgnoreForbidden(err)
	})
}

// rulesTimeout ends the wait for a role that has no rules.
const rulesTimeout = 3 * time.Second

// bindRoles binds each role, and returns once the server honours the bindings.
func (tx *transaction) bindRoles(ctx context.Context, tok *token.Token) error {
	for i, role := range tx.Roles {
		binding := &rbacv1.RoleBinding{
			ObjectMeta: ownedBy(tok, tok.Record.RoleBindings[i]),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: string(role.Kind), Name: role.Name},
			Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: tok.Namespace, Name: tok.Account.Name}},
		}
		if namespace, name, elsewhere := strings.Cut(binding.Name, "/"); elsewhere {
			binding.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: name}
		}
		p, err := tx.newProbe(tok.Subject, tok.Value, nil)
		if err != nil {
			return err
		}
		before, known := p.countRules(ctx, role.Namespace)
		_, err = createNew(ctx, tx, token.RoleBindingKind, tx.RBAC.RoleBindings(role.Namespace), binding)
		if apierrors.IsForbidden(err) {
			// The server goes on to list every missing right, over many lines.
			cause, _, _ := strings.Cut(err.Error(), ":\n")
			return Refusef("you may not grant %s in namespace %s: %s", role, role.Namespace, cause)
		}
		// The authorizer learns of a new RoleBinding a moment after its creation.
		for started := time.Now(); err == nil && known && time.Since(started) < rulesTimeout; {
			if count, _ := p.countRules(ctx, role.Namespace); count > before {
				break
			}
			err = kube.Sleep(ctx, 10*time.Millisecond+time.Since(started)/4)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shareOwnership makes a successor's Secret an owner of what its predecessor's owns, which would
// otherwise be deleted with the predecessor.
func (tx *transaction) shareOwnership(ctx context.Context, successor *token.Token) (err error) {
	const merge = types.StrategicMergePatchType
	old := tx.predecessor
	var owner metav1.PartialObjectMetadata
	owner.OwnerReferences = ownedBy(successor, "").OwnerReferences
	if old.Record.OwnsAccount {
		err = patch(ctx, tx.Cluster, tx.Core.ServiceAccounts(old.Namespace), old.Account.Name, merge, owner)
	}
	for _, name := range old.Record.RoleBindings {
		if err == nil && !strings.Contains(name, "/") {
			err = ignoreNotFound(patch(ctx, tx.Cluster, tx.RBAC.RoleBindings(old.Namespace), name, merge, owner))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot pass the roles of secret/%s on to its successor: %w", old.Name, err)
	}
	return nil
}

// unbindElsewhere deletes a token's RoleBindings in other namespaces, unless a token that stays shares them.
func (c *Cluster) unbindElsewhere(ctx context.Context, tok *token.Token, leaving targets) error {
	for _, ref := range tok.Record.RoleBindings {
		namespace, name, elsewhere := strings.Cut(ref, "/")
		if !elsewhere {
			continue
		}
		working, err := c.workingTokens(ctx, tok.Namespace, tok.Account.Name)
		if err != nil || len(slices.DeleteFunc(working, leaving.has)) > 0 {
			return err
		}
		bindings := c.RBAC.RoleBindings(namespace)
		binding, err := getIfExists(ctx, c, bindings, name)
		// Whoever may edit the Secret can write any name into its record.
		if binding != nil && binding.Annotations[token.RequestAnnotation] != "" && len(binding.Subjects) == 1 &&
			binding.Subjects[0].Namespace == tok.Namespace && binding.Subjects[0].Name == tok.Account.Name {
			_, err = deleteIf(ctx, c, bindings, name, binding.UID, nil)
			if err == nil {
				c.ObjectChanged(Change{Deleted, token.RoleBindingKind, namespace, name, ""})
			}
		}
		if err != nil {
			return fmt.Errorf("%w; run `%s`", err, token.RoleBindingKind.Named(name).DeleteCommand(namespace))
		}
	}
	return nil
}

// workingTokens returns those that we made for an account, or in the whole namespace if account is empty.
func (c *Cluster) workingTokens(ctx context.Context, namespace, account string) ([]*token.Token, error) {
	filter := Filter{ServiceAccount: account, Statuses: []token.Status{token.Valid}}
	listing, err := c.listTokens(ctx, Scope{Namespace: namespace}, filter)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether another token depends on it: %w", err)
	}
	// Before 1.24 every account comes with a token, which has no record.
	return slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool { return tok.Record.Version == 0 }), nil
}
