package tokenprinters

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// details is text in the manner of kubectl describe.
type details struct{ bytes.Buffer }

// add writes a line for each value, and nothing if there is none.
func (d *details) add(label string, values ...string) {
	label += ":"
	for _, value := range values {
		if value != "" {
			printers.Line(d, "%-14s %s", label, value)
			label = ""
		}
	}
}

// addList tells an empty list from one that could not be read, which is nil.
func (d *details) addList(label string, refs []token.ObjectRef) {
	switch {
	case refs == nil:
		d.add(label, "<unknown>")
	case len(refs) == 0:
		d.add(label, "<none>")
	default:
		d.add(label, lists.Map(refs, token.ObjectRef.String)...)
	}
}

func describeBinding(b access.Binding) string {
	return fmt.Sprintf("%s%s, to %s (%s)", token.ObjectKind(b.Kind).Named(b.Name),
		report.Optional(" in namespace %s", b.Namespace),
		token.ObjectKind(b.RoleRef.Kind).Named(b.RoleRef.Name), b.Level)
}

// objectNames keeps nil apart from empty.
func objectNames(refs []token.ObjectRef) []string {
	if refs == nil {
		return nil
	}
	return lists.Map(refs, func(ref token.ObjectRef) string { return ref.Name })
}

func moment(t, now time.Time) string {
	switch text := token.FormatTime(t); {
	case t.IsZero():
		return ""
	case t.After(now):
		return fmt.Sprintf("%s (in %s)", text, duration.HumanDuration(t.Sub(now)))
	default:
		return fmt.Sprintf("%s (%s ago)", text, duration.HumanDuration(now.Sub(t)))
	}
}

// PrintDescription writes what describe found, never the token's value.
func PrintDescription(w io.Writer, format printers.Format, tok *tokens.Description) error {
	if format.Structured() {
		item := newTokenItem(tok.Token)
		item.Access = newAccessItem(tok.Access)
		return printers.PrintDocument(w, format, struct {
			printers.Header
			tokenItem
			Pods        []string          `json:"pods,omitzero"`
			Workloads   []token.ObjectRef `json:"workloads,omitzero"`
			PullSecrets []string          `json:"pullSecrets,omitzero"`
			Related     []tokenItem       `json:"related"`
		}{
			printers.NewHeader("TokenDescription"), item,
			objectNames(tok.Pods), tok.Workloads, objectNames(tok.PullSecrets), lists.Map(tok.Related, newTokenItem),
		}, "")
	}

	var d details
	d.add("Name", tok.Name)
	d.add("Namespace", tok.Namespace)
	d.add("Type", string(tok.Type))
	d.add("ID", tok.ID)
	d.add("Series", tok.Series)
	d.add("Description", tok.Description)
	d.add("Subject", tok.Subject)
	d.add("Groups", tok.Groups...)
	d.add("Usages", usageList(tok.Token))
	d.add("Audiences", tok.Audiences...)
	d.add("Status", string(tok.Status))
	d.add("Reason", tok.Reason)
	d.add("Created", moment(tok.Created, tok.Now))
	d.add("Expires",
		cmp.Or(moment(tok.Expires, tok.Now), strings.Replace(timeLeft(tok.Token, tok.Now), "<forever>", "never", 1)))
	if tok.Type == token.Legacy {
		unused := "no use is recorded"
		if tok.NeverUsed {
			unused = "never (no use is recorded, and the server records all)"
		}
		d.add("Last used", cmp.Or(tok.LastUsed, unused))
		d.addList("Pull Secrets", tok.PullSecrets)
	} else {
		d.add("Last used", "not recorded for this type")
	}
	d.addList("Used by", append(tok.Pods, tok.Workloads...))
	if tok.Workloads == nil {
		d.add("Workloads", "<unknown>")
	}
	d.add("Access", accessLevel(tok.Access)+": "+tok.Access.Reason+" (by RBAC; other authorizers are not seen)")
	d.add("Bindings", lists.Map(tok.Access.Bindings(), describeBinding)...)
	d.add("Related", lists.Map(tok.Related, func(other *token.Token) string {
		return fmt.Sprintf("secret/%s (%s)", other.Name, other.Status)
	})...)
	_, err := d.WriteTo(w)
	return err
}

// inspectionItem is an inspected token in JSON. Its fields are for ever.
type inspectionItem struct {
	token.Match
	Status token.Status `json:"status"`
	Reason string       `json:"reason"`
	Secret string       `json:"secret,omitempty"`
	Series string       `json:"series,omitempty"`
	Remedy string       `json:"remedy,omitempty"`
}

