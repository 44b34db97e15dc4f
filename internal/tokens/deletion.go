package tokens

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

const parallelRequests = 8

// deletionTarget is a token to remove, or the leftovers of one whose Secret is gone.
type deletionTarget struct {
	types.NamespacedName
	// token is nil if the Secret is gone.
	token       *token.Token
	pullSecrets []pullSecret
	// accounts are the service accounts that may refer to the Secret or its pull Secrets.
	accounts []string
	// kept is set if the token's Secret turned out not to be deleted; its pull Secrets and references then stay too.
	kept bool
}

func newDeletionTarget(tok *token.Token) *deletionTarget {
	t := &deletionTarget{NamespacedName: namespacedName(tok.Namespace, tok.Name), token: tok}
	if tok.Type == token.Legacy {
		t.accounts = []string{tok.Account.Name}
	}
	return t
}

func newDeletionTargets(tokens []*token.Token) []*deletionTarget {
	targets := make([]*deletionTarget, len(tokens))
	for i, tok := range tokens {
		targets[i] = newDeletionTarget(tok)
	}
	return targets
}

// ref names the Secret that removing the target would delete first.
func (t *deletionTarget) ref() string {
	if t.token == nil && len(t.pullSecrets) > 0 {
		return token.SecretKind.Ref(t.pullSecrets[0].name)
	}
	return token.SecretKind.Ref(t.Name)
}

func compareTargets(a, b *deletionTarget) int { return cmp.Compare(a.String(), b.String()) }

// deletion removes targets in an order that a second run can resume at any point: tokens
// first, so that no later failure leaves one alive; then references; and last the pull
// Secrets, whose link is the only way to tell which references were theirs.
type deletion struct {
	*Client
	// action is Revoked or Pruned.
	action  Action
	dryRun  kube.DryRun
	targets []*deletionTarget
}

func (d *deletion) run(ctx context.Context) error {
	// Only a token's Secret names its bindings in other namespaces, so they go before it.
	var unbindErr error
	seen := sets.New[string]()
	for _, t := range d.targets {
		if t.token != nil && !seen.HasAll(t.token.Record.RoleBindings...) {
			seen.Insert(t.token.Record.RoleBindings...)
			unbindErr = cmp.Or(unbindErr, d.unbindElsewhere(ctx, t.token))
		}
	}
	tokensErr := forEachParallel(d.targets, func(t *deletionTarget) error { return d.removeToken(ctx, t) })

	references := map[types.NamespacedName]sets.Set[string]{}
	var pullSecrets []pullSecret
	for _, t := range d.targets {
		if t.kept {
			continue
		}
		pullSecrets = append(pullSecrets, t.pullSecrets...)
		names, accounts := sets.New(t.Name), sets.New(t.accounts...)
		for _, pull := range t.pullSecrets {
			names.Insert(pull.name)
			accounts.Insert(pull.account)
		}
		for account := range accounts {
			if token.ValidNames(account) {
				references[namespacedName(t.Namespace,
					account)] = names.Union(references[namespacedName(t.Namespace, account)])
			}
		}
	}
	accounts := slices.SortedFunc(maps.Keys(references), func(a, b types.NamespacedName) int {
		return cmp.Compare(a.String(), b.String())
	})
	err := forEachParallel(accounts, func(account types.NamespacedName) error {
		return d.dropReferences(ctx, account, references[account])
	})
	if err == nil {
		err = forEachParallel(pullSecrets, func(pull pullSecret) error { return d.removePullSecret(ctx, pull) })
	}
	if err != nil && tokensErr == nil {
		return fmt.Errorf("the tokens are gone, but %w; run the command again to finish", err)
	}
	if unbindErr != nil && tokensErr == nil {
		return fmt.Errorf("the tokens are gone, but a RoleBinding is left: %w", unbindErr)
	}
	return tokensErr
}

func (d *deletion) has(tok *token.Token) bool {
	return slices.ContainsFunc(d.targets, func(t *deletionTarget) bool {
		return t.token != nil && t.token.UID == tok.UID
	})
}

// forEachParallel does all the work even if some fails, and reports the first failure and their number.
func forEachParallel[T any](items []T, work func(T) error) error {
	failures := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, item := range items {
		group.Go(func() error {
			failures[i] = work(item)
			return nil
		})
	}
	_ = group.Wait()
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	default:
		return fmt.Errorf("%w (and %d more failed)", failures[0], len(failures)-1)
	}
}

