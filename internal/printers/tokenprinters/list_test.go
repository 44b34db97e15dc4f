package tokenprinters

import (
	"strings"
	"testing"
	"unicode"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

func TestClusterTextForgesNothing(t *testing.T) {
	const hostile = "a\nsecret/forged revoked\r\t\v\f\b\x00\x1b[2J\x7f\u0085\u009b1A\u2028\u2029\u202e\u2066z"
	harmful := func(r rune) bool {
		return r != '\n' && unicode.IsControl(r) || strings.ContainsRune("\u2028\u2029\u202e\u2066", r)
	}
	for _, output := range []string{
		"", "wide", "name", "json", "yaml", "jsonpath={..name}", "go-template={{.items}}", "custom-columns=NAME:.name",
	} {
		list := func(text string) string {
			format, err := printers.ParseFormat(output, false, printers.ReportStyles())
			if err != nil {
				t.Fatal(err)
			}
			listed := &token.Token{Summary: token.Summary{
				Namespace: text, Name: text, Subject: text, Reason: text, Series: text, Description: text,
				Groups: []string{text},
			}}
			var printed strings.Builder
			if err := PrintList(&printed, format, &tokens.Listing{Tokens: []*token.Token{listed}}, false); err != nil {
				t.Fatal(err)
			}
			return printed.String()
		}
		got := list(hostile)
		// YAML folds a long string, within its quotes.
		addsLines := output != "yaml" && strings.Count(got, "\n") != strings.Count(list("calm"), "\n")
		if addsLines || strings.ContainsFunc(got, harmful) || strings.Contains(got, "\nsecret/forged") {
			t.Errorf("-o %s is not harmless: %q", output, got)
		}
	}
}
