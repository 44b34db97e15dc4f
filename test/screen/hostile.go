package screen

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// Hostile is text that tries every way of moving the cursor, starting a line and reordering a line.
const Hostile = "a\nnode/forged drained\r\t\v\f\b\x00\x1b[2J\x7f\u0085\u009b1A\u2028\u2029\u202e\u2066z"

// WantHarmless checks that the only control character in some output is the newline that ends a real line.
func WantHarmless(t *testing.T, output string) {
	t.Helper()
	harmful := func(r rune) bool {
		return r != '\n' && unicode.IsControl(r) || strings.ContainsRune("\u2028\u2029\u202e\u2066", r)
	}
	if strings.ContainsFunc(output, harmful) || strings.Contains(output, "\nnode/forged") || !utf8.ValidString(output) {
		t.Errorf("not harmless: %q", output)
	}
}
