package tokens

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

func execSpec() Spec {
	return Spec{Type: token.Bound, Namespace: "shop", ServiceAccount: "ci", TTL: 10 * time.Minute}
}

func TestExecKeepsAWorkingTokenThroughAnOutageAndThenRevokesIt(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		var expires atomic.Pointer[time.Time]
		var deliveries atomic.Int32
		delivery := Delivery{Deliver: func(credential *Credential) error {
			// The second renewal fails for a minute.
			if n := deliveries.Add(1); n >= 3 && n < 9 {
				return errors.New("disk full")
			}
			expires.Store(new(credential.Expires))
			return nil
		}}
		failed := errors.New("the command failed")
		err := f.client.Exec(f.t.Context(), execSpec(), delivery, func() error {
			for range 3 * 60 {
				time.Sleep(time.Minute)
				// client-go reads the file again every minute.
				if left := time.Until(*expires.Load()); left < 2*time.Minute || left > 10*time.Minute {
					f.t.Fatalf("the token has %s left", left)
				}
			}
			return failed
		})
		if !errors.Is(err, failed) || deliveries.Load() > 45 || len(f.messages) != 1 {
			f.t.Errorf("got %v after %d deliveries, and the messages %q", err, deliveries.Load(), f.messages)
		}
		f.wantSecrets()
	})
}

func TestRoleThatMayNotBeGrantedLeavesNothing(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		f.forbid("get", "clusterroles")
		f.forbid("create", "rolebindings")
		spec := execSpec()
		spec.ServiceAccount, spec.Roles = "", []Role{{ObjectRef: token.ObjectRef{Kind: token.ClusterRoleKind, Name: "edit"}}}
		err := f.client.Exec(f.t.Context(), spec, Delivery{}, func() error { return errors.New("it ran") })
		f.wantError(err, "you may not grant clusterrole/edit")
		f.wantSecrets()
		if accounts, _ := f.client.ServiceAccounts(f.t.Context(), "shop"); len(accounts) != 1 {
			f.t.Errorf("the accounts are %v", accounts)
		}
	})
}
