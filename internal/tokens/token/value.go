package token

import (
	"crypto/subtle"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// Redacted is printed in place of a secret.
const Redacted = "[redacted]"

// Redact hides what looks like a token in a message that quotes the command line or a file's name.
func Redact(message string) string {
	// A JWT or its base64, even a damaged one, or the secret half of a bootstrap token.
	plain := regexp.MustCompile(`(?:eyJ|ZXlK)[\w.+/=-]{16,}|([a-z0-9]{6}\.)[a-z0-9]{16}\b`)
	encoded := regexp.MustCompile(`[A-Za-z0-9+/]{31,}=*`)
	return encoded.ReplaceAllStringFunc(plain.ReplaceAllString(message, "${1}"+Redacted), func(word string) string {
		if rejectToken(word) != nil {
			return Redacted
		}
		return word
	})
}

// Value is a secret. However it is formatted, logged or marshalled, it shows as
// "[redacted]"; only Reveal gives it away.
type Value struct {
	// A pointer, because fmt prints an unexported field without calling its methods.
	text *string
}

// NewValue wraps a secret.
func NewValue(text string) Value { return Value{text: &text} }

// Reveal returns the secret itself.
func (v Value) Reveal() string {
	if v.text == nil {
		return ""
	}
	return *v.text
}

// IsZero reports whether there is no secret.
func (v Value) IsZero() bool { return v.Reveal() == "" }

// Equal compares in constant time.
func (v Value) Equal(other Value) bool {
	return subtle.ConstantTimeCompare([]byte(v.Reveal()), []byte(other.Reveal())) == 1
}

// secretPart returns the signature of a JWT, or the secret half of a bootstrap token.
func (v Value) secretPart() Value { return NewValue(v.Reveal()[strings.LastIndex(v.Reveal(), ".")+1:]) }

// Format implements fmt.Formatter, which covers every verb.
func (Value) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, Redacted) }

// MarshalText covers JSON, YAML and structured logs.
func (Value) MarshalText() ([]byte, error) { return []byte(Redacted), nil }
