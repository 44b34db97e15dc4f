package tokens

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Labels that the control plane puts on legacy tokens. Each holds a date.
const (
	lastUsedLabel     = "kubernetes.io/legacy-token-last-used"
	invalidSinceLabel = "kubernetes.io/legacy-token-invalid-since"
)

func judgeLegacy(token *Token, secret *corev1.Secret, known evidence) {
	token.Type = Legacy
	token.Account = Account{
		Name: secret.Annotations[corev1.ServiceAccountNameKey],
		UID:  types.UID(secret.Annotations[corev1.ServiceAccountUIDKey]),
	}
	token.Subject = accountSubject(secret.Namespace, token.Account.Name)
	if date, err := time.Parse(time.DateOnly, secret.Labels[lastUsedLabel]); err == nil {
		token.LastUsed = date
	}

	text := string(secret.Data[corev1.ServiceAccountTokenKey])
	if text != "" {
		token.readLegacyValue(text)
	}
	token.checkAccount(known)
	token.checkDeletion(secret)
	switch {
	case text == "" && isImmutable(secret):
		token.disqualify(Malformed, "the Secret is immutable, so the token controller can never fill it")
	case text == "":
		token.disqualify(Pending, "the token controller has not filled it")
	}

	if secret.Labels[invalidSinceLabel] == "" {
		return
	}
	if !known.ignoresInvalidation {
		token.disqualify(Invalidated, "it has the label "+invalidSinceLabel+"; remove that to use it again")
	} else if token.Status == Valid {
		token.Reason = "this server is too old to honour the label " + invalidSinceLabel
	}
}

// readLegacyValue accepts the stored token only if it was issued for this very Secret.
// The server goes by the claims, so deleting a Secret does not revoke a token copied into it.
func (t *Token) readLegacyValue(text string) {
	claims, err := decodeJWT(text)
	switch {
	case err != nil:
		t.disqualify(Malformed, "its token is not a JWT"+spaceHint(text))
	case claims.Kind != LegacyToken:
		t.disqualify(Malformed, "its token was not issued by the token controller")
	case claims.Namespace != t.Namespace || claims.BoundTo.Name != t.Name:
		t.disqualify(Malformed, fmt.Sprintf("it holds a copy of the token of Secret %s/%s", claims.Namespace, claims.BoundTo.Name))
	case claims.Account.Name != t.Account.Name:
		t.disqualify(Malformed, fmt.Sprintf("its token is for service account %q, not the one in its annotation", claims.Account.Name))
		t.Value = NewValue(text)
	default:
		// A Secret restored from a backup can name today's account and hold yesterday's token.
		t.Account.UID = claims.Account.UID
		t.Value = NewValue(text)
	}
}

func isImmutable(secret *corev1.Secret) bool { return secret.Immutable != nil && *secret.Immutable }

// fillLegacy asks the token controller for a token. The Secret is never added to
// ServiceAccount.secrets: there it would count as auto-generated, and be cleaned up.
func fillLegacy(secret *corev1.Secret, account Account) {
	secret.Annotations[corev1.ServiceAccountNameKey] = account.Name
	secret.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
}
