package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// PruneOptions says what may be pruned.
type PruneOptions struct {
	Scope    Scope
	Type     Type
	Selector labels.Selector
	DryRun   kube.DryRun
}

// Prune removes Expired and Orphaned tokens, and what tokens that are gone have left behind.
// It does all that it may, and then fails if part of the scope could not be read.
func (s *Service) Prune(ctx context.Context, options PruneOptions) error {
	listing, err := s.List(ctx, options.Scope, Filter{Type: options.Type, Selector: options.Selector, Statuses: []Status{Expired, Orphaned}})
	if err != nil {
		return err
	}
	targets := make([]*target, len(listing.Tokens))
	for i, token := range listing.Tokens {
		targets[i] = newTarget(token)
	}
	if err := s.linkPullSecrets(ctx, targets); err != nil {
		return err
	}
	// Remains are those of legacy tokens, and have no labels to select by.
	if options.Selector == nil && cmp.Or(options.Type, Legacy) == Legacy {
		remains, err := s.remains(ctx, options.Scope.Namespace, func(*target) bool { return true })
		if apierrors.IsForbidden(err) {
			listing.Gaps = append(listing.Gaps, err.Error())
		} else if err != nil {
			return err
		}
		targets = append(targets, remains...)
	}

	held, err := s.heldBack(ctx, targets)
	if err != nil {
		return err
	}
	targets = slices.DeleteFunc(targets, func(t *target) bool {
		reason, isHeld := held[t]
		if isHeld {
			s.warnf("left %s in namespace %s: %s", t.what(), t.Namespace, reason)
		}
		return isHeld
	})
	w := sweep{Service: s, action: Pruned, dryRun: options.DryRun, targets: targets}
	if err := w.run(ctx); err != nil || len(listing.Gaps) == 0 {
		return err
	}
	return errors.New("not everything could be checked: " + strings.Join(listing.Gaps, "; "))
}

// remains finds the pull Secrets and the service accounts' references that point to a Secret
// which does not exist, as far as they are wanted.
//
// An entry of imagePullSecrets counts only along with one in secrets or with a linked pull
// Secret. Alone, it is a registry login that may be yet to arrive, and nothing of a token's.
func (s *Service) remains(ctx context.Context, namespace string, wanted func(*target) bool) ([]*target, error) {
	candidates := map[types.NamespacedName]*target{}
	candidate := func(secret types.NamespacedName) *target {
		if candidates[secret] == nil {
			candidates[secret] = &target{NamespacedName: secret}
		}
		return candidates[secret]
	}
	pulls, err := s.pullSecrets(ctx, namespace)
	if err != nil {
		return nil, err
	}
	for token, linked := range pulls {
		candidate(token).pulls = linked
	}
	accounts, err := s.listAccounts(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("cannot look for dangling references: %w", err)
	}
	for _, account := range accounts {
		for _, reference := range account.Secrets {
			if areObjectNames(reference.Name) {
				t := candidate(key(account.Namespace, reference.Name))
				t.accounts = append(t.accounts, account.Name)
			}
		}
	}
	maps.DeleteFunc(candidates, func(_ types.NamespacedName, t *target) bool { return !wanted(t) })
	if len(candidates) == 0 {
		return nil, nil
	}

	// Most candidates are living tokens and pull Secrets, which need no request each.
	living, err := s.query(place{namespace: namespace, secretType: Legacy.secretType()}).List(ctx)
	if err != nil {
		return nil, err
	}
	for _, secret := range living.Items {
		delete(candidates, key(secret.Namespace, secret.Name))
	}
	for _, linked := range pulls {
		for _, pull := range linked {
			delete(candidates, key(pull.namespace, pull.name))
		}
	}
	var remains []*target
	for _, t := range slices.SortedFunc(maps.Values(candidates), byKey) {
		secret, err := s.findSecret(ctx, t.Namespace, t.Name)
		if err != nil {
			return nil, fmt.Errorf("cannot look for dangling references: %w", err)
		}
		if secret == nil {
			remains = append(remains, t)
		}
	}
	return remains, nil
}
