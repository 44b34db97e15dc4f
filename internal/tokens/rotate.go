package tokens

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// RotateOptions says how a token is replaced.
type RotateOptions struct {
	RevokeOptions
	Delivery
	// IfExpiresWithin, if set, leaves a working token alone that lives longer than this.
	IfExpiresWithin *time.Duration
	// Type and TTL replace the predecessor's, if set.
	Type         token.Type
	TTL, MinTTL  time.Duration
	KeepPrevious bool
	// AfterDelivery, if set, runs after Deliver. If it fails, both tokens stay valid, since either
	// may be the one in use.
	AfterDelivery func(context.Context) error
}

// Rotate makes a successor, checks it, delivers it, and only then revokes the tokens before it.
func (c *Cluster) Rotate(ctx context.Context, name token.Name, options RotateOptions) error {
	old, err := c.currentToken(ctx, name)
	switch {
	case err != nil:
		return err
	case old.OwnsKubeadmCerts():
		return Refusef("secret/%s is only a timer for secret/kubeadm-certs; "+
			"renew both with `kubeadm init phase upload-certs --upload-certs`", old.Name)
	case old.Status == token.Malformed:
		return Refusef("secret/%s is Malformed, so it is no pattern for a successor: %s; "+
			"create a new token and revoke this one", old.Name, old.Reason)
	}
	// Only tokens seen now are revoked, so two rotations at once never revoke each other's.
	related, err := c.relatedTokens(ctx, old)
	if len(related) == 0 {
		return cmp.Or(err, fmt.Errorf("secret/%s was deleted meanwhile", old.Name))
	}
	spec := options.successorSpec(old)
	spec.generation = related[len(related)-1].Record.Generation + 1
	if err := spec.Validate(options.Output); err != nil {
		return err
	}
	if within := options.IfExpiresWithin; within != nil && !isDue(old, related, c.Now().Add(*within)) {
		c.Progressf("nothing to rotate: secret/%s does not expire within %s", old.Name, duration.HumanDuration(*within))
		return nil
	}
	err = options.Check(old.Subject, related)
	if err == nil && spec.Series == "" && spec.Type == token.Bound && old.Type == token.Legacy {
		spec.Series, err = c.seriesAfter(ctx, old)
	}
	if err != nil {
		return err
	}

	if options.KeepPrevious {
		related = surelyUnused(old, related)
	}
	for _, tok := range related {
		if tok.Manager != "" && tok.Type != token.Bound && !options.Force {
			return Refusef("will not revoke secret/%s: it has %s, so programs may read it by name, and the next sync "+
				"would bring its token back; pass --keep-previous, then take it out of its chart or repository",
				tok.Name, tok.Manager)
		}
	}
	revocation, err := c.newRevocation(ctx, newTargets(related...), options.RevokeOptions)
	if err := cmp.Or(err, revocation.inUse); err != nil {
		return err
	}

	successor, err := c.begin(spec).createAndDeliver(ctx, options.Delivery)
	if err != nil {
		return fmt.Errorf("%w; secret/%s is unchanged", err, old.Name)
	}
	if err := c.confirmDelivery(ctx, successor.Token, options); err != nil {
		return fmt.Errorf("%w; nothing was revoked, so rotate again to end both secret/%s and secret/%s",
			err, old.Name, successor.Name)
	}
	if err := revocation.run(ctx); err != nil {
		return fmt.Errorf("the new token secret/%s is delivered, but revoking the old failed: %w; to finish, %s",
			successor.Name, err, howToFinish(name, old, revocation.targets))
	}
	return nil
}

// successorSpec describes a token with the same settings as old, as far as the options and its type take them.
func (o RotateOptions) successorSpec(old *token.Token) Spec {
	spec := Spec{
		Type:           cmp.Or(o.Type, old.Type),
		Namespace:      old.Namespace,
		ServiceAccount: old.Account.Name,
		Series:         old.Series,
		Description:    old.Description,
		Labels:         maps.Clone(old.Labels),
		TTL:            cmp.Or(o.TTL, old.Record.TTL()),
		MinTTL:         o.MinTTL,
		Audiences:      old.Audiences,
		Usages:         old.Usages,
		predecessor:    old,
	}
	maps.DeleteFunc(spec.Labels, func(key, _ string) bool {
		return token.IsManagedLabel(key) || token.IsOwnershipKey(key)
	})
	if spec.Type != old.Type {
		spec.TTL = o.TTL
	}
	if spec.Type != token.Bootstrap {
		return spec
	}
	// Empty rather than nil: a token without extra groups must not gain the default one.
	spec.Groups = []string{}
	if old.Authenticates() {
		spec.Groups = append(spec.Groups, old.Groups...)
	}
	if old.Expires.IsZero() {
		spec.TTL = cmp.Or(o.TTL, Never)
	} else if lifetime := old.Expires.Sub(old.Created); lifetime > 0 {
		// Another tool took the expiry from its own clock, a moment before the creation.
		spec.TTL = cmp.Or(spec.TTL, max(lifetime.Round(time.Minute), time.Minute))
	}
	return spec
}

