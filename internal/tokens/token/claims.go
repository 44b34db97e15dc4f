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

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Claims is what a token says about itself. No signature is checked. Its fields in JSON are for ever.
type Claims struct {
	Type    Type   `json:"type"`
	Subject string `json:"subject"`
	// ID is the public half of a bootstrap token.
	ID        string  `json:"id,omitempty"`
	Namespace string  `json:"namespace,omitempty"`
	Account   Account `json:"serviceAccount,omitzero"`
	// BoundTo is the object whose deletion revokes the token.
	BoundTo   ObjectRef `json:"boundTo,omitzero"`
	Issuer    string    `json:"issuer,omitempty"`
	Audiences []string  `json:"audiences,omitempty"`
	Issued    time.Time `json:"issued,omitzero"`
	Expires   time.Time `json:"expires,omitzero"`
	// KeyID names the key that signed a JWT. Old tokens have none.
	KeyID string `json:"-"`
	Value Value  `json:"-"`
}

type jwtClaims struct {
	jwt.RegisteredClaims

	LegacyNamespace  string    `json:"kubernetes.io/serviceaccount/namespace"`
	LegacySecret     string    `json:"kubernetes.io/serviceaccount/secret.name"`
	LegacyAccount    string    `json:"kubernetes.io/serviceaccount/service-account.name"`
	LegacyAccountUID types.UID `json:"kubernetes.io/serviceaccount/service-account.uid"`

	Request struct {
		Namespace string    `json:"namespace"`
		Account   Account   `json:"serviceaccount"`
		Secret    ObjectRef `json:"secret"`
		Pod       ObjectRef `json:"pod"`
		Node      ObjectRef `json:"node"`
	} `json:"kubernetes.io"`
}

// Parse reads the claims of a token that has nothing around it. It does not check the signature.
func Parse(text string) Claims {
	if strings.HasPrefix(text, keyMark) {
		return Claims{Type: PrivateKey, Value: NewValue(text)}
	}
	if !bootstraputil.IsValidBootstrapToken(text) {
		return parseJWT(text)
	}
	id, _, _ := strings.Cut(text, ".")
	return Claims{
		Type:      Bootstrap,
		Subject:   bootstrapapi.BootstrapUserPrefix + id,
		ID:        id,
		Namespace: metav1.NamespaceSystem,
		BoundTo:   SecretKind.Named(bootstraputil.BootstrapTokenSecretName(id)),
		Value:     NewValue(text),
	}
}

func parseJWT(text string) Claims {
	var raw jwtClaims
	parsed, _, err := jwt.NewParser().ParseUnverified(text, &raw)
	// An unknown algorithm is no obstacle to reading claims. The library skips the spaces and
	// newlines that the server rejects.
	if err != nil && !errors.Is(err, jwt.ErrTokenUnverifiable) || strings.ContainsFunc(text, unicode.IsSpace) {
		return Claims{Type: Unreadable, Value: NewValue(text)}
	}
	claims := Claims{
		Type: Foreign, Subject: raw.Subject, Issuer: raw.Issuer, Audiences: raw.Audience, Value: NewValue(text),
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
		claims.Type, claims.Namespace = Legacy, raw.LegacyNamespace
		claims.Account = Account{Name: raw.LegacyAccount, UID: raw.LegacyAccountUID}
		claims.BoundTo = SecretKind.Named(raw.LegacySecret)
	case ValidNames(request.Namespace, request.Account.Name):
		claims.Type, claims.Namespace, claims.Account = Unbound, request.Namespace, request.Account
		request.Node.Kind, request.Pod.Kind, request.Secret.Kind = NodeKind, PodKind, SecretKind
		// The last one counts: a pod's token also names the pod's node, but only for information.
		for _, object := range []ObjectRef{request.Node, request.Pod, request.Secret} {
			if ValidNames(object.Name) {
				claims.Type, claims.BoundTo = Bound, object
			}
		}
	}
	return claims
}

// OtherAudiences returns the audiences besides the API server, whose own is its issuer unless it
// is configured otherwise.
func (c *Claims) OtherAudiences() []string {
	return lists.Reject(c.Audiences, func(audience string) bool { return audience == c.Issuer })
}

// Contradictory reports whether the subject is not the service account that the other claims name.
// No API server issues such a token.
func (c *Claims) Contradictory() bool {
	return c.Account.Name != "" && c.Subject != "" && c.Subject != AccountSubject(c.Namespace, c.Account.Name)
}

// BelongTo reports whether the claims are those of this very token.
func (c *Claims) BelongTo(t *Token) bool {
	if t.Type == Bound {
		return c.BoundTo == ObjectRef{SecretKind, t.Name, t.UID}
	}
	// The token controller is about to fill an empty Secret with the token that it had before.
	refilled := t.Status == Pending && c.Type == Legacy && c.BoundTo.Name == t.Name && c.Account == t.Account
	return refilled || t.Value.Equal(c.Value) || t.trimmedValue.Equal(c.Value)
}

// Resemble reports whether claims that do not belong to a working token have so much in common
// with it that they may be those of a damaged copy.
func (c *Claims) Resemble(t *Token) bool {
	sameName := c.BoundTo.Name == t.Name && (t.Type == Bootstrap || c.Account.UID == t.Account.UID)
	sameSecret := !t.Value.IsZero() && t.Value.secretPart().Equal(c.Value.secretPart())
	return t.Status == Valid && (sameName || sameSecret || c.BoundTo.UID == t.UID)
}

// KeySet holds the public keys with which a cluster signs tokens.
type KeySet []jose.JSONWebKey

// ParseKeySet reads what the API server serves at /openid/v1/jwks. Anything else gives no keys.
func ParseKeySet(document []byte) KeySet {
	var set jose.JSONWebKeySet
	if json.Unmarshal(document, &set) != nil {
		return nil
	}
	return set.Keys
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
	if len(k) == 0 {
		return SignatureUnchecked
	}
	// Old tokens name no key, so each is tried.
	keys := jwt.VerificationKeySet{Keys: lists.Map(k, func(key jose.JSONWebKey) jwt.VerificationKey { return key.Key })}
	anyKey := func(*jwt.Token) (any, error) { return keys, nil }
	parsed, err := jwt.Parse(value.Reveal(), anyKey, jwt.WithoutClaimsValidation(), jwt.WithStrictDecoding())
	if err == nil {
		return SignatureValid
	}
	if parsed != nil {
		if id, named := parsed.Header["kid"].(string); named && k.has(id) {
			return SignatureInvalid
		}
	}
	return SignatureOfOtherKey
}

// KeyGoneReason is the reason of a token that is Invalidated by its key.
const KeyGoneReason = "it was signed with a key that the cluster no longer has"

func (k KeySet) has(id string) bool {
	return slices.ContainsFunc(k, func(key jose.JSONWebKey) bool { return id == key.KeyID })
}

// lacks reports whether the keys are known, and none has the ID.
func (k KeySet) lacks(id string) bool { return id != "" && len(k) > 0 && !k.has(id) }
