// Package tokens lists, waits for, creates, rotates and revokes the three kinds of
// Kubernetes token that have a Secret behind them.
package tokens

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
)

// Type is a kind of token.
type Type string

// The kinds of token.
const (
	// Bootstrap is kubeadm's join token.
	Bootstrap Type = "bootstrap"
	// Legacy is a service account token that the token controller writes into a Secret.
	Legacy Type = "legacy"
	// Bound is a TokenRequest token tied to an empty Secret, and never stored.
	Bound Type = "bound"
)

// Types returns every Type.
func Types() []Type { return []Type{Bootstrap, Legacy, Bound} }

func (t Type) secretType() corev1.SecretType {
	switch t {
	case Bootstrap:
		return bootstrapapi.SecretTypeBootstrapToken
	case Legacy:
		return corev1.SecretTypeServiceAccountToken
	default:
		return boundSecretType
	}
}

// Status says whether the API server should accept a token, judged without trying it.
type Status string

// The statuses of a token.
const (
	// Valid means that nothing readable disqualifies the token.
	Valid Status = "Valid"
	// Pending means that the token has not been issued yet.
	Pending Status = "Pending"
	// Expired means that its lifetime is over.
	Expired Status = "Expired"
	// Orphaned means that its service account is gone or was recreated.
	Orphaned Status = "Orphaned"
	// Invalidated means that the server was told to reject it.
	Invalidated Status = "Invalidated"
	// Malformed means that its Secret does not describe a usable token.
	Malformed Status = "Malformed"
)

// Statuses returns every Status.
func Statuses() []Status {
	return []Status{Valid, Pending, Expired, Orphaned, Invalidated, Malformed}
}

// Account identifies a service account in a token's namespace.
type Account struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

// Token is what a Secret says about the token it stands for.
type Token struct {
	Namespace string
	Name      string
	UID       types.UID
	Type      Type
	// Subject is the user name that the token authenticates as.
	Subject string
	Status  Status
	// Reason explains any Status but Valid, and anything odd about a Valid token.
	Reason      string
	Series      string
	Description string

	Created time.Time
	// Expires is zero for a token that never expires.
	Expires time.Time
	// LastUsed is a day in UTC. The server records it for legacy tokens only.
	LastUsed time.Time

	// ID, Usages and Groups belong to bootstrap tokens.
	ID     string
	Usages []Usage
	Groups []string

	// Account belongs to legacy and bound tokens, Audiences to bound ones.
	Account   Account
	Audiences []string

	// Value is empty unless the Secret holds a token of its own.
	Value Value

	record          record
	labels          map[string]string
	finalizers      []string
	resourceVersion string
}

// disqualify keeps the first cause found, so checks run from the most fundamental one down.
func (t *Token) disqualify(status Status, reason string) {
	if t.Status == Valid {
		t.Status, t.Reason = status, reason
	}
}

func byName(a, b *Token) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// byAge puts the oldest token of a series first. Creation times have only whole
// seconds, so they cannot order two quick rotations.
func byAge(a, b *Token) int {
	return cmp.Or(cmp.Compare(a.record.Generation, b.record.Generation), a.Created.Compare(b.Created), byName(a, b))
}

func accountSubject(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
