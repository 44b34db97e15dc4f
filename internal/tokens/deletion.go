package tokens

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// target is a token to remove, with what refers to it.
type target struct {
	*token.Token
	// gone is set for the leftovers of a legacy token, of which only the name is known.
	gone        bool
	pullSecrets []*corev1.Secret
	// accounts are the service accounts that may refer to the Secret or its pull Secrets.
	accounts []string
	// inUse says why the target must stay.
	inUse string
	// kept is set if the token's Secret turned out not to be deleted; its pull Secrets and references then stay too.
	kept bool
}

// secretNames returns the names of the target's Secret and of its pull Secrets.
func (t *target) secretNames() sets.Set[string] {
	return lists.Set(t.pullSecrets, (*corev1.Secret).GetName).Insert(t.Name)
}

func compareTargets(a, b *target) int { return token.CompareNames(a.Token, b.Token) }

type targets []*target

func newTargets(tokens ...*token.Token) targets {
	return lists.Map(tokens, func(tok *token.Token) *target {
		if tok.Type == token.Legacy {
			return &target{Token: tok, accounts: []string{tok.Account.Name}}
		}
		return &target{Token: tok}
	})
}

func (all targets) has(tok *token.Token) bool {
	return slices.ContainsFunc(all, func(t *target) bool { return t.UID == tok.UID })
}

func (all targets) byNamespace(wanted func(*target) bool) iter.Seq2[string, targets] {
	return lists.GroupBy(lists.Filter(all, wanted), func(t *target) string { return t.Namespace })
}

// withoutInUse takes out the targets that are in use, and reports each with the Secret that would have gone first.
func (all targets) withoutInUse(report func(secret string, t *target)) targets {
	return slices.DeleteFunc(all, func(t *target) bool {
		switch {
		case t.inUse == "":
			return false
		case t.gone:
			report(t.pullSecrets[0].Name, t)
		default:
			report(t.Name, t)
		}
		return true
	})
}

// remove deletes in an order that a second run can resume at any point: tokens first, so that no
// later failure leaves one alive; then references; and last the pull Secrets, whose link is the
// only way to tell which references were theirs. The action is Revoked or Pruned.
func (c *Cluster) remove(ctx context.Context, all targets, action Action) error {
	// Only a token's Secret names its bindings in other namespaces, so they go before it.
	var unbindErr error
	seen := sets.New[string]()
	for _, t := range all {
		if !seen.HasAll(t.Record.RoleBindings...) {
			seen.Insert(t.Record.RoleBindings...)
			unbindErr = cmp.Or(unbindErr, c.unbindElsewhere(ctx, t.Token, all))
		}
	}
	tokensErr := forEachParallel(all, func(t *target) error { return c.removeToken(ctx, t, action) })

	references := map[types.NamespacedName]sets.Set[string]{}
	var pullSecrets []*corev1.Secret
	for _, t := range all {
		if t.kept {
			continue
		}
		pullSecrets = append(pullSecrets, t.pullSecrets...)
		for _, account := range t.accounts {
			if key := token.NamespacedName(t.Namespace, account); token.ValidNames(account) {
				references[key] = references[key].Union(t.secretNames())
			}
		}
	}
	err := forEachParallel(slices.Collect(maps.Keys(references)), func(account types.NamespacedName) error {
		return c.dropReferences(ctx, account, references[account])
	})
	if err == nil {
		err = forEachParallel(pullSecrets, func(pull *corev1.Secret) error { return c.removePullSecret(ctx, pull) })
	}
	switch {
	case tokensErr != nil:
	case err != nil:
		return fmt.Errorf("the tokens are gone, but %w; run the command again to finish", err)
	case unbindErr != nil:
		return fmt.Errorf("the tokens are gone, but a RoleBinding is left: %w", unbindErr)
	}
	return tokensErr
}

