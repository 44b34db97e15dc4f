package tokens

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// RotateOptions says which token to replace, and how.
type RotateOptions struct {
	Scope Scope
	Name  token.Name
	// IfExpiresWithin, if set, leaves a working token alone that lives longer than this.
	IfExpiresWithin *time.Duration
	// Type and TTL replace the predecessor's, if set.
	Type         token.Type
	TTL, MinTTL  time.Duration
	KeepPrevious bool
	// Force and Wait are as in RevokeOptions.
	Force, Wait bool
	Delivery    Delivery
	// AfterDelivery, if set, runs after Deliver. If it fails, both tokens stay valid, since either
	// may be the one in use.
	AfterDelivery func(context.Context) error
}

// Rotate makes a successor, checks it, delivers it, and only then revokes the tokens before it.
func (c *Client) Rotate(ctx context.Context, options RotateOptions) error {
	predecessor, related, err := c.findPredecessor(ctx, options.Scope, options.Name)
	if err != nil {
		return err
	}
	spec, err := options.successorSpec(predecessor)
	if err != nil {
		return err
	}
	if within := options.IfExpiresWithin; within != nil && !isDue(predecessor, related, c.kube.Now().Add(*within)) {
		c.progressf("nothing to rotate: secret/%s does not expire within %s", predecessor.Name,
			duration.HumanDuration(*within))
		return nil
	}
	if err := options.Delivery.check(predecessor.Subject, related); err != nil {
		return err
	}
	if spec.Series == "" && spec.Type == token.Bound && predecessor.Type == token.Legacy {
		spec.Series, err = c.seriesAfter(ctx, predecessor)
		if err != nil {
			return err
		}
	}
	// Only tokens seen now are revoked, so two rotations at once never revoke each other's.
	kept := sets.New[types.UID]()
	if options.KeepPrevious {
		kept = possiblyInUse(predecessor, related)
	}
	var targets []*deletionTarget
	for _, tok := range related {
		if kept.Has(tok.UID) {
			continue
		}
		if tok.Manager != "" && tok.Type != token.Bound && !options.Force {
			return refusef("will not revoke secret/%s: it has %s, so programs may read it by name, and the next sync "+
				"would bring its token back; pass --keep-previous, then take it out of its chart or repository",
				tok.Name, tok.Manager)
		}
		targets = append(targets, newDeletionTarget(tok))
	}
	old, err := c.newRevocation(ctx, targets, RevokeOptions{
		Force: options.Force, Wait: options.Wait, DryRun: options.Delivery.DryRun,
	})
	if err != nil {
		return err
	} else if old.inUse != nil {
		return old.inUse
	}

	spec.predecessor, spec.generation = predecessor, related[len(related)-1].Record.Generation+1
	successor, err := (&transaction{Client: c}).createAndDeliver(ctx, spec, options.Delivery)
	if err != nil {
		return fmt.Errorf("%w; secret/%s is unchanged", err, predecessor.Name)
	}
	if !options.Delivery.DryRun.Active() {
		if err := c.confirmDelivery(ctx, successor.Token, options); err != nil {
			return fmt.Errorf("%w; nothing was revoked, so rotate again to end both secret/%s and secret/%s", err,
				predecessor.Name, successor.Name)
		}
	}
	if err := old.run(ctx); err != nil {
		return fmt.Errorf("the new token secret/%s is delivered, but revoking the old failed: %w; to finish, %s",
			successor.Name, err, howToFinish(options.Name, predecessor, old.targets))
	}
	return nil
}

func (o RotateOptions) successorSpec(predecessor *token.Token) (Spec, error) {
	spec := successorSpec(predecessor, cmp.Or(o.Type, predecessor.Type))
	if spec.Type != predecessor.Type && (spec.Type == token.Bootstrap || predecessor.Type == token.Bootstrap) {
		return spec, &SpecError{fmt.Sprintf("a %s token cannot become a %s token, which has another subject; "+
			"create one, and revoke this", predecessor.Type, spec.Type)}
	}
	if spec.Type != predecessor.Type && len(predecessor.Audiences) > 0 {
		return spec, &SpecError{fmt.Sprintf("a %s token is for the API server alone, "+
			"and secret/%s is for other audiences", spec.Type, predecessor.Name)}
	}
	if spec.Type == token.Bound && predecessor.Type == token.Legacy && o.TTL == 0 {
		return spec, &SpecError{"the old token never expires, and a bound one must; say when with --ttl, such as 30d"}
	}
	spec.TTL, spec.MinTTL = cmp.Or(o.TTL, spec.TTL), o.MinTTL
	return spec, spec.Validate(o.Delivery.Output)
}

