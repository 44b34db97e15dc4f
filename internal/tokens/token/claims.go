package token

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/golang-jwt/jwt/v5"
	jose "gopkg.in/go-jose/go-jose.v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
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

// KeySet holds the public keys with which a cluster signs tokens. The zero value has none.
type KeySet struct{ set jose.JSONWebKeySet }

// ParseKeySet reads what the API server serves at /openid/v1/jwks. Anything else gives no keys.
func ParseKeySet(document []byte) (keys KeySet) {
	if json.Unmarshal(document, &keys.set) != nil {
		return KeySet{}
	}
	return keys
}

// Signature is the result of checking a JWT's signature.
type Signature int

// The results of KeySet.Check.
const (
	// SignatureUnchecked means that the set has no keys.
	SignatureUnchecked Signature = iota
	SignatureValid
	// SignatureInvalid means that the JWT names a key of the set, which did not sign it.
	SignatureInvalid
	// SignatureOfOtherKey means that no key of the set signed the JWT, or is named by it.
	SignatureOfOtherKey
)

// Check checks the signature of a JWT, and none of its claims.
func (k KeySet) Check(value Value) Signature {
	if len(k.set.Keys) == 0 {
		return SignatureUnchecked
	}
	// Old tokens name no key, so each is tried.
	var keys jwt.VerificationKeySet
	for _, key := range k.set.Keys {
		keys.Keys = append(keys.Keys, key.Key)
	}
	anyKey := func(*jwt.Token) (any, error) { return keys, nil }
	parsed, err := jwt.Parse(value.Reveal(), anyKey, jwt.WithoutClaimsValidation(), jwt.WithStrictDecoding())
	switch {
	case err == nil:
		return SignatureValid
	case parsed != nil && slices.ContainsFunc(k.set.Keys, func(key jose.JSONWebKey) bool {
		return parsed.Header["kid"] == key.KeyID
	}):
		return SignatureInvalid
	default:
		return SignatureOfOtherKey
	}
}

// KeyGoneReason is the reason of a token that is Invalidated by its key.
const KeyGoneReason = "it was signed with a key that the cluster no longer has"

// lacks reports whether the keys are known, and none has the ID.
func (k KeySet) lacks(id string) bool {
	return id != "" && len(k.set.Keys) > 0 && len(k.set.Key(id)) == 0
}
