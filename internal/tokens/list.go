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
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// pageSize is larger than kubectl's because token Secrets are small.
const pageSize = 2500

// Filter narrows a list. Zero values match everything.
type Filter struct {
	Types          []token.Type
	Selector       labels.Selector
	ServiceAccount string
	Statuses       []token.Status
	// ExpiresWithin also matches tokens that have expired already, and LivesBeyond those that never do.
	ExpiresWithin, LivesBeyond *time.Duration
}

// Includes reports whether tokens of this type can match.
func (f Filter) Includes(t token.Type) bool { return len(f.Types) == 0 || slices.Contains(f.Types, t) }

// ListOptions adds to a Filter what takes further reads.
type ListOptions struct {
	Filter Filter
	// UnusedFor matches legacy tokens only: the server records no other use.
	UnusedFor *time.Duration
	// Access fills in Listing.Access, as does MinAccess.
	Access    bool
	MinAccess access.Level
	// Strict is for a list whose emptiness passes a check. It adds to Listing.Unchecked whatever
	// else could make the list wrongly empty.
	Strict bool
}

// Listing is the tokens in a scope, sorted by namespace and name.
type Listing struct {
	Tokens []*token.Token
	// Access is nil unless it was asked for.
	Access map[*token.Token]access.Access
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
func (c *Client) List(ctx context.Context, scope Scope, options ListOptions) (*Listing, error) {
	if options.UnusedFor != nil {
		options.Filter.Types = []token.Type{token.Legacy}
	}
	var listing *Listing
	var reader *accessReader
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		listing, err = c.listTokens(reading, scope, options.Filter, options.Strict)
		return err
	})
	if options.Access || options.MinAccess != "" {
		group.Go(func() (err error) {
			reader, err = c.newAccessReader(reading, scope.Namespace)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if options.UnusedFor != nil {
		if err := c.keepUnused(ctx, listing, *options.UnusedFor); err != nil {
			return nil, err
		}
	}
	if reader != nil {
		listing.addAccess(reader, cmp.Or(options.MinAccess, access.None))
	}
	if options.Strict && len(listing.Tokens) == 0 {
		if err := c.checkScopeExists(ctx, scope, options.Filter, listing); err != nil {
			return nil, err
		}
	}
	return listing, c.markNeverUsed(ctx, listing.Tokens...)
}

func (l *Listing) addAccess(reader *accessReader, minimum access.Level) {
	if problem := reader.problem(); problem != "" {
		l.addUnchecked("%s", problem)
	}
	l.Access = make(map[*token.Token]access.Access, len(l.Tokens))
	l.Tokens = slices.DeleteFunc(l.Tokens, func(tok *token.Token) bool {
		if tok.IsOpaque() && minimum != access.None {
			l.addUnchecked("the access of secret/%s in namespace %s is not known: %s", tok.Name,
				tok.Namespace, tok.Reason)
		}
		l.Access[tok] = reader.of(tok)
		return l.Access[tok].Level.Compare(minimum) < 0
	})
}

// checkScopeExists notes a scope that can hold no token, as after a typing mistake.
func (c *Client) checkScopeExists(ctx context.Context, scope Scope, filter Filter, listing *Listing) error {
	if scope.Namespace == metav1.NamespaceAll {
		return nil
	}
	if slices.Contains(filter.Types, token.Bootstrap) && !scope.WithBootstrap &&
		scope.Namespace != metav1.NamespaceSystem {
		listing.addUnchecked("bootstrap tokens are in kube-system, which -n leaves out")
	}
	if slices.Equal(filter.Types, []token.Type{token.Bootstrap}) {
		return nil
	}
	// Every namespace has the account "default", and a role within one may not read the namespace itself.
	account, err := c.getAccount(ctx, scope.Namespace, cmp.Or(filter.ServiceAccount, "default"))
	switch {
	case err != nil || account != nil:
	case filter.ServiceAccount != "":
		listing.addUnchecked("serviceaccount/%s does not exist in namespace %s", filter.ServiceAccount, scope.Namespace)
	default:
		listing.addUnchecked("namespace %s does not exist", scope.Namespace)
	}
	return ignoreForbidden(err)
}

// listTokens is List without the further reads.
func (c *Client) listTokens(ctx context.Context, scope Scope, filter Filter, strict bool) (*Listing, error) {
	listing := &Listing{}
	secrets, err := c.listSecrets(ctx, scope, filter, listing)
	if err != nil {
		return nil, err
	}
	// Accounts are read last, or a token made meanwhile for a new account would seem orphaned.
	accounts, err := c.indexAccounts(ctx, scope.Namespace, secrets, listing)
	if err != nil {
		return nil, err
	}
	listing.Tokens, err = c.parse(ctx, secrets, accounts)
	if err != nil {
		return nil, err
	}
	listing.Now = c.kube.Now()
	listing.Tokens = slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool {
		matches := filter.matches(tok, listing.Now)
		if !matches && strict && tok.IsOpaque() {
			listing.addUnchecked("secret/%s in namespace %s may hold a working token: %s", tok.Name,
				tok.Namespace, tok.Reason)
		}
		return !matches
	})
	slices.SortFunc(listing.Tokens, token.CompareNames)
	return listing, nil
}

func (f Filter) matches(tok *token.Token, now time.Time) bool {
	switch {
	case f.ServiceAccount != "" && tok.Account.Name != f.ServiceAccount:
		return false
	case len(f.Statuses) > 0 && !slices.Contains(f.Statuses, tok.Status):
		return false
	case f.ExpiresWithin != nil && !tok.ExpiresBy(now.Add(*f.ExpiresWithin)):
		return false
	case f.LivesBeyond != nil &&
		(tok.ExpiresBy(now.Add(*f.LivesBeyond)) || tok.Type == token.Bound && tok.Expires.IsZero()):
		return false
	}
	return true
}

// queries has an entry for each type, so that the server sends no Secret that is not a token.
func (f Filter) queries(scope Scope) []secretQuery {
	var queries []secretQuery
	for _, t := range token.Types() {
		if !f.Includes(t) || t == token.Bootstrap && f.ServiceAccount != "" {
			continue
		}
		here := secretQuery{namespace: scope.Namespace, secretType: t.SecretType()}
		if f.Selector != nil {
			here.labels = f.Selector.String()
		}
		if t == token.Bootstrap && scope.addsKubeSystem() {
			system := here
			system.namespace = metav1.NamespaceSystem
			queries = append(queries, system)
			if len(f.Types) > 0 {
				continue
			}
		}
		queries = append(queries, here)
	}
	return queries
}

// listSecrets fails only if it may read nothing at all.
func (c *Client) listSecrets(
	ctx context.Context, scope Scope, filter Filter, listing *Listing,
) ([]*corev1.Secret, error) {
	results, err := c.listEach(ctx, filter.queries(scope))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(results, func(r queryResult) bool { return r.forbidden == nil }) {
		return nil, fmt.Errorf("cannot list tokens: %w", results[len(results)-1].forbidden)
	}
	var secrets []*corev1.Secret
	for _, r := range results {
		secrets = append(secrets, r.Items...)
		if r.forbidden != nil {
			listing.addUnchecked("tokens in namespace %s are left out: "+
				"you may not list its Secrets (name a namespace with -n to look only there)", r.namespace)
		}
	}
	return secrets, nil
}

func (c *Client) indexAccounts(
	ctx context.Context, namespace string, secrets []*corev1.Secret, listing *Listing,
) (accountIndex, error) {
	if !slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return token.AccountName(secret) != "" }) {
		return accountIndex{}, nil
	}
	var accounts []*corev1.ServiceAccount
	err := listInto(ctx, c, c.kube.Core.ServiceAccounts(namespace), &accounts)
	if apierrors.IsForbidden(err) {
		listing.addUnchecked("orphaned tokens may show as Valid: you may not list service accounts")
		return accountIndex{}, nil
	}
	index := accountIndex{byName: make(map[types.NamespacedName]*corev1.ServiceAccount, len(accounts)), complete: true}
	for _, account := range accounts {
		index.byName[namespacedName(account.Namespace, account.Name)] = account
	}
	return index, err
}

