package compat_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// script runs commands, and keeps of each what a script may depend on.
type script struct {
	*harness.Env
	steps []step
	// upgrade holds the flags that the changelog has the script add, after each command's name.
	upgrade []string
}

func (s *script) ops(line string) *harness.Result {
	s.T.Helper()
	return s.Ops(slices.Insert(words(s.Env, line), 1, s.upgrade...)...)
}

type step struct {
	Command string `json:"command"`
	Exit    int    `json:"exit"`
	// Stdout is sorted, since pods leave in any order.
	Stdout []string `json:"stdout,omitempty"`
	// Fields are the paths in a JSON or YAML document. A later release may add to them.
	Fields []string `json:"fields,omitempty"`
}

// lines runs a command whose lines on stdout are promised.
func (s *script) lines(line string) *harness.Result {
	s.T.Helper()
	return s.keepLines(line, s.ops(line))
}

func (s *script) keepLines(line string, result *harness.Result) *harness.Result {
	lines := slices.Sorted(strings.Lines(normalize(s.Env, result.Stdout)))
	for i, text := range lines {
		if trimmed, ended := strings.CutSuffix(text, "\n"); ended {
			lines[i] = trimmed
		} else {
			lines[i] += " (no newline)"
		}
	}
	s.steps = append(s.steps, step{Command: line, Exit: result.Code, Stdout: lines})
	return result
}

// exit runs a command whose stdout is for people.
func (s *script) exit(line string) {
	s.T.Helper()
	s.steps = append(s.steps, step{Command: line, Exit: s.ops(line).Code})
}

// document runs a command that prints JSON or YAML.
func (s *script) document(line string) *harness.Result {
	s.T.Helper()
	return s.keepDocument(line, s.ops(line))
}

func (s *script) keepDocument(line string, result *harness.Result) *harness.Result {
	s.T.Helper()
	var document any
	s.Check(yaml.Unmarshal([]byte(result.Stdout), &document))
	fields := strings.Split(normalize(s.Env, strings.Join(fieldsOf("", document), "\n")), "\n")
	slices.Sort(fields)
	s.steps = append(s.steps, step{Command: line, Exit: result.Code, Fields: slices.Compact(fields)})
	return result
}

// fieldsOf lists a document's paths. Each has its value, or only its type if the value is prose,
// a measurement or the build's own.
func fieldsOf(path string, value any) []string {
	var fields []string
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			fields = append(fields, fieldsOf(path+"."+key, item)...)
		}
	case []any:
		fields = []string{path + " is a list"}
		for _, item := range value {
			fields = append(fields, fieldsOf(path+"[]", item)...)
		}
	default:
		name := strings.TrimSuffix(path[strings.LastIndex(path, ".")+1:], "[]")
		free := []string{"message", "fix", "reason", "waitingFor", "remedy", "seconds", "version", "goVersion", "platform"}
		if slices.Contains(free, name) && path != ".findings[].reason" {
			return []string{fmt.Sprintf("%s is a %T", path, value)}
		}
		text, _ := json.Marshal(value) // it was decoded a moment ago
		return []string{fmt.Sprintf("%s = %s", path, text)}
	}
	return fields
}

// wantAsReleased compares the steps with those of the release.
func (s *script) wantAsReleased(name string) {
	s.T.Helper()
	var want []step
	s.Check(yaml.UnmarshalStrict([]byte(released(s.T, "scripts/"+name+".yaml", func() string {
		text, err := yaml.Marshal(s.steps)
		s.Check(err)
		return string(text)
	})), &want))
	if len(s.steps) != len(want) {
		s.T.Fatalf("the script has %d steps, and its fixture %d", len(s.steps), len(want))
	}
	for i, was := range want {
		is := s.steps[i]
		harness.Equal(s.T, "command", is.Command, was.Command)
		harness.Equal(s.T, was.Command+": exit code", is.Exit, was.Exit)
		harness.SameItems(s.T, was.Command+": stdout", is.Stdout, was.Stdout)
		for _, field := range was.Fields {
			if !slices.Contains(is.Fields, field) {
				s.T.Errorf("%s: it is no longer true that %s", was.Command, field)
			}
		}
	}
}
