package tokens

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

const (
	// renewalCheck is the longest that a renewal waits before it looks at the clock again. A timer
	// stands still while a laptop sleeps.
	renewalCheck = 10 * time.Second
	// renewalRetry is the pause after a renewal that failed.
	renewalRetry = 10 * time.Second
)

// Exec makes a bound token, calls run, and revokes the token when run returns. It delivers the
// token before that, and again after each renewal. The error is that of run, if run was called.
func (c *Client) Exec(ctx context.Context, spec Spec, delivery Delivery, run func() error) error {
	if err := spec.Validate(delivery.Output); err != nil {
		return err
	}
	tx := &transaction{Client: c}
	delivery.Output.anyAudience = len(spec.Audiences) > 0
	credential, err := tx.createAndDeliver(ctx, spec, delivery)
	if err != nil {
		return err
	}

	renewing, stop := context.WithCancel(ctx)
	var renewal sync.WaitGroup
	renewal.Go(func() { c.keepRenewing(renewing, spec, credential, delivery.Deliver) })
	err = run()
	stop()
	renewal.Wait()

	// The Secret goes first. Deleting the RoleBindings here, and not leaving them to the garbage
	// collector, ends the token's rights while the server's cache still accepts it.
	if left := tx.deleteAll(ctx, slices.All(tx.created)); len(left) > 0 {
		c.warnf("the token works until %s, because it could not be revoked; run %s",
			token.FormatTime(credential.Expires), strings.Join(left, " and "))
	}
	return err
}

// keepRenewing replaces the token whenever half of its life is over, until ctx ends.
func (c *Client) keepRenewing(ctx context.Context, spec Spec, credential *Credential, deliver func(*Credential) error) {
	expires, failing := credential.Expires, false
	for {
		untilDue := func() time.Duration { return expires.Add(-credential.Record.TTL() / 2).Sub(c.kube.Now()) }
		pause := min(max(untilDue(), time.Second), renewalCheck)
		if failing {
			pause = renewalRetry
		}
		if kube.Sleep(ctx, pause) != nil {
			return
		}
		if untilDue() > 0 {
			continue
		}
		err := c.requestToken(ctx, credential.Token, spec)
		if err == nil {
			err = deliver(credential)
		}
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
			c.warnf("the token was revoked while the command was running: %v", err)
			return
		case err == nil:
			expires = credential.Expires
		case !failing:
			c.warnf("the token expires at %s unless a later try renews it: %v", token.FormatTime(expires), err)
		}
		failing = err != nil
	}
}
