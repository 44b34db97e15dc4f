// Package harness runs end-to-end tests: the built plugin, called through real
// kubectl, against the sandbox.
//
//	func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }
//
//	func TestDrain(t *testing.T) {
//		e := harness.New(t)
//		a, b := e.Node("a"), e.Node("b")
//		web := e.Deployment("web", 3).On(a).MaxUnavailable("1").Create()
//		e.Ops("drain", a).WantExit(0).WantStdout("node/" + a + " drained")
//		web.WaitReadyOn(b, 3)
//	}
//
// Every method fails the test on an error, so call them from the test's goroutine.
package harness

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Main hands its tests the shared cluster through the environment.
const clusterVariable = "KUBECTL_OPS_TEST_CLUSTER"

// Main builds the plugin, runs a package's tests on one shared sandbox, and
// returns the exit code.
func Main(m *testing.M, options sandbox.Options) int {
	code, err := runShared(context.Background(), m, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func runShared(ctx context.Context, m *testing.M, options sandbox.Options) (int, error) {
	// Tests mostly wait, so more can run than there are cores. -parallel overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		return 0, err
	}
	plugin, err := findPlugin(ctx)
	if err != nil {
		return 0, err
	}
	shared, err := sandbox.Start(ctx, options)
	if err != nil {
		return 0, err
	}
	defer shared.Stop() //nolint:errcheck // a leftover temporary folder fails no test
	cluster, err := json.Marshal(shared.Cluster)
	if err != nil {
		return 0, err
	}
	for name, value := range map[string]string{clusterVariable: string(cluster), PluginVariable: plugin} {
		if err := os.Setenv(name, value); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

// New marks the test as parallel and gives it a corner of the shared sandbox.
func New(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return Shared(t)
}

// Shared is New without t.Parallel, for a second Env or a test that must run alone. A test that sits
// out a long timer starts that on such an Env and then calls t.Parallel: the time passes while it
// awaits its turn, and not while it keeps another test from running.
func Shared(t testing.TB) *Env {
	t.Helper()
	var cluster sandbox.Cluster
	if err := json.Unmarshal([]byte(os.Getenv(clusterVariable)), &cluster); err != nil {
		t.Fatalf("no shared sandbox; TestMain must call harness.Main: %v", err)
	}
	return newEnv(t, &cluster, pluginPath(t))
}

// Private starts a sandbox for this test or benchmark alone, and sets Env.Sandbox.
// It needs no TestMain and does not call t.Parallel.
func Private(t testing.TB, options sandbox.Options) *Env {
	t.Helper()
	private, err := sandbox.Start(t.Context(), options)
	check(t, err)
	t.Cleanup(func() { check(t, private.Stop()) })
	e := newEnv(t, &private.Cluster, pluginPath(t))
	e.Sandbox = private
	return e
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
