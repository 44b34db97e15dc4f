// Package files tests plans from and to files, status, and -o markdown.
package files

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// wantRow checks that stdout has a line that starts with the first text and holds the others.
func wantRow(t *testing.T, result *harness.Result, first string, others ...string) {
	t.Helper()
	if !slices.ContainsFunc(result.Lines(others...), func(line string) bool { return strings.HasPrefix(line, first) }) {
		t.Errorf("no row %q with %q", first, others)
	}
}
