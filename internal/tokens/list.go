package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Filter narrows a list. Zero values match everything.
type Filter struct {
	Types          []token.Type
	Selector       labels.Selector
	ServiceAccount string
	Statuses       []token.Status
	// ExpiresWithin also matches tokens that have expired already, and LivesBeyond those that never do.
	ExpiresWithin, LivesBeyond *time.Duration
	// Strict is for a list whose emptiness passes a check. It adds to Listing.Unchecked whatever
	// else could make the list wrongly empty.
	Strict bool
}

func (f Filter) includes(t token.Type) bool { return len(f.Types) == 0 || slices.Contains(f.Types, t) }

func (f Filter) excludes(tok *token.Token, now time.Time) bool {
	unissued := tok.Type == token.Bound && tok.Expires.IsZero()
	return f.ServiceAccount != "" && tok.Account.Name != f.ServiceAccount ||
		len(f.Statuses) > 0 && !slices.Contains(f.Statuses, tok.Status) ||
		f.ExpiresWithin != nil && !tok.ExpiresBy(now.Add(*f.ExpiresWithin)) ||
		f.LivesBeyond != nil && (unissued || tok.ExpiresBy(now.Add(*f.LivesBeyond)))
}

// queries has an entry for each type, so that the server sends no Secret that is not a token.
func (f Filter) queries(scope Scope) (queries []secretQuery) {
	for _, t := range token.Types() {
		if !f.includes(t) || t == token.Bootstrap && f.ServiceAccount != "" {
			continue
		}
		query := byType(metav1.NamespaceSystem, t.SecretType())
		if f.Selector != nil {
			query.labels = f.Selector.String()
		}
		if t == token.Bootstrap && scope.addsKubeSystem() {
			queries = append(queries, query)
			if len(f.Types) > 0 {
				continue
			}
		}
		query.namespace = scope.Namespace
		queries = append(queries, query)
	}
	return queries
}

// ListOptions adds to a Filter what takes further reads.
type ListOptions struct {
	Filter
	// UnusedFor matches legacy tokens only: the server records no other use.
	UnusedFor *time.Duration
	// Access fills in Listing.Access, as does MinAccess.
	Access    bool
	MinAccess access.Level
}

// Listing is the tokens in a scope, sorted by namespace and name.
type Listing struct {
	Tokens []*token.Token
	// Access is nil unless it was asked for.
	Access *access.Evaluator
	// Unchecked says what could not be checked, and so what the list may lack or have wrong.
	Unchecked []string
	// Now is the time for which the statuses hold.
	Now time.Time
}

func (l *Listing) addUnchecked(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !slices.Contains(l.Unchecked, message) {
		l.Unchecked = append(l.Unchecked, message)
	}
}

func (l *Listing) uncheckedError() error {
	if len(l.Unchecked) == 0 {
		return nil
	}
	return errors.New("not everything could be checked: " + strings.Join(l.Unchecked, "; "))
}

// List reads the tokens in scope with a fixed number of requests, apart from paging.
func (c *Cluster) List(ctx context.Context, options ListOptions) (listing *Listing, err error) {
	if options.UnusedFor != nil {
		options.Types = []token.Type{token.Legacy}
	}
	var evaluator *access.Evaluator
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		listing, err = c.listTokens(reading, c.Scope, options.Filter)
		return err
	})
	if options.Access || options.MinAccess != "" {
		group.Go(func() (err error) {
			evaluator, err = c.readAccess(reading, c.Scope.Namespace)
			return err
		})
	}
	err = group.Wait()
	if err == nil && options.UnusedFor != nil {
		err = c.keepUnused(ctx, listing, *options.UnusedFor)
	}
	if err != nil {
		return nil, err
	}
	if evaluator != nil {
		listing.addAccess(evaluator, cmp.Or(options.MinAccess, access.None))
	}
	if options.Strict && len(listing.Tokens) == 0 {
		return listing, c.checkScopeExists(ctx, options.Filter, listing)
	}
	return listing, c.markNeverUsed(ctx, listing.Tokens...)
}

func (l *Listing) addAccess(evaluator *access.Evaluator, minimum access.Level) {
	l.Access = evaluator
	if evaluator.Problem != "" {
		l.addUnchecked("%s", evaluator.Problem)
	}
	l.Tokens = slices.DeleteFunc(l.Tokens, func(tok *token.Token) bool {
		if tok.IsOpaque() && minimum != access.None {
			l.addUnchecked("the access of %s is not known: %s", tok.Where(), tok.Reason)
		}
		return evaluator.Of(tok).Level.Compare(minimum) < 0
	})
}

// checkScopeExists notes a scope that can hold no token, as after a typing mistake.
func (c *Cluster) checkScopeExists(ctx context.Context, filter Filter, listing *Listing) error {
	namespace := c.Scope.Namespace
	if namespace == metav1.NamespaceAll {
		return nil
	}
	if slices.Contains(filter.Types, token.Bootstrap) && !c.Scope.HasBootstrap() {
		listing.addUnchecked("bootstrap tokens are in kube-system, which -n leaves out")
	}
	if slices.Equal(filter.Types, []token.Type{token.Bootstrap}) {
		return nil
	}
	// Every namespace has the account "default", and a role within one may not read the namespace itself.
	account, err := c.getAccount(ctx, namespace, cmp.Or(filter.ServiceAccount, "default"))
	switch {
	case err != nil || account != nil:
	case filter.ServiceAccount != "":
		listing.addUnchecked("serviceaccount/%s does not exist in namespace %s", filter.ServiceAccount, namespace)
	default:
		listing.addUnchecked("namespace %s does not exist", namespace)
	}
	return kube.IgnoreForbidden(err)
}

