package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Result is what a command printed and how it exited. A failed test logs the
// Result of each command that it ran.
type Result struct {
	Code           int
	Stdout, Stderr string

	t       testing.TB
	command string
}

func (r *Result) String() string {
	return fmt.Sprintf("$ %s\n--- stdout\n%s--- stderr\n%s--- exit %d", r.command, r.Stdout, r.Stderr, r.Code)
}

// Lines returns the lines of stdout and stderr that hold all the texts.
func (r *Result) Lines(texts ...string) []string {
	var lines []string
	for _, stream := range []string{r.Stdout, r.Stderr} {
		for line := range strings.Lines(stream) {
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
				lines = append(lines, strings.TrimSuffix(line, "\n"))
			}
		}
	}
	return lines
}

// WantExit ends the test unless the command exited with this code.
func (r *Result) WantExit(code int) *Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("%s: exit %d, want %d", r.command, r.Code, code)
	}
	return r
}

// WantStdout checks that each text is somewhere in stdout.
func (r *Result) WantStdout(texts ...string) *Result {
	r.t.Helper()
	Contains(r.t, r.command+": stdout", r.Stdout, texts...)
	return r
}

// WantStderr checks that each text is somewhere in stderr.
func (r *Result) WantStderr(texts ...string) *Result {
	r.t.Helper()
	Contains(r.t, r.command+": stderr", r.Stderr, texts...)
	return r
}

// WantNo checks that none of the texts is in stdout or stderr.
func (r *Result) WantNo(texts ...string) *Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout, text) || strings.Contains(r.Stderr, text) {
			r.t.Errorf("%s: printed %q", r.command, text)
		}
	}
	return r
}

// Decode parses stdout, which must be one JSON document and nothing else.
func Decode[Document any](r *Result) Document {
	r.t.Helper()
	var document Document
	if err := json.Unmarshal([]byte(r.Stdout), &document); err != nil {
		r.t.Fatalf("%s: stdout is not one JSON document: %v", r.command, err)
	}
	return document
}

// Equal checks a value; what names it in the failure.
func Equal[Value comparable](t testing.TB, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// SameItems checks that two lists have the same items, in any order.
func SameItems(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// Contains checks that each part is somewhere in a text.
func Contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q: %.500q", what, part, text)
		}
	}
}
