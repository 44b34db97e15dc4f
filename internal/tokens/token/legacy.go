package token

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Labels that the control plane puts on legacy tokens. Each holds a date.
const (
	lastUsedLabel     = "kubernetes.io/legacy-token-last-used"
	InvalidSinceLabel = "kubernetes.io/legacy-token-invalid-since"
)

func parseLegacy(t *Token, secret *corev1.Secret, state ClusterState) {
	t.Type = Legacy
	t.Account = Account{
		Name: secret.Annotations[corev1.ServiceAccountNameKey],
		UID:  types.UID(secret.Annotations[corev1.ServiceAccountUIDKey]),
	}
	t.Subject = AccountSubject(secret.Namespace, t.Account.Name)
	if date, err := time.Parse(time.DateOnly, secret.Labels[lastUsedLabel]); err == nil {
		t.LastUsed = date
	}

	text := string(secret.Data[corev1.ServiceAccountTokenKey])
	if text != "" {
		t.readLegacyValue(text, state.Keys)
	}
	t.checkAccount(state)
	t.checkDeletion(secret)
	switch {
	case text == "" && ptr.Deref(secret.Immutable, false):
		t.markUnusable(Malformed, "the Secret is immutable, so the token controller can never fill it")
	case text == "":
		t.markUnusable(Pending, "the token controller has not filled it")
	}

	if secret.Labels[InvalidSinceLabel] == "" {
		return
	}
	if !state.IgnoresInvalidSince {
		t.markUnusable(Invalidated, "it has the label "+InvalidSinceLabel+"; remove that to use it again")
	} else if t.Status == Valid {
		t.Reason = "this server is too old to honour the label " + InvalidSinceLabel
	}
}

// readLegacyValue accepts the stored token only if it was issued for this very Secret.
// The server goes by the claims, so deleting a Secret does not revoke a token copied into it.
func (t *Token) readLegacyValue(text string, keys KeySet) {
	claims := Parse(text)
	switch {
	case claims.Kind == UnreadableToken:
		t.markUnusable(Malformed, "its token is not a JWT"+spaceHint(text))
	case claims.Kind != LegacyToken:
		t.markUnusable(Malformed, "its token was not issued by the token controller")
	case claims.Namespace != t.Namespace || claims.BoundTo.Name != t.Name:
		t.markUnusable(Malformed, fmt.Sprintf("it holds a copy of the token of Secret %s/%s", claims.Namespace, claims.BoundTo.Name))
	case claims.Account.Name != t.Account.Name:
		t.markUnusable(Malformed, fmt.Sprintf("its token is for service account %q, not the one in its annotation", claims.Account.Name))
		t.Value = NewValue(text)
	default:
		// A Secret restored from a backup can name the present account but hold an earlier one's token.
		t.Account.UID = claims.Account.UID
		t.Value = NewValue(text)
		if keys.lacks(claims.KeyID) || claims.KeyID == "" && keys.Check(t.Value) == SignatureOfOtherKey {
			t.markUnusable(Invalidated, keyGoneReason)
		}
	}
	if t.Value.IsZero() {
		t.Copies = Find(text)
	}
}

// LatestPossibleUse returns the latest time at which the token may have been used, given when
// the server began to record use.
func (t *Token) LatestPossibleUse(trackingStart time.Time) time.Time {
	switch {
	case !t.LastUsed.IsZero():
		return t.LastUsed.AddDate(0, 0, 1)
	case trackingStart.After(t.Created):
		return trackingStart
	default:
		return t.Created
	}
}
