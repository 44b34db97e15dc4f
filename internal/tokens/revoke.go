package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// RevokeOptions says how tokens are revoked.
type RevokeOptions struct {
	// Force revokes a token even if pods use its Secret.
	Force bool
	// Wait returns only once the server rejects the tokens.
	Wait           bool
	IgnoreNotFound bool
	DryRun         kube.DryRun
}

// revocation is a sweep that has been checked and not yet carried out.
type revocation struct {
	sweep
	options RevokeOptions
	// pasted is the token's own text, if the user gave that.
	pasted *Claims
	// unchecked is a failure to look for links, which must not keep a token alive.
	unchecked error
}

// Revoke revokes the named tokens, and every token of a named series. A name that is not
// found does not stop the others, so that a run which was cut short can be repeated.
func (s *Service) Revoke(ctx context.Context, scope Scope, names []Name, options RevokeOptions) error {
	var targets []*target
	var missing []string
	for _, name := range names {
		m, err := s.resolveToken(ctx, scope, name)
		if err != nil {
			return err
		}
		for _, token := range m.tokens {
			targets = append(targets, newTarget(token))
		}
		if len(m.tokens) > 0 {
			continue
		}
		remains, err := s.remains(ctx, m.scope.Namespace, func(t *target) bool { return t.Name == m.name.text })
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		targets = append(targets, remains...)
		switch {
		case len(remains) > 0:
		case !options.IgnoreNotFound || m.mayBeHidden():
			missing = append(missing, m.notFound().Error())
		case len(m.denied) > 0:
			s.warnf("%v", m.notFound())
		}
	}
	if err := s.revoke(ctx, targets, options, nil); err != nil || len(missing) == 0 {
		return err
	}
	return errors.New(strings.Join(missing, "; and "))
}

// RevokeAccount revokes every token of a service account that has a Secret.
func (s *Service) RevokeAccount(ctx context.Context, namespace, name string, options RevokeOptions) error {
	listing, err := s.List(ctx, Scope{Namespace: namespace}, Filter{ServiceAccount: name})
	if err != nil {
		return err
	}
	targets, err := s.remains(ctx, namespace, func(t *target) bool {
		return slices.Contains(t.accounts, name) || slices.ContainsFunc(t.pulls, func(pull pullSecret) bool { return pull.account == name })
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, token := range listing.Tokens {
		targets = append(targets, newTarget(token))
	}
	if len(targets) == 0 {
		if account, err := s.findAccount(ctx, namespace, name); err == nil && account == nil && !options.IgnoreNotFound {
			return fmt.Errorf("serviceaccount/%s does not exist in namespace %s, and has no tokens; check the name and -n", name, namespace)
		}
		s.progressf("serviceaccount/%s has no token with a Secret", name)
	}
	if err := s.revoke(ctx, targets, options, nil); err != nil {
		return err
	}
	s.warnf("tokens with no Secret, such as those of pods and of `kubectl create token`, work until they expire or serviceaccount/%s is deleted", name)
	return nil
}

// RevokePasted revokes the token that the claims were read from. One that is dead already
// is no error; one that has no Secret of its own is refused, with the remedy.
func (s *Service) RevokePasted(ctx context.Context, claims Claims, options RevokeOptions) error {
	inspection, err := s.Inspect(ctx, claims)
	switch {
	case err != nil:
		return err
	case inspection.Token != nil:
		return s.revoke(ctx, []*target{newTarget(inspection.Token)}, options, &claims)
	case inspection.Status == Valid || inspection.Status == Unknown:
		return refusef("cannot revoke this token: %s; %s", inspection.Reason, inspection.Remedy)
	}
	s.progressf("nothing to revoke on %s: %s", s.serverName(), inspection.Reason)
	if claims.Kind == ForeignToken {
		return nil
	}
	var remains []*target
	if claims.Kind == LegacyToken {
		remains, err = s.remains(ctx, claims.Namespace, func(t *target) bool { return t.Name == claims.BoundTo.Name })
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return s.revoke(ctx, remains, options, &claims)
}

func (s *Service) revoke(ctx context.Context, targets []*target, options RevokeOptions, pasted *Claims) error {
	r, err := s.planRevocation(ctx, targets, options)
	if err != nil {
		return err
	}
	r.pasted = pasted
	return r.carryOut(ctx)
}

// planRevocation changes nothing, so that a refusal of one token spares them all.
func (s *Service) planRevocation(ctx context.Context, targets []*target, options RevokeOptions) (*revocation, error) {
	slices.SortFunc(targets, byKey)
	targets = slices.CompactFunc(targets, func(a, b *target) bool { return a.NamespacedName == b.NamespacedName })
	r := &revocation{sweep: sweep{Service: s, action: Revoked, dryRun: options.DryRun, targets: targets}, options: options}
	if r.unchecked = s.linkPullSecrets(ctx, targets); r.unchecked != nil && !apierrors.IsForbidden(r.unchecked) {
		return nil, r.unchecked
	}
	if options.Force {
		return r, nil
	}
	held, err := s.heldBack(ctx, targets)
	if err != nil || len(held) == 0 {
		return r, err
	}
	var reasons []string
	for _, t := range targets {
		if reason, isHeld := held[t]; isHeld {
			reasons = append(reasons, t.what()+": "+reason)
		}
	}
	return nil, refusef("will not revoke %s; move the pods to another token, or pass --force", strings.Join(reasons, "; "))
}

func (r *revocation) carryOut(ctx context.Context) error {
	if err := r.run(ctx); err != nil {
		return err
	}
	for _, t := range r.targets {
		switch token := t.token; {
		case token == nil || token.Type != Legacy:
		case token.Status == Malformed && token.Value.IsZero():
			r.warnf("deleting secret/%s ends no token that was put into it from elsewhere: %s", t.Name, token.Reason)
		case token.record.Version == 0:
			r.warnf("do not create secret/%s again, from a manifest or a backup: the same name brings back the same token", t.Name)
		}
	}
	if r.options.Wait && !r.dryRun.Active() {
		if err := r.awaitRejection(ctx); err != nil {
			return err
		}
	}
	if r.unchecked != nil {
		return fmt.Errorf("the tokens are gone, but %w", r.unchecked)
	}
	return nil
}
