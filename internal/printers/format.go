package printers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	cliprinters "k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Style is the part of an -o value before any "=".
type Style string

// The styles that commands share.
const (
	Default       Style = ""
	Wide          Style = "wide"
	Name          Style = "name"
	Markdown      Style = "markdown"
	JSON          Style = "json"
	YAML          Style = "yaml"
	JSONPath      Style = "jsonpath"
	GoTemplate    Style = "go-template"
	CustomColumns Style = "custom-columns"
)

// DetailStyles are the styles of a command that prints one object as text by default.
func DetailStyles() []Style { return []Style{JSON, YAML, JSONPath, GoTemplate} }

// TableStyles are the styles of a command that prints rows, with its own in the middle.
func TableStyles(own ...Style) []Style {
	return slices.Concat([]Style{JSON, YAML, Name}, own, []Style{JSONPath, GoTemplate, CustomColumns})
}

// Usage spells the style as it is typed.
func (s Style) Usage() string { return string(s) + report.TextIf(s.takesTemplate(), "=") }

func (s Style) takesTemplate() bool {
	return s == JSONPath || s == GoTemplate || s == CustomColumns
}

// Format is a parsed -o and --no-headers.
type Format struct {
	Style     Style
	NoHeaders bool
	template  cliprinters.ResourcePrinter
	columns   []customColumn
}

// Parse takes an -o value. It checks any template too, so that a mistake shows before any change.
func (f *Format) Parse(value string, allowed []Style) (err error) {
	name, template, hasTemplate := strings.Cut(value, "=")
	f.Style = Style(name)
	switch {
	case value != "" && (!slices.Contains(allowed, f.Style) || hasTemplate && !f.Style.takesTemplate()):
		return fmt.Errorf("unknown output format %q; use one of %s", value, lists.Join(allowed, ", ", Style.Usage))
	case !f.Style.takesTemplate():
	case template == "":
		err = errors.New(`it needs a template after "="`)
	case f.Style == CustomColumns:
		f.columns, err = parseColumns(template)
	case f.Style == GoTemplate:
		f.template, err = cliprinters.NewGoTemplatePrinter([]byte(template))
	default:
		var printer *cliprinters.JSONPathPrinter
		printer, err = cliprinters.NewJSONPathPrinter(template)
		if err == nil {
			printer.AllowMissingKeys(true)
			f.template = printer
		}
	}
	if err != nil {
		return fmt.Errorf("invalid -o %s: %w", name, err)
	}
	return nil
}

// Given reports whether there was an -o.
func (f Format) Given() bool { return f.Style != Default }

// Structured reports whether the format is printed by PrintDocument, not by the command's own text.
func (f Format) Structured() bool {
	return f.Style == JSON || f.Style == YAML || f.Style.takesTemplate()
}
