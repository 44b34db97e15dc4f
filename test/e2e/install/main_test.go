// Package install_test installs the plugin in each way that the manual offers, and uses it.
package install_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const checkout = "../../.."

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// runMake has no deadline of its own, as a first build takes minutes.
func runMake(t *testing.T, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "make", args...)
	command.Dir = checkout
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

// installedIn gives kubectl only this folder to find plugins in.
func installedIn(e *harness.Env, folder string) harness.Shell { return e.WithEnv("PATH=" + folder) }
