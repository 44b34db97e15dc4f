package tokens

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// RotateOptions says which token to replace, and how.
type RotateOptions struct {
	Scope Scope
	Name  Name
	// TTL replaces the predecessor's, if set.
	TTL, MinTTL  time.Duration
	KeepPrevious bool
	// Force and Wait are as in RevokeOptions.
	Force, Wait bool
	Delivery    Delivery
	// Handover, if set, runs after Deliver. If it fails, both tokens stay valid, since either
	// may be the one in use.
	Handover func(context.Context) error
}

// Rotate makes a successor, proves it, delivers it, and only then revokes the tokens before it.
func (s *Service) Rotate(ctx context.Context, options RotateOptions) error {
	predecessor, family, err := s.predecessor(ctx, options.Scope, options.Name)
	if err != nil {
		return err
	}
	spec := predecessor.successorSpec()
	spec.MinTTL = options.MinTTL
	if options.TTL != 0 {
		spec.TTL = options.TTL
	}
	if err := spec.Validate(options.Delivery.Output.Form); err != nil {
		return err
	}

	// Only tokens seen now are revoked, so two rotations at once never revoke each other's.
	spared := sets.New[types.UID]()
	if options.KeepPrevious {
		spared = mayBeInUse(predecessor, family)
	}
	var targets []*target
	for _, token := range family {
		if !spared.Has(token.UID) {
			targets = append(targets, newTarget(token))
		}
	}
	old, err := s.planRevocation(ctx, targets, RevokeOptions{Force: options.Force, Wait: options.Wait, DryRun: options.Delivery.DryRun})
	if err != nil {
		return err
	}

	line := lineage{predecessor: predecessor, generation: family[len(family)-1].record.Generation + 1}
	successor, err := s.issue(ctx, spec.withDefaults(), line, options.Delivery)
	if err != nil {
		return fmt.Errorf("%w; secret/%s is unchanged", err, predecessor.Name)
	}
	if !options.Delivery.DryRun.Active() {
		if err := s.settle(ctx, successor, options); err != nil {
			return fmt.Errorf("%w; nothing was revoked, so rotate again to end both secret/%s and secret/%s", err, predecessor.Name, successor.Name)
		}
	}
	if err := old.carryOut(ctx); err != nil {
		return fmt.Errorf("the new token secret/%s is delivered, but revoking the old failed: %w; to finish, %s",
			successor.Name, err, howToFinish(options.Name, predecessor, old.targets))
	}
	return nil
}

// predecessor returns the token to replace and its whole family, oldest first.
func (s *Service) predecessor(ctx context.Context, scope Scope, name Name) (*Token, []*Token, error) {
	m, err := s.resolveToken(ctx, scope, name)
	if err != nil {
		return nil, nil, err
	}
	if err := m.notFound(); err != nil {
		return nil, nil, err
	}
	token := current(m.tokens)
	if token.Status == Malformed {
		return nil, nil, refusef("secret/%s is Malformed, so it is no pattern for a successor: %s; create a new token and revoke this one", token.Name, token.Reason)
	}
	family, err := s.family(ctx, token)
	if err == nil && len(family) == 0 {
		err = fmt.Errorf("secret/%s was deleted meanwhile", token.Name)
	}
	return token, family, err
}

// howToFinish names what ends a rotation's old tokens. Only a series is sure to be found again:
// the predecessor's Secret may be gone by now.
func howToFinish(name Name, predecessor *Token, old []*target) string {
	if name.text == predecessor.Series {
		return "run the same command again"
	}
	command := "kubectl ops tokens revoke"
	for _, t := range old {
		command += " secret/" + t.Name
	}
	return fmt.Sprintf("run `%s -n %s --ignore-not-found`", command, predecessor.Namespace)
}

// mayBeInUse returns the predecessor, the tokens that it was to replace if the rotation that
// made it was cut short, and every later generation: the holder may have any of them.
func mayBeInUse(predecessor *Token, family []*Token) sets.Set[types.UID] {
	uids := sets.New(predecessor.UID)
	oldest := predecessor
	for _, token := range slices.Backward(family) {
		if token.UID == oldest.record.Replaces {
			uids.Insert(token.UID)
			oldest = token
		}
	}
	for _, token := range family {
		if token.record.Generation > oldest.record.Generation {
			uids.Insert(token.UID)
		}
	}
	return uids
}

// settle hands the successor over, and makes sure that it is still there to rely on.
func (s *Service) settle(ctx context.Context, successor *Token, options RotateOptions) error {
	if options.Handover != nil {
		if err := options.Handover(ctx); err != nil {
			return err
		}
	}
	secret, err := s.findSecret(ctx, successor.Namespace, successor.Name)
	if err != nil {
		return err
	}
	if secret == nil || secret.UID != successor.UID || secret.DeletionTimestamp != nil {
		return fmt.Errorf("the new secret/%s was deleted during its delivery, perhaps by another rotation", successor.Name)
	}
	if options.KeepPrevious {
		successor.record.Replaces = ""
		if err := s.storeRecord(ctx, successor); err != nil {
			s.warnf("the next --keep-previous will spare one token more, as secret/%s could not be marked delivered: %v", successor.Name, err)
		}
	}
	return nil
}
