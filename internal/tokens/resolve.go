package tokens

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// resolution is what a Name turned out to mean.
type resolution struct {
	name, namespace string
	// results holds the query that found the Secret or the series, or else every query
	// that may find it later.
	results []secretListing
	// tokens has the oldest first.
	tokens []*token.Token
	// nonToken is set instead of tokens if the name is that of a Secret which is no token.
	nonToken *corev1.Secret
	// forbidden is the first query that was not allowed, and might have found the token.
	forbidden *secretListing
	// namespaceErr is set if such a query was in the scope's own namespace.
	namespaceErr error
}

// ambiguousError refuses a name that means two tokens.
type ambiguousError struct{ error }

func (e ambiguousError) Unwrap() error { return e.error }

// nameQueries returns a query for each thing that the name can mean, the literal one first.
func nameQueries(n token.Name, scope Scope) []secretQuery {
	const system = metav1.NamespaceSystem
	queries := []secretQuery{byName(scope.Namespace, n.Text)}
	if token.BootstrapID(n.Text) != "" && scope.Namespace != system {
		queries = append(queries, byName(system, n.Text))
		if scope.WithBootstrap {
			slices.Reverse(queries)
		}
		return queries
	}
	if n.SecretOnly {
		return queries
	}
	if bootstraputil.IsValidBootstrapTokenID(n.Text) {
		queries = append(queries, byName(system, bootstraputil.BootstrapTokenSecretName(n.Text)))
	}
	if n.ExcludeSeries || len(validation.IsValidLabelValue(n.Text)) > 0 {
		return queries
	}
	series := bySeries(scope.Namespace, n.Text)
	queries = append(queries, series)
	if scope.addsKubeSystem() {
		series.namespace, series.secretType = system, token.Bootstrap.SecretType()
		queries = append(queries, series)
	}
	return queries
}

func (c *Cluster) resolve(ctx context.Context, scope Scope, name token.Name) (*resolution, error) {
	results, err := c.listEach(ctx, nameQueries(name, scope))
	if err != nil {
		return nil, err
	}
	res := &resolution{name: name.Text, namespace: scope.Namespace}
	var found, nonToken *secretListing
	for _, r := range results {
		tokens, err := c.parseWithAccounts(ctx, r.Items...)
		switch {
		case err != nil:
			return nil, err
		case r.forbidden != nil:
			res.forbidden = cmp.Or(res.forbidden, &r)
			if r.namespace == scope.Namespace {
				res.namespaceErr = cmp.Or(res.namespaceErr, r.forbidden)
			}
		case len(tokens) == 0 && len(r.Items) > 0 && r.name == name.Text:
			nonToken = &r
		case len(tokens) == 0:
			res.results = append(res.results, r)
		// A series may have taken its name from the Secret that was found, which is then its first token.
		case found == nil, tokens[0].Series == name.Text && tokens[0].Origin() == res.tokens[0].Origin():
			found, res.tokens = &r, append(res.tokens, tokens...)
		case token.BootstrapID(name.Text) == "":
			err := Refusef("%q means both %s and %s; choose one with secret/NAME or -n", name.Text, found, r)
			return nil, ambiguousError{err}
		}
	}
	// A series wins over an ordinary Secret, which is often where its token was delivered.
	switch {
	case found != nil:
		res.results = []secretListing{*found}
	case nonToken != nil:
		res.results, res.nonToken = []secretListing{*nonToken}, nonToken.Items[0]
	case results[0].forbidden != nil:
		return nil, fmt.Errorf("cannot read %s: %w", results[0], results[0].forbidden)
	}
	return res, nil
}

// resolveToken is resolve for operations that need a token. A pull Secret means its token.
func (c *Cluster) resolveToken(ctx context.Context, name token.Name) (*resolution, error) {
	res, err := c.resolve(ctx, c.Scope, name)
	if err != nil || res.nonToken == nil {
		return res, err
	}
	secret, linked := res.nonToken, linkedToken(res.nonToken)
	if linked == "" {
		return nil, Refusef("%s is no token: %s", res.results[0], token.NotTokenReason(secret))
	}
	res, err = c.resolve(ctx, Scope{Namespace: secret.Namespace}, token.Name{Text: linked, SecretOnly: true})
	if err == nil && res.nonToken != nil {
		return nil, Refusef("secret/%s is linked to %s, which is no token: %s",
			secret.Name, res.results[0], token.NotTokenReason(res.nonToken))
	}
	return res, err
}

// currentToken returns the named token, or the current one of the named series.
func (c *Cluster) currentToken(ctx context.Context, name token.Name) (*token.Token, error) {
	res, err := c.resolveToken(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(res.tokens) == 0 {
		return nil, res.notFound()
	}
	return token.Current(res.tokens), nil
}

func (res *resolution) notFound() error {
	text := fmt.Sprintf("no token %q in namespace %s", res.name, res.results[0].namespace)
	if res.forbidden != nil {
		return fmt.Errorf("%s, as far as you may see: %w", text, res.forbidden.forbidden)
	}
	return fmt.Errorf("%s; `kubectl ops tokens list -A` shows them all", text)
}

// mayBeUnreadable reports whether a forbidden query would probably have found the token.
func (res *resolution) mayBeUnreadable() bool {
	looksLikeBootstrap := bootstraputil.IsValidBootstrapTokenID(res.name) || token.BootstrapID(res.name) != ""
	return res.namespaceErr != nil || res.forbidden != nil && looksLikeBootstrap
}

// relatedTokens returns every token in the series or chain of rotations of tok, oldest first.
func (c *Cluster) relatedTokens(ctx context.Context, tok *token.Token) ([]*token.Token, error) {
	queries := []secretQuery{bySeries(tok.Namespace, tok.Series)}
	if tok.InChain() {
		// The first of a chain has no label, and the server cannot select by UID. A rotation can
		// change a service account's token from one type to the other.
		queries = Filter{ServiceAccount: tok.Account.Name}.queries(Scope{Namespace: tok.Namespace})
	}
	results, err := c.listEach(ctx, queries)
	var related []*corev1.Secret
	for _, result := range results {
		err = cmp.Or(err, result.forbidden)
		for _, secret := range result.Items {
			sameChain := secret.Labels[token.OriginLabel] == tok.Origin() || string(secret.UID) == tok.Origin()
			if sameChain || tok.Series != "" && secret.Labels[token.SeriesLabel] == tok.Series {
				related = append(related, secret)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return c.parseWithAccounts(ctx, related...)
}
