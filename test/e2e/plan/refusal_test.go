package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// nextCommand checks that a refusal fits a screen, and returns the command that ends it.
func nextCommand(t *testing.T, refusal *harness.Result) string {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(refusal.WantExit(3).Stdout+refusal.Stderr), "\n")
	for _, line := range lines {
		if len(line) > 120 || len(lines) > 25 {
			t.Fatalf("got %d lines, with one of %d columns", len(lines), len(line))
		}
	}
	_, command, _ := strings.Cut(refusal.Stderr, " run:\n")
	return command
}

func TestARefusalFitsAScreenAndEndsWithTheNextCommand(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b")
	workloads := []*harness.Workload{e.Pod("debug").On(a)}
	for i := range 5 {
		name := fmt.Sprint("a-workload-with-a-rather-long-name-", i)
		workloads = append(workloads, e.Deployment(name, 1).On(a).EmptyDir(), e.StatefulSet(fmt.Sprint("db", i), 1).On(a))
	}
	e.Create(append(workloads, e.StatefulSet("frozen", 1).On(a).MinAvailable("1"))...)

	refusal := roll(e, a, "--zero-downtime").WantStderr("Blocker: LocalStorage (5 findings)", "that are not flags")
	nextCommand(t, refusal)
	wide := roll(e, a, "--zero-downtime", "-o", "wide").WantExit(3)
	harness.Equal(t, "findings under -o wide", len(wide.Lines("would lose the data")), 5)

	e.DeleteBudget("frozen")
	e.Run("sh", "-c", nextCommand(t, roll(e, a, "--zero-downtime"))).WantExit(0)
}

func TestTheNextCommandRepeatsNoCredential(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	e.Pod("debug").On(a).Create()

	admin, err := e.Cluster.NewAdmin()
	e.Check(err)
	for _, flags := range [][]string{{"--token", admin.Token}, {"--token=" + admin.Token}} {
		e.Ops(append([]string{"drain", a}, flags...)...).WantExit(3).WantStderr("--force").WantNo(admin.Token)
	}
}

func TestTheNextCommandOfADryRunChangesNothing(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	e.Pod("debug").On(a).Create()

	refusal := e.Ops("drain", a, "--dry-run").WantStderr("To repeat the dry run").WantNo("To go ahead")
	e.Run("sh", "-c", nextCommand(t, refusal)).WantExit(0).WantStdout("drained (dry run)")
}
