package tokens

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
)

// evidence is what a token's status depends on besides its own Secret.
type evidence struct {
	now time.Time
	// account is nil if the token's service account does not exist or was not read.
	account *corev1.ServiceAccount
	// accountRead tells those two apart: an account that could not be read is not absent.
	accountRead bool
	// ignoresInvalidation is true of servers older than the invalid-since label.
	ignoresInvalidation bool
}

// judge reads a Secret as a token, the way the API server would. It returns nil for a
// Secret of any other type.
func judge(secret *corev1.Secret, known evidence) *Token {
	token := &Token{
		Namespace:       secret.Namespace,
		Name:            secret.Name,
		UID:             secret.UID,
		Status:          Valid,
		Series:          secret.Labels[seriesLabel],
		Created:         secret.CreationTimestamp.Time,
		labels:          secret.Labels,
		finalizers:      secret.Finalizers,
		resourceVersion: secret.ResourceVersion,
	}
	// Only a bound token depends on its record; other tools' tokens have none.
	var recordErr error
	token.record, recordErr = readRecord(secret)
	token.Description = token.record.Description

	switch secret.Type {
	case bootstrapapi.SecretTypeBootstrapToken:
		judgeBootstrap(token, secret, known.now)
	case corev1.SecretTypeServiceAccountToken:
		judgeLegacy(token, secret, known)
	case boundSecretType:
		judgeBound(token, secret, recordErr, known)
	default:
		return nil
	}
	return token
}

// accountName returns the service account that a token's Secret names, if any.
func accountName(secret *corev1.Secret) string {
	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		return secret.Annotations[corev1.ServiceAccountNameKey]
	case boundSecretType:
		r, _ := readRecord(secret)
		return r.Account.Name
	default:
		return ""
	}
}

// orphanReason says why a token no longer belongs to a live account, or returns "".
func (known evidence) orphanReason(owner Account) string {
	switch {
	case !known.accountRead:
		return ""
	case known.account == nil:
		return fmt.Sprintf("service account %q does not exist", owner.Name)
	case owner.UID != "" && owner.UID != known.account.UID:
		return fmt.Sprintf("service account %q now has another UID than the one the token is for", owner.Name)
	case known.account.DeletionTimestamp != nil:
		return fmt.Sprintf("service account %q is being deleted", owner.Name)
	default:
		return ""
	}
}

func (t *Token) checkAccount(known evidence) {
	if reason := known.orphanReason(t.Account); reason != "" {
		t.disqualify(Orphaned, reason)
	}
}

func (t *Token) checkExpiry(now time.Time) {
	if !t.Expires.IsZero() && !t.Expires.After(now) {
		t.disqualify(Expired, "expired at "+timestamp(t.Expires))
	}
}

func (t *Token) checkDeletion(secret *corev1.Secret) {
	if secret.DeletionTimestamp != nil {
		t.disqualify(Invalidated, "its Secret is being deleted")
	}
}

// whyNoToken explains a Secret that judge returned nil for.
func whyNoToken(secret *corev1.Secret) string {
	if _, annotated := secret.Annotations[corev1.ServiceAccountNameKey]; annotated {
		return fmt.Sprintf("its type is %s, and the token controller fills only %s", secret.Type, corev1.SecretTypeServiceAccountToken)
	}
	return fmt.Sprintf("its type is %s", secret.Type)
}