const (
	// trackingConfigMap exists in kube-system while the server records the use of legacy tokens.
	trackingConfigMap = "kube-apiserver-legacy-service-account-token-tracking"
	// tracksUseSince is the first minor version of Kubernetes 1 that does so by default.
	tracksUseSince = 27
)

// getTrackingStart returns when the server began to record use, or zero if it does not.
func (c *Client) getTrackingStart(ctx context.Context) (time.Time, error) {
	tracking, err := getIfExists(ctx, c, c.kube.Core.ConfigMaps(metav1.NamespaceSystem), trackingConfigMap)
	if tracking == nil {
		return time.Time{}, err
	}
	start := tracking.CreationTimestamp.Time
	if since, err := time.Parse(time.DateOnly, tracking.Data["since"]); err == nil &&
		since.AddDate(0, 0, 1).Before(start) {
		start = since.AddDate(0, 0, 1)
	}
	return start, nil
}

// markNeverUsed marks the legacy tokens with no recorded use that are younger than the record.
func (c *Client) markNeverUsed(ctx context.Context, tokens ...*token.Token) error {
	noRecordedUse := func(tok *token.Token) bool { return tok.Type == token.Legacy && tok.LastUsed.IsZero() }
	if !slices.ContainsFunc(tokens, noRecordedUse) {
		return nil
	}
	start, err := c.getTrackingStart(ctx)
	for _, tok := range tokens {
		tok.NeverUsed = noRecordedUse(tok) && !start.IsZero() && !tok.Created.Before(start)
	}
	return ignoreForbidden(err)
}

// keepUnused narrows a listing to the tokens that have surely not been used for this long.
func (c *Client) keepUnused(ctx context.Context, listing *Listing, unusedFor time.Duration) error {
	start, err := c.getTrackingStart(ctx)
	tracked := !start.IsZero()
	if apierrors.IsForbidden(err) {
		listing.addUnchecked("a token with no recorded use may have been used before the server began to record it: "+
			"you may not read ConfigMap kube-system/%s", trackingConfigMap)
		var old bool
		old, err = c.serverOlderThan(ctx, tracksUseSince)
		tracked = !old
	}
	switch {
	case err != nil:
		return err
	case !tracked:
		return refusef("this server does not record when tokens are used, so --unused-for cannot tell; "+
			"it needs Kubernetes 1.%d or later", tracksUseSince)
	}
	listing.Tokens = slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool {
		mayBeUsed := listing.Now.Sub(tok.LatestPossibleUse(start)) < unusedFor
		if mayBeUsed && listing.Now.Sub(tok.LatestPossibleUse(time.Time{})) >= unusedFor {
			listing.addUnchecked("the server has recorded use only since %s, "+
				"so older tokens with no recorded use are left out", token.FormatTime(start))
		}
		return mayBeUsed
	})
	return nil
}
