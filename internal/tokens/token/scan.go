package token

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
)

const (
	idLength     = bootstrapapi.BootstrapTokenIDBytes
	secretLength = bootstrapapi.BootstrapTokenSecretBytes
	// shortestToken is the length of a bootstrap token.
	shortestToken = idLength + 1 + secretLength
	// maxJWT and maxJWTHeader end the reading of text that only starts like a JWT.
	maxJWT       = 32 << 10
	maxJWTHeader = 1 << 10
	// maxEscapes is how often escapes are undone. JSON in JSON in UTF-16, with colours, takes four.
	maxEscapes = 4
	// reach is how far apart the parts of a token may be: two lines, or two fields of a Secret.
	reach = 512

	keyMark = "PRIVATE KEY-----"
)

// hit is text that has the form of a credential, or else packed data that could not be read.
type hit struct {
	offset int
	text   string
	err    error
}

// layer says how deep a text lies in the input.
type layer struct {
	depth, escapes int
	// decoded is set within base64, where lines that were wrongly joined leave a token no clear ends.
	decoded bool
}

// scan returns the hits in a text. It is written out because regular expressions take ten times
// as long over 100 MiB.
func (s *Search) scan(text []byte, in layer) []hit {
	if plain, origins := s.unescape(text); len(plain) < len(text) && in.escapes < maxEscapes {
		in.escapes++
		// What was taken out may have been all that set a bootstrap token apart from the next word.
		return append(origins.locate(s.scan(plain, in)), s.bootstrapTokens(text, nil, in)...)
	}
	hits := slices.Concat(s.bootstrapSecrets(text), s.privateKeys(text), s.byteSlices(text))
	for word, pieces := range s.words(text) {
		found := append(s.jwts(word, pieces), s.bootstrapTokens(word, pieces, in)...)
		hits = append(hits, pieces.locate(append(found, s.decodeWord(word, in)...))...)
	}
	return hits
}

func (s *Search) bootstrapTokens(text []byte, pieces origins, in layer) (hits []hit) {
	for dot := range offsets(text, ".") {
		start, end := dot-idLength, dot+1+secretLength
		if start < 0 || end > len(text) || s.alphanumeric.span(text[dot+1:end]) < secretLength {
			continue
		}
		// A token cannot start within a name: an Event is called something like kube-system.17a3f2b4c5d6e7f8.
		before := bytes.TrimSuffix(bytes.TrimSuffix(text[:start], []byte("-")), []byte("."))
		starts := !s.alphanumeric[byteAt(before, len(before)-1)] || pieces.breaksAt(start)
		ends := !s.alphanumeric[byteAt(text, end)] || pieces.breaksAt(end)
		value := string(text[start:end])
		if (in.decoded || starts && ends) && bootstraputil.IsValidBootstrapToken(value) {
			hits = append(hits, hit{offset: start, text: value})
		}
	}
	return hits
}

// bootstrapSecrets finds the two halves of a token in a Secret's manifest.
func (s *Search) bootstrapSecrets(text []byte) (hits []hit) {
	const idKey, secretKey = bootstrapapi.BootstrapTokenIDKey, bootstrapapi.BootstrapTokenSecretKey
	// A value that is longer than expected is taken for base64.
	field := func(afterKey, length int) string {
		value := bytes.TrimLeft(text[afterKey:min(afterKey+reach, len(text))], `\"':= `)
		value = value[:s.word.span(value)]
		if len(value) > length {
			value, _ = base64.RawStdEncoding.AppendDecode(nil, value)
		}
		return string(bytes.TrimSpace(value))
	}
	previous := 0
	for at := range offsets(text, secretKey) {
		// Keys are usually sorted, so the ID comes first.
		from := max(at-reach, previous)
		id := bytes.LastIndex(text[from:at], []byte(idKey))
		if id < 0 {
			from, id = at, bytes.Index(text[at:min(at+reach, len(text))], []byte(idKey))
		}
		previous = at
		value := field(from+max(id, 0)+len(idKey), idLength) + "." + field(at+len(secretKey), secretLength)
		if id >= 0 && bootstraputil.IsValidBootstrapToken(value) {
			hits = append(hits, hit{offset: at, text: value})
		}
	}
	return hits
}

