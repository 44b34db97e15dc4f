package printers

import (
	"io"
	"strings"
	"testing"
)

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
