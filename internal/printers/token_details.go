package printers

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

// DetailStyles are the styles of a command that prints one object as text by default.
func DetailStyles() []Style { return []Style{JSON, YAML, JSONPath, GoTemplate} }

// details is text in the manner of kubectl describe.
type details struct{ bytes.Buffer }

// add writes a line for each value, and nothing if there is none.
func (d *details) add(label string, values ...string) {
	label += ":"
	for _, value := range values {
		if value != "" {
			Line(d, "%-14s %s", label, value)
			label = ""
		}
	}
}

// addList tells an empty list from one that could not be read, which is nil.
func (d *details) addList(label string, kind tokens.ObjectKind, names []string) {
	refs := make([]string, len(names))
	for i, name := range names {
		refs[i] = kind.Ref(name)
	}
	if names == nil {
		refs = []string{"<unknown>"}
	} else if len(names) == 0 {
		refs = []string{"<none>"}
	}
	d.add(label, refs...)
}

func moment(t, now time.Time) string {
	switch text := t.UTC().Format(time.RFC3339); {
	case t.IsZero():
		return ""
	case t.After(now):
		return fmt.Sprintf("%s (in %s)", text, duration.HumanDuration(t.Sub(now)))
	default:
		return fmt.Sprintf("%s (%s ago)", text, duration.HumanDuration(now.Sub(t)))
	}
}

// PrintTokenDescription writes what describe found, never the token's value.
func PrintTokenDescription(w io.Writer, format Format, token *tokens.Description) error {
	if format.Structured() {
		related := make([]tokenItem, len(token.Related))
		for i, other := range token.Related {
			related[i] = newTokenItem(other)
		}
		return PrintDocument(w, format, struct {
			documentHeader
			tokenItem
			Pods        []string    `json:"pods,omitzero"`
			PullSecrets []string    `json:"pullSecrets,omitzero"`
			Related     []tokenItem `json:"related"`
		}{documentHeader{APIVersion, "TokenDescription"}, newTokenItem(token.Token), token.Pods, token.PullSecrets, related}, "")
	}

	var d details
	d.add("Name", token.Name)
	d.add("Namespace", token.Namespace)
	d.add("Type", string(token.Type))
	d.add("ID", token.ID)
	d.add("Series", token.Series)
	d.add("Description", token.Description)
	d.add("Subject", token.Subject)
	d.add("Groups", token.Groups...)
	d.add("Usages", usageList(token.Token))
	d.add("Audiences", token.Audiences...)
	d.add("Status", string(token.Status))
	d.add("Reason", token.Reason)
	d.add("Created", moment(token.Created, token.Now))
	d.add("Expires", cmp.Or(moment(token.Expires, token.Now), strings.Replace(timeLeft(token.Token, token.Now), "<forever>", "never", 1)))
	if token.Type == tokens.Legacy {
		d.add("Last used", cmp.Or(lastUsed(token.Token), "no use is recorded"))
		d.addList("Pull Secrets", tokens.SecretKind, token.PullSecrets)
	} else {
		d.add("Last used", "not recorded for this type")
	}
	d.addList("Used by", tokens.PodKind, token.Pods)
	related := make([]string, len(token.Related))
	for i, other := range token.Related {
		related[i] = fmt.Sprintf("secret/%s (%s)", other.Name, other.Status)
	}
	d.add("Related", related...)
	_, err := d.WriteTo(w)
	return err
}

// PrintTokenInspection writes what a pasted token is, never its value.
func PrintTokenInspection(w io.Writer, format Format, i *tokens.Inspection, now time.Time) error {
	secret, series := "", ""
	if i.BoundTo.Kind == tokens.SecretKind {
		secret = i.BoundTo.Name
	}
	issued, expires := i.Issued, i.Expires
	if i.Token != nil {
		series = i.Token.Series
		// Only a token from TokenRequest carries its own times.
		if i.Kind != tokens.BoundToken {
			issued, expires = i.Token.Created, i.Token.Expires
		}
	}
	if format.Structured() {
		return PrintDocument(w, format, struct {
			documentHeader
			Type           tokens.Kind    `json:"type"`
			Subject        string         `json:"subject"`
			Status         tokens.Status  `json:"status"`
			Reason         string         `json:"reason"`
			ID             string         `json:"id,omitempty"`
			Namespace      string         `json:"namespace,omitempty"`
			Secret         string         `json:"secret,omitempty"`
			Series         string         `json:"series,omitempty"`
			ServiceAccount tokens.Account `json:"serviceAccount,omitzero"`
			BoundTo        tokens.Binding `json:"boundTo,omitzero"`
			Issuer         string         `json:"issuer,omitempty"`
			Audiences      []string       `json:"audiences,omitempty"`
			Issued         time.Time      `json:"issued,omitzero"`
			Expires        time.Time      `json:"expires,omitzero"`
			Remedy         string         `json:"remedy,omitempty"`
		}{
			documentHeader{APIVersion, "TokenInspection"}, i.Kind, i.Subject, i.Status, i.Reason, i.ID, i.Namespace, secret, series,
			i.Account, i.BoundTo, i.Issuer, i.Audiences, jsonTime(issued), jsonTime(expires), i.Remedy,
		}, "")
	}

	var d details
	d.add("Type", string(i.Kind))
	d.add("ID", i.ID)
	d.add("Subject", i.Subject)
	d.add("Namespace", i.Namespace)
	if i.BoundTo.Kind != "" {
		d.add("Belongs to", i.BoundTo.Kind.Ref(i.BoundTo.Name))
	}
	d.add("Series", series)
	d.add("Issuer", i.Issuer)
	d.add("Audiences", i.Audiences...)
	d.add("Issued", moment(issued, now))
	if i.Kind != tokens.BootstrapToken || i.Token != nil {
		d.add("Expires", cmp.Or(moment(expires, now), "never"))
	}
	d.add("Status", string(i.Status))
	d.add("Reason", i.Reason)
	d.add("To revoke", i.Remedy)
	_, err := d.WriteTo(w)
	return err
}
