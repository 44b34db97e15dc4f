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
	"unicode/utf8"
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
	if s.literal.span(text) == len(text) {
		return text, nil
	}
	plain = make([]byte, 0, len(text))
	for at := 0; at < len(text); {
		if text[at] == 0 {
			// UTF-32 has three in a row; more are padding between two texts.
			nuls := len(text[at:]) - len(bytes.TrimLeft(text[at:], "\x00"))
			if nuls > 4 {
				from, plain = append(from, origin{len(plain), at}), append(plain, ' ')
			}
			at += nuls
			continue
		}
		from = append(from, origin{len(plain), at})
		length := s.literal.span(text[at:])
		if length > 0 {
			plain = append(plain, text[at:at+length]...)
		} else {
			plain, length = appendUnescaped(plain, string(text[at:min(at+32, len(text))]))
		}
		at += length
	}
	return plain, from
}

// appendUnescaped appends the meaning of the escape that a text starts with, and returns its length.
func appendUnescaped(plain []byte, text string) ([]byte, int) {
	switch {
	case strings.HasPrefix(text, "\x1b["):
		return plain, min(len(text)-len(strings.TrimLeft(text[2:], "0123456789;?"))+1, len(text))
	case strings.HasPrefix(text, `\/`):
		return plain, 1
	case strings.HasPrefix(text, `\n"`):
		// This line of a log in JSON ends again after its other fields.
		return append(plain, ' '), 2
	case text[0] == '%' && len(text) > 2:
		if decoded, err := hex.AppendDecode(plain, []byte(text[1:3])); err == nil {
			return decoded, 3
		}
	case text[0] == '\\':
		if r, _, rest, err := strconv.UnquoteChar(text, '"'); err == nil {
			return utf8.AppendRune(plain, r), len(text) - len(rest)
		}
	}
	return append(plain, text[0]), 1
}

// piece is a stretch of the characters that tokens and base64 are made of.
type piece struct{ start, end int }

func (p piece) width() int { return p.end - p.start }

// pieceFrom returns the first piece at or after an offset. It is empty at the end of the text.
func (s *Search) pieceFrom(text []byte, at int) piece {
	for at < len(text) && !s.word[text[at]] {
		at++
	}
	return piece{at, at + s.word.span(text[at:])}
}

// isHex reports whether a word starts with a token's worth of hex. NULs in base64 only look like that.
func (s *Search) isHex(word []byte) bool {
	digits := word[:s.hex.span(word)]
	return len(digits) >= minEncoded && !bytes.Contains(digits, []byte("AAAA"))
}

// words yields each word that is long enough for a token, with the pieces of a wrapped one joined.
// Both values are overwritten by the next.
func (s *Search) words(text []byte) iter.Seq2[[]byte, origins] {
	isHex := func(p piece) bool { return s.isHex(text[p.start:p.end]) }
	return func(yield func([]byte, origins) bool) {
		var word []byte
		var pieces origins
		joins := make([]uint8, len(text))
		for first := s.pieceFrom(text, 0); first.width() > 0; first = s.pieceFrom(text, first.end) {
			if first.width() < minWrapped && text[min(first.end, len(text)-1)] > '\r' || joins[first.start] > 0 {
				continue
			}
			word, pieces = append(word[:0], text[first.start:first.end]...), append(pieces[:0], origin{0, first.start})
			for p := first; byteAt(text, p.end) != '='; {
				p = s.continuation(text, p)
				if p.width() == 0 || joins[p.start] == maxJoins || p.width() > minEncoded && isHex(p) != isHex(first) {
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
		best, bestScore = s.pieceFrom(text, p.end+1), 5
	}
	gap := bytes.IndexByte(text[p.end:min(p.end+reach, len(text))], '\n')
	if gap < 0 || best.width() == p.width() {
		return best
	}
	lookBack := max(p.start-reach, 0)
	line := lookBack + bytes.LastIndexByte(text[lookBack:p.start], '\n') + 1
	nextLine := p.end + gap + 1
	next := text[nextLine:min(nextLine+reach, len(text))]
	next, _, _ = bytes.Cut(next, []byte("\n"))
	indented := nextLine + s.padding.span(next)
	follower := func(p piece) byte { return byteAt(text, p.end+s.padding.span(text[p.end:min(p.end+reach, len(text))])) }
	ending := follower(p)

	for at := nextLine; at < nextLine+len(next); {
		if !s.word[text[at]] {
			at++
			continue
		}
		q := s.pieceFrom(text, at)
		at = q.end
		// Lines that start differently have no prefix.
		leads := ending == '\n' && q.start == indented && text[line] != text[nextLine]
		endsAlike := follower(q) == ending
		if !endsAlike && ending != '\n' || !leads && p.width() < minWrapped && q.width() < minWrapped {
			continue
		}
		score := points(4, leads) + points(4, q.width() >= minEncoded) + points(2, endsAlike) +
			points(2, q.start-nextLine == p.start-line) + points(1, text[q.start-1] == byteAt(text, p.start-1))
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
		printable = (printable + points(1, b != 0)) * points(1, s.printable[b])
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
		return append(hits, hit{err: tooDeepError{}})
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
	if content, err := gzip.NewReader(io.MultiReader(bytes.NewReader(data[at:]), strings.NewReader("          "))); err == nil {
		input = noisyGzip{content}
	}
	var inner Findings
	s.read(&inner, "", input, depth+1)
	for _, match := range inner.Matches {
		hits = append(hits, hit{offset: at, text: match.Claims.Value.Reveal()})
	}
	if len(inner.Unread) > 0 {
		hits = append(hits, hit{offset: at, err: errors.Unwrap(inner.Unread[0])})
	}
	return hits
}
