package printers

import (
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/screen"
)

func TestDocumentsKeepTextExactly(t *testing.T) {
	// YAML spells out direction overrides, and keeps all else.
	for style, text := range map[Style]string{JSON: screen.Hostile, YAML: strings.NewReplacer("\u202e", "", "\u2066", "").Replace(screen.Hostile)} {
		want := map[string]string{"hostile": text, "lines": "a\nkind: Forged\n", "markup": "<a & b>"}
		var printed strings.Builder
		must(t, PrintDocument(&printed, Format{Style: style}, want, ""))
		var got map[string]string
		must(t, yaml.Unmarshal([]byte(printed.String()), &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read back %q from %s", style, got, printed.String())
		}
	}
}

func TestBadFormats(t *testing.T) {
	for output, want := range map[string]string{
		"xml":                 "use one of json, yaml",
		"token":               "unknown output format",
		"json=x":              "unknown output format",
		"jsonpath":            "needs a template",
		"jsonpath={.a":        "invalid -o jsonpath",
		"go-template={{.a":    "invalid -o go-template",
		"custom-columns=NAME": "invalid -o custom-columns",
	} {
		if err := new(Format).Parse(output, TableStyles(Wide)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("-o %s: got %v, want %q", output, err, want)
		}
	}
}

func TestFailedTemplateShowsNoneOfTheDocument(t *testing.T) {
	for _, output := range []string{"jsonpath={.items[9]}", "go-template={{index .items 9}}"} {
		var format Format
		must(t, format.Parse(output, TableStyles(Wide)))
		var printed strings.Builder
		err := PrintDocument(&printed, format, map[string][]string{"items": {"secret-value"}}, "")
		if err == nil || strings.Contains(err.Error()+printed.String(), "secret-value") {
			t.Errorf("-o %s: printed %q and returned %v", output, printed.String(), err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
