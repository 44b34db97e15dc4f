package tokens

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// match is what a Name turned out to mean.
type match struct {
	name  Name
	scope Scope
	// readings holds the one place that has the Secret or the series, or else every place
	// where it may yet appear.
	readings []reading
	// tokens has the oldest first.
	tokens []*Token
	// other is set instead of tokens if the name is that of a Secret which is no token.
	other *corev1.Secret
	// denied holds the places that could not be read, so that finding nothing proves nothing.
	denied []reading
}

func (s *Service) resolve(ctx context.Context, scope Scope, name Name) (*match, error) {
	readings, err := s.readPlaces(ctx, name.places(scope))
	if err != nil {
		return nil, err
	}
	m := &match{name: name, scope: scope}
	var found, stranger *reading
	for _, r := range readings {
		tokens, err := s.assess(ctx, r.Items...)
		switch {
		case err != nil:
			return nil, err
		case r.denied != nil:
			m.denied = append(m.denied, r)
		case len(tokens) > 0 && found != nil:
			if bootstrapID(name.text) == "" {
				return nil, refusef("%q means both %s and %s; choose one with secret/NAME or -n", name, found.place, r.place)
			}
		case len(tokens) > 0:
			found, m.tokens = &r, tokens
		case len(r.Items) > 0 && r.name == name.text:
			stranger = &r
		default:
			m.readings = append(m.readings, r)
		}
	}
	// A series wins over an ordinary Secret, which is often where its token was delivered.
	switch {
	case found != nil:
		m.readings = []reading{*found}
	case stranger != nil:
		m.readings, m.other = []reading{*stranger}, stranger.Items[0]
	case readings[0].denied != nil:
		return nil, fmt.Errorf("cannot read %s: %w", readings[0].place, readings[0].denied)
	}
	return m, nil
}

// resolveToken is resolve for operations that need a token. A pull Secret means its token.
func (s *Service) resolveToken(ctx context.Context, scope Scope, name Name) (*match, error) {
	m, err := s.resolve(ctx, scope, name)
	if err != nil || m.other == nil {
		return m, err
	}
	pull, linked := asPullSecret(m.other)
	if !linked {
		return nil, refusef("%s is no token: %s", m.readings[0].place, whyNoToken(m.other))
	}
	m, err = s.resolve(ctx, Scope{Namespace: pull.namespace}, Name{text: pull.tokenName, secretOnly: true})
	if err == nil && m.other != nil {
		return nil, refusef("secret/%s is linked to %s, which is no token: %s", pull.name, m.readings[0].place, whyNoToken(m.other))
	}
	return m, err
}

// notFound returns nil if there are tokens.
func (m *match) notFound() error {
	if len(m.tokens) > 0 {
		return nil
	}
	text := fmt.Sprintf("no token %q in namespace %s", m.name, m.readings[0].namespace)
	if len(m.denied) > 0 {
		return fmt.Errorf("%s, as far as you may see: %w", text, m.denied[0].denied)
	}
	return fmt.Errorf("%s; `kubectl ops tokens list -A` shows them all", text)
}

// denialInNamespace returns the refusal to read a place in the scope's own namespace, if any.
func (m *match) denialInNamespace() error {
	for _, r := range m.denied {
		if r.namespace == m.scope.Namespace {
			return r.denied
		}
	}
	return nil
}

// mayBeHidden reports whether a place that could not be read is a likely one for the name.
func (m *match) mayBeHidden() bool {
	return m.denialInNamespace() != nil || len(m.denied) > 0 && m.name.looksLikeBootstrap()
}

// current returns the newest token that works, or else the newest.
func current(oldestFirst []*Token) *Token {
	for _, token := range slices.Backward(oldestFirst) {
		if token.Status == Valid {
			return token
		}
	}
	return oldestFirst[len(oldestFirst)-1]
}

// family returns every token in the series or line of rotations of one, oldest first.
func (s *Service) family(ctx context.Context, token *Token) ([]*Token, error) {
	where := place{namespace: token.Namespace, secretType: token.Type.secretType()}
	if token.Series != "" {
		where = seriesPlace(token.Namespace, token.Series)
	}
	listing, err := s.query(where).List(ctx)
	if err != nil {
		return nil, err
	}
	// The first of a line has no label, and the server cannot select by UID.
	return s.assess(ctx, slices.DeleteFunc(listing.Items, func(secret *corev1.Secret) bool {
		related := secret.Labels[originLabel] == token.origin() || string(secret.UID) == token.origin()
		return token.Series == "" && (!related || secret.Labels[seriesLabel] != "")
	})...)
}

func (t *Token) origin() string {
	if origin := t.labels[originLabel]; origin != "" {
		return origin
	}
	return string(t.UID)
}
