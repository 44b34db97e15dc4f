package token

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/utils/ptr"
)

// ClusterState is what a token's status depends on, besides its own Secret.
type ClusterState struct {
	Now      time.Time
	Accounts Accounts
	// AllAccounts is set if every account was read, so that one which Accounts lacks does not exist.
	AllAccounts bool
	// IgnoresInvalidSince is true of servers older than the invalid-since label.
	IgnoresInvalidSince bool
	// Keys is empty if the cluster's keys could not be read.
	Keys KeySet
}

// Accounts holds the service accounts that were read, by their Key. Nil stands for one that does not exist.
type Accounts map[types.NamespacedName]*corev1.ServiceAccount

// NamespacedName identifies an object among those of its kind.
func NamespacedName(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Account returns nil for an account that does not exist, and for one that was not read and so may.
func (state ClusterState) Account(namespace, name string) (account *corev1.ServiceAccount, read bool) {
	account, read = state.Accounts[NamespacedName(namespace, name)]
	return account, read || state.AllAccounts
}

// FromSecret reads a Secret as a token, the way the API server would. It returns nil for a
// Secret of any other type.
func FromSecret(secret *corev1.Secret, state ClusterState) *Token {
	t := &Token{
		Summary: Summary{
			Namespace: secret.Namespace, Name: secret.Name, Status: Valid, Series: secret.Labels[SeriesLabel],
			Created: secret.CreationTimestamp.Time,
		},
		UID:             secret.UID,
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
func (state ClusterState) OrphanReason(namespace string, owner Account) string {
	switch account, read := state.Account(namespace, owner.Name); {
	case !read:
		return ""
	case account == nil:
		return fmt.Sprintf("service account %q does not exist", owner.Name)
	case owner.UID != "" && owner.UID != account.UID:
		return fmt.Sprintf("service account %q now has another UID than the one the token is for", owner.Name)
	case account.DeletionTimestamp != nil:
		return fmt.Sprintf("service account %q is being deleted", owner.Name)
	default:
		return ""
	}
}

func (t *Token) checkAccount(state ClusterState) {
	if reason := state.OrphanReason(t.Namespace, t.Account); reason != "" {
		t.mark(Orphaned, reason)
	}
}

func (t *Token) checkExpiry(now time.Time) {
	if t.ExpiresBy(now) {
		t.mark(Expired, "expired at "+FormatTime(t.Expires))
	}
}

func (t *Token) checkDeletion(secret *corev1.Secret) {
	if secret.DeletionTimestamp != nil {
		t.mark(Invalidated, "its Secret is being deleted")
	}
}

// NotTokenReason explains a Secret that FromSecret returned nil for.
func NotTokenReason(secret *corev1.Secret) string {
	if _, annotated := secret.Annotations[corev1.ServiceAccountNameKey]; annotated {
		return fmt.Sprintf("its type is %s, and the token controller fills only %s", secret.Type,
			corev1.SecretTypeServiceAccountToken)
	}
	return fmt.Sprintf("its type is %s", secret.Type)
}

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
	if _, valid := EndOfDay(secret.Labels[lastUsedLabel]); valid {
		t.LastUsed = secret.Labels[lastUsedLabel]
	}

	text := string(secret.Data[corev1.ServiceAccountTokenKey])
	if text != "" {
		t.readLegacyValue(text, state.Keys)
	}
	t.checkAccount(state)
	t.checkDeletion(secret)
	switch {
	case text == "" && ptr.Deref(secret.Immutable, false):
		t.mark(Malformed, "the Secret is immutable, so the token controller can never fill it")
	case text == "":
		t.mark(Pending, "the token controller has not filled it")
	}

	if secret.Labels[InvalidSinceLabel] == "" {
		return
	}
	if !state.IgnoresInvalidSince {
		t.mark(Invalidated, "it has the label "+InvalidSinceLabel+"; remove that to use it again")
	} else {
		t.note("this server is too old to honour the label " + InvalidSinceLabel)
	}
}

// readLegacyValue accepts the stored token only if it was issued for this very Secret.
// The server goes by the claims, so deleting a Secret does not revoke a token copied into it.
func (t *Token) readLegacyValue(text string, keys KeySet) {
	claims := Parse(text)
	switch {
	case claims.Type == Unreadable:
		t.mark(Malformed, "its token is not a JWT"+spaceHint(text))
	case claims.Type != Legacy:
		t.mark(Malformed, "its token was not issued by the token controller")
	case claims.Namespace != t.Namespace || claims.BoundTo.Name != t.Name:
		t.mark(Malformed,
			fmt.Sprintf("it holds a copy of the token of Secret %s/%s", claims.Namespace, claims.BoundTo.Name))
	case claims.Account.Name != t.Account.Name:
		t.mark(Malformed,
			fmt.Sprintf("its token is for service account %q, not the one in its annotation", claims.Account.Name))
		t.Value = claims.Value
	default:
		// A Secret restored from a backup can name the present account but hold an earlier one's token.
		t.Account.UID = claims.Account.UID
		t.Value = claims.Value
		if keys.lacks(claims.KeyID) || claims.KeyID == "" && keys.Check(t.Value) == SignatureOfOtherKey {
			t.mark(Invalidated, KeyGoneReason)
		}
	}
	if t.Value.IsZero() {
		t.Copies = Find(text)
	}
}

// EndOfDay returns the latest time that one of the control plane's dates can stand for.
func EndOfDay(date string) (end time.Time, valid bool) {
	start, err := time.Parse(time.DateOnly, date)
	return start.AddDate(0, 0, 1), err == nil
}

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
		t.mark(Malformed, recordErr.Error())
		return
	case t.Record.Account.Name == "":
		t.mark(Malformed, "annotation "+RecordAnnotation+" names no service account")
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
		t.mark(Invalidated,
			"the token is bound to an earlier Secret of this name; this one is a copy, as from a backup")
	}
	if state.Keys.lacks(t.Record.KeyID) {
		t.mark(Invalidated, KeyGoneReason)
	}
	if t.Expires.IsZero() {
		if state.Now.Sub(t.Created) > abandonedAfter {
			t.mark(Expired, "its creation was never finished")
		}
		t.mark(Pending, "no token has been issued for it yet")
	}
	// A record with no UID is judged by times. The leeway allows for API servers whose clocks differ.
	if t.Record.SecretUID == "" && t.Record.TTLSeconds > 0 && t.Expires.Sub(t.Created) < t.Record.TTL()-BoundLeeway {
		t.note("its Secret is younger than the token; if that was restored from a backup, the token no longer works")
	}
	if secret.DeletionTimestamp == nil {
		return
	}
	if end := secret.DeletionTimestamp.Add(BoundLeeway); state.Now.After(end) {
		t.checkDeletion(secret)
	} else {
		t.note("its Secret is being deleted; the server accepts it until " + FormatTime(end))
	}
}

// IsRestored reports whether a bound token's Secret was created again after the token was issued.
func (t *Token) IsRestored() bool { return t.Record.SecretUID != "" && t.Record.SecretUID != t.UID }
