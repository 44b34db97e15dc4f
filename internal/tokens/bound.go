package tokens

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	defaultBoundTTL = time.Hour
	// The TokenRequest API refuses a lifetime outside these.
	minBoundTTL = 10 * time.Minute
	maxBoundTTL = (1 << 32) * time.Second

	// boundLeeway is how long the server still accepts a bound token after it expired,
	// or after its Secret was marked for deletion but held by a finalizer.
	boundLeeway = time.Minute

	// abandonedAfter is when a bound Secret with no token issued is taken for the remains
	// of a killed create. Nobody holds its token: the record is completed before delivery.
	abandonedAfter = 10 * time.Minute
)

func judgeBound(token *Token, secret *corev1.Secret, recordErr error, known evidence) {
	token.Type = Bound
	switch {
	case recordErr != nil:
		token.disqualify(Malformed, recordErr.Error())
		return
	case token.record.Account.Name == "":
		token.disqualify(Malformed, "annotation "+recordAnnotation+" names no service account")
		return
	}
	token.Account = token.record.Account
	token.Subject = accountSubject(secret.Namespace, token.Account.Name)
	token.Audiences = token.record.Audiences
	token.Expires = token.record.Expires

	token.checkAccount(known)
	token.checkExpiry(known.now)
	if token.Expires.IsZero() {
		if known.now.Sub(token.Created) > abandonedAfter {
			token.disqualify(Expired, "its creation was never finished")
		}
		token.disqualify(Pending, "no token has been issued for it yet")
	}
	if secret.DeletionTimestamp == nil {
		return
	}
	if end := secret.DeletionTimestamp.Add(boundLeeway); known.now.After(end) {
		token.checkDeletion(secret)
	} else if token.Status == Valid {
		token.Reason = "its Secret is being deleted; the server accepts it until " + timestamp(end)
	}
}
