package printers

import (
	"bytes"
	"io"
	"sync"

	"github.com/mattn/go-runewidth"
)

const eraseLine = "\r\x1b[2K"

// Console keeps a one-line footer below whatever is written through it. It also keeps writes
// from several goroutines apart.
type Console struct {
	stderr io.Writer
	// width is nil unless stderr is a terminal that can redraw a line.
	width func() int

	lock   sync.Mutex
	footer string
	// midLine is set while the last write lacks its newline, which a footer would erase.
	midLine bool
}

// NewConsole draws footers on stderr, or nowhere if width is nil.
func NewConsole(stderr io.Writer, width func() int) *Console {
	return &Console{stderr: stderr, width: width}
}

// Above returns a writer to w whose lines appear above the footer.
func (c *Console) Above(w io.Writer) io.Writer { return consoleWriter{c, w} }

// SetFooter replaces the footer; an empty one removes it.
func (c *Console) SetFooter(text string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.width != nil && text != c.footer {
		c.erase()
		c.footer = text
		c.draw()
	}
}

func (c *Console) erase() {
	if c.footer != "" && !c.midLine {
		_, _ = io.WriteString(c.stderr, eraseLine)
	}
}

func (c *Console) draw() {
	if c.footer != "" && !c.midLine {
		// A footer that wrapped could not be erased.
		_, _ = io.WriteString(c.stderr, runewidth.Truncate(Clean(c.footer), c.width()-1, ""))
	}
}

type consoleWriter struct {
	console *Console
	target  io.Writer
}

func (w consoleWriter) Write(text []byte) (int, error) {
	c := w.console
	c.lock.Lock()
	defer c.lock.Unlock()
	c.erase()
	defer c.draw()
	if len(text) > 0 {
		c.midLine = !bytes.HasSuffix(text, []byte("\n"))
	}
	return w.target.Write(text)
}