// privateKeys finds the kinds of PEM key that client-go takes, each known by its first line.
func (s *Search) privateKeys(text []byte) (hits []hit) {
	if !bytes.Contains(text, []byte(keyMark)) {
		return nil
	}
	key := regexp.MustCompile(`-----BEGIN (?:RSA |EC )?` + keyMark + `(?s:.{0,200}?)(M[A-Za-z0-9+/]{47,63})`)
	for _, at := range key.FindAllSubmatchIndex(text, -1) {
		hits = append(hits, hit{offset: at[0], text: keyMark + string(text[at[2]:at[3]])})
	}
	return hits
}

// byteSlices finds a JWT as Go prints a []byte, and so the data of a Secret.
func (s *Search) byteSlices(text []byte) (hits []hit) {
	for at := range offsets(text, "[101 121 74 ") {
		numbers, _, _ := bytes.Cut(text[at+1:min(at+4*maxJWT, len(text))], []byte("]"))
		var word []byte
		for number := range bytes.FieldsSeq(numbers) {
			b, err := strconv.ParseUint(string(number), 10, 8)
			if err != nil {
				break
			}
			word = append(word, byte(b))
		}
		for _, h := range s.jwts(word, nil) {
			hits = append(hits, hit{offset: at, text: h.text})
		}
	}
	return hits
}

func (s *Search) jwts(word []byte, pieces origins) (hits []hit) {
	reported := 0
	for at := range offsets(word, "eyJ") { // `{"` in base64
		encoded, _, ended := bytes.Cut(word[at:min(at+maxJWTHeader, len(word))], []byte("."))
		var header struct{ Alg string }
		if ended {
			decoded, _ := base64.RawURLEncoding.AppendDecode(nil, encoded)
			_ = json.Unmarshal(decoded, &header)
		}
		// So much of `{"alg":...` shows a JWT whose other lines could not be told from the text around them.
		if header.Alg == "" && (at < reported || len(encoded) < 40 || !bytes.HasPrefix(encoded, []byte("eyJhbGciOi"))) {
			continue
		}
		parts := bytes.SplitN(word[at:min(at+maxJWT, len(word))], []byte("."), 4)
		end := at + len(encoded)
		if len(parts) > 2 {
			end += len(parts[1]) + 2
			end += signatureLength(header.Alg, len(parts[2]), func(n int) bool { return pieces.breaksAt(end + n) })
		}
		hits, reported = append(hits, hit{offset: at, text: string(word[at:end])}), end
	}
	return hits
}

// signatureLength says how many of the available characters are a JWT's signature, since other text
// may follow with nothing between. It is a length that the algorithm produces, at best one that ends a line.
func signatureLength(algorithm string, available int, endsLine func(int) bool) int {
	lengths := map[string][]int{"HS256": {43}, "ES256": {86}, "ES384": {128}, "ES512": {176}}[algorithm]
	if strings.HasPrefix(algorithm, "RS") {
		lengths = []int{342, 512, 683, 1366}
	}
	best := available
	for _, length := range lengths {
		if length > available {
			break
		}
		best = length
		if endsLine(length) {
			break
		}
	}
	return best
}

// offsets yields the offset of each occurrence of a word.
func offsets(text []byte, word string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; from += len(word) {
			i := bytes.Index(text[from:], []byte(word))
			from += i
			if i < 0 || !yield(from) {
				return
			}
		}
	}
}

// byteAt takes what lies outside a text for a line break.
func byteAt(text []byte, i int) byte {
	if i < 0 || i >= len(text) {
		return '\n'
	}
	return text[i]
}

// alphabet is a set of bytes.
type alphabet [256]bool

func newAlphabet(members string) (a alphabet) {
	for _, b := range []byte(members) {
		a[b] = true
	}
	return a
}

// span returns how many bytes at the start of a text are in the alphabet.
func (a *alphabet) span(text []byte) int {
	for i, b := range text {
		if !a[b] {
			return i
		}
	}
	return len(text)
}
