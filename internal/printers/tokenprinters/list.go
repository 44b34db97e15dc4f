// Package tokenprinters lays out what the token commands print.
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

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// tokenItem is a token in JSON. Its fields are for ever.
type tokenItem struct {
	token.Summary
	Access *accessItem `json:"access,omitempty"`
	// Token is filled only where the user asked for the value.
	Token string `json:"token,omitempty"`
}

func newTokenItem(tok *token.Token) tokenItem {
	item := tokenItem{Summary: tok.Summary}
	item.Created, item.Expires = jsonTime(tok.Created), jsonTime(tok.Expires)
	return item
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

func printItems[Item any](w io.Writer, format printers.Format, kind string, items []Item) error {
	return printers.PrintDocument(w, format, struct {
		printers.Header
		Items []Item `json:"items"`
	}{printers.NewHeader(kind), items}, "items")
}

// CSV is the style of a list for a spreadsheet.
const CSV printers.Style = "csv"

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
			item.Access = newAccessItem(listing.Access.Of(tok))
		}
		if showSecrets {
			item.Token = tok.Value.Reveal()
		}
		return item
	}
	const marker = "ITEMS"
	if len(listing.Tokens) == 0 || format.Style != printers.JSON && format.Style != printers.YAML {
		return printItems(w, format, "TokenList", lists.Map(listing.Tokens, itemOf))
	}
	var text bytes.Buffer
	if err := printItems(&text, format, "TokenList", []string{marker}); err != nil {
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
			row[i] = lists.Join(strings.Split(cell, "\n"), "\n", printers.Clean)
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
func tokenTable(listing *tokens.Listing, style printers.Style, showSecrets bool) (table printers.Table) {
	// An audit is read later, so it has times where a terminal has durations.
	audit, wide, none := style == CSV || style == printers.Markdown, style != printers.Default, "<none>"
	if audit {
		none = ""
	}
	reasons := wide || slices.ContainsFunc(listing.Tokens, func(t *token.Token) bool { return t.Reason != "" })
	columns := func(t *token.Token, add func(header, cell string)) {
		add("NAMESPACE", t.Namespace)
		add("NAME", t.Name)
		add("TYPE", string(t.Type))
		add("SUBJECT", cmp.Or(t.Subject, "<unknown>"))
		add("STATUS", string(t.Status))
		lastUsed, left := cmp.Or(t.LastUsed, "<unknown>"), timeLeft(t, listing.Now)
		if t.NeverUsed {
			lastUsed = "<never>"
		}
		if audit {
			if !t.Expires.IsZero() {
				left = token.FormatTime(t.Expires)
			}
			add("CREATED", token.FormatTime(t.Created))
			add("EXPIRES", left)
			add("LAST-USED", lastUsed)
		} else {
			add("TTL", left)
			add("LAST-USED", lastUsed)
			add("AGE", duration.HumanDuration(max(listing.Now.Sub(t.Created), 0)))
		}
		if listing.Access != nil {
			add("ACCESS", accessLevel(listing.Access.Of(t)))
		}
		if showSecrets {
			add("TOKEN", cmp.Or(t.Value.Reveal(), none))
		}
		if wide {
			add("SERIES", cmp.Or(t.Series, none))
			add("USAGES", cmp.Or(usageList(t), none))
			add("GROUPS", cmp.Or(strings.Join(t.Groups, ","), none))
			add("DESCRIPTION", cmp.Or(t.Description, none))
		}
		if reasons {
			add("REASON", t.Reason)
		}
	}
	columns(&token.Token{}, func(header, _ string) { table.Headers = append(table.Headers, header) })
	table.Rows = lists.Map(listing.Tokens, func(t *token.Token) (row []string) {
		columns(t, func(_, cell string) { row = append(row, cell) })
		return row
	})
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

func usageList(tok *token.Token) string { return strings.Join(lists.Strings(tok.Usages), ",") }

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
