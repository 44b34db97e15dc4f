package tokens

import (
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

func TestSuccessorOfKubeadmsTokenGainsNothing(t *testing.T) {
	created, usages := time.Date(2030, 1, 1, 0, 0, 1, 0, time.UTC), []token.Usage{token.Authentication}
	old := &token.Token{
		Summary: token.Summary{Type: token.Bootstrap, Namespace: "kube-system", Usages: usages, Created: created, Expires: created.Add(2*time.Hour - time.Second)},
		Labels:  map[string]string{"team": "a", token.OriginLabel: "x", token.InvalidSinceLabel: "2029-01-01"},
	}
	want := Spec{Type: token.Bootstrap, Namespace: "kube-system", Usages: usages, Groups: []string{}, TTL: 2 * time.Hour, Labels: map[string]string{"team": "a"}, predecessor: old}
	if got := (RotateOptions{}).successorSpec(old).withDefaults(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestRotateRevokesOnlyAfterTheDeliverySucceeded(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		first := f.newToken(Spec{Type: token.Bound, Series: "deploy"})
		var made *token.Token
		options := RotateOptions{Delivery: deliverTo(&made)}

		options.AfterDelivery = func(context.Context) error { return errors.New("the store is down") }
		f.wantError(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options), "nothing was revoked")
		second := made
		f.wantSecrets(first.Name, second.Name)

		// The holder may have either of the two.
		options.AfterDelivery, options.KeepPrevious = nil, true
		f.check(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options))
		third := made
		f.wantSecrets(first.Name, second.Name, third.Name)
		f.check(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options))
		f.wantSecrets(third.Name, made.Name)

		options.KeepPrevious = false
		f.check(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options))
		f.wantSecrets(made.Name)
	})
}

func TestScheduledRotationWaitsUntilDueButFinishesAFailedOne(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		first := f.newToken(Spec{Type: token.Bound, Series: "deploy", TTL: 10 * time.Hour})
		var made *token.Token
		options := RotateOptions{Delivery: deliverTo(&made), IfExpiresWithin: new(2 * time.Hour), KeepPrevious: true}
		f.check(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options))
		f.wantSecrets(first.Name)

		time.Sleep(9 * time.Hour)
		options.AfterDelivery = func(context.Context) error { return errors.New("the store is down") }
		f.wantError(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options), "the store is down")
		undelivered := made
		options.AfterDelivery = nil
		for range 2 {
			f.check(f.client.Rotate(f.t.Context(), token.Name{Text: "deploy"}, options))
			f.wantSecrets(first.Name, undelivered.Name, made.Name)
		}
		if made == undelivered {
			f.t.Error("the holder never got a new token")
		}
	})
}
