package tokenprinters

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// tokenItem is a token in JSON. Its fields are for ever.
type tokenItem struct {
	Namespace   string        `json:"namespace"`
	Name        string        `json:"name"`
	Type        token.Type    `json:"type"`
	Subject     string        `json:"subject"`
	Status      token.Status  `json:"status"`
	Reason      string        `json:"reason"`
	Created     time.Time     `json:"created"`
	ID          string        `json:"id,omitempty"`
	Series      string        `json:"series,omitempty"`
	Expires     time.Time     `json:"expires,omitzero"`
	LastUsed    string        `json:"lastUsed,omitempty"`
	NeverUsed   bool          `json:"neverUsed,omitempty"`
	Description string        `json:"description,omitempty"`
	Usages      []token.Usage `json:"usages,omitempty"`
	Groups      []string      `json:"groups,omitempty"`
	Audiences   []string      `json:"audiences,omitempty"`
	Access      *accessItem   `json:"access,omitempty"`
	// Token is filled only where the user asked for the value.
	Token string `json:"token,omitempty"`
}

func newTokenItem(tok *token.Token) tokenItem {
	return tokenItem{
		Namespace:   tok.Namespace,
		Name:        tok.Name,
		Type:        tok.Type,
		Subject:     tok.Subject,
		Status:      tok.Status,
		Reason:      tok.Reason,
		Created:     jsonTime(tok.Created),
		ID:          tok.ID,
		Series:      tok.Series,
		Expires:     jsonTime(tok.Expires),
		LastUsed:    lastUsed(tok),
		NeverUsed:   tok.NeverUsed,
		Description: tok.Description,
		Usages:      tok.Usages,
		Groups:      tok.Groups,
		Audiences:   tok.Audiences,
	}
}

type accessItem struct {
	Level      access.Level     `json:"level"`
	Reason     string           `json:"reason"`
	Bindings   []access.Binding `json:"bindings"`
	Incomplete bool             `json:"incomplete,omitempty"`
}

