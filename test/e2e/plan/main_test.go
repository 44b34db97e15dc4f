// Package plan tests kubectl ops plan, and drain's use of its findings.
package plan

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// planned runs plan -o json and checks its exit code.
func planned(shell harness.Shell, exit int, args ...string) harness.Report {
	shell.T.Helper()
	return shell.Ops(append([]string{"plan", "-o", "json"}, args...)...).WantExit(exit).Report()
}

// wantFinding checks that the report has the finding, and that its message holds each text.
func wantFinding(t *testing.T, report harness.Report, severity, reason string, texts ...string) harness.Finding {
	t.Helper()
	finding := report.Finding(reason)
	harness.Equal(t, "severity of "+reason, finding.Severity, severity)
	harness.Contains(t, reason, finding.Message, texts...)
	return finding
}

// typeFix pastes the kubectl command that ends a fix into a shell.
func typeFix(e *harness.Env, finding harness.Finding) {
	e.T.Helper()
	_, command, found := strings.Cut(finding.Fix, "kubectl ")
	if !found {
		e.T.Fatalf("the fix for %s has no command: %s", finding.Reason, finding.Fix)
	}
	e.Run("sh", "-c", "kubectl "+command).WantExit(0)
}

// flagsOf returns the last flag that each fix tells the user to pass, with its value.
func flagsOf(findings ...harness.Finding) []string {
	var flags []string
	for _, finding := range findings {
		words := strings.Fields(finding.Fix[max(0, strings.LastIndex(finding.Fix, " --")):])
		if words[0] != "--accept" {
			words = words[:1]
		}
		flags = append(flags, words...)
	}
	return flags
}

// wantRow checks that stdout has a row with exactly these cells.
func wantRow(t *testing.T, result *harness.Result, cells ...string) {
	t.Helper()
	want := strings.Fields(strings.Join(cells, " "))
	if !slices.ContainsFunc(strings.Split(result.Stdout, "\n"), func(line string) bool { return slices.Equal(strings.Fields(line), want) }) {
		t.Errorf("no row %q", want)
	}
}
