// Package environment_test runs the plugin with the kubeconfigs, terminals and pipes that
// people have.
package environment_test

import (
	"os"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// withSandboxAsDefault keeps a plugin that fell back on client-go's default server in the sandbox.
func withSandboxAsDefault(shell harness.Shell) harness.Shell {
	return shell.WithEnv("KUBERNETES_MASTER=" + strings.Replace(shell.Cluster.Server, "127.0.0.1", "localhost", 1))
}

// wantDrain empties a node through the shell, which takes reads, writes and watches.
func wantDrain(e *harness.Env, shell harness.Shell, flags ...string) *harness.Result {
	e.T.Helper()
	node := e.Node("a")
	e.Pod("bare").On(node).Create()
	result := shell.Ops(append([]string{"drain", node, "--force"}, flags...)...).WantExit(0).WantNo("Warning")
	harness.Equal(e.T, "pods left", len(e.Pods()), 0)
	return result
}

// rollArgs is a roll that starts into a stall, and surges no pod, so that a budget can hold it up.
func rollArgs(e *harness.Env, args ...string) []string {
	return append(e.RollArgs("--fail-on=blocker", "--zero-downtime=false"), args...)
}

// untilGo is a COMMAND that runs until the test writes the file "go".
const untilGo = "echo started; until [ -e go ]; do sleep 0.05; done"
