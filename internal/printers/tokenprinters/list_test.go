package tokenprinters

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
	"github.com/kubectl-ops/kubectl-ops/test/screen"
)

func TestClusterTextForgesNothing(t *testing.T) {
	for _, output := range []string{
		"", "wide", "name", "json", "yaml", "jsonpath={..name}", "go-template={{.items}}", "custom-columns=NAME:.name",
	} {
		list := func(text string) string {
			var format printers.Format
			if err := format.Parse(output, printers.TableStyles(printers.Wide)); err != nil {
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
		got := list(screen.Hostile)
		// YAML folds a long string, within its quotes.
		addsLines := output != "yaml" && strings.Count(got, "\n") != strings.Count(list("calm"), "\n")
		if addsLines {
			t.Errorf("-o %s has forged lines: %q", output, got)
		}
		screen.WantHarmless(t, got)
	}
}
