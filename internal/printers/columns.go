package printers

import (
	"fmt"
	"io"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

// customColumn is one HEADER:PATH of -o custom-columns. kubectl's own printer comes with all of
// kubectl get, which shows in every command's memory.
type customColumn struct {
	header string
	path   *jsonpath.JSONPath
}

func parseColumns(spec string) ([]customColumn, error) {
	var columns []customColumn
	for part := range strings.SplitSeq(spec, ",") {
		header, expression, _ := strings.Cut(part, ":")
		if expression == "" {
			return nil, fmt.Errorf("%q is not HEADER:PATH", part)
		}
		// As in kubectl, the braces and the leading dot are optional.
		expression = strings.TrimSuffix(strings.TrimPrefix(expression, "{"), "}")
		path := jsonpath.New(header).AllowMissingKeys(true)
		if err := path.Parse("{." + strings.TrimPrefix(expression, ".") + "}"); err != nil {
			return nil, fmt.Errorf("column %s: %w", header, err)
		}
		columns = append(columns, customColumn{header, path})
	}
	return columns, nil
}

// printColumns writes a row for each decoded JSON value.
func printColumns(w io.Writer, format Format, items []any) error {
	table := Table{Rows: make([][]string, len(items))}
	for _, c := range format.columns {
		table.Headers = append(table.Headers, c.header)
		for i, item := range items {
			cell, err := c.cell(item)
			if err != nil {
				return fmt.Errorf("cannot apply -o %s: column %s: %w", format.Style, c.header, err)
			}
			table.Rows[i] = append(table.Rows[i], cell)
		}
	}
	return table.Print(w, format.NoHeaders)
}

func (c customColumn) cell(item any) (string, error) {
	results, err := c.path.FindResults(item)
	if err != nil {
		return "", err
	}
	var values []string
	for _, result := range results {
		for _, value := range result {
			values = append(values, fmt.Sprint(value.Interface()))
		}
	}
	if len(values) == 0 {
		return "<none>", nil
	}
	return strings.Join(values, ","), nil
}
