package token

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The end-to-end tests hold status against a real server. These cover the states that
// take a long wait or another release to reach.
func TestBoundStatusOverTime(t *testing.T) {
	// Version 1 as released. This text must stay readable.
	const (
		issued   = `{"version":1,"ttlSeconds":3600,"serviceAccount":{"name":"ci","uid":"u1"},"expires":"2030-01-01T01:00:00Z"}`
		unissued = `{"version":1,"ttlSeconds":3600,"serviceAccount":{"name":"ci","uid":"u1"}}`
	)
	created := metav1.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		Record   string
		age      time.Duration
		deleting bool
		status   Status
		reason   string
	}{
		"last second":        {issued, time.Hour - time.Second, false, Valid, ""},
		"expired":            {issued, time.Hour, false, Expired, "2030-01-01T01:00:00Z"},
		"being made":         {unissued, time.Minute, false, Pending, "no token"},
		"abandoned":          {unissued, 11 * time.Minute, false, Expired, "never finished"},
		"held, within grace": {issued, 59 * time.Second, true, Valid, "accepts it until"},
		"held, after grace":  {issued, 61 * time.Second, true, Invalidated, "being deleted"},
		"added field":        {`{"later":true,` + issued[1:], 0, false, Valid, ""},
		"later version":      {`{"version":2,"expires":7}`, 0, false, Malformed, "upgrade"},
		"no record":          {`[]`, 0, false, Malformed, "not a token record"},
	} {
		secret := &corev1.Secret{Type: boundSecretType}
		secret.CreationTimestamp, secret.Annotations = created, map[string]string{RecordAnnotation: c.Record}
		if c.deleting {
			secret.DeletionTimestamp = &created
		}
		token := FromSecret(secret, ClusterState{Now: created.Add(c.age)})
		if token.Status != c.status || !strings.Contains(token.Reason, c.reason) {
			t.Errorf("%s: got %s (%s), want %s (%s)", name, token.Status, token.Reason, c.status, c.reason)
		}
	}
}

func TestLegacyValueMustBeTheSecretsOwn(t *testing.T) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "ci", UID: "u1"}}
	for name, c := range map[string]struct {
		value    string
		status   Status
		hasValue bool
	}{
		"own":                  {legacyJWT(t, "mine", "u1"), Valid, true},
		"restored from backup": {legacyJWT(t, "mine", "u0"), Orphaned, true},
		"copied":               {legacyJWT(t, "other", "u1"), Malformed, false},
		"from TokenRequest":    {requestJWT(t), Malformed, false},
		"with a newline":       {legacyJWT(t, "mine", "u1") + "\n", Malformed, false},
	} {
		secret := &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken, Data: map[string][]byte{"token": []byte(c.value)}}
		secret.ObjectMeta = metav1.ObjectMeta{Namespace: "shop", Name: "mine", Annotations: map[string]string{}}
		secret.Annotations[corev1.ServiceAccountNameKey], secret.Annotations[corev1.ServiceAccountUIDKey] = "ci", "u1"
		token := FromSecret(secret, ClusterState{Accounts: Accounts{NamespacedName("shop", "ci"): account}})
		if token.Status != c.status || token.Value.IsZero() == c.hasValue {
			t.Errorf("%s: got %s (%s), value %q", name, token.Status, token.Reason, token.Value.Reveal())
		}
	}
}
