package token

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// BoundLeeway is how long the server still accepts a bound token after it expired,
	// or after its Secret was marked for deletion but held by a finalizer.
	BoundLeeway = time.Minute

	// abandonedAfter is when a bound Secret with no token issued counts as left over
	// from a killed create. Nobody holds its token: the record is completed before delivery.
	abandonedAfter = 10 * time.Minute
)

func parseBound(t *Token, secret *corev1.Secret, recordErr error, state ClusterState) {
	t.Type = Bound
	switch {
	case recordErr != nil:
		t.markUnusable(Malformed, recordErr.Error())
		return
	case t.Record.Account.Name == "":
		t.markUnusable(Malformed, "annotation "+RecordAnnotation+" names no service account")
		return
	}
	t.Account = t.Record.Account
	t.Subject = AccountSubject(secret.Namespace, t.Account.Name)
	t.Audiences = t.Record.Audiences
	t.Expires = t.Record.Expires

	// An account that the Secret owns is made after the Secret.
	if !t.Record.OwnsAccount || !t.Expires.IsZero() {
		t.checkAccount(state)
	}
	t.checkExpiry(state.Now)
	if t.IsRestored() {
		t.markUnusable(Invalidated, "the token is bound to an earlier Secret of this name; this one is a copy, as from a backup")
	}
	if state.Keys.lacks(t.Record.KeyID) {
		t.markUnusable(Invalidated, keyGoneReason)
	}
	if t.Expires.IsZero() {
		if state.Now.Sub(t.Created) > abandonedAfter {
			t.markUnusable(Expired, "its creation was never finished")
		}
		t.markUnusable(Pending, "no token has been issued for it yet")
	}
	if t.Status == Valid && t.seemsRestored() {
		t.Reason = "its Secret is younger than the token; if that was restored from a backup, the token no longer works"
	}
	if secret.DeletionTimestamp == nil {
		return
	}
	if end := secret.DeletionTimestamp.Add(BoundLeeway); state.Now.After(end) {
		t.checkDeletion(secret)
	} else if t.Status == Valid {
		t.Reason = "its Secret is being deleted; the server accepts it until " + FormatTime(end)
	}
}

// IsRestored reports whether a bound token's Secret was created again after the token was issued.
func (t *Token) IsRestored() bool { return t.Record.SecretUID != "" && t.Record.SecretUID != t.UID }

// seemsRestored goes by times, for a record that has no UID. The leeway allows for API servers whose clocks differ.
func (t *Token) seemsRestored() bool {
	return t.Record.SecretUID == "" && t.Record.TTLSeconds > 0 && t.Created.After(t.Expires.Add(-t.Record.TTL()+BoundLeeway))
}
