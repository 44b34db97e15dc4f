// Package printers turns results and progress into text, and cleans all that comes from the cluster.
package printers

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Clean escapes whatever could move the cursor, start a line or reorder text, so that words
// from the cluster cannot forge output.
func Clean(text string) string {
	if !strings.ContainsFunc(text, isUnsafe) {
		return text
	}
	var cleaned strings.Builder
	for _, r := range text {
		if isUnsafe(r) {
			cleaned.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			cleaned.WriteRune(r)
		}
	}
	return cleaned.String()
}

func isUnsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Line writes one cleaned line of progress. It ignores write errors, because a reader that
// went away is no reason to abandon work halfway.
func Line(w io.Writer, format string, args ...any) {
	_, _ = io.WriteString(w, Clean(fmt.Sprintf(format, args...))+"\n")
}

// Lines writes each of the lines, cleaned.
func Lines(w io.Writer, lines []string) {
	for _, line := range lines {
		Line(w, "%s", line)
	}
}

const (
	// longestLine bounds the memory that output without line breaks can take.
	longestLine = 64 << 10
	// rememberedLines bounds it for a program that never says the same thing twice.
	rememberedLines = 1000
)

// labelledLines writes whole lines, each behind a label, so that programs which run side by side
// can share a stream.
type labelledLines struct {
	target  io.Writer
	label   string
	partial []byte
	// dropRepeats leaves out the lines that are in seen.
	dropRepeats bool
	seen        sets.Set[string]
}

// LabelLines returns a writer that puts the label before each line. Close it to get the last one.
func LabelLines(target io.Writer, label string, dropRepeats bool) io.WriteCloser {
	return &labelledLines{target: target, label: label, dropRepeats: dropRepeats, seen: sets.New[string]()}
}

// Write takes a carriage return for a line break too, since progress meters end with no other.
func (l *labelledLines) Write(text []byte) (int, error) {
	for _, b := range text {
		isBreak := b == '\n' || b == '\r'
		if !isBreak {
			l.partial = append(l.partial, b)
		}
		if isBreak || len(l.partial) == longestLine {
			l.flush()
		}
	}
	return len(text), nil
}

func (l *labelledLines) Close() error {
	l.flush()
	return nil
}

func (l *labelledLines) flush() {
	line := strings.ReplaceAll(string(l.partial), "\t", "    ")
	l.partial = l.partial[:0]
	if line == "" || l.seen.Has(line) {
		return
	}
	if l.dropRepeats && len(l.seen) < rememberedLines {
		l.seen.Insert(line)
	}
	Line(l.target, "[%s] %s", l.label, line)
}