func (c *Cluster) removeToken(ctx context.Context, t *target, action Action) error {
	if t.gone {
		return nil
	}
	var reason string
	var version *string
	if action == Pruned {
		// Someone may have extended it since it was read.
		reason, version = t.Reason, &t.ResourceVersion
	}
	deleted, err := deleteIf(ctx, c, c.Core.Secrets(t.Namespace), t.Name, t.UID, version)
	t.kept = !deleted
	switch {
	case err != nil:
		return fmt.Errorf("cannot delete %s: %w", t.Where(), err)
	case t.kept && action == Pruned:
		c.Warnf("left %s: it changed after it was judged", t.Where())
		return nil
	case t.kept:
		return fmt.Errorf("%s was replaced meanwhile by another, which may hold the same token; "+
			"look at it, and run the command again", t.Where())
	}
	c.ObjectChanged(Change{action, token.SecretKind, t.Namespace, t.Name, reason})
	if len(t.Audiences) > 0 && t.Expires.After(c.Now()) {
		c.Warnf("secret/%s: %s", t.Name, offlineAcceptance(t.Audiences, t.Expires))
	}
	if t.OwnsKubeadmCerts() {
		c.Warnf("secret/kubeadm-certs is deleted with secret/%s; before another control plane joins, "+
			"run `kubeadm init phase upload-certs --upload-certs`", t.Name)
	}
	if len(t.Finalizers) > 0 {
		c.Warnf("secret/%s stays until its finalizers are done: %s", t.Name, strings.Join(t.Finalizers, ", "))
	}
	return nil
}

func (c *Cluster) removePullSecret(ctx context.Context, pull *corev1.Secret) error {
	deleted, err := deleteIf(ctx, c, c.Core.Secrets(pull.Namespace), pull.Name, pull.UID, nil)
	if err != nil {
		return fmt.Errorf("pull secret/%s could not be deleted: %w", pull.Name, err)
	}
	if deleted {
		reason := "pull Secret of secret/" + linkedToken(pull)
		c.ObjectChanged(Change{Deleted, token.SecretKind, pull.Namespace, pull.Name, reason})
	}
	return nil
}

// referencesPatch replaces both lists, if the account is still as it was read.
type referencesPatch struct {
	Metadata         metav1.ObjectMeta             `json:"metadata"`
	Secrets          []corev1.ObjectReference      `json:"secrets"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
}

func (c *Cluster) dropReferences(ctx context.Context, owner types.NamespacedName, names sets.Set[string]) error {
	accounts := c.Core.ServiceAccounts(owner.Namespace)
	dropped := sets.New[string]()
	conflicts := wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.1, Jitter: 1}
	err := retry.RetryOnConflict(conflicts, func() error {
		account, err := get(ctx, c, accounts, owner.Name)
		if err != nil {
			return err
		}
		changed := false
		drop := func(name string) bool {
			if names.Has(name) {
				dropped.Insert(name)
				changed = true
			}
			return names.Has(name)
		}
		secrets, pull := account.Secrets, account.ImagePullSecrets
		rest := referencesPatch{
			metav1.ObjectMeta{ResourceVersion: account.ResourceVersion},
			slices.DeleteFunc(secrets, func(r corev1.ObjectReference) bool { return drop(r.Name) }),
			slices.DeleteFunc(pull, func(r corev1.LocalObjectReference) bool { return drop(r.Name) }),
		}
		if !changed {
			return nil
		}
		return patch(ctx, c, accounts, owner.Name, types.MergePatchType, rest)
	})
	if ignoreNotFound(err) != nil {
		return fmt.Errorf("serviceaccount/%s could not be updated: %w", owner.Name, err)
	}
	if err == nil && len(dropped) > 0 {
		reason := "dropped its references to " + strings.Join(sets.List(dropped), ", ")
		c.ObjectChanged(Change{Updated, token.ServiceAccountKind, owner.Namespace, owner.Name, reason})
	}
	return nil
}
