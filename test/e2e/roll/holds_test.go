package roll_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestHoldPlacedDuringARollStays(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"drain", "cordon"} {
		t.Run(command, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a")
			roll := p.start(held, "-o", "json").WaitFor("held")
			p.Ops(command, a, "--reason", "bad disk").WantExit(0)
			p.release()

			result := roll.Wait().WantExit(0).WantStderr("someone else holds it too").WantNo("uncordoned")
			harness.Equal(t, "the report says that it is cordoned", result.Report().Nodes[0].Cordoned, true)
			p.wantCordoned(a)
			p.wantNoExtras(a)
			p.Ops("status", a).WantExit(0).WantStdout("bad disk")
		})
	}
}

func TestHoldPlacedAfterAFailureStays(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.roll("false", "--run-id=r").WantExit(1)
	p.Ops("drain", a, "--reason", "bad disk").WantExit(0)

	p.roll("", "--run-id=r").WantExit(0).WantStderr("Risk: HeldByOther")
	p.wantCordoned(a)
	harness.Equal(t, "the mark has the reason, and no roll's hold", strings.Contains(p.mark(a), "bad disk") && !strings.Contains(p.mark(a), "forRoll"), true)
}

func TestRollKeepsBothReasons(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.Ops("drain", a, "--reason", "bad disk").WantExit(0)
	before := p.mark(a)
	p.roll("", "--fail-on=risk").WantExit(3).WantStderr("HeldByOther", "(bad disk)", "--exclude "+a)

	roll := p.start(held, "--reason", "kernel", "--fail-on=risk", "--accept=HeldByOther").WaitFor("held")
	p.Ops("status", a, "-o", "json").WantExit(0).WantStdout(`"reason": "bad disk"`, `"reason": "kernel"`)
	p.release()
	roll.Wait().WantExit(0)
	harness.Equal(t, "the mark", p.mark(a), before)
}

func TestUncordonDuringCommandIsTakenBack(t *testing.T) {
	t.Parallel()
	for name, uncordon := range map[string][]string{"kubectl": {"uncordon"}, "the plugin": {"ops", "uncordon"}} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a")
			roll := p.start(held, "--run-id=r").WaitFor("held")
			p.Kubectl(append(uncordon, a)...).WantExit(0)

			roll.WaitFor("someone uncordoned node "+a, "cordoned again")
			p.wantCordoned(a)
			p.release()
			roll.Wait().WantExit(0)
			p.wantFinished(a)
		})
	}
}

func TestUncordonThatLetsAPodLandFailsTheNode(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	roll := p.start(held, "--expect-reboot").WaitFor("held")
	p.Pod("early").On(a).Create()
	p.Kubectl("uncordon", a).WantExit(0)
	roll.WaitFor("cordoned again")
	p.Eventually("the roll to look for pods", func() bool {
		requests := p.Requests()
		return len(requests.To("list", "pods")) > 0 && requests[len(requests)-1].Resource == "leases"
	})
	p.release()

	roll.Wait().WantExit(1).WantStderr("pod " + p.Namespace + "/early landed on it")
	p.wantCordoned(a)
}

func TestUncordonNamesTheProgressThatItForgets(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.crash(p.start(held, "--run-id=r", "--leave-load-balancers=1ms").WaitFor("held"))

	p.Ops("uncordon", "-l", p.Pool).WantExit(0).WantStderr("forgot its progress in run r, which had reached phase Command")
	p.wantNoExtras(a, b)
	harness.Equal(t, "the marks", p.mark(a)+p.mark(b), "")
}

func TestMarkOfALaterVersionIsLeftAsItIs(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	const later = `{"version":2,"new":true}`
	p.Kubectl("annotate", "node", b, markKey+"="+later).WantExit(0)

	p.roll("", "--run-id=r").WantExit(3).WantStderr("UnreadableMark", "format version 2")
	p.wantCommands()
	p.wantCordoned()
	p.wantNoExtras(a, b)
	harness.Equal(t, "the mark", p.mark(b), later)
}

func TestLoadBalancerLabelGoesWithACordonThatSomeoneLifts(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.Pod("slow").On(a).StopsIn(time.Hour).Create()
	roll := p.start("", "--force", "--leave-load-balancers=1ms").WaitFor("evicting pod")
	harness.Equal(t, "the label", p.GetNode(a).Labels[corev1.LabelNodeExcludeBalancers] != "", true)
	p.Kubectl("uncordon", a).WantExit(0)
	p.Hurry("slow")

	roll.Wait().WantExit(1)
	p.wantCommands()
	p.wantNoExtras(a)
}
