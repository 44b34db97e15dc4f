package tokens

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// pageSize is larger than kubectl's because token Secrets are small.
const pageSize = 2500

// Filter narrows a list. Zero values match everything.
type Filter struct {
	Type           Type
	Selector       labels.Selector
	ServiceAccount string
	Statuses       []Status
	// ExpiresWithin also matches tokens that have expired already.
	ExpiresWithin *time.Duration
	// UnusedFor matches legacy tokens only: the server records no other use.
	UnusedFor *time.Duration
}

// Listing is the tokens in a scope, sorted by namespace and name.
type Listing struct {
	Tokens []*Token
	// Gaps says what could not be read, and so what the list may lack or have wrong.
	Gaps []string
	// Now is the time by which the tokens were judged.
	Now time.Time
}

// List reads the tokens in scope with a fixed number of requests, apart from paging.
func (s *Service) List(ctx context.Context, scope Scope, filter Filter) (*Listing, error) {
	listing := &Listing{}
	var tracking time.Time
	var err error
	if filter.UnusedFor != nil {
		filter.Type = Legacy
		if tracking, err = s.trackingStart(ctx, *filter.UnusedFor, listing); err != nil {
			return nil, err
		}
	}
	secrets, err := s.readScope(ctx, scope, filter, listing)
	if err != nil {
		return nil, err
	}
	// Accounts are read last, or a token made meanwhile for a new account would seem orphaned.
	accounts, err := s.indexAccounts(ctx, scope.Namespace, secrets, listing)
	if err != nil {
		return nil, err
	}
	if listing.Tokens, err = s.judgeAll(ctx, secrets, accounts); err != nil {
		return nil, err
	}
	listing.Now = s.client.Now()
	listing.Tokens = slices.DeleteFunc(listing.Tokens, func(token *Token) bool { return !filter.matches(token, listing.Now, tracking) })
	slices.SortFunc(listing.Tokens, byName)
	return listing, nil
}

func (f Filter) matches(token *Token, now, tracking time.Time) bool {
	switch {
	case f.ServiceAccount != "" && token.Account.Name != f.ServiceAccount:
		return false
	case len(f.Statuses) > 0 && !slices.Contains(f.Statuses, token.Status):
		return false
	case f.ExpiresWithin != nil && (token.Expires.IsZero() || token.Expires.Sub(now) > *f.ExpiresWithin):
		return false
	case f.UnusedFor != nil && now.Sub(token.latestPossibleUse(tracking)) < *f.UnusedFor:
		return false
	}
	return true
}

// places has an entry for each type, so that the server sends no Secret that is not a token.
func (f Filter) places(scope Scope) []place {
	var places []place
	for _, t := range Types() {
		if f.Type != "" && f.Type != t || t == Bootstrap && f.ServiceAccount != "" {
			continue
		}
		here := place{namespace: scope.Namespace, secretType: t.secretType()}
		if f.Selector != nil {
			here.labels = f.Selector.String()
		}
		if t == Bootstrap && scope.addsKubeSystem() {
			system := here
			system.namespace = metav1.NamespaceSystem
			places = append(places, system)
			if f.Type == Bootstrap {
				continue
			}
		}
		places = append(places, here)
	}
	return places
}

// readScope fails only if it may read nothing at all.
func (s *Service) readScope(ctx context.Context, scope Scope, filter Filter, listing *Listing) ([]*corev1.Secret, error) {
	readings, err := s.readPlaces(ctx, filter.places(scope))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(readings, func(r reading) bool { return r.denied == nil }) {
		return nil, fmt.Errorf("cannot list tokens: %w", readings[len(readings)-1].denied)
	}
	var secrets []*corev1.Secret
	for _, r := range readings {
		secrets = append(secrets, r.Items...)
		if r.denied == nil {
			continue
		}
		gap := fmt.Sprintf("tokens in namespace %s are left out: you may not list its Secrets (name a namespace with -n to look only there)", r.namespace)
		if !slices.Contains(listing.Gaps, gap) {
			listing.Gaps = append(listing.Gaps, gap)
		}
	}
	return secrets, nil
}

func (s *Service) indexAccounts(ctx context.Context, namespace string, secrets []*corev1.Secret, listing *Listing) (accountIndex, error) {
	if !slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return accountName(secret) != "" }) {
		return accountIndex{}, nil
	}
	accounts, err := s.listAccounts(ctx, namespace)
	if apierrors.IsForbidden(err) {
		listing.Gaps = append(listing.Gaps, "orphaned tokens may show as Valid: you may not list service accounts")
		return accountIndex{}, nil
	}
	index := accountIndex{byName: make(map[types.NamespacedName]*corev1.ServiceAccount, len(accounts)), complete: true}
	for _, account := range accounts {
		index.byName[key(account.Namespace, account.Name)] = account
	}
	return index, err
}

// reading is what one place held.
type reading struct {
	place
	kube.Listing[*corev1.Secret]
	// denied is the server's answer if the place may not be read.
	denied error
}

func (s *Service) readPlaces(ctx context.Context, places []place) ([]reading, error) {
	readings := make([]reading, len(places))
	group, ctx := errgroup.WithContext(ctx)
	for i, p := range places {
		group.Go(func() (err error) {
			readings[i].place = p
			if readings[i].Listing, err = s.query(p).List(ctx); apierrors.IsForbidden(err) {
				readings[i].denied, err = err, nil
			}
			return err
		})
	}
	return readings, group.Wait()
}
