package node

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
)

const frozen = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
`

// execute runs a command with a kubeconfig that does not exist, so that it reaches no server.
func execute(t *testing.T, stdin string, args ...string) (stdout string, err error) {
	var out, errOut bytes.Buffer
	root := cli.NewRootCommand(genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &errOut}, "test", Section())
	root.SetArgs(append([]string{"--kubeconfig", filepath.Join(t.TempDir(), "missing")}, args...))
	err = root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestMistakesAreUsageErrors(t *testing.T) {
	for line, want := range map[string]string{
		"drain":                    "name the nodes",
		"cordon":                   "name the nodes",
		"uncordon pod/a":           "does not name a node",
		"drain a -l pool=old":      "not both",
		"drain --selector=":        "every node",
		"drain a --parallel 0":     "at least 1",
		"drain a --accept Typo":    "Typo",
		"drain a --events -":       "name a file",
		"drain a --wait-for-pods=": "every pod",
		"drain a --zero-downtime --disable-eviction": "cannot be combined",
		"drain a --zero-downtime --delete-after 1m":  "cannot be combined",
		"plan --filename=":                           "-f is empty",
		"plan --only-namespace=":                     "does not name a namespace",
		"plan --save -":                              "name of a file",
		"plan --save f --required":                   "cannot be combined",
		"status --chunk-size -1":                     "negative",
		"status --older-than soon":                   "soon",
		"roll a --lease roll -- go":                  "NAMESPACE/NAME",
		"roll a -- no-such-program":                  "cannot run COMMAND",
		"roll a --gate no-such-program -- go":        "--gate",
		"roll a --max-failures -1 -- go":             "negative",
	} {
		if _, err := execute(t, "", strings.Fields(line)...); !cli.IsUsageError(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a usage error with %q", line, err, want)
		}
	}
}

func TestAPlanFromFilesNeedsNoKubeconfig(t *testing.T) {
	for flags, want := range map[string]struct {
		stdout  string
		refused bool
	}{
		"":                            {"Stall: BudgetNeverAllows", true},
		"-o markdown":                 {"| Stall | BudgetNeverAllows |", true},
		"-o jsonpath={.outcome}":      {"Refused", true},
		"--fail-on blocker":           {"Stall: BudgetNeverAllows", false},
		"--only-namespace ci,shop":    {"BudgetNeverAllows", true},
		"--only-namespace ci -o yaml": {"findings: []", false},
	} {
		stdout, err := execute(t, frozen, append([]string{"plan", "-f", "-"}, strings.Fields(flags)...)...)
		if !strings.Contains(stdout, want.stdout) || (err != nil) != want.refused {
			t.Errorf("%q: got %v and\n%s", flags, err, stdout)
		}
	}
}

func TestInputThatCannotBeReadLeavesTheSavedFileAlone(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "saved.json")
	if err := os.WriteFile(saved, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := execute(t, "kind: [", "plan", "-f", "-", "--save", saved)
	if text, _ := os.ReadFile(saved); err == nil || string(text) != "earlier" {
		t.Errorf("got %v, and the file holds %q", err, text)
	}
}

func TestHelpOfRollFitsOnePage(t *testing.T) {
	help, err := execute(t, "", "roll", "--help")
	lines := strings.Split(strings.TrimSuffix(help, "\n"), "\n")
	if err != nil || len(lines) > 100 {
		t.Errorf("got %d lines, %v:\n%s", len(lines), err, help)
	}
	for _, line := range lines {
		if len(line) > 100 {
			t.Errorf("%d columns: %s", len(line), line)
		}
	}
}
