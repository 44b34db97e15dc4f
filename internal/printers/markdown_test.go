package printers

import (
	"bytes"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"
)

func TestTextStaysTextInMarkdown(t *testing.T) {
	pieces := []string{"a", "1", " ", "|", "`", `\`, "*", "_", "~~", "<b>", "<!--", "&amp;", "[x](y)", "![x](y)", "\n", "# ", "- ", "$", ".", ":", "/",
		"https://example.com/a_b", "www.example.com", "@team", "a@example.com", "#12", ":ship:"}
	cell := regexp.MustCompile(`(?s)<td>x(.*)x</td>\n<td>next</td>`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "text"), "")
		document := NewMarkdown()
		document.Table("Title", Table{Headers: []string{"A", "B"}, Rows: [][]string{{"x" + text + "x", "next"}}})
		var rendered bytes.Buffer
		if err := goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert(document.Bytes(), &rendered); err != nil {
			t.Fatal(err)
		}
		match := cell.FindStringSubmatch(strings.NewReplacer("<code>", "", "</code>", "").Replace(rendered.String()))
		if match == nil || strings.Contains(match[1], "<") || html.UnescapeString(match[1]) != Clean(text) {
			t.Fatalf("%s\nrenders as\n%s", document, &rendered)
		}
	})
}

func TestMarkdownNotifiesNobody(t *testing.T) {
	got := NewMarkdown().escape("ask @team/ops about #12, at system:serviceaccount:ci:deployer in shop/web-1.")
	if want := "ask `@team/ops` about `#12`, at `system:serviceaccount:ci:deployer` in shop/web-1."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMarkdownFitsACommentWhateverTheNames(t *testing.T) {
	for _, length := range []int{60, 253, 100_000} {
		name := strings.Repeat("<", length)
		document := NewMarkdown()
		for range 5 {
			document.Paragraph("Warning", name)
			document.Table("Title", Table{Headers: []string{"A", "B"}, Rows: slices.Repeat([][]string{{name, name}}, 1+20_000/length)})
		}
		if document.Len() > 65536 || !strings.Contains(document.String(), "more, which") {
			t.Errorf("names of %d characters give %d", length, document.Len())
		}
	}
}
