package printers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// APIVersion heads every JSON and YAML document.
const APIVersion = "kubectl-ops/v1"

// Header starts every document.
type Header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// NewHeader returns the header of a document of this kind.
func NewHeader(kind string) Header { return Header{APIVersion, kind} }

// JSONLine encodes a document, which has no value that cannot be encoded, as one line.
func JSONLine[Document any](document Document) []byte {
	line, _ := json.Marshal(document)
	return append(escapeUnsafe(line, JSON), '\n')
}

// PrintDocument writes a document in a Structured format. Custom columns get a row for each
// element of the top-level list named rows, or a single row if that is empty.
func PrintDocument[Document any](w io.Writer, format Format, document Document, rows string) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	err := encoder.Encode(document)
	encoded := escapeUnsafe(buffer.Bytes(), format.Style)
	switch {
	case err != nil || format.Style == JSON:
	case format.Style == YAML:
		encoded, err = yaml.JSONToYAML(encoded)
	default:
		return printTemplate(w, format, encoded, rows)
	}
	if err == nil {
		_, err = w.Write(encoded)
	}
	return err
}

// escapeUnsafe escapes what encoding/json lets through: DEL, the C1 controls and direction overrides.
func escapeUnsafe(encoded []byte, style Style) []byte {
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		switch {
		case style == YAML && unicode.Is(unicode.Bidi_Control, r):
			// The YAML encoder would turn an escape back into the character, so spell it out.
			escaped = fmt.Appendf(escaped, `\\u%04x`, r)
		case r >= unicode.MaxASCII && isUnsafe(r):
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		default:
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}

func printTemplate(w io.Writer, format Format, encoded []byte, rows string) error {
	document := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(encoded, &document.Object); err != nil {
		return err
	}
	if format.Style == CustomColumns {
		items := []any{document.Object}
		if rows != "" {
			items, _ = document.Object[rows].([]any)
		}
		return printColumns(w, format, items)
	}

	cleanStrings(document.Object)
	// On failure these printers dump the whole document, secrets included, hence the buffer.
	var output bytes.Buffer
	if err := format.template.PrintObj(document, &output); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "Printing more information")
		return fmt.Errorf("cannot apply -o %s: %s", format.Style, strings.TrimSpace(cause))
	}
	_, err := output.WriteTo(w)
	return err
}

func cleanStrings(value any) any {
	switch typed := value.(type) {
	case string:
		return Clean(typed)
	case []any:
		for i, element := range typed {
			typed[i] = cleanStrings(element)
		}
	case map[string]any:
		for key, element := range typed {
			typed[key] = cleanStrings(element)
		}
	}
	return value
}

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
			results, err := c.path.FindResults(item)
			if err != nil {
				return fmt.Errorf("cannot apply -o %s: column %s: %w", format.Style, c.header, err)
			}
			cell := "<none>"
			if values := slices.Concat(results...); len(values) > 0 {
				cell = lists.Join(values, ",", func(v reflect.Value) string { return fmt.Sprint(v.Interface()) })
			}
			table.Rows[i] = append(table.Rows[i], cell)
		}
	}
	return table.Print(w, format.NoHeaders)
}
