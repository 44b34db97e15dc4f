// Package printers turns results and progress into text, and cleans all that comes from the cluster.
package printers

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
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
