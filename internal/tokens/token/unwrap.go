package token

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// This file undoes what a log does to a token: escapes, colours, wrapped lines, base64 and hex.

const (
	// minWrapped is the shortest piece of a word that is taken to go on in the next line.
	minWrapped = 16
	// minEncoded is the length of a bootstrap token in base64.
	minEncoded = 31
	// maxJoins bounds the work where many words seem to go on in the same piece.
	maxJoins = 3
)

// origins says where each stretch of a derived text was in its source.
type origins []origin

type origin struct{ derived, source int }

func (o origins) find(offset int) (int, bool) {
	return slices.BinarySearchFunc(o, offset, func(at origin, offset int) int { return at.derived - offset })
}

func (o origins) breaksAt(offset int) bool {
	_, found := o.find(offset)
	return found
}

// locate turns the offsets of hits into those in the source.
func (o origins) locate(hits []hit) []hit {
	for i := range hits {
		after, _ := o.find(hits[i].offset + 1)
		hits[i].offset += o[after-1].source - o[after-1].derived
	}
	return hits
}

// unescape undoes the escapes of JSON, Go and URLs, and drops colours. It also drops NULs, which
// makes ASCII of any stretch of UTF-16, however it is aligned.
func (s *Search) unescape(text []byte) (plain []byte, from origins) {
	copied := 0
	for at := s.literal.span(text); at < len(text); at += s.literal.span(text[at:]) {
		meaning, length := readEscape(text[at:])
		if length == 0 {
			at++
			continue
		}
		from = append(from, origin{len(plain), copied})
		plain = append(append(slices.Grow(plain, len(text)-len(plain)), text[copied:at]...), meaning...)
		at += length
		copied = at
	}
	if copied == 0 {
		return text, nil
	}
	return append(plain, text[copied:]...), append(from, origin{len(plain), copied})
}

// readEscape returns the meaning and the length of the escape that a text starts with, if it is one.
func readEscape(text []byte) (meaning string, length int) {
	head := string(text[:min(len(text), 32)])
	switch nuls := len(text) - len(bytes.TrimLeft(text, "\x00")); {
	case nuls > 4: // UTF-32 has three in a row; more are padding between two texts
		return " ", nuls
	case nuls > 0:
		return "", nuls
	case strings.HasPrefix(head, "\x1b["):
		return "", min(len(head)-len(strings.TrimLeft(head[2:], "0123456789;?"))+1, len(head))
	case strings.HasPrefix(head, `\/`):
		return "", 1
	case strings.HasPrefix(head, `\n"`): // this line of a log in JSON ends again after its other fields
		return " ", 2
	case head[0] == '%' && len(head) > 2:
		var decoded [1]byte
		n, _ := hex.Decode(decoded[:], text[1:3])
		return string(decoded[:n]), 3 * n
	}
	r, _, rest, err := strconv.UnquoteChar(head, '"')
	if err != nil || head[0] != '\\' {
		return "", 0
	}
	return string(r), len(head) - len(rest)
}

// piece is a stretch of the characters that tokens and base64 are made of.
type piece struct{ start, end int }

func (p piece) width() int { return p.end - p.start }

// nextPiece returns the first piece at or after an offset. It is empty at the end of the text.
func (s *Search) nextPiece(text []byte, at int) piece {
	for at < len(text) && !s.word[text[at]] {
		at++
	}
	return piece{at, at + s.word.span(text[at:])}
}

// isHex reports whether a word starts with a token's worth of hex. NULs in base64 only look like that.
func (s *Search) isHex(word []byte) bool {
	start := word[:min(minEncoded, len(word))]
	return s.hex.span(start) == minEncoded && !bytes.Contains(start, []byte("AAAA"))
}

