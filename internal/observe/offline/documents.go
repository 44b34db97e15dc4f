package offline

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	readBuffer = 64 << 10
	// maxNesting bounds lists in lists, each of which is one more copy of its items.
	maxNesting = 4
)

// foreignError is a document that is well formed, and no Kubernetes object.
type foreignError struct{}

func (foreignError) Error() string {
	return "it is not a Kubernetes object, which has an apiVersion and a kind; render a chart or a kustomization first"
}

// documentReader splits one file into objects. apimachinery's decoder holds a whole list in memory
// several times over, and does not bound aliases. This one decodes a JSON list an item at a time.
type documentReader struct {
	input    *Input
	limit    *limitedReader
	document int
	// foreign is the first foreignError. Reading goes on after it, to tell whether there is anything else.
	foreign error
}

// read takes JSON documents, YAML documents, or the first followed by the second.
func (r *documentReader) read(file io.Reader) error {
	text := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	r.limit = &limitedReader{
		&withoutLogs{source: bufio.NewReaderSize(text, readBuffer)}, maxDocument, documentTooLarge(),
	}
	r.document = 1
	rest, err := r.readJSON(bufio.NewReaderSize(r.limit, readBuffer))
	if err == nil {
		err = r.readYAML(rest)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("document %d is cut short", r.document)
	} else if err != nil {
		return fmt.Errorf("document %d: %w", r.document, err)
	}
	return r.foreign
}

// readJSON returns what follows the last JSON document.
func (r *documentReader) readJSON(input *bufio.Reader) (io.Reader, error) {
	// YAML's flow style also opens with a brace, but seldom quotes its keys.
	if start, _ := input.Peek(readBuffer); !regexp.MustCompile(`^[\s[]*\{\s*"`).Match(start) {
		return input, nil
	}
	decoder := json.NewDecoder(input)
	for next := make([]byte, 1); decoder.More(); r.document++ {
		if _, err := decoder.Buffered().Read(next); err != nil || next[0] != '{' && next[0] != '[' {
			break
		}
		r.limit.left = maxDocument
		if err := r.readDocument(decoder, 0); err != nil {
			return nil, err
		}
	}
	return io.MultiReader(decoder.Buffered(), input), nil
}

func (r *documentReader) readYAML(input io.Reader) error {
	for decoder := yaml.NewDecoder(input); ; {
		r.limit.left = maxDocument
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		value, err := r.input.yaml.of(document.Content[0], 0)
		if err != nil {
			return err
		} else if value == nil {
			continue // a document of nothing but comments is not counted
		}
		text, err := json.Marshal(value)
		if err = cmp.Or(err, r.readDocument(json.NewDecoder(bytes.NewReader(text)), 0)); err != nil {
			return err
		}
		r.document++
	}
}

// item is an element of a list, by its place from 1.
type item struct {
	place int
	text  json.RawMessage
	metav1.TypeMeta
}

// readDocument reads an object, a list, or an array such as jq makes of a list's items.
func (r *documentReader) readDocument(decoder *json.Decoder, nesting int) error {
	switch opening, err := decoder.Token(); {
	case err != nil:
		return err
	case nesting > maxNesting:
		return fmt.Errorf("its lists are nested more than %d deep", maxNesting)
	case opening == json.Delim('['):
		return r.eachItem(decoder, func(i item) error { return r.readItem(i, metav1.TypeMeta{}, nesting) })
	case opening == json.Delim('{'):
		return r.readMembers(decoder, nesting)
	default:
		return r.addObject(metav1.TypeMeta{}, nil)
	}
}

// readMembers reads a JSON object that has been opened.
func (r *documentReader) readMembers(decoder *json.Decoder, nesting int) error {
	members, isList := members{}, false
	// The items of a PodList name no kind, and sorted keys put the list's kind after them.
	var untyped []item
	readItems := func() error {
		switch opening, err := decoder.Token(); {
		case err != nil || opening == nil:
			return err
		case opening != json.Delim('[') && members["apiVersion"] == nil:
			return foreignError{}
		case opening != json.Delim('['):
			return errors.New("its items are not a list")
		}
		list := members.typeMeta()
		return r.eachItem(decoder, func(i item) error {
			if (list.Kind == "" || list.APIVersion == "") && i.Kind == "" {
				untyped = append(untyped, i)
				return nil
			}
			return r.readItem(i, list, nesting)
		})
	}
	for {
		key, err := decoder.Token()
		if key == json.Delim('}') {
			break
		}
		switch {
		case err != nil:
		case key == "items":
			isList = true
			err = readItems()
		default:
			err = members.decode(decoder, key)
		}
		if err != nil {
			return err
		}
	}

	typed := members.typeMeta()
	switch {
	case !isList:
		text, _ := json.Marshal(members) // they have just been decoded
		return r.addObject(typed, text)
	case typed.Kind == "" && typed.APIVersion != "":
		return errors.New("it has items but no kind; is it cut short?")
	}
	for _, i := range untyped {
		if err := r.readItem(i, typed, nesting); err != nil {
			return err
		}
	}
	return r.input.addList(members)
}

// eachItem visits the elements of an array that has been opened.
func (r *documentReader) eachItem(decoder *json.Decoder, visit func(item) error) error {
	for place := 1; decoder.More(); place++ {
		r.limit.left = maxDocument
		var text json.RawMessage
		if err := decoder.Decode(&text); err != nil {
			return fmt.Errorf("item %d: %w", place, err)
		}
		if err := visit(item{place, text, typeOf(text)}); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

func (r *documentReader) readItem(i item, listType metav1.TypeMeta, nesting int) (err error) {
	switch {
	case strings.HasSuffix(i.Kind, "List"):
		err = r.readDocument(json.NewDecoder(bytes.NewReader(i.text)), nesting+1)
	case i.Kind == "" && listType.Kind != "":
		listType.Kind = strings.TrimSuffix(listType.Kind, "List")
		err = r.addObject(listType, i.text)
	default:
		err = r.addObject(i.TypeMeta, i.text)
	}
	if err != nil {
		return fmt.Errorf("item %d: %w", i.place, err)
	}
	return nil
}

func (r *documentReader) addObject(typed metav1.TypeMeta, text json.RawMessage) error {
	err := r.input.addObject(typed, text)
	if !errors.Is(err, foreignError{}) {
		return err
	}
	r.foreign = cmp.Or(r.foreign, fmt.Errorf("document %d: %w", r.document, err))
	return nil
}

// members are those of a JSON object.
type members map[string]json.RawMessage

// decode takes the value of the key that the decoder has just returned.
func (m members) decode(decoder *json.Decoder, key json.Token) error {
	var value json.RawMessage
	err := decoder.Decode(&value)
	m[fmt.Sprint(key)] = value
	return err
}

func (m members) typeMeta() (found metav1.TypeMeta) {
	_ = json.Unmarshal(m["apiVersion"], &found.APIVersion)
	_ = json.Unmarshal(m["kind"], &found.Kind)
	return found
}

// typeOf stops as soon as it has both fields, which mostly come first. What is no object has no type.
func typeOf(text json.RawMessage) metav1.TypeMeta {
	decoder, found := json.NewDecoder(bytes.NewReader(text)), members{}
	opening, err := decoder.Token()
	for opening == json.Delim('{') && err == nil && (found["apiVersion"] == nil || found["kind"] == nil) {
		key, _ := decoder.Token()
		err = found.decode(decoder, key)
	}
	return found.typeMeta()
}