// migrationProblem checks a successor that is of another type than its predecessor.
func (s Spec) migrationProblem() string {
	switch old := s.predecessor; {
	case old == nil || s.Type == old.Type:
	case s.Type == token.Bootstrap || old.Type == token.Bootstrap:
		return fmt.Sprintf("a %s token cannot become a %s token, which has another subject; "+
			"create one, and revoke this", old.Type, s.Type)
	case len(old.Audiences) > 0:
		return fmt.Sprintf("a %s token is for the API server alone, and secret/%s is for other audiences",
			s.Type, old.Name)
	case s.Type == token.Bound && s.TTL == 0:
		return "the old token never expires, and a bound one must; say when with --ttl, such as 30d"
	}
	return ""
}

// seriesAfter returns the name of a legacy token as the series of its bound successors, which jobs
// must now rotate. It returns "" if that name cannot be a series, or is that of another.
func (c *Cluster) seriesAfter(ctx context.Context, legacy *token.Token) (string, error) {
	if len(validation.IsValidLabelValue(legacy.Name)) == 0 {
		taken, err := c.secrets(bySeries(legacy.Namespace, legacy.Name)).List(ctx)
		isOther := func(secret *corev1.Secret) bool { return secret.Labels[token.OriginLabel] != legacy.Origin() }
		if !slices.ContainsFunc(taken.Items, isOther) {
			return legacy.Name, err
		}
	}
	c.Warnf("%q is too long for a series, or taken by one, so rotate the new token by its Secret's name", legacy.Name)
	return "", nil
}

// isDue reports whether the current token must be replaced before a deadline. So it must if the
// rotation that made it did not finish: the holder may still have the token before it.
func isDue(current *token.Token, related []*token.Token, deadline time.Time) bool {
	toReplace := func(tok *token.Token) bool { return tok.UID == current.Record.Replaces }
	return slices.ContainsFunc(related, toReplace) || current.Status != token.Valid || current.ExpiresBy(deadline)
}

// surelyUnused takes out of the related tokens the current one, those that it was to replace if the
// rotation that made it was cut short, and every later generation: the holder may have any of them.
func surelyUnused(current *token.Token, related []*token.Token) []*token.Token {
	spared, oldest := newTargets(current), current
	for _, tok := range slices.Backward(related) {
		if tok.UID == oldest.Record.Replaces {
			spared, oldest = append(spared, &target{Token: tok}), tok
		}
	}
	return slices.DeleteFunc(related, func(tok *token.Token) bool {
		return spared.has(tok) || tok.Record.Generation > oldest.Record.Generation
	})
}

// howToFinish names the command that revokes a rotation's old tokens. Only a series is sure to be found again:
// the predecessor's Secret may be gone by now.
func howToFinish(name token.Name, predecessor *token.Token, old targets) string {
	if name.Text == predecessor.Series {
		return "run the same command again"
	}
	command := "kubectl ops tokens revoke"
	for _, t := range old {
		command += " secret/" + t.Name
	}
	return fmt.Sprintf("run `%s -n %s --ignore-not-found`", command, predecessor.Namespace)
}

// confirmDelivery runs AfterDelivery, and checks that the successor still exists.
func (c *Cluster) confirmDelivery(ctx context.Context, successor *token.Token, options RotateOptions) error {
	if c.DryRun.Active() {
		return nil
	}
	if options.AfterDelivery != nil {
		if err := options.AfterDelivery(ctx); err != nil {
			return err
		}
	}
	secret, err := getIfExists(ctx, c, c.Core.Secrets(successor.Namespace), successor.Name)
	if secret == nil || secret.UID != successor.UID || secret.DeletionTimestamp != nil {
		return cmp.Or(err, fmt.Errorf("the new secret/%s was deleted during its delivery, "+
			"perhaps by another rotation", successor.Name))
	}
	if options.KeepPrevious {
		successor.Record.Replaces = ""
		if err := c.writeRecord(ctx, successor); err != nil {
			c.Warnf("the next --keep-previous will spare one token more, "+
				"as secret/%s could not be marked delivered: %v", successor.Name, err)
		}
	}
	return nil
}
