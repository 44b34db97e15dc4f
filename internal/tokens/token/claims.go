package token

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	"unicode"
)

// Kind is what a token's own text shows it to be. It is wider than Type, because
// people also paste tokens that have no Secret.
type Kind string

// The kinds of token text.
const (
	BootstrapToken Kind = "bootstrap"
	LegacyToken    Kind = "legacy"
	// BoundToken comes from TokenRequest and lives as long as a Secret, pod or node.
	BoundToken Kind = "bound"
	// UnboundToken comes from TokenRequest and is tied to its account alone, as is
	// the output of a plain `kubectl create token`.
	UnboundToken Kind = "unbound"
	// ForeignToken is a JWT that Kubernetes did not issue, such as an OIDC token.
	ForeignToken Kind = "foreign"
	// UnreadableToken has the header of a JWT, and a rest that is damaged or missing.
	UnreadableToken Kind = "unreadable"
	// PrivateKey is no token, but may be the key of a client certificate.
	PrivateKey Kind = "private-key"
)

// BoundObject is the object whose deletion revokes a token.
type BoundObject struct {
	Kind ObjectKind `json:"kind"`
	Name string     `json:"name"`
	// UID is empty where the server matches the token by value instead.
	UID types.UID `json:"uid,omitempty"`
}

// Claims is what a token says about itself. No signature is checked.
type Claims struct {
	Kind      Kind
	Subject   string
	Issuer    string
	Audiences []string
	// KeyID names the key that signed a JWT. Old tokens have none.
	KeyID   string
	Issued  time.Time
	Expires time.Time
	// ID is the public half of a bootstrap token.
	ID        string
	Namespace string
	Account   Account
	BoundTo   BoundObject
	Value     Value
}

type jwtClaims struct {
	jwt.RegisteredClaims

	LegacyNamespace  string    `json:"kubernetes.io/serviceaccount/namespace"`
	LegacySecret     string    `json:"kubernetes.io/serviceaccount/secret.name"`
	LegacyAccount    string    `json:"kubernetes.io/serviceaccount/service-account.name"`
	LegacyAccountUID types.UID `json:"kubernetes.io/serviceaccount/service-account.uid"`

	Request struct {
		Namespace string      `json:"namespace"`
		Account   Account     `json:"serviceaccount"`
		Secret    BoundObject `json:"secret"`
		Pod       BoundObject `json:"pod"`
		Node      BoundObject `json:"node"`
	} `json:"kubernetes.io"`
}

// Parse reads the claims of a token that has nothing around it. It does not check the signature.
func Parse(text string) Claims {
	if strings.HasPrefix(text, keyMark) {
		return Claims{Kind: PrivateKey, Value: NewValue(text)}
	}
	if !bootstraputil.IsValidBootstrapToken(text) {
		return parseJWT(text)
	}
	id, _, _ := strings.Cut(text, ".")
	return Claims{
		Kind:      BootstrapToken,
		Subject:   bootstrapapi.BootstrapUserPrefix + id,
		ID:        id,
		Namespace: metav1.NamespaceSystem,
		BoundTo:   BoundObject{Kind: SecretKind, Name: bootstraputil.BootstrapTokenSecretName(id)},
		Value:     NewValue(text),
	}
}

func parseJWT(text string) Claims {
	var raw jwtClaims
	parsed, _, err := jwt.NewParser().ParseUnverified(text, &raw)
	// An unknown algorithm is no obstacle to reading claims. The library skips the spaces and
	// newlines that the server rejects.
	if err != nil && !errors.Is(err, jwt.ErrTokenUnverifiable) || strings.ContainsFunc(text, unicode.IsSpace) {
		return Claims{Kind: UnreadableToken, Value: NewValue(text)}
	}
	claims := Claims{
		Kind: ForeignToken, Subject: raw.Subject, Issuer: raw.Issuer, Audiences: raw.Audience, Value: NewValue(text),
	}
	claims.KeyID, _ = parsed.Header["kid"].(string)
	if raw.IssuedAt != nil {
		claims.Issued = raw.IssuedAt.Time
	}
	if raw.ExpiresAt != nil {
		claims.Expires = raw.ExpiresAt.Time
	}

	// Anyone can write a JWT, and these names go into commands that we suggest.
	switch request := raw.Request; {
	case ValidNames(raw.LegacyNamespace, raw.LegacySecret, raw.LegacyAccount):
		claims.Kind, claims.Namespace = LegacyToken, raw.LegacyNamespace
		claims.Account = Account{Name: raw.LegacyAccount, UID: raw.LegacyAccountUID}
		claims.BoundTo = BoundObject{Kind: SecretKind, Name: raw.LegacySecret}
	case ValidNames(request.Namespace, request.Account.Name):
		claims.Kind, claims.Namespace, claims.Account = BoundToken, request.Namespace, request.Account
		// A pod's token also names the pod's node, but only for information.
		switch {
		case ValidNames(request.Secret.Name):
			claims.BoundTo = BoundObject{SecretKind, request.Secret.Name, request.Secret.UID}
		case ValidNames(request.Pod.Name):
			claims.BoundTo = BoundObject{PodKind, request.Pod.Name, request.Pod.UID}
		case ValidNames(request.Node.Name):
			claims.BoundTo = BoundObject{NodeKind, request.Node.Name, request.Node.UID}
		default:
			claims.Kind = UnboundToken
		}
	}
	return claims
}

// OtherAudiences returns the audiences besides the API server, whose own is its issuer unless it
// is configured otherwise.
func (c *Claims) OtherAudiences() []string {
	return slices.DeleteFunc(slices.Clone(c.Audiences), func(audience string) bool { return audience == c.Issuer })
}

// Contradictory reports whether the subject is not the service account that the other claims name.
// No API server issues such a token.
func (c *Claims) Contradictory() bool {
	return c.Account.Name != "" && c.Subject != "" && c.Subject != AccountSubject(c.Namespace, c.Account.Name)
}
