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
)

const parallelWrites = 8

// target is a token to remove, or what remains of one whose Secret is gone.
type target struct {
	types.NamespacedName
	// token is nil if the Secret is gone.
	token *Token
	pulls []pullSecret
	// accounts are the service accounts that may refer to the Secret or its pull Secrets.
	accounts []string
	// kept is set if the token's Secret turned out not to be deleted; its links then stay too.
	kept bool
}

func newTarget(token *Token) *target {
	t := &target{NamespacedName: key(token.Namespace, token.Name), token: token}
	if token.Type == Legacy {
		t.accounts = []string{token.Account.Name}
	}
	return t
}

// what names the Secret that removing the target would delete first.
func (t *target) what() string {
	if t.token == nil && len(t.pulls) > 0 {
		return SecretKind.Ref(t.pulls[0].name)
	}
	return SecretKind.Ref(t.Name)
}

func byKey(a, b *target) int { return cmp.Compare(a.String(), b.String()) }

// sweep removes targets in an order that a second run can take up at any point: tokens
// first, so that no later failure leaves one alive; then references; and last the pull
// Secrets, whose link is the only way to tell which references were theirs.
type sweep struct {
	*Service
	// action is Revoked or Pruned.
	action  Action
	dryRun  kube.DryRun
	targets []*target
}

func (w *sweep) run(ctx context.Context) error {
	tokensErr := inParallel(w.targets, func(t *target) error { return w.removeToken(ctx, t) })

	references := map[types.NamespacedName]sets.Set[string]{}
	var pulls []pullSecret
	for _, t := range w.targets {
		if t.kept {
			continue
		}
		pulls = append(pulls, t.pulls...)
		names, accounts := sets.New(t.Name), sets.New(t.accounts...)
		for _, pull := range t.pulls {
			names.Insert(pull.name)
			accounts.Insert(pull.account)
		}
		for account := range accounts {
			if areObjectNames(account) {
				references[key(t.Namespace, account)] = names.Union(references[key(t.Namespace, account)])
			}
		}
	}
	accounts := slices.SortedFunc(maps.Keys(references), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	err := inParallel(accounts, func(account types.NamespacedName) error { return w.dropReferences(ctx, account, references[account]) })
	if err == nil {
		err = inParallel(pulls, func(pull pullSecret) error { return w.removePullSecret(ctx, pull) })
	}
	if err != nil && tokensErr == nil {
		return fmt.Errorf("the tokens are gone, but %w; run the command again to finish", err)
	}
	return tokensErr
}

// inParallel does all the work whatever fails, and reports the first failure and their number.
func inParallel[T any](items []T, work func(T) error) error {
	failures := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for i, item := range items {
		group.Go(func() error {
			failures[i] = work(item)
			return nil
		})
	}
	_ = group.Wait()
	switch failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	default:
		return fmt.Errorf("%w (and %d more failed)", failures[0], len(failures)-1)
	}
}

func (w *sweep) removeToken(ctx context.Context, t *target) error {
	if t.token == nil {
		return nil
	}
	change := Change{Action: w.action, Kind: SecretKind, Namespace: t.Namespace, Name: t.Name}
	only := metav1.Preconditions{UID: &t.token.UID}
	if w.action == Pruned {
		// Someone may have extended it since it was judged.
		only.ResourceVersion, change.Reason = &t.token.resourceVersion, t.token.Reason
	}
	gone, err := w.deleteExactly(ctx, w.client.Core.Secrets(t.Namespace), t.Name, only, w.dryRun)
	t.kept = !gone
	switch {
	case err != nil:
		return fmt.Errorf("cannot delete secret/%s in namespace %s: %w", t.Name, t.Namespace, err)
	case t.kept && w.action == Pruned:
		w.warnf("left secret/%s in namespace %s: it changed after it was judged", t.Name, t.Namespace)
		return nil
	case t.kept:
		return fmt.Errorf("secret/%s in namespace %s was replaced meanwhile by another, which may hold the same token; look at it, and run the command again", t.Name, t.Namespace)
	}
	w.changed(change)
	if len(t.token.finalizers) > 0 {
		w.warnf("secret/%s stays until its finalizers are done: %s", t.Name, strings.Join(t.token.finalizers, ", "))
	}
	return nil
}

func (w *sweep) removePullSecret(ctx context.Context, pull pullSecret) error {
	gone, err := w.deleteExactly(ctx, w.client.Core.Secrets(pull.namespace), pull.name, metav1.Preconditions{UID: &pull.uid}, w.dryRun)
	if err != nil {
		return fmt.Errorf("pull secret/%s could not be deleted: %w", pull.name, err)
	}
	if gone {
		w.changed(Change{Action: Deleted, Kind: SecretKind, Namespace: pull.namespace, Name: pull.name, Reason: "pull Secret of secret/" + pull.tokenName})
	}
	return nil
}

// referencesPatch replaces both lists, if the account is still as it was read.
type referencesPatch struct {
	Metadata         metav1.ObjectMeta             `json:"metadata"`
	Secrets          []corev1.ObjectReference      `json:"secrets"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
}

func (w *sweep) dropReferences(ctx context.Context, owner types.NamespacedName, names sets.Set[string]) error {
	accounts := w.client.Core.ServiceAccounts(owner.Namespace)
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
			Metadata:         metav1.ObjectMeta{ResourceVersion: account.ResourceVersion},
			Secrets:          slices.DeleteFunc(account.Secrets, func(r corev1.ObjectReference) bool { return drop(r.Name) }),
			ImagePullSecrets: slices.DeleteFunc(account.ImagePullSecrets, func(r corev1.LocalObjectReference) bool { return drop(r.Name) }),
		}
		if len(patch.Secrets)+len(patch.ImagePullSecrets) == before || w.dryRun == kube.DryRunClient {
			return nil
		}
		body, err := json.Marshal(patch)
		if err == nil {
			_, err = accounts.Patch(ctx, owner.Name, types.MergePatchType, body, metav1.PatchOptions{DryRun: w.dryRun.Options()})
		}
		return err
	}
	conflicts := wait.Backoff{Steps: 30, Duration: 10 * time.Millisecond, Factor: 1.1, Jitter: 1}
	err := retry.RetryOnConflict(conflicts, func() error { return w.client.Retry(ctx, attempt) })
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Errorf("serviceaccount/%s could not be updated: %w", owner.Name, err)
	case dropped.Len() > 0:
		w.changed(Change{
			Action: Updated, Kind: ServiceAccountKind, Namespace: owner.Namespace, Name: owner.Name,
			Reason: "dropped its references to " + strings.Join(sets.List(dropped), ", "),
		})
	}
	return nil
}
