package roll_test

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestNodeThatLeavesTheSelectionIsSkipped(t *testing.T) {
	p := newPool(t)
	nodes := p.Nodes("n", 3, harness.Label("pool", "x"))
	roll := p.Start(p.naming([]string{"-l", p.Pool + ",pool=x"}, noting(held), noReboot, "-o", "json")...).WaitFor("held")
	p.PatchNode(nodes[2], `{"metadata":{"labels":{"pool":"keep-out"}}}`)
	p.release()

	harness.Equal(t, "its outcome", roll.Wait().WantExit(0).Report().Node(nodes[2]).Outcome, "Skipped")
	p.wantCommands(nodes[:2]...)
	p.wantNoExtras(nodes...)
}

func TestNodeThatLeavesTheSelectionAtItsGateIsSkipped(t *testing.T) {
	p := newPool(t)
	a := p.Node("a", harness.Label("pool", "x"))
	roll := p.Start(p.naming([]string{"-l", p.Pool + ",pool=x"}, noting(""), noReboot, "--gate", p.program(held))...).WaitFor("held")
	p.PatchNode(a, `{"metadata":{"labels":{"pool":"keep-out"}}}`)
	p.release()

	roll.Wait().WantExit(0)
	p.wantCommands()
	p.wantCordoned()
}

func TestNodeThatJoinsIsReportedAsNotRolled(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	roll := p.Start(p.shortest(noting(held), noReboot, "-o", "json")...).WaitFor("held")
	joined := p.Node("joined")
	p.release()

	harness.Equal(t, "its outcome", roll.Wait().WantExit(0).Report().Node(joined).Outcome, "Skipped")
	p.wantCommands(a, b)
}