// seriesAfter returns the name of a legacy token as the series of its bound successors, which jobs
// must now rotate. It returns "" if that name cannot be a series, or is that of another.
func (c *Client) seriesAfter(ctx context.Context, legacy *token.Token) (string, error) {
	if len(validation.IsValidLabelValue(legacy.Name)) == 0 {
		taken, err := c.secrets(seriesQuery(legacy.Namespace, legacy.Name)).List(ctx)
		isOther := func(secret *corev1.Secret) bool { return secret.Labels[token.OriginLabel] != legacy.Origin() }
		if !slices.ContainsFunc(taken.Items, isOther) {
			return legacy.Name, err
		}
	}
	c.warnf("%q is too long for a series, or taken by one, so rotate the new token by its Secret's name", legacy.Name)
	return "", nil
}

// isDue reports whether the current token must be replaced before a deadline. So it must if the
// rotation that made it did not finish: the holder may still have the token before it.
func isDue(current *token.Token, related []*token.Token, deadline time.Time) bool {
	unfinished := slices.ContainsFunc(related, func(tok *token.Token) bool {
		return tok.UID == current.Record.Replaces
	})
	return unfinished || current.Status != token.Valid || current.ExpiresBy(deadline)
}

// findPredecessor returns the token to replace and all related tokens, oldest first.
func (c *Client) findPredecessor(
	ctx context.Context, scope Scope, name token.Name,
) (*token.Token, []*token.Token, error) {
	res, err := c.resolveToken(ctx, scope, name)
	if err != nil {
		return nil, nil, err
	}
	if err := res.notFound(); err != nil {
		return nil, nil, err
	}
	tok := token.Current(res.tokens)
	if tok.OwnsKubeadmCerts() {
		return nil, nil, refusef("secret/%s is only a timer for secret/kubeadm-certs; "+
			"renew both with `kubeadm init phase upload-certs --upload-certs`", tok.Name)
	}
	if tok.Status == token.Malformed {
		return nil, nil, refusef("secret/%s is Malformed, so it is no pattern for a successor: %s; "+
			"create a new token and revoke this one", tok.Name, tok.Reason)
	}
	related, err := c.relatedTokens(ctx, tok)
	if err == nil && len(related) == 0 {
		err = fmt.Errorf("secret/%s was deleted meanwhile", tok.Name)
	}
	return tok, related, err
}

// howToFinish names the command that revokes a rotation's old tokens. Only a series is sure to be found again:
// the predecessor's Secret may be gone by now.
func howToFinish(name token.Name, predecessor *token.Token, old []*deletionTarget) string {
	if name.Text == predecessor.Series {
		return "run the same command again"
	}
	command := "kubectl ops tokens revoke"
	for _, t := range old {
		command += " secret/" + t.Name
	}
	return fmt.Sprintf("run `%s -n %s --ignore-not-found`", command, predecessor.Namespace)
}

// possiblyInUse returns the predecessor, the tokens that it was to replace if the rotation that
// made it was cut short, and every later generation: the holder may have any of them.
func possiblyInUse(predecessor *token.Token, related []*token.Token) sets.Set[types.UID] {
	uids := sets.New(predecessor.UID)
	oldest := predecessor
	for _, tok := range slices.Backward(related) {
		if tok.UID == oldest.Record.Replaces {
			uids.Insert(tok.UID)
			oldest = tok
		}
	}
	for _, tok := range related {
		if tok.Record.Generation > oldest.Record.Generation {
			uids.Insert(tok.UID)
		}
	}
	return uids
}

// confirmDelivery runs AfterDelivery, and checks that the successor still exists.
func (c *Client) confirmDelivery(ctx context.Context, successor *token.Token, options RotateOptions) error {
	if options.AfterDelivery != nil {
		if err := options.AfterDelivery(ctx); err != nil {
			return err
		}
	}
	secret, err := c.getSecret(ctx, successor.Namespace, successor.Name)
	if err != nil {
		return err
	}
	if secret == nil || secret.UID != successor.UID || secret.DeletionTimestamp != nil {
		return fmt.Errorf("the new secret/%s was deleted during its delivery, perhaps by another rotation",
			successor.Name)
	}
	if options.KeepPrevious {
		successor.Record.Replaces = ""
		if err := c.writeRecord(ctx, successor); err != nil {
			c.warnf("the next --keep-previous will spare one token more, "+
				"as secret/%s could not be marked delivered: %v", successor.Name, err)
		}
	}
	return nil
}
