package token

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"
)

func wrappedForms(t testing.TB, token string) map[string]string {
	t.Helper()
	encoded := base64.StdEncoding.EncodeToString([]byte(token))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"clean":             token,
		"spaces":            " \t" + token + "  \n\n",
		"CRLF":              token + "\r\n",
		"byte-order mark":   "\ufeff" + token,
		"UTF-16":            utf16,
		"double quotes":     `"` + token + `"`,
		"single quotes":     "'" + token + "'\n",
		"curly quotes":      "“" + token + "”",
		"backticks":         "`" + token + "`",
		"zero-width space":  token + "\u200b\u00a0",
		"Bearer":            "Bearer " + token,
		"quoted header":     `"Authorization: bearer ` + token + `"`,
		"wrapped":           token[:16] + "\r\n  " + token[16:],
		"base64":            encoded,
		"base64, unpadded":  strings.TrimRight(encoded, "="),
		"base64, wrapped":   encoded[:16] + "\n" + encoded[16:] + "\n",
		"base64 of an echo": base64.StdEncoding.EncodeToString([]byte(token + "\n")),
		"everything":        "\ufeff 'Bearer " + encoded + "'\r\n",
	}
}

func TestClaimsNameWhatRevokesTheToken(t *testing.T) {
	for _, c := range []struct {
		text string
		kind Type
		to   ObjectRef
	}{
		{sampleBootstrap, Bootstrap, ObjectRef{SecretKind, "bootstrap-token-abcdef", ""}},
		{legacyJWT(t, "old", "u1"), Legacy, ObjectRef{SecretKind, "old", ""}},
		{requestJWT(t, "secret"), Bound, ObjectRef{SecretKind, "a-secret", "uid-secret"}},
		{requestJWT(t, "pod", "node"), Bound, ObjectRef{PodKind, "a-pod", "uid-pod"}},
		{requestJWT(t, "node"), Bound, ObjectRef{NodeKind, "a-node", "uid-node"}},
		{requestJWT(t), Unbound, ObjectRef{}},
		{sign(t, jwt.MapClaims{"iss": "https://login.example"}), Foreign, ObjectRef{}},
	} {
		claims := Parse(c.text)
		if claims.Type != c.kind || claims.BoundTo != c.to {
			t.Errorf("got %s bound to %v, want %s bound to %v", claims.Type, claims.BoundTo, c.kind, c.to)
		}
	}
}

func TestNameErrorsNeverEchoAToken(t *testing.T) {
	for _, token := range []string{sampleBootstrap, requestJWT(t)} {
		for form, text := range wrappedForms(t, token) {
			_, nameErr := ParseName(text)
			_, accountErr := ParseAccountName(text)
			for _, err := range []error{nameErr, accountErr} {
				if err == nil || strings.Contains(err.Error(), token[len(token)-12:]) {
					t.Errorf("%s: %v", form, err)
				}
			}
		}
	}
}
