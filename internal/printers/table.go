package printers

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Table is text in columns, in kubectl's style.
type Table struct {
	Headers []string
	Rows    [][]string
}

// NewTable returns a table without rows.
func NewTable(headers ...string) Table { return Table{Headers: headers} }

// Add appends a row, in which each value is spelt as fmt.Sprint does.
func (t *Table) Add(values ...any) {
	t.Rows = append(t.Rows, lists.Map(values, func(value any) string { return fmt.Sprint(value) }))
}

// longTable is the number of rows from which text/tabwriter takes over. tablewriter needs longer
// for 10,000 rows than the server needs to send them; see BenchmarkTable.
const longTable = 500

// Print cleans every cell and writes the table in one piece.
func (t Table) Print(w io.Writer, noHeaders bool) error {
	var cleaned Table
	for _, row := range t.Rows {
		cleaned.Rows = append(cleaned.Rows, lists.Map(row, Clean))
	}
	if !noHeaders {
		cleaned.Headers = t.Headers
	}
	render := cleaned.render
	if len(t.Rows) >= longTable {
		render = cleaned.renderLong
	}
	var rendered bytes.Buffer
	if err := render(&rendered); err != nil {
		return err
	}

	trimmed := make([]byte, 0, rendered.Len())
	for line := range bytes.Lines(rendered.Bytes()) {
		trimmed = append(append(trimmed, bytes.TrimRight(line, " \n")...), '\n')
	}
	_, err := w.Write(trimmed)
	return err
}

func (t Table) render(w io.Writer) error {
	table := tablewriter.NewTable(w,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Symbols:  tw.NewSymbols(tw.StyleNone),
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})),
		tablewriter.WithHeaderAutoFormat(tw.Off),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithHeaderAlignment(tw.AlignLeft),
		tablewriter.WithRowAlignment(tw.AlignLeft),
		tablewriter.WithPadding(tw.Padding{Right: "   ", Overwrite: true}),
	)
	if t.Headers != nil {
		table.Header(t.Headers)
	}
	return cmp.Or(table.Bulk(t.Rows), table.Render())
}

// renderLong gives the same layout, except that it takes every character to be one column wide.
func (t Table) renderLong(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range slices.Concat([][]string{t.Headers}, t.Rows) {
		if row != nil {
			fmt.Fprintln(table, strings.Join(row, "\t"))
		}
	}
	return table.Flush()
}
