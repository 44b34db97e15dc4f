package tokenprinters

import (
	"cmp"
	"io"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// inspectionItem is an inspected token in JSON. Its fields are for ever.
type inspectionItem struct {
	Locations      []token.Location  `json:"locations,omitempty"`
	Type           token.Kind        `json:"type"`
	Subject        string            `json:"subject"`
	Status         token.Status      `json:"status"`
	Reason         string            `json:"reason"`
	ID             string            `json:"id,omitempty"`
	Namespace      string            `json:"namespace,omitempty"`
	Secret         string            `json:"secret,omitempty"`
	Series         string            `json:"series,omitempty"`
	ServiceAccount token.Account     `json:"serviceAccount,omitzero"`
	BoundTo        token.BoundObject `json:"boundTo,omitzero"`
	Issuer         string            `json:"issuer,omitempty"`
	Audiences      []string          `json:"audiences,omitempty"`
	Issued         time.Time         `json:"issued,omitzero"`
	Expires        time.Time         `json:"expires,omitzero"`
	Remedy         string            `json:"remedy,omitempty"`
}

func newInspectionItem(i *tokens.Inspection) inspectionItem {
	item := inspectionItem{
		Locations: i.Locations, Type: i.Kind, Subject: i.Subject, Status: i.Status, Reason: i.Reason, ID: i.ID, Namespace: i.Namespace,
		ServiceAccount: i.Account, BoundTo: i.BoundTo, Issuer: i.Issuer, Audiences: i.Audiences,
		Issued: jsonTime(i.Issued), Expires: jsonTime(i.Expires), Remedy: i.Remedy,
	}
	if i.BoundTo.Kind == token.SecretKind {
		item.Secret = i.BoundTo.Name
	}
	if i.Token != nil {
		item.Series = i.Token.Series
		// Only a token from TokenRequest carries its own times.
		if i.Kind != token.BoundToken {
			item.Issued, item.Expires = jsonTime(i.Token.Created), jsonTime(i.Token.Expires)
		}
	}
	return item
}

// PrintInspections writes what each token is and where it stood, never its value. A token that
// was given alone is a document of its own; those from a text are a list, however many they are.
func PrintInspections(w io.Writer, format printers.Format, inspections []*tokens.Inspection, now time.Time) error {
	items := make([]inspectionItem, len(inspections))
	for n, i := range inspections {
		items[n] = newInspectionItem(i)
	}
	switch {
	case format.Structured() && len(items) == 1 && len(items[0].Locations) == 0:
		return printers.PrintDocument(w, format, struct {
			documentHeader
			inspectionItem
		}{documentHeader{printers.APIVersion, "TokenInspection"}, items[0]}, "")
	case format.Structured():
		return printers.PrintDocument(w, format, newList("TokenInspectionList", items), "items")
	}

	var d details
	for n, item := range items {
		if n > 0 {
			d.WriteString("\n")
		}
		d.add("Found at", texts(item.Locations)...)
		d.add("Type", string(item.Type))
		d.add("ID", item.ID)
		d.add("Subject", item.Subject)
		d.add("Namespace", item.Namespace)
		if item.BoundTo.Kind != "" {
			d.add("Belongs to", item.BoundTo.Kind.Ref(item.BoundTo.Name))
		}
		d.add("Series", item.Series)
		d.add("Issuer", item.Issuer)
		d.add("Audiences", item.Audiences...)
		d.add("Issued", moment(item.Issued, now))
		if item.Type != token.UnreadableToken && item.Type != token.PrivateKey && (item.Type != token.BootstrapToken || inspections[n].Token != nil) {
			d.add("Expires", cmp.Or(moment(item.Expires, now), "never"))
		}
		d.add("Status", string(item.Status))
		d.add("Reason", item.Reason)
		d.add("To revoke", item.Remedy)
	}
	_, err := d.WriteTo(w)
	return err
}
