package tokenprinters

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Reporter prints what a token operation does as it happens. It is a tokens.Observer.
type Reporter struct {
	// Results gets the changes, and Messages everything else.
	Results, Messages io.Writer
	Format            printers.Format
	DryRun            kube.DryRun
	// Located adds each change's namespace and reason, for a command that picks its own objects.
	Located bool

	lock    sync.Mutex
	changes []tokens.Change
}

// Progressf implements tokens.Observer. A message may quote a flag, to which a token was given by mistake.
func (p *Reporter) Progressf(format string, args ...any) {
	printers.Line(p.Messages, "%s", token.Redact(fmt.Sprintf(format, args...)))
}

// Warnf implements tokens.Observer.
func (p *Reporter) Warnf(format string, args ...any) { p.Progressf("Warning: "+format, args...) }

// ObjectChanged implements tokens.Observer.
func (p *Reporter) ObjectChanged(change tokens.Change) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.changes = append(p.changes, change)
	object, details := change.Kind.Named(change.Name), string(change.Action)
	if p.Located {
		details += " in namespace " + change.Namespace + report.Optional(": %s", change.Reason)
	}
	switch {
	case p.Format.Structured():
	case p.Format.Style == printers.Name:
		printers.Line(p.Results, "%s", object)
	default:
		printers.Line(p.Results, "%s %s%s", object, details, p.DryRun.Suffix())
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
		printers.Header
		DryRun bool            `json:"dryRun"`
		Items  []tokens.Change `json:"items"`
	}{printers.NewHeader("TokenChangeList"), p.DryRun.Active(), items}, "items")
}
