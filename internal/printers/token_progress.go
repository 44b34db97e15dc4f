package printers

import (
	"cmp"
	"io"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// ChangeStyles are the styles of a command that prints a line for each change by default.
func ChangeStyles() []Style { return []Style{JSON, YAML, Name, JSONPath, GoTemplate, CustomColumns} }

// TokenProgress prints what a token operation does as it happens. It is a tokens.Observer.
type TokenProgress struct {
	// Results gets the changes, and Messages everything else.
	Results, Messages io.Writer
	Format            Format
	DryRun            kube.DryRun
	// Located adds each change's namespace and reason, for a command that picks its own objects.
	Located bool

	changes []tokens.Change
}

// Progress implements tokens.Observer.
func (p *TokenProgress) Progress(text string) { Line(p.Messages, "%s", text) }

// Warn implements tokens.Observer.
func (p *TokenProgress) Warn(text string) { Line(p.Messages, "Warning: %s", token.Redact(text)) }

// Changed implements tokens.Observer.
func (p *TokenProgress) Changed(change tokens.Change) {
	p.changes = append(p.changes, change)
	ref, suffix := change.Kind.Ref(change.Name), ""
	if p.DryRun == kube.DryRunServer {
		suffix = " (server dry run)"
	} else if p.DryRun.Active() {
		suffix = " (dry run)"
	}
	switch {
	case p.Format.Structured():
	case p.Format.Style == Name:
		Line(p.Results, "%s", ref)
	case p.Located && change.Reason == "":
		Line(p.Results, "%s %s in namespace %s%s", ref, change.Action, change.Namespace, suffix)
	case p.Located:
		Line(p.Results, "%s %s in namespace %s: %s%s", ref, change.Action, change.Namespace, change.Reason, suffix)
	default:
		Line(p.Results, "%s %s%s", ref, change.Action, suffix)
	}
}

// Idle reports whether nothing has changed.
func (p *TokenProgress) Idle() bool { return len(p.changes) == 0 }

// Finish prints the changes so far as one document, if the format asks for one.
func (p *TokenProgress) Finish() error {
	if !p.Format.Structured() {
		return nil
	}
	items := append([]tokens.Change{}, p.changes...)
	slices.SortFunc(items, func(a, b tokens.Change) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return PrintDocument(p.Results, p.Format, struct {
		documentHeader
		DryRun bool            `json:"dryRun"`
		Items  []tokens.Change `json:"items"`
	}{documentHeader{APIVersion, "TokenChangeList"}, p.DryRun.Active(), items}, "items")
}
