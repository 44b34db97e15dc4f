package tokenprinters

import (
	"cmp"
	"io"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// ChangeStyles are the styles of a command that prints a line for each change by default.
func ChangeStyles() []printers.Style {
	return []printers.Style{printers.JSON, printers.YAML, printers.Name, printers.JSONPath, printers.GoTemplate,
		printers.CustomColumns}
}

// Reporter prints what a token operation does as it happens. It is a tokens.Observer.
type Reporter struct {
	// Results gets the changes, and Messages everything else.
	Results, Messages io.Writer
	Format            printers.Format
	DryRun            kube.DryRun
	// Located adds each change's namespace and reason, for a command that picks its own objects.
	Located bool

	changes []tokens.Change
}

// Progress implements tokens.Observer.
func (p *Reporter) Progress(text string) { printers.Line(p.Messages, "%s", text) }

// Warn implements tokens.Observer.
func (p *Reporter) Warn(text string) { printers.Line(p.Messages, "Warning: %s", token.Redact(text)) }

// Changed implements tokens.Observer.
func (p *Reporter) Changed(change tokens.Change) {
	p.changes = append(p.changes, change)
	ref, suffix := change.Kind.Ref(change.Name), ""
	if p.DryRun == kube.DryRunServer {
		suffix = " (server dry run)"
	} else if p.DryRun.Active() {
		suffix = " (dry run)"
	}
	switch {
	case p.Format.Structured():
	case p.Format.Style == printers.Name:
		printers.Line(p.Results, "%s", ref)
	case p.Located && change.Reason == "":
		printers.Line(p.Results, "%s %s in namespace %s%s", ref, change.Action, change.Namespace, suffix)
	case p.Located:
		printers.Line(p.Results,
			"%s %s in namespace %s: %s%s", ref, change.Action, change.Namespace, change.Reason, suffix)
	default:
		printers.Line(p.Results, "%s %s%s", ref, change.Action, suffix)
	}
}

// Idle reports whether nothing has changed.
func (p *Reporter) Idle() bool { return len(p.changes) == 0 }

// Finish prints the changes so far as one document, if the format asks for one.
func (p *Reporter) Finish() error {
	if !p.Format.Structured() {
		return nil
	}
	items := append([]tokens.Change{}, p.changes...)
	slices.SortFunc(items, func(a, b tokens.Change) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return printers.PrintDocument(p.Results, p.Format, struct {
		documentHeader
		DryRun bool            `json:"dryRun"`
		Items  []tokens.Change `json:"items"`
	}{documentHeader{printers.APIVersion, "TokenChangeList"}, p.DryRun.Active(), items}, "items")
}
