package printers

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

// tokenItem is a token in JSON. Its fields are for ever.
type tokenItem struct {
	Namespace   string         `json:"namespace"`
	Name        string         `json:"name"`
	Type        tokens.Type    `json:"type"`
	Subject     string         `json:"subject"`
	Status      tokens.Status  `json:"status"`
	Reason      string         `json:"reason"`
	Created     time.Time      `json:"created"`
	ID          string         `json:"id,omitempty"`
	Series      string         `json:"series,omitempty"`
	Expires     time.Time      `json:"expires,omitzero"`
	LastUsed    string         `json:"lastUsed,omitempty"`
	Description string         `json:"description,omitempty"`
	Usages      []tokens.Usage `json:"usages,omitempty"`
	Groups      []string       `json:"groups,omitempty"`
	Audiences   []string       `json:"audiences,omitempty"`
	// Token is filled only where the user asked for the value.
	Token string `json:"token,omitempty"`
}

func newTokenItem(token *tokens.Token) tokenItem {
	return tokenItem{
		Namespace:   token.Namespace,
		Name:        token.Name,
		Type:        token.Type,
		Subject:     token.Subject,
		Status:      token.Status,
		Reason:      token.Reason,
		Created:     jsonTime(token.Created),
		ID:          token.ID,
		Series:      token.Series,
		Expires:     jsonTime(token.Expires),
		LastUsed:    lastUsed(token),
		Description: token.Description,
		Usages:      token.Usages,
		Groups:      token.Groups,
		Audiences:   token.Audiences,
	}
}

// jsonTime stays within the years that JSON can hold, so that one odd token cannot fail a list.
func jsonTime(t time.Time) time.Time {
	if last := time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC); t.After(last) {
		return last
	}
	if t.Before(time.Time{}) {
		return time.Unix(0, 0).UTC()
	}
	return t.UTC().Truncate(time.Second)
}

// documentHeader starts every token document.
type documentHeader struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// PrintTokenList writes a list. Values appear only with showSecrets.
func PrintTokenList(w io.Writer, format Format, listing *tokens.Listing, showSecrets bool) error {
	switch {
	case format.Structured():
		items := make([]tokenItem, len(listing.Tokens))
		for i, token := range listing.Tokens {
			if items[i] = newTokenItem(token); showSecrets {
				items[i].Token = token.Value.Reveal()
			}
		}
		return PrintDocument(w, format, struct {
			documentHeader
			Items []tokenItem `json:"items"`
		}{documentHeader{APIVersion, "TokenList"}, items}, "items")
	case len(listing.Tokens) == 0:
		return nil
	case format.Style == Name:
		var names bytes.Buffer
		for _, token := range listing.Tokens {
			Line(&names, "secret/%s", token.Name)
		}
		_, err := names.WriteTo(w)
		return err
	default:
		return tokenTable(listing, format.Style == Wide, showSecrets).Print(w, format.NoHeaders)
	}
}

// tokenTable keeps the columns that can hold spaces last, so that awk can count the others.
func tokenTable(listing *tokens.Listing, wide, showSecrets bool) Table {
	table := Table{Rows: make([][]string, len(listing.Tokens))}
	column := func(header, ifEmpty string, cell func(*tokens.Token) string) {
		table.Headers = append(table.Headers, header)
		for i, token := range listing.Tokens {
			table.Rows[i] = append(table.Rows[i], cmp.Or(cell(token), ifEmpty))
		}
	}
	column("NAMESPACE", "", func(t *tokens.Token) string { return t.Namespace })
	column("NAME", "", func(t *tokens.Token) string { return t.Name })
	column("TYPE", "", func(t *tokens.Token) string { return string(t.Type) })
	column("SUBJECT", "<unknown>", func(t *tokens.Token) string { return t.Subject })
	column("STATUS", "", func(t *tokens.Token) string { return string(t.Status) })
	column("TTL", "", func(t *tokens.Token) string { return timeLeft(t, listing.Now) })
	column("LAST-USED", "<unknown>", lastUsed)
	column("AGE", "", func(t *tokens.Token) string { return duration.HumanDuration(max(listing.Now.Sub(t.Created), 0)) })
	if showSecrets {
		column("TOKEN", "<none>", func(t *tokens.Token) string { return t.Value.Reveal() })
	}
	if wide {
		column("SERIES", "<none>", func(t *tokens.Token) string { return t.Series })
		column("USAGES", "<none>", usageList)
		column("GROUPS", "<none>", func(t *tokens.Token) string { return strings.Join(t.Groups, ",") })
		column("DESCRIPTION", "<none>", func(t *tokens.Token) string { return t.Description })
	}
	if wide || slices.ContainsFunc(listing.Tokens, func(t *tokens.Token) bool { return t.Reason != "" }) {
		column("REASON", "", func(t *tokens.Token) string { return t.Reason })
	}
	return table
}

func timeLeft(token *tokens.Token, now time.Time) string {
	switch {
	case token.Expires.IsZero() && token.Type != tokens.Legacy && (token.Type == tokens.Bound || token.Status == tokens.Malformed):
		return "<unknown>"
	case token.Expires.IsZero():
		return "<forever>"
	case !token.Expires.After(now):
		return "<expired>"
	default:
		return duration.HumanDuration(token.Expires.Sub(now))
	}
}

func lastUsed(token *tokens.Token) string {
	if token.LastUsed.IsZero() {
		return ""
	}
	return token.LastUsed.Format(time.DateOnly)
}

func usageList(token *tokens.Token) string {
	usages := make([]string, len(token.Usages))
	for i, usage := range token.Usages {
		usages[i] = string(usage)
	}
	return strings.Join(usages, ",")
}
