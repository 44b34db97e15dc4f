package printers

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// columnGap is the space between two columns.
const columnGap = 3

// Table is text in columns, in kubectl's style.
type Table struct {
	Headers []string
	Rows    [][]string
}

// NewTable returns a table without rows.
func NewTable(headers ...string) Table { return Table{Headers: headers} }

// Add appends a row, in which each value is spelt as fmt.Sprint does.
func (t *Table) Add(values ...any) {
	t.Rows = append(t.Rows, report.Each(values, func(value any) string { return fmt.Sprint(value) }))
}

// Print cleans every cell and writes the table in one piece.
func (t Table) Print(w io.Writer, noHeaders bool) error {
	rows := t.Rows
	if !noHeaders {
		rows = slices.Concat([][]string{t.Headers}, rows)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], widthOf(Clean(cell)))
		}
	}
	var text []byte
	for _, row := range rows {
		for i, cell := range row {
			cell = Clean(cell)
			text = append(text, cell...)
			for range widths[i] - widthOf(cell) + columnGap {
				text = append(text, ' ')
			}
		}
		text = append(bytes.TrimRight(text, " "), '\n')
	}
	_, err := w.Write(text)
	return err
}

// widthOf counts the columns that clean text takes on a screen. Nearly all of it is ASCII, which
// needs no search for wide or combining characters.
func widthOf(text string) int {
	if utf8.RuneCountInString(text) == len(text) {
		return len(text)
	}
	return runewidth.StringWidth(text)
}
