package compat_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// transcript collects commands and their output for a golden file.
type transcript struct {
	*harness.Env
	text strings.Builder
}

// run keeps all that a command prints.
func (s *transcript) run(line string) *harness.Result {
	s.T.Helper()
	return s.runAs(s.Shell, line)
}

func (s *transcript) runAs(shell harness.Shell, line string) *harness.Result {
	s.T.Helper()
	result := shell.Ops(words(s.Env, line)...)
	s.keep(line, result.Code, result.Stdout, result.Stderr)
	return result
}

// runSorted is run for a command whose lines come in any order.
func (s *transcript) runSorted(line string) {
	s.T.Helper()
	result := s.Ops(words(s.Env, line)...)
	sorted := func(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
	s.keep(line+"   # sorted", result.Code, sorted(result.Stdout), sorted(result.Stderr))
}

// findings keeps a plan's text, and the findings of its JSON.
func (s *transcript) findings(shell harness.Shell, line string) {
	s.T.Helper()
	s.runAs(shell, line)
	result := shell.Ops(append(words(s.Env, line), "-o", "json")...)
	var text strings.Builder
	for _, finding := range result.Report().Findings {
		fmt.Fprintf(&text, "%s %s %s\n  message: %s\n  fix: %s\n", finding.Severity, finding.Reason, finding.Objects, finding.Message, finding.Fix)
	}
	s.keep(line+" -o json   # the findings", result.Code, text.String(), "")
}

// interrupted stops a command once a line has held each group of words. It keeps what the report
// says was awaited, and the closing lines of stderr; the progress before them depends on timing.
func (s *transcript) interrupted(line string, awaited ...string) {
	s.T.Helper()
	s.interrupt(line, s.start(line), awaited...)
}

func (s *transcript) start(line string) *harness.Process {
	s.T.Helper()
	args := words(s.Env, line)
	return s.Start(slices.Insert(args, 1, "-o", "json")...)
}

func (s *transcript) interrupt(line string, process *harness.Process, awaited ...string) {
	s.T.Helper()
	for _, group := range awaited {
		process.WaitFor(words(s.Env, "waiting "+group)...)
	}
	s.keepEnding(line+"   # interrupted", process.Interrupt())
}

// failed is interrupted for a command that ends by itself.
func (s *transcript) failed(line string) {
	s.T.Helper()
	s.keepEnding(line, s.start(line).Wait())
}

func (s *transcript) keepEnding(line string, result *harness.Result) {
	s.T.Helper()
	report := result.Report()
	var text strings.Builder
	fmt.Fprintf(&text, "%s, message %q\n", report.Outcome, report.Message)
	for _, node := range report.Nodes {
		fmt.Fprintf(&text, "node %s: %s, message %q\n", node.Name, node.Outcome, node.Message)
		for _, wait := range node.WaitingFor {
			fmt.Fprintf(&text, "  waitingFor: %s\n", wait)
		}
		for _, pod := range node.Pods {
			if pod.WaitingFor != "" {
				// A pod is Unconfirmed if the interruption happens to meet a retry of its eviction.
				fmt.Fprintf(&text, "  pod %s: %s, waitingFor: %s\n", pod.Name, strings.Replace(pod.Outcome, "Unconfirmed", "Remaining", 1), pod.WaitingFor)
			}
		}
	}
	lines := slices.Collect(strings.Lines(result.Stderr))
	closing := slices.IndexFunc(lines, func(line string) bool {
		return strings.Contains(line, " was not ") || strings.Contains(line, "error: ")
	})
	s.keep(line, result.Code, text.String(), strings.Join(lines[max(closing, 0):], ""))
}

func (s *transcript) keep(line string, exit int, stdout, stderr string) {
	if stdout != "" && !strings.HasSuffix(stdout, "\n") {
		stdout += " (no newline)\n"
	}
	if stderr != "" {
		stdout += "--- stderr\n" + stderr
	}
	fmt.Fprintf(&s.text, "$ kubectl ops %s\n%s--- exit %d\n\n", line, normalize(s.Env, stdout), exit)
}

func (s *transcript) wantGolden(name string) {
	s.T.Helper()
	wantGolden(s.T, name, strings.TrimSuffix(s.text.String(), "\n"))
}
