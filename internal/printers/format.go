package printers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	cliprinters "k8s.io/cli-runtime/pkg/printers"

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

// ReportStyles are the styles of a command that prints a table by default.
func ReportStyles() []Style {
	return []Style{JSON, YAML, Name, Wide, JSONPath, GoTemplate, CustomColumns}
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

// ParseFormat checks an -o value, template included, so that a mistake shows before any change.
func ParseFormat(value string, noHeaders bool, allowed []Style) (Format, error) {
	name, template, hasTemplate := strings.Cut(value, "=")
	format := Format{Style: Style(name), NoHeaders: noHeaders}
	if value != "" && (!slices.Contains(allowed, format.Style) || hasTemplate && !format.Style.takesTemplate()) {
		return Format{}, fmt.Errorf("unknown output format %q; use one of %s",
			value, report.JoinEach(allowed, ", ", Style.Usage))
	}
	if !format.Style.takesTemplate() {
		return format, nil
	}
	if err := format.parseTemplate(template); err != nil {
		return Format{}, fmt.Errorf("invalid -o %s: %w", name, err)
	}
	return format, nil
}

func (f *Format) parseTemplate(template string) (err error) {
	switch {
	case template == "":
		return errors.New(`it needs a template after "="`)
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
	return err
}

// Structured reports whether the format is printed by PrintDocument, not by the command's own text.
func (f Format) Structured() bool {
	return f.Style == JSON || f.Style == YAML || f.Style.takesTemplate()
}
