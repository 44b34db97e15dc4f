package tokens

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/probe"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// tokenCacheTTL is how long an API server remembers that it accepted a token, and a second for
// it to hear of a deletion.
const tokenCacheTTL = 11 * time.Second

// rejectionWait is the wait until no API server accepts some revoked tokens any more.
type rejectionWait struct {
	// duration is the longest that any of them may still be accepted.
	duration time.Duration
	// toTry holds those whose value is known, and may be sent to this cluster.
	toTry []token.Claims
}

// addSecret adds the token of a deleted Secret, which is nil if that was gone already.
func (w *rejectionWait) addSecret(tok *token.Token, now time.Time) {
	switch {
	case tok == nil:
		w.duration = max(w.duration, tokenCacheTTL)
	case longExpired(tok.Expires, now):
	case tok.Type == token.Bound && len(tok.Finalizers) > 0:
		w.duration = token.BoundLeeway + tokenCacheTTL
	default:
		w.duration = max(w.duration, tokenCacheTTL)
		if !tok.Value.IsZero() {
			w.toTry = append(w.toTry, token.Claims{Subject: tok.Subject, Value: tok.Value})
		}
	}
}

// addGiven adds a token that the user gave. Even if nothing is left to delete, an earlier run may
// have deleted its Secret a moment ago.
func (w *rejectionWait) addGiven(i *Inspection, now time.Time) {
	if i.Namespace == "" || i.Provenance == IssuedElsewhere || longExpired(i.Expires, now) {
		return
	}
	w.duration = max(w.duration, tokenCacheTTL)
	if i.Provenance == IssuedHere && (i.Token == nil || i.Token.Value.IsZero()) {
		w.toTry = append(w.toTry, i.Claims)
	}
}

func longExpired(expires, now time.Time) bool {
	return !expires.IsZero() && now.Sub(expires) > token.BoundLeeway+tokenCacheTTL
}

// run waits out the cache before it tries a token. One server's rejection proves nothing, since
// each API server has a cache of its own, and a try that is accepted fills one again.
func (w *rejectionWait) run(ctx context.Context, c *Client) error {
	if w.duration == 0 {
		return nil
	}
	c.progressf("waiting %s for the token cache of every API server to run out (--wait=false skips this)", w.duration)
	until := c.kube.Now().Add(w.duration)
	if err := kube.Sleep(ctx, w.duration); err != nil {
		return fmt.Errorf("%w: the Secret is deleted, but the server may accept the token until %s", err, token.FormatTime(until))
	}
	for {
		stillAccepted := forEachParallel(w.toTry, func(claims token.Claims) error { return probe.CheckRejected(ctx, c.kube, claims) })
		if _, accepted := errors.AsType[probe.StillAcceptedError](stillAccepted); !accepted {
			return stillAccepted
		}
		c.progressf("waiting, because %v", stillAccepted)
		if err := kube.Sleep(ctx, tokenCacheTTL); err != nil {
			return fmt.Errorf("%w: %v", err, stillAccepted)
		}
	}
}
