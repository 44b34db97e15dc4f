package tokens

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// cacheLife is how long the API server remembers that it accepted a token, and a second for
// it to hear of a deletion.
const cacheLife = 11 * time.Second

// awaitRejection returns once the server rejects each token, or, where it cannot be asked,
// once it must have forgotten them.
func (r *revocation) awaitRejection(ctx context.Context) error {
	deleted := time.Now()
	var probes []*probe
	var longest, blind time.Duration
	for _, t := range r.targets {
		linger := lingering(t.token, r.client.Now())
		longest = max(longest, linger)
		switch {
		case r.pasted != nil:
		case t.token == nil || t.token.Value.IsZero():
			blind = max(blind, linger)
		default:
			p, err := r.newProbe(t.token.Subject, t.token.Value, nil)
			if err != nil {
				return err
			}
			probes = append(probes, p)
		}
	}
	if r.pasted != nil {
		p, err := r.newProbe(r.pasted.Subject, r.pasted.Value, r.pasted.foreignAudiences())
		if err != nil {
			return err
		}
		probes = append(probes, p)
	}

	for _, p := range probes {
		got, err := p.untilRejected(ctx)
		if err != nil {
			return err
		}
		if got == noAnswer {
			blind = max(longest, cacheLife)
		}
	}
	left := blind - time.Since(deleted)
	if left <= 0 {
		return nil
	}
	r.progressf("waiting %s for the server's token cache to run out (--wait=false skips this)", left.Round(time.Second))
	if err := kube.Sleep(ctx, left); err != nil {
		return fmt.Errorf("%w: the Secret is deleted, but the server may accept the token until %s", err, timestamp(deleted.Add(blind)))
	}
	return nil
}

// lingering returns how long a token may still work after its Secret was deleted.
func lingering(token *Token, now time.Time) time.Duration {
	switch {
	case token == nil:
		return cacheLife
	case !token.Expires.IsZero() && now.Sub(token.Expires) > boundLeeway+cacheLife:
		return 0
	case token.Type == Bound && len(token.finalizers) > 0:
		return boundLeeway + cacheLife
	default:
		return cacheLife
	}
}

func (p *probe) untilRejected(ctx context.Context) (answer, error) {
	for first := true; ; first = false {
		got, err := p.ask(ctx)
		if err == nil && (got == rejected || got == noAnswer) {
			return got, nil
		}
		if err == nil && first {
			p.progressf("waiting for the server to reject the token of %s (--wait=false skips this)", p.subject)
		}
		if err == nil {
			err = kube.Sleep(ctx, probeInterval)
		}
		if err != nil {
			return got, fmt.Errorf("%w: the server has not yet rejected the token of %s; its cache lasts 10s, so beyond that "+
				"look for a finalizer, a Secret created again under the same name, or --service-account-lookup=false", err, p.subject)
		}
	}
}

// foreignAudiences returns nil for a token that the API server itself should take. Unless
// configured otherwise, the server's audience is its issuer.
func (c *Claims) foreignAudiences() []string {
	if slices.Contains(c.Audiences, c.Issuer) {
		return nil
	}
	return c.Audiences
}
