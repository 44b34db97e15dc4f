package printers

import (
	"io"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/screen"
)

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
	f.Add(screen.Hostile)
	f.Add("\xc2\n\x9b%s")
	f.Fuzz(func(t *testing.T, text string) {
		var line strings.Builder
		Line(&line, "pod %s", text)
		screen.WantHarmless(t, line.String())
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
