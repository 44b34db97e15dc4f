package token

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kubectl-ops/kubectl-ops/test/disguise"
)

func findings(t testing.TB, input io.Reader) Findings {
	t.Helper()
	s := NewSearch()
	s.ReadStdin(input)
	found, err := s.Findings, s.Err
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func search(t *testing.T, text string) (found []string) {
	t.Helper()
	for _, match := range findings(t, strings.NewReader(text)).Matches {
		found = append(found, match.Value.Reveal())
	}
	return found
}

// realJWT has the header and the signature's length of an API server's token.
func realJWT(t testing.TB, seed uint64) string {
	noise := make([]byte, 256+32)
	_, _ = mathrand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(noise)
	text := base64.RawURLEncoding.EncodeToString
	header := `{"alg":"RS256","kid":"` + text(noise[:32]) + `"}`
	return text([]byte(header)) + "." + strings.Split(requestJWT(t, "secret"), ".")[1] + "." + text(noise[32:])
}

// The promise is "found or could not read". All but the layer that no reader knows is in fact read.
func TestDisguisedTokenIsNeverCalledClean(t *testing.T) {
	for seed := range uint64(2000) {
		value := []string{sampleBootstrap, realJWT(t, seed)}[seed%2]
		data, layers := disguise.Random(seed, value)
		found := findings(t, bytes.NewReader(data))
		exact := len(found.Matches) == 1 && found.Matches[0].Value.Reveal() == value
		if !exact && (len(found.Unread) == 0 || !slices.Contains(layers, "xz")) {
			t.Errorf("seed %d, %q: %d matches, unread %v", seed, layers, len(found.Matches), found.Unread)
		}
	}
}

func TestDisguisedCleanLogIsClean(t *testing.T) {
	for seed := range uint64(300) {
		data, layers := disguise.Random(seed, "nothing")
		found := findings(t, bytes.NewReader(data))
		if len(found.Matches)+len(found.Unread) > 0 && !slices.Contains(layers, "xz") {
			t.Errorf("seed %d, %q: %d matches, unread %v", seed, layers, len(found.Matches), found.Unread)
		}
	}
}

func TestOddInputIsFoundOrUnread(t *testing.T) {
	log := "TOKEN=" + sampleBootstrap + "\n"
	zipped, clean := disguise.In(log, "zip"), disguise.In("ok", "zip")
	packed := disguise.In(strings.Repeat("compiling\n", 99)+log, "gzip")
	for name, text := range map[string]string{
		"a gzip that is cut off":   packed[:len(packed)/2],
		"the same in base64":       encode(packed[:len(packed)/2]),
		"a gzip after a log":       "a log\n" + packed,
		"a gzip after UTF-16":      disguise.In("a log\n", "UTF-16") + packed,
		"UTF-8 after UTF-16":       disguise.In("a log\n", "UTF-16") + log,
		"a log after a gzip":       disguise.In("ok", "gzip") + log,
		"a log after a tar":        disguise.In("ok", "tar") + log,
		"a log after a zip":        clean + log,
		"two gzips":                disguise.In("ok", "gzip") + packed,
		"two zips":                 zipped + clean,
		"a zip that is cut off":    zipped[:len(zipped)-30],
		"a process's environment":  "A=1\x00TOKEN=" + sampleBootstrap + "\x00B=2\x00",
		"too many layers":          disguise.In(log, slices.Repeat([]string{"gzip"}, MaxDepth+1)...),
		"too many encodings":       disguise.In(log, slices.Repeat([]string{"base64"}, MaxDepth+1)...),
		"base64 among other lines": wrap(encode(realJWT(t, 1)), 76, "\nanother pod's line\nand one more\n"),
	} {
		if found := findings(t, strings.NewReader(text)); len(found.Matches)+len(found.Unread) == 0 {
			t.Errorf("%s passes for clean", name)
		}
	}
}

func TestUntidyTextIsStillRead(t *testing.T) {
	for _, text := range []string{
		"ok\n", "caf\xe9 in Latin-1\n^A is \x01\n", "a\x00\x00b\b\r\x1b[K", disguise.In("✓ Привет, café", "UTF-16"),
		disguise.In("ok", slices.Repeat([]string{"gzip"}, MaxDepth)...), "-----BEGIN PRIVATE KEY-----\nREDACTED\n",
	} {
		if found := findings(t, strings.NewReader(text)); len(found.Matches)+len(found.Unread) > 0 {
			t.Errorf("%q: %v", text, found)
		}
	}
}

func TestRepeatedStartOfAJWTIsOneHitForEachStretch(t *testing.T) {
	text := bytes.Repeat([]byte("eyJhbGciOi"), 10_000)
	if hits := NewSearch().scan(text, layer{}); len(hits) > 2*len(text)/maxJWTHeader {
		t.Errorf("%d hits", len(hits))
	}
}

func TestLimitCountsTheUnpackedBytesOfAllInputs(t *testing.T) {
	s := NewSearch()
	s.textBytes = 1000
	half := disguise.In(strings.Repeat("a", 500), "gzip")
	for n, over := range []bool{false, false, true} {
		s.ReadStdin(strings.NewReader(half))
		if err := s.Err; (err != nil) != over {
			t.Errorf("input %d: %v", n, err)
		}
	}
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func wrap(text string, width int, lineBreak string) string {
	return string(bytes.Join(slices.Collect(slices.Chunk([]byte(text), width)), []byte(lineBreak)))
}

func TestSearchFindsATokenHoweverATextHoldsIt(t *testing.T) {
	for _, value := range []string{sampleBootstrap, realJWT(t, 1), legacyJWT(t, "s", "u1")} {
		texts := map[string]string{
			"a log":             "12:00 + TOKEN=" + value + "\n12:01 done\n",
			"a sentence":        "It is " + value + ". Keep it safe.",
			"words after it":    value + "\nsome more words\n",
			"JSON":              `{"a": 1, "token":"` + value + `"}`,
			"an escaped line":   `{"log": "token:\n` + value + `\n"}`,
			"an escaped =":      `{"log": "--token\u003d` + value + `"}`,
			"a URL":             "GET /?auth=Bearer%20" + value + "&x=1",
			"colour":            "token: \x1b[1;32m" + value + "\x1b[0m",
			"a shell default":   "use ${TOKEN:-" + value + "}",
			"a Secret":          "data:\n  token: " + encode(value) + "\nkind: Secret\n",
			"shifted base64":    `see "x\n` + encode(value) + `"`,
			"wrapped base64":    "config:\r\n  " + wrap(encode("users:\n- user:\n    token: "+value+"\n"+strings.Repeat("# more\n", 20)), 76, "\r\n  ") + "\r\nnext: 1",
			"a hex dump":        hex.Dump([]byte("\x12\x05token " + value + "\x1a")),
			"a pull Secret":     "data: " + encode(`{"auths":{"r":{"auth":"`+encode("ci:"+value)+`"}}}`),
			"the window's edge": strings.Repeat(".", windowSize-10) + " " + value + " end",
			"the overlap":       strings.Repeat(".", windowSize-windowOverlap-10) + " " + value + " " + strings.Repeat(".", windowSize),
		}
		if value != sampleBootstrap {
			texts["printed by Go"] = fmt.Sprint(map[string][]byte{"token": []byte(value)})
		}
		texts["base64 in an unquoted variable"] = "+ echo " + wrap(encode(strings.Repeat("# more\n", 23)+value), 76, " ")
		for indent := range 80 {
			texts[fmt.Sprint("wrapped by a terminal, from column ", indent)] =
				wrap(strings.Repeat(" ", indent)+value, 80, "\n") + "\nnext line\n"
		}
		for name, text := range texts {
			if found := search(t, text); !slices.Equal(found, []string{value}) {
				t.Errorf("%s, with %.10s...: found %q", name, value, found)
			}
		}
	}
}

func TestSearchJoinsTheHalvesInABootstrapSecret(t *testing.T) {
	for _, text := range []string{
		"stringData:\n  token-id: abcdef\n  token-secret: \"0123456789abcdef\"\n",
		`{"data": {"token-secret": "` + encode("0123456789abcdef") + `", "token-id": "` + encode("abcdef") + `"}}`,
	} {
		if found := search(t, text); !slices.Equal(found, []string{sampleBootstrap}) {
			t.Errorf("%s: found %q", text, found)
		}
	}
}

func TestSearchLeavesWhatOnlyLooksLikeAToken(t *testing.T) {
	text := "event kube-system.17a3f2b4c5d6e7f8, x" + sampleBootstrap + ", " + sampleBootstrap + "0, " + encode(`{"some": "JSON in base64, of some length"}`) + ".txt"
	if found := search(t, text); found != nil {
		t.Errorf("found %q", found)
	}
}

func TestSearchSaysWhereEachTokenStands(t *testing.T) {
	jwt, filler := requestJWT(t, "secret"), strings.Repeat("filler\n", 400_000)
	matches := findings(t, iotest.HalfReader(strings.NewReader("a "+jwt+"\n"+filler+"  "+sampleBootstrap+" "+jwt+"\ncut: "+jwt[:70]+"..."))).Matches
	var got []string
	for _, match := range matches {
		got = append(got, fmt.Sprint(match.Type, match.Locations))
	}
	want := []string{"bound[line 1, column 3 line 400002, column 27]", "bootstrap[line 400002, column 3]", "unreadable[line 400003, column 6]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTokenAloneHasNoLocation(t *testing.T) {
	for _, value := range []string{sampleBootstrap, requestJWT(t, "secret")} {
		for form, text := range wrappedForms(t, value) {
			if matches := findings(t, strings.NewReader(text)).Matches; len(matches) != 1 || matches[0].Locations != nil || matches[0].Value.Reveal() != value {
				t.Errorf("%s: got %v", form, matches)
			}
		}
	}
}

// FuzzSearch checks that no input before a token hides it, and that no message quotes one.
func FuzzSearch(f *testing.F) {
	f.Add("a " + sampleBootstrap + " " + encode(requestJWT(f, "pod")) + " token-id: token-secret eyJ.")
	for seed := range uint64(60) {
		if data, _ := disguise.Random(seed, realJWT(f, seed)); len(data) < 6000 {
			f.Add(string(data))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, input := range []string{text, text + "\n\n and " + sampleBootstrap + " "} {
			s := NewSearch()
			s.textBytes = 1 << 20
			s.ReadStdin(strings.NewReader(input))
			found, err := s.Findings, s.Err
			if strings.Contains(fmt.Sprint(found.Unread, found.Matches), sampleBootstrap) {
				t.Errorf("the token is quoted: %v", found)
			}
			isSample := func(m Match) bool { return m.Value.Reveal() == sampleBootstrap }
			if input != text && err == nil && len(found.Unread) == 0 && !slices.ContainsFunc(found.Matches, isSample) {
				t.Errorf("found only %v", found.Matches)
			}
		}
	})
}

func TestSignatureTellsADamagedTokenFromAnotherClusters(t *testing.T) {
	signWithNewKey := func(id string) (string, KeySet) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		unsigned := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{"exp": 1})
		unsigned.Header["kid"] = id
		text, err := unsigned.SignedString(key)
		if err != nil {
			t.Fatal(err)
		}
		return text, KeySet{{Key: key.Public(), KeyID: id}}
	}
	ours, keys := signWithNewKey("ours")
	theirs, _ := signWithNewKey("theirs")
	for text, want := range map[string]Signature{ours: SignatureValid, ours[:len(ours)-2]: SignatureInvalid, ours[:len(ours)-5]: SignatureInvalid, theirs: SignatureOfOtherKey} {
		if got := keys.Check(NewValue(text)); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}
