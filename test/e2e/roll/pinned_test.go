package roll_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestOneNodeCluster(t *testing.T) {
	p := newPool(t)
	only := p.Node("only")
	web := p.Deployment("web", 2).On(only).Create()

	roll := p.start(held, "-o", "json").WaitFor("held")
	harness.Equal(t, "pods on the node during COMMAND", len(web.Pods().On(only)), 0)
	p.release()

	result := roll.Wait().WantExit(0)
	harness.Equal(t, "ready pods at the exit", len(web.Pods().On(only).Ready()), 2)
	harness.Equal(t, "phases", result.Report().Nodes[0].PhaseNames(), "Plan Drain Command Ready Uncordon Workloads")
}

func TestPodOnALocalVolumeIsAwaitedBeforeTheNextNode(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a", harness.Zone("x")), p.Node("b", harness.Zone("y"))
	p.ClaimTiedTo("data", corev1.LabelHostname, a)
	db := p.StatefulSet("db", 1).On(a).Claim("data").ReplacementsUnready().Create()

	roll := p.start("", "-o", "json").WaitFor("node/" + a + " uncordoned")
	p.Eventually("the pod to return", func() bool { return len(db.Pods().On(a)) == 1 })
	roll.WaitFor("node "+a+" is waiting for StatefulSet", "0 of 1 pods ready")
	p.wantCommands(a)
	p.wantCordoned()

	p.SetReady(db.PodName(), true)
	harness.Equal(t, "phases", roll.Wait().WantExit(0).Report().Nodes[0].PhaseNames(), "Plan Drain Command Ready Uncordon Workloads")
	p.wantCommands(a, b)
	harness.Equal(t, "ready pods on the volume's node", len(db.Pods().On(a).Ready()), 1)
}
