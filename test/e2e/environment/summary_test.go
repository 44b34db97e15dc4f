package environment_test

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestARunEndsWithWhatItCost(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.OldNode("b")
	e.Node("c")
	e.Create(e.Deployment("web", 1).On(a), e.Deployment("api", 1).On(b))

	e.Ops(rollArgs(e, a, "--", "true")...).WantExit(0).
		WantStderr("Rolled 1 of 1 node in ", "with 1 eviction.", "Deployment "+e.Namespace+"/web was down for ")
	e.Ops("drain", b, "--zero-downtime").WantExit(0).WantStderr("Drained 1 of 1 node in ", "Stayed up while being moved: 1 workload.")
	e.Ops("drain", a).WantExit(0).WantNo("Drained 1 of")
}

func TestARunThatEndsEarlyNamesWhatItLeavesCordoned(t *testing.T) {
	e := harness.New(t)
	nodes := e.Nodes("n", 5)
	e.Deployment("frozen", 1).On(nodes[0]).MinAvailable("1").Create()
	drain := []string{"drain", "-l", e.Pool, "--events", "events.jsonl"}

	e.Start(drain...).WaitFor("waiting for").Interrupt().WantExit(130).WantStderr("Left cordoned: " + strings.Join(nodes, ", ") + "\n")
	e.Run("tail", "-n1", "events.jsonl").WantStdout(`"cordoned":["` + strings.Join(nodes, `","`) + `"]`)
	e.Ops("uncordon", "-l", e.Pool).WantExit(0)
	e.Start("drain", nodes[0], "--uncordon-on-failure").WaitFor("waiting for").Interrupt().WantExit(130).WantNo("Left cordoned")
	e.Ops("drain", nodes[1]).WantExit(0).WantNo("Left cordoned")
}
