package tokens

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

func TestCreatedTokenIsListedAsValidWithItsDefaultLifetime(t *testing.T) {
	for tokenType, lifetime := range map[token.Type]time.Duration{token.Bound: time.Hour, token.Bootstrap: 24 * time.Hour, token.Legacy: 0} {
		onFakeCluster(t, func(f *fakeCluster) {
			made := f.newToken(Spec{Type: tokenType, Description: "why"})
			listing, err := f.client.List(f.t.Context(), ListOptions{})
			f.check(err)
			got := listing.Tokens[0]
			if made.Value.IsZero() || got.Status != token.Valid || got.Description != "why" || max(time.Until(got.Expires), 0) != lifetime {
				f.t.Errorf("%s: listed as %+v", tokenType, got)
			}
		})
	}
}

func TestFailedDeliveryRollsBackTheSecretAndTheNewAccount(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		err := f.client.Create(f.t.Context(), Spec{Type: token.Bound, Namespace: "shop", ServiceAccount: "new", CreateAccount: true},
			Delivery{Check: allowDelivery, Deliver: func(*Credential) error { return errors.New("disk full") }})
		f.wantError(err, "disk full; nothing was left behind")
		f.wantSecrets()
		if accounts, _ := f.client.ServiceAccounts(f.t.Context(), "shop"); len(accounts) != 1 || accounts[0].Name != "ci" {
			f.t.Errorf("the accounts are %v", accounts)
		}
	})
}

func TestSeriesInUseIsRefused(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		first := f.newToken(Spec{Type: token.Bound, Series: "deploy"})
		f.wantError(f.client.Create(f.t.Context(), Spec{Type: token.Legacy, Namespace: "shop", ServiceAccount: "ci", Series: "deploy"}, Delivery{Check: allowDelivery}), "tokens rotate deploy")
		f.wantSecrets(first.Name)
	})
}

func TestSettingOfAnotherTypeIsRefused(t *testing.T) {
	for want, spec := range map[string]Spec{
		"--groups needs --type bootstrap": {Type: token.Bound, ServiceAccount: "ci", Groups: []string{"a"}},
		"--audience needs --type bound":   {Type: token.Bootstrap, Audiences: []string{"a"}},
		"never expires":                   {Type: token.Legacy, ServiceAccount: "ci", TTL: time.Hour},
		"needs a service account":         {Type: token.Legacy},
		"at least 10m":                    {Type: token.Bound, ServiceAccount: "ci", TTL: time.Minute},
	} {
		if err := spec.Validate(Output{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