func (d *deletion) removeToken(ctx context.Context, t *deletionTarget) error {
	if t.token == nil {
		return nil
	}
	reason := ""
	preconditions := metav1.Preconditions{UID: &t.token.UID}
	if d.action == Pruned {
		// Someone may have extended it since it was read.
		preconditions.ResourceVersion, reason = &t.token.ResourceVersion, t.token.Reason
	}
	gone, err := d.deleteIf(ctx, d.kube.Core.Secrets(t.Namespace), t.Name, preconditions, d.dryRun)
	t.kept = !gone
	switch {
	case err != nil:
		return fmt.Errorf("cannot delete secret/%s in namespace %s: %w", t.Name, t.Namespace, err)
	case t.kept && d.action == Pruned:
		d.warnf("left secret/%s in namespace %s: it changed after it was judged", t.Name, t.Namespace)
		return nil
	case t.kept:
		return fmt.Errorf("secret/%s in namespace %s was replaced meanwhile by another, "+
			"which may hold the same token; look at it, and run the command again", t.Name, t.Namespace)
	}
	d.changed(d.action, token.SecretKind, t.Namespace, t.Name, reason)
	if len(t.token.Audiences) > 0 && t.token.Expires.After(d.kube.Now()) {
		d.warnf("secret/%s: %s", t.Name, offlineAcceptance(t.token.Audiences, t.token.Expires))
	}
	if t.token.OwnsKubeadmCerts() {
		d.warnf("secret/kubeadm-certs is deleted with secret/%s; before another control plane joins, "+
			"run `kubeadm init phase upload-certs --upload-certs`", t.Name)
	}
	if len(t.token.Finalizers) > 0 {
		d.warnf("secret/%s stays until its finalizers are done: %s", t.Name, strings.Join(t.token.Finalizers, ", "))
	}
	return nil
}

func (d *deletion) removePullSecret(ctx context.Context, pull pullSecret) error {
	gone, err := d.deleteIf(ctx, d.kube.Core.Secrets(pull.namespace), pull.name,
		metav1.Preconditions{UID: &pull.uid}, d.dryRun)
	if err != nil {
		return fmt.Errorf("pull secret/%s could not be deleted: %w", pull.name, err)
	}
	if gone {
		d.changed(Deleted, token.SecretKind, pull.namespace, pull.name, "pull Secret of secret/"+pull.tokenName)
	}
	return nil
}

// referencesPatch replaces both lists, if the account is still as it was read.
type referencesPatch struct {
	Metadata         metav1.ObjectMeta             `json:"metadata"`
	Secrets          []corev1.ObjectReference      `json:"secrets"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
}

func (d *deletion) dropReferences(ctx context.Context, owner types.NamespacedName, names sets.Set[string]) error {
	accounts := d.kube.Core.ServiceAccounts(owner.Namespace)
	dropped := sets.New[string]()
	drop := func(name string) bool {
		if names.Has(name) {
			dropped.Insert(name)
		}
		return names.Has(name)
	}
	attempt := func() error {
		account, err := accounts.Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := len(account.Secrets) + len(account.ImagePullSecrets)
		patch := referencesPatch{
			Metadata: metav1.ObjectMeta{ResourceVersion: account.ResourceVersion},
			Secrets: slices.DeleteFunc(account.Secrets, func(r corev1.ObjectReference) bool {
				return drop(r.Name)
			}),
			ImagePullSecrets: slices.DeleteFunc(account.ImagePullSecrets, func(r corev1.LocalObjectReference) bool {
				return drop(r.Name)
			}),
		}
		if len(patch.Secrets)+len(patch.ImagePullSecrets) == before || d.dryRun == kube.DryRunClient {
			return nil
		}
		body, err := json.Marshal(patch)
		if err == nil {
			_, err = accounts.Patch(ctx, owner.Name, types.MergePatchType, body,
				metav1.PatchOptions{DryRun: d.dryRun.Options()})
		}
		return err
	}
	conflicts := wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.1, Jitter: 1}
	err := retry.RetryOnConflict(conflicts, func() error { return d.kube.Retry(ctx, attempt) })
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Errorf("serviceaccount/%s could not be updated: %w", owner.Name, err)
	case dropped.Len() > 0:
		d.changed(Updated, token.ServiceAccountKind, owner.Namespace, owner.Name,
			"dropped its references to "+strings.Join(sets.List(dropped), ", "))
	}
	return nil
}
