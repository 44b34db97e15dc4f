package roll_test

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestCommandDeletesNodes(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a", harness.Zone("x")), p.Node("b", harness.Zone("x")), p.Node("c", harness.Zone("y"))
	spare := p.Node("spare")
	// No pod may move to the third node, which is deleted before its turn.
	p.PatchNode(c, `{"spec":{"taints":[{"key":"reserved","effect":"NoSchedule"}]}}`)
	web := p.Deployment("web", 2).On(a, b).Create()

	result := p.roll(`kubectl delete node --wait=false --ignore-not-found "$NODE_NAME" `+c, "--exclude", spare, "--expect-replacement=false", "--verify=false", "-o", "json").WantExit(0)
	p.wantOutcomes(result, "Rolled: Gone Gone Gone")
	p.wantCommands(a, b)
	harness.Equal(t, "lines about "+a, len(result.Lines("node/"+a+" is gone")), 1)
	harness.Equal(t, "ready pods on the spare node", len(web.Pods().On(spare).Ready()), 2)
}

func TestCommandReplacesNodeUnderItsName(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	roll := p.start(held, "--run-id=r", "--expect-reboot", "--exclude", b, "--verify", p.program(`echo "$NODE_NAME" >> verified`)).WaitFor("held")
	p.DeleteNode(a)
	p.KillKubelet(p.Node("a"))
	p.release()

	roll.WaitFor("node " + a + " is waiting for its kubelet")
	p.ReviveKubelet(a)
	roll.Wait().WantExit(0).WantStdout("node/" + a + " rolled")
	harness.SameItems(t, "--verify ran for", p.words("verified"), []string{a})

	p.roll("", "--run-id=r").WantExit(0)
	p.wantCommands(a, b)
}

func TestCommandChangesTheSelectingLabel(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a", harness.Label("kernel", "old")), p.Node("b", harness.Label("kernel", "old"))
	roll := p.start(held, "-l", p.Pool+",kernel=old", "-o", "json").WaitFor("held")
	for _, node := range []string{a, b} {
		p.PatchNode(node, `{"metadata":{"labels":{"kernel":"new"}}}`)
	}
	p.release()
	p.wantOutcomes(roll.Wait().WantExit(0), "Rolled: Rolled Skipped")
	p.wantCordoned()
}