// words yields each word that is long enough for a token, with the pieces of a wrapped one joined.
// Both values are overwritten by the next.
func (s *Search) words(text []byte) iter.Seq2[[]byte, origins] {
	isHex := func(p piece) bool { return s.isHex(text[p.start:p.end]) }
	return func(yield func([]byte, origins) bool) {
		var word []byte
		var pieces origins
		joins := make([]uint8, len(text))
		for first := s.nextPiece(text, 0); first.width() > 0; first = s.nextPiece(text, first.end) {
			// A short piece starts a word only at the end of a line, or of a hex dump's text column.
			after := byteAt(text, first.end)
			if first.width() < minWrapped && after != '\n' && after != '\r' && after != '|' || joins[first.start] > 0 {
				continue
			}
			word, pieces = append(word[:0], text[first.start:first.end]...), append(pieces[:0], origin{0, first.start})
			inHex := isHex(first)
			for p := first; byteAt(text, p.end) != '='; {
				p = s.continuation(text, p)
				if p.width() == 0 || joins[p.start] == maxJoins || p.width() > minEncoded && isHex(p) != inHex {
					break
				}
				pieces = append(pieces, origin{len(word), p.start})
				word = append(word, text[p.start:p.end]...)
				if p.width() < minWrapped {
					break
				}
				joins[p.start]++
			}
			if len(word) >= shortestToken && !yield(word, pieces) {
				return
			}
		}
	}
}

// continuation returns the piece in which a word would go on if it were wrapped. A log puts text of
// its own around each line, such as a timestamp, so this is the piece of the next line that stands
// most like this one. A wrong guess only adds noise after the word.
func (s *Search) continuation(text []byte, p piece) (best piece) {
	bestScore := 2
	// An unquoted shell variable has spaces where base64 or PEM broke its lines.
	if (p.width() == 64 || p.width() == 76) && byteAt(text, p.end) == ' ' && s.word[byteAt(text, p.end+1)] {
		best, bestScore = s.nextPiece(text, p.end+1), 6
	}
	// A log in JSON may have kilobytes of metadata around a full line of base64.
	sight := reach + points(4<<10, p.width() >= 60)
	gap := bytes.IndexByte(text[p.end:min(p.end+sight, len(text))], '\n')
	if gap < 0 || best.width() == p.width() {
		return best
	}
	lookBack := max(p.start-sight, 0)
	line := lookBack + bytes.LastIndexByte(text[lookBack:p.start], '\n') + 1
	ahead := text[p.end+gap : min(p.end+gap+sight, len(text))]
	next := bytes.TrimLeft(ahead, "\r\n")
	// An empty line may have a prefix too.
	if prefix, rest, _ := bytes.Cut(next, []byte("\n")); len(prefix) <= p.start-line+minWrapped/2 &&
		bytes.HasSuffix(bytes.TrimRight(prefix, "\r"), []byte(" ")) {
		next = rest
	}
	nextLine := p.end + gap + len(ahead) - len(next)
	next, _, _ = bytes.Cut(next, []byte("\n"))
	label := text[max(p.start-6, line):p.start]
	indented := nextLine + s.padding.span(next)
	follower := func(p piece) byte {
		return byteAt(text, p.end+s.padding.span(text[p.end:min(p.end+reach, len(text))]))
	}
	ending, fullWidth := follower(p), min(max(p.width(), minWrapped), minEncoded)

	// Most often it stands right below.
	below := nextLine + p.start - line
	if below < nextLine+len(next) && !s.word[text[below-1]] && p.width() >= minEncoded {
		if q := s.nextPiece(text, below); q == (piece{below, below + p.width()}) {
			return q
		}
	}
	for at := nextLine; at < nextLine+len(next); {
		if !s.word[text[at]] {
			at++
			continue
		}
		q := s.nextPiece(text, at)
		at = q.end
		// Nearly every line ends in a short piece, so for speed that is tried only on the first and the last.
		if ending == '\n' && p.width() < minWrapped {
			at = max(at, nextLine+bytes.LastIndexByte(next, ' '))
		}
		// Lines that start differently have no prefix.
		leads := ending == '\n' && q.start == indented && text[line] != text[nextLine]
		endsAlike := follower(q) == ending
		if ending != '\n' && !endsAlike || ending == '\n' && !leads && max(p.width(), q.width()) < minWrapped {
			continue
		}
		score := points(4, leads) + points(4, q.width() >= fullWidth) + points(1, q.width() > 2) +
			points(2, endsAlike) + points(2, q.start == below) + points(1, text[q.start-1] == byteAt(text, p.start-1)) +
			points(5, len(label) == 6 && bytes.HasSuffix(text[:q.start], label))
		if score >= bestScore {
			best, bestScore = q, score
		}
	}
	return best
}

