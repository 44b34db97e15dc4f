package printers

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

const (
	// MarkdownRows is the most rows that a table of a document has.
	MarkdownRows = 100
	// markdownSize is what rows and paragraphs may fill of the 65,536 characters of a comment on GitHub.
	// The rest is for headings, and for saying what was left out.
	markdownSize = 62_000
	// paragraphLength keeps one paragraph from taking the room of all tables.
	paragraphLength = 2000
)

// MarkdownDocument is a document in GitHub's and GitLab's Markdown. All text that goes in is escaped.
type MarkdownDocument struct {
	bytes.Buffer
	escape func(string) string
}

// NewMarkdown returns an empty document.
func NewMarkdown() *MarkdownDocument {
	// Mentions, references, emoji and bare addresses come to life in spite of escapes, but not in code.
	word := regexp.MustCompile(`[\w.@#!:/%?=+-]*[\w/:]|[^\w.@#!:/%?=+-]+|.`)
	live := regexp.MustCompile(`@\w|[#!]\d|://|(?i:www\.)|:[\w+-]+:`)
	symbols := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "&#96;",
		`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "~", `\~`, "$", `\$`, "#", `\#`)
	return &MarkdownDocument{escape: func(text string) string {
		return word.ReplaceAllStringFunc(Clean(text), func(word string) string {
			if live.MatchString(word) {
				return "`" + word + "`"
			}
			return symbols.Replace(word)
		})
	}}
}

// Heading writes a heading of this level.
func (m *MarkdownDocument) Heading(level int, text string) {
	fmt.Fprintf(m, "%s %s\n\n", strings.Repeat("#", level), m.escape(text))
}

// Paragraph writes nothing if there is no text. The label keeps the text from the start of a line, where it
// could open a list.
func (m *MarkdownDocument) Paragraph(label, text string) {
	if text != "" {
		text = m.escape(runewidth.Truncate(text, paragraphLength, "..."))
		m.writeWithin(markdownSize, "**"+label+":** "+text+"\n\n")
	}
}

// writeWithin reports whether the text was written, which it is unless the document would outgrow the size.
func (m *MarkdownDocument) writeWithin(size int, text string) bool {
	fits := m.Len()+len(text) <= size
	if fits {
		m.WriteString(text)
	}
	return fits
}

// Table writes nothing if there are no rows.
func (m *MarkdownDocument) Table(title string, table Table) {
	if len(table.Rows) == 0 {
		return
	}
	m.Heading(3, title)
	m.WriteString(m.headerRow(lists.Map(table.Headers, func(header string) string {
		return header[:1] + strings.ToLower(strings.ReplaceAll(header[1:], "-", " "))
	})))
	// A quarter of the room is left for what follows.
	size := markdownSize - (markdownSize-m.Len())/4
	hidden := len(table.Rows)
	for _, row := range table.Rows[:min(len(table.Rows), MarkdownRows)] {
		if m.writeWithin(size, m.row(row)) {
			hidden--
		}
	}
	fmt.Fprintln(m)
	if hidden > 0 {
		fmt.Fprintf(m, "And %d more, which `-o json` lists.\n\n", hidden)
	}
}

func (m *MarkdownDocument) row(cells []string) string {
	return "| " + lists.Join(cells, " | ", m.escape) + " |\n"
}

func (m *MarkdownDocument) headerRow(headers []string) string {
	return m.row(headers) + strings.Repeat("|---", len(headers)) + "|\n"
}

// PrintMarkdown writes every row of the table, however many there are.
func (t Table) PrintMarkdown(w io.Writer) error {
	m := NewMarkdown()
	m.WriteString(m.headerRow(t.Headers))
	for _, row := range t.Rows {
		m.WriteString(m.row(row))
	}
	_, err := m.WriteTo(w)
	return err
}
