package tokens

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// resolution is what a Name turned out to mean.
type resolution struct {
	name  token.Name
	scope Scope
	// results holds the query that found the Secret or the series, or else every query
	// that may find it later.
	results []queryResult
	// tokens has the oldest first.
	tokens []*token.Token
	// nonToken is set instead of tokens if the name is that of a Secret which is no token.
	nonToken *corev1.Secret
	// forbidden holds the queries that were not allowed, and might have found the token.
	forbidden []queryResult
}

func (c *Client) resolve(ctx context.Context, scope Scope, name token.Name) (*resolution, error) {
	results, err := c.listEach(ctx, nameQueries(name, scope))
	if err != nil {
		return nil, err
	}
	res := &resolution{name: name, scope: scope}
	var found, nonToken *queryResult
	for _, r := range results {
		tokens, err := c.parseWithAccounts(ctx, r.Items...)
		switch {
		case err != nil:
			return nil, err
		case r.forbidden != nil:
			res.forbidden = append(res.forbidden, r)
		case len(tokens) > 0 && found != nil && tokens[0].Series == name.Text &&
			tokens[0].Origin() == res.tokens[0].Origin():
			// The series took its name from this Secret, which is its first token.
			found, res.tokens = &r, append(res.tokens, tokens...)
		case len(tokens) > 0 && found != nil:
			if token.BootstrapID(name.Text) == "" {
				return nil, refusef("%q means both %s and %s; choose one with secret/NAME or -n", name,
					found.secretQuery, r.secretQuery)
			}
		case len(tokens) > 0:
			found, res.tokens = &r, tokens
		case len(r.Items) > 0 && r.name == name.Text:
			nonToken = &r
		default:
			res.results = append(res.results, r)
		}
	}
	// A series wins over an ordinary Secret, which is often where its token was delivered.
	switch {
	case found != nil:
		res.results = []queryResult{*found}
	case nonToken != nil:
		res.results, res.nonToken = []queryResult{*nonToken}, nonToken.Items[0]
	case results[0].forbidden != nil:
		return nil, fmt.Errorf("cannot read %s: %w", results[0].secretQuery, results[0].forbidden)
	}
	return res, nil
}

// resolveToken is resolve for operations that need a token. A pull Secret means its token.
func (c *Client) resolveToken(ctx context.Context, scope Scope, name token.Name) (*resolution, error) {
	res, err := c.resolve(ctx, scope, name)
	if err != nil || res.nonToken == nil {
		return res, err
	}
	pull, linked := asPullSecret(res.nonToken)
	if !linked {
		return nil, refusef("%s is no token: %s", res.results[0].secretQuery, token.NotTokenReason(res.nonToken))
	}
	res, err = c.resolve(ctx, Scope{Namespace: pull.namespace}, token.Name{Text: pull.tokenName, SecretOnly: true})
	if err == nil && res.nonToken != nil {
		return nil, refusef("secret/%s is linked to %s, which is no token: %s", pull.name, res.results[0].secretQuery,
			token.NotTokenReason(res.nonToken))
	}
	return res, err
}

// notFound returns nil if there are tokens.
func (res *resolution) notFound() error {
	if len(res.tokens) > 0 {
		return nil
	}
	text := fmt.Sprintf("no token %q in namespace %s", res.name, res.results[0].namespace)
	if len(res.forbidden) > 0 {
		return fmt.Errorf("%s, as far as you may see: %w", text, res.forbidden[0].forbidden)
	}
	return fmt.Errorf("%s; `kubectl ops tokens list -A` shows them all", text)
}

// forbiddenInNamespace returns the error of a forbidden query in the scope's own namespace, if any.
func (res *resolution) forbiddenInNamespace() error {
	for _, r := range res.forbidden {
		if r.namespace == res.scope.Namespace {
			return r.forbidden
		}
	}
	return nil
}

// mayBeUnreadable reports whether a forbidden query would probably have found the token.
func (res *resolution) mayBeUnreadable() bool {
	return res.forbiddenInNamespace() != nil || len(res.forbidden) > 0 && res.name.LooksLikeBootstrap()
}

// relatedTokens returns every token in the series or chain of rotations of tok, oldest first.
func (c *Client) relatedTokens(ctx context.Context, tok *token.Token) ([]*token.Token, error) {
	queries := []secretQuery{seriesQuery(tok.Namespace, tok.Series)}
	if tok.Series == "" || tok.Labels[token.OriginLabel] != "" {
		// The first of a chain has no label, and the server cannot select by UID. A rotation can
		// change a service account's token from one type to the other.
		queries = Filter{ServiceAccount: tok.Account.Name}.queries(Scope{Namespace: tok.Namespace})
	}
	results, err := c.listEach(ctx, queries)
	var secrets []*corev1.Secret
	for _, result := range results {
		secrets, err = append(secrets, result.Items...), cmp.Or(err, result.forbidden)
	}
	if err != nil {
		return nil, err
	}
	return c.parseWithAccounts(ctx, slices.DeleteFunc(secrets, func(secret *corev1.Secret) bool {
		related := secret.Labels[token.OriginLabel] == tok.Origin() || string(secret.UID) == tok.Origin()
		return !related && (tok.Series == "" || secret.Labels[token.SeriesLabel] != tok.Series)
	})...)
}
