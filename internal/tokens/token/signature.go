package token

import (
	"encoding/json"
	"slices"

	"github.com/golang-jwt/jwt/v5"
	jose "gopkg.in/go-jose/go-jose.v2"
)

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
	parsed, err := jwt.Parse(value.Reveal(), func(*jwt.Token) (any, error) { return keys, nil }, jwt.WithoutClaimsValidation(), jwt.WithStrictDecoding())
	switch {
	case err == nil:
		return SignatureValid
	case parsed != nil && slices.ContainsFunc(k.set.Keys, func(key jose.JSONWebKey) bool { return parsed.Header["kid"] == key.KeyID }):
		return SignatureInvalid
	default:
		return SignatureOfOtherKey
	}
}

const keyGoneReason = "it was signed with a key that the cluster no longer has"

// lacks reports whether the keys are known, and none has the ID.
func (k KeySet) lacks(id string) bool {
	return id != "" && len(k.set.Keys) > 0 && len(k.set.Key(id)) == 0
}
