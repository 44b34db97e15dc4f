package token

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The limits of a Search.
const (
	// MaxSearchBytes counts the unpacked bytes of all inputs together.
	MaxSearchBytes = 100 << 20
	// MaxDepth counts the archives, compressions and encodings around a text.
	MaxDepth        = 10
	maxSearchTokens = 10_000
	// maxLocations bounds the memory for a token that is on every line of a log.
	maxLocations = 10

	// Text is read in windows, which overlap by more than any token is long. One grows up to
	// maxWindow to end with a whole line, which may be packed data in base64.
	windowSize    = 1 << 20
	windowOverlap = 128 << 10
	maxWindow     = 4 << 20
)

// Location is where a token starts. Line and Column count from 1, and Column counts bytes.
type Location struct {
	// File is empty for standard input. A file in an archive is named like one in a folder.
	File   string `json:"file,omitempty"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
}

func (l Location) String() string {
	return strings.TrimPrefix(fmt.Sprintf("%s, line %d, column %d", l.File, l.Line, l.Column), ", ")
}

// after returns the location that follows a text which starts at l. The NULs of UTF-16 take no column.
func (l Location) after(text []byte) Location {
	if last := bytes.LastIndexByte(text, '\n'); last >= 0 {
		l.Line += bytes.Count(text, []byte("\n"))
		l.Column, text = 1, text[last+1:]
	}
	l.Column += len(text) - bytes.Count(text, []byte{0})
	return l
}

// Match is a credential that was found.
type Match struct {
	Claims
	// Locations holds the first ten. It is empty if standard input was this token and nothing else.
	Locations []Location `json:"locations,omitempty"`
}

// Findings is the result of a Search. Neither its names nor its errors quote a token.
type Findings struct {
	// Matches has each distinct credential, in the order of their first appearance.
	Matches []Match
	// Unread names the inputs that could not be read as text, and so may hold more.
	Unread []error
	index  map[string]int
}

func newFindings() Findings { return Findings{index: map[string]int{}} }

func (f *Findings) add(h hit, at Location) {
	if h.err != nil {
		f.addUnread(at.String(), fmt.Errorf("what is encoded there: %w", h.err))
		return
	}
	i, seen := f.index[h.text]
	if !seen {
		i = len(f.Matches)
		f.index[h.text] = i
		f.Matches = append(f.Matches, Match{Claims: Parse(h.text)})
	}
	match := &f.Matches[i]
	if len(match.Locations) == maxLocations {
		return
	}
	if at.File != "" {
		at.File = Redact(at.File)
	}
	if !slices.Contains(match.Locations, at) {
		match.Locations = append(match.Locations, at)
	}
}

// addUnread notes why an input could not be read, unless err is nil.
func (f *Findings) addUnread(name string, err error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil && len(f.Unread) < maxSearchTokens {
		f.Unread = append(f.Unread, fmt.Errorf("cannot read %s: %w", Redact(cmp.Or(name, "the input")), err))
	}
}

func errTooDeep() error {
	return fmt.Errorf("it is packed or encoded more than %d layers deep", MaxDepth)
}

// Search finds the credentials in files and streams. It is the one reader of a token's text.
type Search struct {
	Findings
	// Err is set once a limit is passed, which ends the search.
	Err error
	// textBytes and packedBytes are what may still be read as text, and of the layers around it.
	// zipBytes is what may still be held in memory.
	textBytes, packedBytes, zipBytes int
	folders                          sets.Set[string]

	alphanumeric, word, hex, padding, literal, printable, packedStart alphabet
	// standard turns the base64 of URLs into the standard one.
	standard [256]byte
}

// NewSearch returns a Search that has read nothing yet.
func NewSearch() *Search {
	const alphanumeric = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	s := &Search{
		Findings:     newFindings(),
		textBytes:    MaxSearchBytes,
		packedBytes:  4 * MaxSearchBytes,
		zipBytes:     MaxSearchBytes,
		folders:      sets.New[string](),
		alphanumeric: newAlphabet(alphanumeric),
		word:         newAlphabet(alphanumeric + "+/-_."),
		hex:          newAlphabet(alphanumeric[:16] + "ABCDEF"),
		padding:      newAlphabet("= \t\r\\"),
		printable:    newAlphabet("\x00\t\n\r\x1b"),
		packedStart:  newAlphabet("\x1fPB\xfd(7\x04"),
	}
	for b := range 256 {
		s.standard[b] = byte(b)
		s.literal[b] = b != 0 && b != '\x1b' && b != '\\' && b != '%'
		s.printable[b] = s.printable[b] || ' ' <= b && b <= '~'
	}
	s.standard['-'], s.standard['_'] = '+', '/'
	return s
}

// Find returns the credentials in a short text, such as an argument.
func Find(text string) []Match {
	s := NewSearch()
	s.read("", strings.NewReader(text), 0)
	return s.Matches
}

// ReadPath reads a file, or all files under a folder. It follows symbolic links.
func (s *Search) ReadPath(path string) { s.addUnread(path, s.readPath(path)) }

func (s *Search) readPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		s.read(path, file, 0)
		return nil
	}
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		target, err = filepath.Abs(target)
	}
	if err != nil || s.folders.Has(target) {
		return err
	}
	s.folders.Insert(target)
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		// Opening a named pipe would wait for a writer.
		if info, err := os.Stat(name); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			s.addUnread(name, errors.New("it is not a regular file"))
		} else if s.Err == nil {
			s.ReadPath(name)
		}
	}
	return err
}

// ReadStdin reads what was piped or pasted. That is often one token, so nothing at all, or one word
// that is nearly a token, is more likely a mistake than a clean text.
func (s *Search) ReadStdin(input io.Reader) {
	buffered := bufio.NewReaderSize(input, 2*maxJWT)
	head, err := buffered.Peek(2 * maxJWT)
	if !errors.Is(err, io.EOF) {
		s.addUnread("", err)
	}
	text := strings.ReplaceAll(string(head), "\x00", "")
	first := len(s.Matches) == 0
	s.read("", buffered, 0)
	switch matches := s.Matches; {
	case err == nil || !first:
	case strings.TrimSpace(text) == "":
		s.addUnread("", errors.New("it is empty; pipe a token or a text to standard input"))
	case len(matches) == 1 && isAlone(matches[0].Value.Reveal(), text):
		matches[0].Locations = nil
	case len(matches) == 0 && regexp.MustCompile(`^\W*(\w{5,7}\.\w{14,18}|eyJ\S*\.\S*)\W*$`).MatchString(text):
		s.addUnread("", errors.New("it is nearly a token, but neither a bootstrap token "+
			"(6 characters, a dot, 16 characters) nor a JWT"))
	}
}

// isAlone reports whether a text is a token or its base64, with at most quotes and "Bearer" around it.
func isAlone(value, text string) bool {
	wrapping := regexp.MustCompile(`(?i)^\W*(authorization:)?\W*bearer\s|\W`)
	forms := []string{value}
	for _, ending := range []string{"", "\n", "\r\n"} {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value+ending)))
	}
	text = wrapping.ReplaceAllString(text, "")
	return slices.ContainsFunc(forms, func(form string) bool { return wrapping.ReplaceAllString(form, "") == text })
}

// spend takes bytes from a budget, and reports whether the search goes on.
func (s *Search) spend(budget *int, n int) bool {
	*budget -= n
	if *budget < 0 {
		s.Err = errors.New("the input is larger than 100 MiB when unpacked; split it, and search each part")
	}
	return s.Err == nil
}

// readText scans a stream window by window. It finds tokens among binary data too, and then fails.
func (s *Search) readText(name string, input *bufio.Reader, depth int) error {
	head, _ := input.Peek(3)
	utf16 := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
	if utf16 {
		_, _ = input.Discard(2)
	} else if string(head) == "\ufeff" {
		_, _ = input.Discard(3)
	}

	var window bytes.Buffer
	var problem error
	start, at := 0, Location{File: name, Line: 1, Column: 1}
	for last := false; !last; {
		kept := window.Len()
		_, err := io.CopyN(&window, input, windowSize)
		for more := err == nil; more; {
			var line []byte
			line, err = input.ReadSlice('\n')
			window.Write(line)
			more = errors.Is(err, bufio.ErrBufferFull) && window.Len() < maxWindow
		}
		text := window.Bytes()
		last = err != nil && !errors.Is(err, bufio.ErrBufferFull)
		if !s.spend(&s.textBytes, len(text)-kept) {
			return nil
		}
		if last && !errors.Is(err, io.EOF) {
			problem = err
		} else if problem == nil && isBinary(text, utf16) {
			problem = errors.New("it is neither text nor gzip, bzip2, tar or zip")
		}

		// A token that starts after end may be cut off, and is left to the next window.
		end := len(text)
		if !last {
			end -= windowOverlap
		}
		hits := s.scan(text, layer{depth: depth})
		slices.SortStableFunc(hits, func(a, b hit) int { return a.offset - b.offset })
		for _, h := range hits {
			if h.offset >= start && h.offset < end {
				at, start = at.after(text[start:h.offset]), h.offset
				s.add(h, at)
			}
			if len(s.Matches) > maxSearchTokens {
				s.Err = fmt.Errorf("the input holds more than %d tokens; split it, and search each part",
					maxSearchTokens)
				return nil
			}
		}
		// The text before a token decides whether it is one, and how it is wrapped.
		at, start = at.after(text[start:end]), reach
		window.Next(max(end-reach, 0))
	}
	return problem
}

// isBinary tells compressed or encrypted data from text. A log may have lines in Latin-1, and lines
// with odd control characters, but only binary data has lines with both.
func isBinary(text []byte, utf16 bool) bool {
	if utf16 {
		for at := range text {
			if formatOf(text[at:]) != plainText {
				return true
			}
		}
		return false
	}
	isOdd := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\x00\a\b\t\n\v\f\r\x1a\x1b", r) }
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) && bytes.ContainsFunc(line, isOdd) {
			return true
		}
	}
	return false
}
