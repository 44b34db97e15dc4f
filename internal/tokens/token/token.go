// Package token is the model of a token: its types, its status, and how it is parsed from a
// Secret or from text. It makes no requests.
package token

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
)

// Type is a kind of token. People also paste tokens that have no Secret, so a text can have more
// types than a Secret.
type Type string

// The kinds of token.
const (
	// Bootstrap is kubeadm's join token.
	Bootstrap Type = "bootstrap"
	// Legacy is a service account token that the token controller writes into a Secret.
	Legacy Type = "legacy"
	// Bound comes from TokenRequest, is never stored, and lives as long as a Secret, pod or node.
	Bound Type = "bound"

	// Unbound comes from TokenRequest and is tied to its account alone, as is the output of a
	// plain `kubectl create token`.
	Unbound Type = "unbound"
	// Foreign is a JWT that Kubernetes did not issue, such as an OIDC token.
	Foreign Type = "foreign"
	// Unreadable has the header of a JWT, and a rest that is damaged or missing.
	Unreadable Type = "unreadable"
	// PrivateKey is no token, but may be the key of a client certificate.
	PrivateKey Type = "private-key"
)

// Types returns every Type that a Secret can have.
func Types() []Type { return []Type{Bootstrap, Legacy, Bound} }

// SecretType returns the type of the Secrets that hold tokens of this type.
func (t Type) SecretType() corev1.SecretType {
	switch t {
	case Bootstrap:
		return bootstrapapi.SecretTypeBootstrapToken
	case Legacy:
		return corev1.SecretTypeServiceAccountToken
	default:
		return boundSecretType
	}
}

// Status says whether the API server should accept a token, going by the objects that it depends on.
type Status string

// The statuses of a token.
const (
	// Valid means that no object that could be read makes the token unusable.
	Valid Status = "Valid"
	// Pending means that the token has not been issued yet.
	Pending Status = "Pending"
	// Expired means that its lifetime is over.
	Expired Status = "Expired"
	// Orphaned means that its service account is gone or was recreated.
	Orphaned Status = "Orphaned"
	// Invalidated means that the server was told to reject it, or no longer has its key.
	Invalidated Status = "Invalidated"
	// Malformed means that its Secret does not describe a usable token.
	Malformed Status = "Malformed"

	// Revoked means that the object which a token's text names is gone. No Secret has this status.
	Revoked Status = "Revoked"
	// Unknown means that the cluster was not asked about a token's text, or could not tell.
	Unknown Status = "Unknown"
)

// Statuses returns every Status that a Secret can have.
func Statuses() []Status { return []Status{Valid, Pending, Expired, Orphaned, Invalidated, Malformed} }

// Account identifies a service account in a token's namespace.
type Account struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

// Summary is the part of a Token that is printed as JSON. It holds no secret, and its fields are for ever.
type Summary struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Type      Type   `json:"type"`
	// Subject is the user name that the token authenticates as.
	Subject string `json:"subject"`
	Status  Status `json:"status"`
	// Reason explains any Status but Valid, and anything odd about a Valid token.
	Reason  string    `json:"reason"`
	Created time.Time `json:"created"`
	// ID is the public half of a bootstrap token.
	ID     string `json:"id,omitempty"`
	Series string `json:"series,omitempty"`
	// Expires is zero for a token that never expires.
	Expires time.Time `json:"expires,omitzero"`
	// LastUsed is a date in UTC. The server records it for legacy tokens only.
	LastUsed string `json:"lastUsed,omitempty"`
	// NeverUsed is set if the server has recorded use for all of the token's life, and saw none.
	NeverUsed   bool   `json:"neverUsed,omitempty"`
	Description string `json:"description,omitempty"`
	// Usages and Groups belong to bootstrap tokens, Audiences to bound ones.
	Usages    []Usage  `json:"usages,omitempty"`
	Groups    []string `json:"groups,omitempty"`
	Audiences []string `json:"audiences,omitempty"`
}

// Token is what a Secret says about the token it stands for.
type Token struct {
	Summary
	// Account belongs to legacy and bound tokens.
	Account Account

	// Value is empty unless the Secret holds a token of its own.
	Value Value
	// Copies holds the tokens that were put into a legacy Secret from elsewhere.
	Copies []Match
	// trimmedValue is a bootstrap token without the spaces that may make its Secret Malformed.
	trimmedValue Value

	// Manager is the label, annotation or owner which shows that a tool would create the Secret again.
	Manager string

	// The rest is copied from the Secret's metadata.
	UID             types.UID
	Record          Record
	Labels          map[string]string
	Finalizers      []string
	ResourceVersion string
}

// mark sets the status of a token that is still Valid, so the most basic check must run first.
func (t *Token) mark(status Status, reason string) {
	if t.Status == Valid {
		t.Status, t.Reason = status, reason
	}
}

// note gives a token that is still Valid a reason, for something odd about it.
func (t *Token) note(reason string) { t.mark(Valid, reason) }

// CompareNames orders tokens by namespace and name.
func CompareNames(a, b *Token) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// CompareAge puts the oldest token of a series first. Creation times have only whole
// seconds, so they cannot order two quick rotations.
func CompareAge(a, b *Token) int {
	return cmp.Or(cmp.Compare(a.Record.Generation, b.Record.Generation), a.Created.Compare(b.Created),
		CompareNames(a, b))
}

// AccountSubject returns the user name of a service account.
func AccountSubject(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// FormatTime returns a time in UTC, in RFC 3339.
func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Current returns the newest token that works, or else the newest.
func Current(oldestFirst []*Token) *Token {
	for _, t := range slices.Backward(oldestFirst) {
		if t.Status == Valid {
			return t
		}
	}
	return oldestFirst[len(oldestFirst)-1]
}

// Origin returns the UID of the first token in the chain of rotations that led to t.
func (t *Token) Origin() string { return cmp.Or(t.Labels[OriginLabel], string(t.UID)) }

// InChain reports whether the token's rotations began with no series, and so are known by their Origin.
func (t *Token) InChain() bool { return t.Series == "" || t.Labels[OriginLabel] != "" }

// Where names the token's Secret and its namespace, for a message.
func (t *Token) Where() string { return "secret/" + t.Name + " in namespace " + t.Namespace }

// ExpiresBy reports whether the token has expired at that time.
func (t *Token) ExpiresBy(when time.Time) bool { return !t.Expires.IsZero() && !t.Expires.After(when) }

// IsOpaque reports whether the Secret may back a working token that it says nothing about, as
// when a later release wrote its record.
func (t *Token) IsOpaque() bool { return t.Type == Bound && t.Status == Malformed }

// SubjectGroups returns the groups that the API server puts the token's subject in.
func (t *Token) SubjectGroups() []string {
	if t.Type == Bootstrap {
		return append([]string{"system:authenticated", bootstrapapi.BootstrapDefaultGroup}, t.Groups...)
	}
	return []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + t.Namespace}
}