func newAccessItem(a access.Access) *accessItem {
	return &accessItem{a.Level, a.Reason, a.Bindings(), a.Incomplete}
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

// list is a document that has nothing but items.
type list[Item any] struct {
	documentHeader
	Items []Item `json:"items"`
}

func newList[Item any](kind string, items []Item) list[Item] {
	return list[Item]{documentHeader{printers.APIVersion, kind}, items}
}

// CSV is the style of a list for a spreadsheet.
const CSV printers.Style = "csv"

// ListStyles are the styles of a list of tokens.
func ListStyles() []printers.Style {
	return []printers.Style{printers.JSON, printers.YAML, printers.Name, printers.Wide, printers.Markdown, CSV,
		printers.JSONPath, printers.GoTemplate, printers.CustomColumns}
}

// PrintList writes a list. Values appear only with showSecrets.
func PrintList(w io.Writer, format printers.Format, listing *tokens.Listing, showSecrets bool) error {
	switch {
	case format.Structured():
		return printListDocument(w, format, listing, showSecrets)
	case format.Style == CSV:
		return printCSV(w, tokenTable(listing, CSV, showSecrets), format.NoHeaders)
	case format.Style == printers.Markdown:
		return tokenTable(listing, printers.Markdown, showSecrets).PrintMarkdown(w)
	case len(listing.Tokens) == 0:
		return nil
	case format.Style == printers.Name:
		var names bytes.Buffer
		for _, tok := range listing.Tokens {
			printers.Line(&names, "secret/%s", tok.Name)
		}
		_, err := names.WriteTo(w)
		return err
	default:
		return tokenTable(listing, format.Style, showSecrets).Print(w, format.NoHeaders)
	}
}

// printListDocument writes JSON and YAML item by item. Each item repeats the bindings of its
// groups, so the whole document can take gigabytes.
func printListDocument(w io.Writer, format printers.Format, listing *tokens.Listing, showSecrets bool) error {
	itemOf := func(tok *token.Token) tokenItem {
		item := newTokenItem(tok)
		if listing.Access != nil {
			item.Access = newAccessItem(listing.Access[tok])
		}
		if showSecrets {
			item.Token = tok.Value.Reveal()
		}
		return item
	}
	const marker = "ITEMS"
	if len(listing.Tokens) == 0 || format.Style != printers.JSON && format.Style != printers.YAML {
		items := make([]tokenItem, len(listing.Tokens))
		for i, tok := range listing.Tokens {
			items[i] = itemOf(tok)
		}
		return printers.PrintDocument(w, format, newList("TokenList", items), "items")
	}
	var text bytes.Buffer
	if err := printers.PrintDocument(&text, format, newList("TokenList", []string{marker}), ""); err != nil {
		return err
	}
	slot, separator, indent := `"`+marker+`"`, ",\n        ", "\n        "
	if format.Style == printers.YAML {
		slot, separator, indent = marker, "\n- ", "\n  "
	}
	before, after, _ := strings.Cut(text.String(), slot)
	out := bufio.NewWriterSize(w, 256<<10)
	for _, tok := range listing.Tokens {
		text.Reset()
		if err := printers.PrintDocument(&text, format, itemOf(tok), ""); err != nil {
			return err
		}
		item := strings.ReplaceAll(strings.TrimSuffix(text.String(), "\n"), "\n", indent)
		if _, err := out.WriteString(before + item); err != nil {
			return err
		}
		before = separator
	}
	_, _ = out.WriteString(after)
	return out.Flush()
}

// printCSV keeps each cell text in a spreadsheet, and each line of it harmless in a terminal.
func printCSV(w io.Writer, table printers.Table, noHeaders bool) error {
	for _, row := range table.Rows {
		for i, cell := range row {
			lines := strings.Split(cell, "\n")
			for n, line := range lines {
				lines[n] = printers.Clean(line)
			}
			row[i] = strings.Join(lines, "\n")
			if strings.IndexAny(strings.TrimSpace(row[i]), "=+-@＝＋－＠") == 0 {
				row[i] = "'" + row[i]
			}
		}
	}
	if !noHeaders {
		table.Rows = slices.Insert(table.Rows, 0, table.Headers)
	}
	return csv.NewWriter(w).WriteAll(table.Rows)
}

// tokenTable keeps the columns that can hold spaces last, so that awk can count the others.
func tokenTable(listing *tokens.Listing, style printers.Style, showSecrets bool) printers.Table {
	// An audit is read later, so it has times where a terminal has durations.
	audit, wide := style == CSV || style == printers.Markdown, style != printers.Default
	table := printers.Table{Rows: make([][]string, len(listing.Tokens))}
	column := func(header, ifEmpty string, cell func(*token.Token) string) {
		table.Headers = append(table.Headers, header)
		if audit && ifEmpty == "<none>" {
			ifEmpty = ""
		}
		for i, tok := range listing.Tokens {
			table.Rows[i] = append(table.Rows[i], cmp.Or(cell(tok), ifEmpty))
		}
	}
	column("NAMESPACE", "", func(t *token.Token) string { return t.Namespace })
	column("NAME", "", func(t *token.Token) string { return t.Name })
	column("TYPE", "", func(t *token.Token) string { return string(t.Type) })
	column("SUBJECT", "<unknown>", func(t *token.Token) string { return t.Subject })
	column("STATUS", "", func(t *token.Token) string { return string(t.Status) })
	if audit {
		column("CREATED", "", func(t *token.Token) string { return token.FormatTime(t.Created) })
		column("EXPIRES", "", func(t *token.Token) string {
			if t.Expires.IsZero() {
				return timeLeft(t, listing.Now)
			}
			return token.FormatTime(t.Expires)
		})
	} else {
		column("TTL", "", func(t *token.Token) string { return timeLeft(t, listing.Now) })
	}
	column("LAST-USED", "<unknown>", func(t *token.Token) string {
		if t.NeverUsed {
			return "<never>"
		}
		return lastUsed(t)
	})
	if !audit {
		column("AGE", "", func(t *token.Token) string {
			return duration.HumanDuration(max(listing.Now.Sub(t.Created), 0))
		})
	}
	if listing.Access != nil {
		column("ACCESS", "", func(t *token.Token) string { return accessLevel(listing.Access[t]) })
	}
	if showSecrets {
		column("TOKEN", "<none>", func(t *token.Token) string { return t.Value.Reveal() })
	}
	if wide {
		column("SERIES", "<none>", func(t *token.Token) string { return t.Series })
		column("USAGES", "<none>", usageList)
		column("GROUPS", "<none>", func(t *token.Token) string { return strings.Join(t.Groups, ",") })
		column("DESCRIPTION", "<none>", func(t *token.Token) string { return t.Description })
	}
	if wide || slices.ContainsFunc(listing.Tokens, func(t *token.Token) bool { return t.Reason != "" }) {
		column("REASON", "", func(t *token.Token) string { return t.Reason })
	}
	return table
}

func timeLeft(tok *token.Token, now time.Time) string {
	switch {
	case tok.Expires.IsZero() && tok.Type != token.Legacy && (tok.Type == token.Bound || tok.Status == token.Malformed):
		return "<unknown>"
	case tok.Expires.IsZero():
		return "<forever>"
	case !tok.Expires.After(now):
		return "<expired>"
	default:
		return duration.HumanDuration(tok.Expires.Sub(now))
	}
}

func lastUsed(tok *token.Token) string {
	if tok.LastUsed.IsZero() {
		return ""
	}
	return tok.LastUsed.Format(time.DateOnly)
}

func usageList(tok *token.Token) string {
	usages := make([]string, len(tok.Usages))
	for i, usage := range tok.Usages {
		usages[i] = string(usage)
	}
	return strings.Join(usages, ",")
}

// accessLevel shows a level that is only a lower bound as such.
func accessLevel(a access.Access) string {
	switch {
	case !a.Incomplete || a.Level == access.Admin:
		return string(a.Level)
	case a.Level == access.None:
		return "<unknown>"
	default:
		return string(a.Level) + "+"
	}
}
