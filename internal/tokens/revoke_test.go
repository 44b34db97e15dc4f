package tokens

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

func (f *fakeCluster) revoke(name string, options RevokeOptions) error {
	return f.client.Revoke(f.t.Context(), []token.Name{{Text: name}}, options)
}

// addPullSecret links the Secret "pull" to a token, and has the account "builder" refer to both.
func (f *fakeCluster) addPullSecret(tokenName string) {
	pull := &corev1.Secret{ObjectMeta: inShop("pull"), Type: corev1.SecretTypeDockercfg}
	pull.Annotations = map[string]string{pullLinkAnnotation: tokenName, corev1.ServiceAccountNameKey: "builder"}
	f.add(pull, &corev1.ServiceAccount{ObjectMeta: inShop("builder"), Secrets: []corev1.ObjectReference{{Name: tokenName}, {Name: "pull"}}})
}

func TestRevokeRefusesASecretInUseAndWithForceDeletesTheTokenFirst(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		old := f.newToken(Spec{Type: token.Legacy})
		f.addPullSecret(old.Name)
		f.add(&corev1.Pod{ObjectMeta: inShop("app"), Spec: corev1.PodSpec{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}}})
		f.wantError(f.revoke("pull", RevokeOptions{}), "in use by pod/app")
		f.wantSecrets(old.Name, "pull")

		f.check(f.revoke("pull", RevokeOptions{Force: true}))
		if want := []string{"secret/" + old.Name + " revoked", "serviceaccount/builder updated", "secret/pull deleted"}; !slices.Equal(f.changes, want) {
			f.t.Errorf("got %q, want %q", f.changes, want)
		}
	})
}

func TestAmbiguousNameSparesNoOtherToken(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		bootstrap, leaked := f.newToken(Spec{Type: token.Bootstrap}), f.newToken(Spec{Type: token.Bound})
		f.add(&corev1.Secret{ObjectMeta: inShop(bootstrap.ID), Type: corev1.SecretTypeServiceAccountToken})
		if err := f.revoke(bootstrap.ID, RevokeOptions{}); !IsRefusal(err) {
			f.t.Errorf("alone: got %v, want a refusal", err)
		}
		err := f.client.Revoke(f.t.Context(), []token.Name{{Text: bootstrap.ID}, {Text: leaked.Name}}, RevokeOptions{})
		f.wantError(err, "means both")
		if IsRefusal(err) {
			f.t.Error("a refusal promises that nothing was changed")
		}
		f.wantSecrets(bootstrap.Name, bootstrap.ID)
	})
}

func TestRevokeWaitsOutTheTokenCacheForATokenThatItCannotTry(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		made, started := f.newToken(Spec{Type: token.Bound}), time.Now()
		f.check(f.revoke(made.Name, RevokeOptions{Wait: true}))
		if waited := time.Since(started); waited != tokenCacheTTL {
			f.t.Errorf("waited %s", waited)
		}
	})
}

func TestPruneRemovesExpiredTokensAndLeftovers(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		f.newToken(Spec{Type: token.Bound})
		lasting := f.newToken(Spec{Type: token.Bound, TTL: 3 * time.Hour})
		f.addPullSecret("gone")
		time.Sleep(2 * time.Hour)
		f.check(f.client.Prune(f.t.Context(), Filter{}))
		f.wantSecrets(lasting.Name)
	})
}

func TestPruneTakesNoUnreadableAccountForAMissingOne(t *testing.T) {
	onFakeCluster(t, func(f *fakeCluster) {
		made := f.newToken(Spec{Type: token.Bound})
		f.forbid("list", "serviceaccounts")
		f.wantError(f.client.Prune(f.t.Context(), Filter{}), "not everything could be checked")
		f.wantSecrets(made.Name)
	})
}

func TestRevokeByValueFindsTheTokensOwnSecret(t *testing.T) {
	for _, tokenType := range token.Types() {
		onFakeCluster(t, func(f *fakeCluster) {
			leaked, other := f.newToken(Spec{Type: tokenType}), f.newToken(Spec{Type: tokenType})
			matches := token.Find(leaked.Value.Reveal())
			f.check(f.client.RevokeFound(f.t.Context(), matches, RevokeOptions{Wait: true}))
			f.wantSecrets(other.Name)
		})
	}
}