// listTokens is List without the further reads.
func (c *Cluster) listTokens(ctx context.Context, scope Scope, filter Filter) (*Listing, error) {
	listing := &Listing{}
	secrets, err := c.listSecrets(ctx, filter.queries(scope), listing)
	var state token.ClusterState
	// Accounts are read last, or a token made meanwhile for a new account would seem orphaned.
	if slices.ContainsFunc(secrets, namesAccount) {
		var accounts []*corev1.ServiceAccount
		accounts, err = c.ServiceAccounts(ctx, scope.Namespace)
		state = token.ClusterState{Accounts: token.Accounts{}, AllAccounts: err == nil}
		for _, account := range accounts {
			state.Accounts[token.NamespacedName(account.Namespace, account.Name)] = account
		}
		if apierrors.IsForbidden(err) {
			listing.addUnchecked("orphaned tokens may show as Valid: you may not list service accounts")
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	tokens, err := c.parse(ctx, secrets, state)
	listing.Now = c.Now()
	for _, tok := range tokens {
		if !filter.excludes(tok, listing.Now) {
			listing.Tokens = append(listing.Tokens, tok)
		} else if filter.Strict && tok.IsOpaque() {
			listing.addUnchecked("%s may hold a working token: %s", tok.Where(), tok.Reason)
		}
	}
	slices.SortFunc(listing.Tokens, token.CompareNames)
	return listing, err
}

// listSecrets notes in the listing what it may not read, and fails only if that is everything.
func (c *Cluster) listSecrets(
	ctx context.Context, queries []secretQuery, listing *Listing,
) (secrets []*corev1.Secret, err error) {
	results, err := c.listEach(ctx, queries)
	if err != nil {
		return nil, err
	}
	allowed := false
	for _, r := range results {
		secrets = append(secrets, r.Items...)
		if r.forbidden == nil {
			allowed = true
		} else {
			listing.addUnchecked("tokens in namespace %s are left out: "+
				"you may not list its Secrets (name a namespace with -n to look only there)", r.namespace)
		}
	}
	if !allowed {
		return nil, fmt.Errorf("cannot list tokens: %w", results[len(results)-1].forbidden)
	}
	return secrets, nil
}

const (
	// trackingConfigMap exists in kube-system while the server records the use of legacy tokens.
	trackingConfigMap = "kube-apiserver-legacy-service-account-token-tracking"
	// tracksUseSince is the first minor version of Kubernetes 1 that does so by default.
	tracksUseSince = 27
)

// getTrackingStart returns when the server began to record use, or zero if it does not.
func (c *Cluster) getTrackingStart(ctx context.Context) (time.Time, error) {
	tracking, err := getIfExists(ctx, c, c.Core.ConfigMaps(metav1.NamespaceSystem), trackingConfigMap)
	if tracking == nil {
		return time.Time{}, err
	}
	created := tracking.CreationTimestamp.Time
	if since, valid := token.EndOfDay(tracking.Data["since"]); valid && since.Before(created) {
		return since, nil
	}
	return created, nil
}

// markNeverUsed marks the legacy tokens with no recorded use that are younger than the record.
func (c *Cluster) markNeverUsed(ctx context.Context, tokens ...*token.Token) error {
	noRecordedUse := func(tok *token.Token) bool { return tok.Type == token.Legacy && tok.LastUsed == "" }
	if !slices.ContainsFunc(tokens, noRecordedUse) {
		return nil
	}
	start, err := c.getTrackingStart(ctx)
	for _, tok := range tokens {
		tok.NeverUsed = noRecordedUse(tok) && !start.IsZero() && !tok.Created.Before(start)
	}
	return kube.IgnoreForbidden(err)
}

// keepUnused narrows a listing to the tokens that have surely not been used for this long.
func (c *Cluster) keepUnused(ctx context.Context, listing *Listing, unusedFor time.Duration) error {
	start, err := c.getTrackingStart(ctx)
	untracked := start.IsZero()
	if apierrors.IsForbidden(err) {
		listing.addUnchecked("a token with no recorded use may have been used before the server began to record it: "+
			"you may not read ConfigMap kube-system/%s", trackingConfigMap)
		untracked, err = c.serverOlderThan(ctx, tracksUseSince)
	}
	if err != nil || untracked {
		return cmp.Or(err, Refusef("this server does not record when tokens are used, so --unused-for cannot tell; "+
			"it needs Kubernetes 1.%d or later", tracksUseSince))
	}
	cutoff := listing.Now.Add(-unusedFor)
	listing.Tokens = slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool {
		if used, recorded := token.EndOfDay(tok.LastUsed); recorded {
			return used.After(cutoff)
		}
		if start.After(cutoff) && !tok.Created.After(cutoff) {
			listing.addUnchecked("the server has recorded use only since %s, "+
				"so older tokens with no recorded use are left out", token.FormatTime(start))
		}
		return start.After(cutoff) || tok.Created.After(cutoff)
	})
	return nil
}