func points(n int, earned bool) int {
	if earned {
		return n
	}
	return 0
}

// decodeWord scans what a word means as hex, or as base64 in either alphabet. It overwrites the word.
func (s *Search) decodeWord(word []byte, in layer) (hits []hit) {
	var decoded []byte
	start := 0
	for part := range bytes.SplitSeq(word, []byte(".")) {
		decode, letters, size := hex.AppendDecode, 2, 1
		if !s.isHex(part) {
			decode, letters, size = base64.RawStdEncoding.AppendDecode, 4, 3
			for i, b := range part {
				part[i] = s.standard[b]
			}
		}
		// Letters before the encoded text shift it.
		for shift := 0; shift < letters && len(part)-shift >= minEncoded; shift++ {
			decoded, _ = decode(decoded[:0], part[shift:])
			for _, h := range s.scanDecoded(decoded, in.depth+1) {
				h.offset = start + shift + h.offset*letters/size
				hits = append(hits, h)
			}
		}
		start += len(part) + 1
	}
	return hits
}

// scanDecoded looks into the packed data and the text among decoded bytes. Any other bytes are
// taken for what most are: a hash, a certificate, or a word that was no base64 at all.
func (s *Search) scanDecoded(data []byte, depth int) (hits []hit) {
	printable, hasText, inArchive := 0, false, false
	for at, b := range data {
		printable = (printable + int(min(b, 1))) * points(1, s.printable[b]) // the NULs of UTF-16 do not count
		hasText = hasText || printable >= shortestToken
		if !s.packedStart[b] || inArchive {
			continue
		}
		if format := formatOf(data[at:]); format != plainText {
			hits = append(hits, s.scanPacked(data, at, depth)...)
			inArchive = format == zipFormat
		}
	}
	switch {
	case !hasText || !s.spend(&s.packedBytes, len(data)):
		return hits
	case depth > MaxDepth:
		return append(hits, hit{err: errTooDeep()})
	}
	return append(hits, s.scan(data, layer{depth: depth, decoded: true})...)
}

// scanPacked reports all that is in the packed data at an offset as being at that offset.
func (s *Search) scanPacked(data []byte, at, depth int) (hits []hit) {
	if end := bytes.LastIndex(data, []byte(zipEnd)); end > at && formatOf(data[at:]) == zipFormat {
		data = data[:min(end+zipEndLength, len(data))]
	}
	var input io.Reader = bytes.NewReader(data[at:])
	// With a header's worth of padding, short noise does not look like a stream that was cut off.
	padded := io.MultiReader(bytes.NewReader(data[at:]), strings.NewReader("          "))
	if content, err := gzip.NewReader(padded); err == nil {
		input = readerFunc(func(p []byte) (int, error) {
			n, err := content.Read(p)
			// What follows the stream is the noise of a wrongly joined line.
			if errors.Is(err, gzip.ErrHeader) {
				err = io.EOF
			}
			return n, err
		})
	}
	outer := s.Findings
	defer func() { s.Findings = outer }()
	s.Findings = newFindings()
	s.read("", input, depth+1)
	for _, match := range s.Matches {
		hits = append(hits, hit{offset: at, text: match.Value.Reveal()})
	}
	if len(s.Unread) > 0 {
		hits = append(hits, hit{offset: at, err: errors.Unwrap(s.Unread[0])})
	}
	return hits
}
