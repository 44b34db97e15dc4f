package token

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
)

// ClusterState is what a token's status depends on, besides its own Secret.
type ClusterState struct {
	Now time.Time
	// Account is nil if the token's service account does not exist or was not read.
	Account *corev1.ServiceAccount
	// AccountRead is false if the account could not be read, and so may exist.
	AccountRead bool
	// IgnoresInvalidSince is true of servers older than the invalid-since label.
	IgnoresInvalidSince bool
	// Keys is empty if the cluster's keys could not be read.
	Keys KeySet
}

// FromSecret reads a Secret as a token, the way the API server would. It returns nil for a
// Secret of any other type.
func FromSecret(secret *corev1.Secret, state ClusterState) *Token {
	t := &Token{
		Namespace:       secret.Namespace,
		Name:            secret.Name,
		UID:             secret.UID,
		Status:          Valid,
		Series:          secret.Labels[SeriesLabel],
		Created:         secret.CreationTimestamp.Time,
		Labels:          secret.Labels,
		Finalizers:      secret.Finalizers,
		ResourceVersion: secret.ResourceVersion,
	}
	// Only a bound token depends on its record; other tools' tokens have none.
	var recordErr error
	t.Record, recordErr = readRecord(secret)
	t.Description, t.Manager = t.Record.Description, managerOf(secret, recordErr == nil)

	switch secret.Type {
	case bootstrapapi.SecretTypeBootstrapToken:
		parseBootstrap(t, secret, state.Now)
	case corev1.SecretTypeServiceAccountToken:
		parseLegacy(t, secret, state)
	case boundSecretType:
		parseBound(t, secret, recordErr, state)
	default:
		return nil
	}
	return t
}

// AccountName returns the service account that a token's Secret names, if any.
func AccountName(secret *corev1.Secret) string {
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

// OrphanReason says why a token no longer belongs to a live account, or returns "".
func (state ClusterState) OrphanReason(owner Account) string {
	switch {
	case !state.AccountRead:
		return ""
	case state.Account == nil:
		return fmt.Sprintf("service account %q does not exist", owner.Name)
	case owner.UID != "" && owner.UID != state.Account.UID:
		return fmt.Sprintf("service account %q now has another UID than the one the token is for", owner.Name)
	case state.Account.DeletionTimestamp != nil:
		return fmt.Sprintf("service account %q is being deleted", owner.Name)
	default:
		return ""
	}
}

func (t *Token) checkAccount(state ClusterState) {
	if reason := state.OrphanReason(t.Account); reason != "" {
		t.markUnusable(Orphaned, reason)
	}
}

func (t *Token) checkExpiry(now time.Time) {
	if t.ExpiresBy(now) {
		t.markUnusable(Expired, "expired at "+FormatTime(t.Expires))
	}
}

func (t *Token) checkDeletion(secret *corev1.Secret) {
	if secret.DeletionTimestamp != nil {
		t.markUnusable(Invalidated, "its Secret is being deleted")
	}
}

// NotTokenReason explains a Secret that FromSecret returned nil for.
func NotTokenReason(secret *corev1.Secret) string {
	if _, annotated := secret.Annotations[corev1.ServiceAccountNameKey]; annotated {
		return fmt.Sprintf("its type is %s, and the token controller fills only %s", secret.Type, corev1.SecretTypeServiceAccountToken)
	}
	return fmt.Sprintf("its type is %s", secret.Type)
}
