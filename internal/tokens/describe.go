package tokens

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Description is a token with what depends on it.
type Description struct {
	*Token
	// Pods and PullSecrets are nil where they may not be listed.
	Pods        []string
	PullSecrets []string
	// Related are the other tokens of its series or line of rotations, oldest first.
	Related []*Token
	Now     time.Time
}

// Describe describes a token, or the current one of a series. It never tries the token.
func (s *Service) Describe(ctx context.Context, scope Scope, name Name) (*Description, error) {
	m, err := s.resolveToken(ctx, scope, name)
	if err != nil {
		return nil, err
	}
	if err := m.notFound(); err != nil {
		return nil, err
	}
	d := &Description{Token: current(m.tokens), Now: s.client.Now()}

	t := newTarget(d.Token)
	if err := s.linkPullSecrets(ctx, []*target{t}); err == nil {
		d.PullSecrets = []string{}
		for _, pull := range t.pulls {
			d.PullSecrets = append(d.PullSecrets, pull.name)
		}
	} else if err := s.tolerate(err, "linked pull Secrets"); err != nil {
		return nil, err
	}

	if use, err := s.podUse(ctx, d.Namespace); err == nil {
		d.Pods = append([]string{}, use.of(d.Name, t.pulls)...)
	} else if err := s.tolerate(err, "pods"); err != nil {
		return nil, err
	}

	family, err := s.family(ctx, d.Token)
	for _, token := range family {
		if token.UID != d.UID {
			d.Related = append(d.Related, token)
		}
	}
	return d, s.tolerate(err, "related tokens")
}

// tolerate turns a missing right into a warning.
func (s *Service) tolerate(err error, what string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	s.warnf("%s are not shown: you may not list them", what)
	return nil
}
