package printers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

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
	encoded, err := encodeJSON(document, format.Style)
	if err != nil {
		return err
	}
	if format.Style == YAML {
		encoded, err = yaml.JSONToYAML(encoded)
	} else if format.Style != JSON {
		encoded, err = applyTemplate(format, encoded, rows)
	}
	if err != nil {
		return err
	}
	_, err = w.Write(encoded)
	return err
}

func encodeJSON[Document any](document Document, style Style) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	return escapeUnsafe(encoded.Bytes(), style), nil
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

func applyTemplate(format Format, encoded []byte, rows string) ([]byte, error) {
	document := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(encoded, &document.Object); err != nil {
		return nil, err
	}
	var output bytes.Buffer
	if format.Style == CustomColumns {
		items := []any{document.Object}
		if rows != "" {
			items, _ = document.Object[rows].([]any)
		}
		err := printColumns(&output, format, items)
		return output.Bytes(), err
	}

	cleanStrings(document.Object)
	// On failure these printers dump the whole document, secrets included, hence the buffer.
	if err := format.template.PrintObj(document, &output); err != nil {
		cause, _, _ := bytes.Cut([]byte(err.Error()), []byte("Printing more information"))
		return nil, fmt.Errorf("cannot apply -o %s: %s", format.Style, bytes.TrimSpace(cause))
	}
	return output.Bytes(), nil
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
