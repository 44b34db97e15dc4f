package printers

import (
	"io"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// hostile tries each way to end a line, start a column, move the cursor or reverse text.
const hostile = "a\nnode/forged drained\r\t\v\f\b\x00\x1b[2J\x7f\u0085\u009b1A\u2028\u2029\u202e\u2066z"

// wantHarmless checks that the only control character is the newline that ends a real line.
func wantHarmless(t *testing.T, output string) {
	t.Helper()
	harmful := func(r rune) bool {
		return r != '\n' && unicode.IsControl(r) || strings.ContainsRune("\u2028\u2029\u202e\u2066", r)
	}
	if strings.ContainsFunc(output, harmful) || strings.Contains(output, "\nnode/forged") || !utf8.ValidString(output) {
		t.Errorf("not harmless: %q", output)
	}
}

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`plain "text", C:\dir, ünï 日本 🙂`: `plain "text", C:\dir, ünï 日本 🙂`,
		"two\r\nlines\tand a tab":        `two\r\nlines\tand a tab`,
		"\x1b]0;title\a":                 `\x1b]0;title\a`,
		"\u009b2J \u202egnp.exe \u2028":  `\u009b2J \u202egnp.exe \u2028`,
		"a raw \x9b byte":                `a raw \ufffd byte`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("Clean(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add(hostile)
	f.Add("\xc2\n\x9b%s")
	f.Fuzz(func(t *testing.T, text string) {
		var line strings.Builder
		Line(&line, "pod %s", text)
		wantHarmless(t, line.String())
		if strings.Count(line.String(), "\n") != 1 {
			t.Errorf("not one line: %q", line.String())
		}
	})
}

func TestLabelledLines(t *testing.T) {
	long := strings.Repeat("x", longestLine)
	for _, c := range []struct {
		name   string
		writes []string
		want   string
	}{
		{"split and unfinished lines", []string{"on", "e\r\ntwo\nthr", "ee"}, "[n] one\n[n] two\n[n] three\n"},
		{"a progress meter", []string{"1%\r2%\r"}, "[n] 1%\n[n] 2%\n"},
		{"the label cannot be erased", []string{"\x1b[2Ka\tb\n"}, `[n] \x1b[2Ka    b` + "\n"},
		{"no line break", []string{long + "y"}, "[n] " + long + "\n[n] y\n"},
	} {
		var out strings.Builder
		lines := LabelLines(&out, "n", false)
		for _, text := range c.writes {
			_, _ = io.WriteString(lines, text)
		}
		if _ = lines.Close(); out.String() != c.want {
			t.Errorf("%s: got %.80q, want %.80q", c.name, out.String(), c.want)
		}
	}
}
