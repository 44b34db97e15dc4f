package printers

import (
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"
)

const (
	// maxTermColumn keeps one long flag from squeezing the descriptions of all the others.
	maxTermColumn = 34
	// minTextWidth is the least that is worth a column of its own.
	minTextWidth = 40
	// hangingIndent is where descriptions start when they go below their terms.
	hangingIndent = 10
)

// Definition is a command or a flag, and what it does.
type Definition struct{ Term, Text string }

// Help writes help text that fits a width.
type Help struct {
	Out   io.Writer
	Width int
}

// Prose wraps each line of the text, and keeps the items of a list indented.
func (h Help) Prose(text string) {
	for line := range strings.Lines(text) {
		if item, listed := strings.CutPrefix(strings.TrimSpace(line), "* "); listed {
			h.hang("  * ", strings.TrimSpace(item))
		} else {
			h.hang("", item)
		}
	}
}

// Section writes text that must not be wrapped, as it is there to be copied.
func (h Help) Section(title, text string) {
	if text == "" {
		return
	}
	fmt.Fprintf(h.Out, "\n%s:\n", title)
	for line := range strings.Lines(text) {
		fmt.Fprintln(h.Out, strings.TrimRight("  "+strings.TrimSpace(line), " "))
	}
}

// Definitions writes terms with their texts beside them, or below where there is no room.
func (h Help) Definitions(title string, definitions []Definition) {
	if len(definitions) == 0 {
		return
	}
	column := 0
	for _, definition := range definitions {
		if needed := len("  " + definition.Term + "  "); needed <= maxTermColumn {
			column = max(column, needed)
		}
	}
	if column == 0 || h.Width-column < minTextWidth {
		column = hangingIndent
	}
	fmt.Fprintf(h.Out, "\n%s:\n", title)
	for _, definition := range definitions {
		lead := "  " + definition.Term
		if len(lead+"  ") > column {
			fmt.Fprintln(h.Out, lead)
			lead = ""
		}
		h.hang(fmt.Sprintf("%-*s", column, lead), definition.Text)
	}
}

// hang wraps the text into the room to the right of the lead.
func (h Help) hang(lead, text string) {
	wrapped := wordwrap.WrapString(text, uint(max(1, h.Width-len(lead))))
	fmt.Fprintln(h.Out, lead+strings.ReplaceAll(wrapped, "\n", "\n"+strings.Repeat(" ", len(lead))))
}
