package roll_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestBlueGreenReplacement(t *testing.T) {
	p := newPool(t)
	blue := p.Nodes("blue", 3)
	p.Create(p.Deployment("web", 3).On(blue...).MaxUnavailable("1").Service(), p.DaemonSet("network"))
	cloud := standin.Cloud{DeleteIn: 300 * time.Millisecond, JoinIn: 600 * time.Millisecond}.Start(p.Env)
	recorder := history.Record(p.Env)

	args := p.lineFor(cloud, "--expect-replacement", "--run-id=r", "--verify", p.program(`echo "$NODE_NAME" >> verified`), "-o", "json")
	run := recorder.Begin(args...)
	result := p.Ops(args...).WantExit(0).WantNo("uncordoned")
	recorder.End(run)

	recorder.Verify(history.TrueExitCode, history.DrainedBeforeCommand, history.BudgetsKept, history.AtMostOut(1), history.NothingLeft)
	p.wantOutcomes(result, "Rolled: Gone Gone Gone")
	var green []string
	for _, node := range result.Report().Nodes {
		harness.Equal(t, "the replacement of "+node.Name, node.ReplacedBy, node.Name+"-new")
		green = append(green, node.ReplacedBy)
	}
	harness.SameItems(t, "--verify ran for", p.words("verified"), green)

	p.Ops(args...).WantExit(0)
	harness.SameItems(t, "COMMAND ran for", cloud.Nodes(), blue)
}

func TestNoOtherNodeGoesUntilANewOneIsReady(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	flags := []string{"--expect-replacement", "--run-id=r", "--uncordon-on-failure"}

	roll := p.start("", flags...).WaitFor("node " + a + " is waiting for its deletion")
	harness.Equal(t, "what keeps an autoscaler from the node", p.extras(a), "")
	roll.Interrupt().WantExit(130)
	p.wantCordoned(a)

	roll = p.start("", flags...).WaitFor("node " + a + " is waiting for its deletion")
	p.DeleteNode(a)
	p.crash(roll.WaitFor("node " + a + " is waiting for a new node that matches -l"))

	// The node is gone, so only the Lease knows that its replacement is awaited.
	roll = p.start("", flags...).WaitFor("node " + a + " is waiting for a new node")
	p.wantCordoned()
	p.Node("new")
	roll.WaitFor("node " + b + " is waiting for its deletion")
	p.DeleteNode(b)
	p.Node("b")
	roll.Wait().WantExit(0).WantStderr("node " + b + " was replaced by " + b)
	p.wantCommands(a, b)

	p.roll("", flags...).WantExit(0)
	p.wantCommands(a, b)
}

func TestNewNodeThatFailsIsCordonedAndResumed(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	agent := p.DaemonSet("agent").Create()
	cloud := standin.Cloud{}.Start(p.Env)
	flags := []string{"--expect-replacement", "--run-id=r", "--exclude", b}

	roll := p.Start(p.lineFor(cloud, append(flags, "--soak=1h")...)...).WaitFor("the end of --soak")
	p.SetReady(agent.Pods().On(a + "-new")[0].Name, false)
	roll.Wait().WantExit(1).WantStderr("its replacement " + a + "-new")
	p.wantCordoned(a + "-new")

	p.SetReady(agent.Pods().On(a + "-new")[0].Name, true)
	p.Ops(p.lineFor(cloud, flags...)...).WantExit(0)
	p.wantCordoned()
	harness.SameItems(t, "COMMAND ran for", cloud.Nodes(), []string{a})
}

func TestPodsThatFitNowhereElseWaitForTheNewNode(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	web := p.Deployment("web", 2).On(a).Requests(corev1.ResourceCPU, "1").Create()
	cloud := standin.Cloud{JoinIn: 300 * time.Millisecond}.Start(p.Env)

	p.Ops(p.lineFor(cloud, "--expect-replacement", "--accept=PinnedToNode")...).WantExit(0)
	harness.Equal(t, "ready pods on the new node", len(web.Pods().On(a+"-new").Ready()), 2)
}

func TestNodeThatGoesAtItsGateIsStillReplaced(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	flags := []string{"--expect-replacement", "--run-id=r"}
	p.start("", flags...).WaitFor("waiting for its deletion").Interrupt().WantExit(130)

	roll := p.start("", append(flags, "--gate", p.program("echo closed; exit 1"))...)
	p.DeleteNode(a)
	roll.WaitFor("node " + a + " is waiting for a new node")
	replacement := p.Node("new")
	roll.Wait().WantExit(0).WantStderr("node " + a + " was replaced by " + replacement)
	p.wantCommands(a)
}

func TestAnotherRunSaysWhichReplacementItForgets(t *testing.T) {
	p := newPool(t)
	a, _ := p.Node("a"), p.Node("b")
	roll := p.start("", "--expect-replacement", "--run-id=r").WaitFor("waiting for its deletion")
	p.DeleteNode(a)
	roll.WaitFor("waiting for a new node").Interrupt().WantExit(130)

	p.roll("", "--run-id=other").WantExit(0).WantStderr(`run "r" still awaits a replacement for node ` + a)
}