func newInspectionItem(i *tokens.Inspection) inspectionItem {
	item := inspectionItem{Match: i.Match, Status: i.Status, Reason: i.Reason, Remedy: i.Remedy}
	if i.BoundTo.Kind == token.SecretKind {
		item.Secret = i.BoundTo.Name
	}
	if i.Token != nil {
		item.Series = i.Token.Series
		// Only a token from TokenRequest carries its own times.
		if i.Type != token.Bound {
			item.Issued, item.Expires = i.Token.Created, i.Token.Expires
		}
	}
	item.Issued, item.Expires = jsonTime(item.Issued), jsonTime(item.Expires)
	return item
}

// PrintInspections writes what each token is and where it stood, never its value. A token that
// was given alone is a document of its own; those from a text are a list, however many they are.
func PrintInspections(w io.Writer, format printers.Format, inspections []*tokens.Inspection, now time.Time) error {
	items := lists.Map(inspections, newInspectionItem)
	switch {
	case format.Structured() && len(items) == 1 && len(items[0].Locations) == 0:
		return printers.PrintDocument(w, format, struct {
			printers.Header
			inspectionItem
		}{printers.NewHeader("TokenInspection"), items[0]}, "")
	case format.Structured():
		return printItems(w, format, "TokenInspectionList", items)
	}

	var d details
	for n, item := range items {
		if n > 0 {
			d.WriteString("\n")
		}
		d.add("Found at", lists.Map(item.Locations, token.Location.String)...)
		d.add("Type", string(item.Type))
		d.add("ID", item.ID)
		d.add("Subject", item.Subject)
		d.add("Namespace", item.Namespace)
		if item.BoundTo.Kind != "" {
			d.add("Belongs to", item.BoundTo.String())
		}
		d.add("Series", item.Series)
		d.add("Issuer", item.Issuer)
		d.add("Audiences", item.Audiences...)
		d.add("Issued", moment(item.Issued, now))
		if item.Type != token.Unreadable && item.Type != token.PrivateKey &&
			(item.Type != token.Bootstrap || inspections[n].Token != nil) {
			d.add("Expires", cmp.Or(moment(item.Expires, now), "never"))
		}
		d.add("Status", string(item.Status))
		d.add("Reason", item.Reason)
		d.add("To revoke", item.Remedy)
	}
	_, err := d.WriteTo(w)
	return err
}

// The styles that print a token's value.
const (
	BareToken   printers.Style = "token"
	Kubeconfig  printers.Style = "kubeconfig"
	JoinCommand printers.Style = "join-command"
)

// CredentialStyles are the styles of a command that hands over a token.
func CredentialStyles() []printers.Style {
	return []printers.Style{BareToken, Kubeconfig, JoinCommand, printers.JSON, printers.YAML}
}

// RenderCredential returns a token in one of CredentialStyles. A bare token has no newline,
// which would become part of it wherever the output is stored.
func RenderCredential(format printers.Format, credential *tokens.Credential) ([]byte, error) {
	endpoint, join := credential.Endpoint, credential.Join
	switch style := format.Style; {
	case style == Kubeconfig:
		return endpoint.Kubeconfig(credential.Token, "")
	case style == JoinCommand && join.ControlPlane:
		return []byte(join.Command.Reveal() + "\n"), nil
	case style == JoinCommand:
		// kubeadm ends a worker's line with a space too.
		return []byte(join.Command.Reveal() + " \n"), nil
	case !format.Structured():
		return []byte(credential.Value.Reveal()), nil
	}

	document := struct {
		printers.Header
		tokenItem
		Server                   string   `json:"server,omitempty"`
		CertificateAuthorityData []byte   `json:"certificateAuthorityData,omitempty"`
		APIServerEndpoint        string   `json:"apiServerEndpoint,omitempty"`
		CACertHashes             []string `json:"caCertHashes,omitempty"`
		JoinCommand              string   `json:"joinCommand,omitempty"`
	}{
		printers.NewHeader("Token"), newTokenItem(credential.Token), endpoint.Server, endpoint.CA,
		join.APIServerEndpoint, join.CACertHashes, join.Command.Reveal(),
	}
	document.Token = credential.Value.Reveal()
	var rendered bytes.Buffer
	err := printers.PrintDocument(&rendered, format, document, "")
	return rendered.Bytes(), err
}
