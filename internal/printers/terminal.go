package printers

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Escape sequences of the VT100, which every terminal in use understands.
const (
	eraseBelow    = "\x1b[J"
	cursorDown    = "\x1bD" // scrolls at the bottom, and keeps the column
	cursorUp      = "\x1b[%dA"
	saveCursor    = "\x1b7"
	restoreCursor = "\x1b8"
	wrapOff       = "\x1b[?7l"
	wrapOn        = "\x1b[?7h"
	red           = "\x1b[1;31m"
	magenta       = "\x1b[1;35m"
	yellow        = "\x1b[33m"
	plain         = "\x1b[0m"
)

// Terminal is a screen that someone is looking at.
type Terminal struct {
	Size  func() (columns, rows int)
	Color bool
}

// TerminalOf returns nil unless w is a terminal that can redraw a line. CI runners often
// attach one, yet keep its output as a log.
func TerminalOf(w io.Writer) *Terminal {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" || os.Getenv("CI") != "" {
		return nil
	}
	return &Terminal{
		Color: os.Getenv("NO_COLOR") == "",
		Size: func() (columns, rows int) {
			if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
				return columns, rows
			}
			return 80, 24
		},
	}
}

// drawFooter returns what draws the lines below the cursor, and leaves the cursor where it was.
// One eraseBelow then removes them, even after a resize has wrapped them.
func (t *Terminal) drawFooter(lines []string) string {
	columns, rows := t.Size()
	lines = lines[:min(len(lines), max(rows-1, 0))]
	if len(lines) == 0 {
		return ""
	}
	// During a resize the size that we are told lags, and a line that wrapped would scroll the screen.
	footer := strings.Repeat(cursorDown, len(lines)) + fmt.Sprintf(cursorUp, len(lines)) + saveCursor + wrapOff
	for _, line := range lines {
		footer += "\r\n" + runewidth.Truncate(Clean(line), columns-1, "...")
	}
	return footer + wrapOn + restoreCursor
}

// colorSeverities colours the word before the colon of each line that starts with a severity.
// Text from the cluster never starts a line.
func (t *Terminal) colorSeverities(text []byte) []byte {
	if t == nil || !t.Color {
		return text
	}
	colors := map[string]string{"error": red, "Blocker": red, "Stall": magenta, "Warning": yellow, "Risk": yellow}
	var colored []byte
	for line := range bytes.Lines(text) {
		word, rest, found := bytes.Cut(line, []byte(": "))
		if color := colors[string(word)]; found && color != "" {
			line = fmt.Appendf(nil, "%s%s:%s %s", color, word, plain, rest)
		}
		colored = append(colored, line...)
	}
	return colored
}
