package roll_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestSecondRollIsKeptOut(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	first := p.start(held, "--run-id=r").WaitFor("held")
	taken := p.lease()
	harness.Equal(t, "the holder names the user", strings.HasPrefix(*taken.HolderIdentity, p.User.Name) || !p.AtLeast(28), true)

	// Not even the same run gets in while the holder is alive.
	second := p.roll("", "--run-id=r", "-o", "json").WantExit(3).WantStderr("another roll is under way", *taken.HolderIdentity)
	p.wantOutcomes(second, "Refused:")
	harness.Equal(t, "the Lease was renewed", p.lease().RenewTime.After(taken.RenewTime.Time), true)

	p.release()
	first.Wait().WantExit(0)
	p.wantCommands(a, b)
}

func TestRollsThatPlanTogetherDoNotBothStart(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	lease := p.HoldBack(func(r *http.Request) bool { return faultproxy.IsWrite(r) && strings.Contains(r.URL.Path, "/leases") })
	slow := lease.Start(p.line("")...)
	lease.Await()
	fast := p.start(held).WaitFor("held")
	lease.Open()
	slow.Wait().WantExit(3).WantStderr("another roll is under way", p.holder())
	p.release()
	fast.Wait().WantExit(0)
	p.wantCommands(a)
}

func TestRollThatLosesItsLeaseStartsNothingNew(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(pool){
		"taken": func(p pool) { p.patchLease(`{"holderIdentity":"another"}`) },
		"deleted": func(p pool) {
			p.Check(p.Client.CoordinationV1().Leases(p.Namespace).Delete(p.T.Context(), leaseName, metav1.DeleteOptions{}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a, _ := p.Node("a"), p.Node("b")
			roll := p.start(held, "-o", "json").WaitFor("held")
			lose(p)
			p.release()

			p.wantOutcomes(roll.Wait().WantExit(1).WantStderr("error: the roll lost its Lease"), "Failed: Rolled Skipped")
			p.wantCommands(a)
			p.wantCordoned()
			if name == "taken" {
				harness.Equal(t, "the Lease's holder", p.holder(), "another")
			}
		})
	}
}

func TestPausedRollLeavesAloneTheNodeThatAnotherHasTaken(t *testing.T) {
	t.Parallel()
	for name, lease := range map[string]string{"under the same Lease": leaseName, "under another": "other"} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a")
			first := p.start(`echo started; until [ -e go ]; do sleep 0.05; done`, "--uncordon-on-failure").WaitFor("started").Signal(syscall.SIGSTOP)
			p.patchLease(`{"renewTime":"2020-01-01T00:00:00.000000Z"}`)
			second := p.start(held, "--lease", p.Namespace+"/"+lease).WaitFor("held")
			mark := p.mark(a)

			p.WriteFile("go", "")
			first.Signal(syscall.SIGCONT).Wait().WantExit(1).WantStderr("is held by").WantNo("uncordoned")
			p.wantCordoned(a)
			harness.Equal(t, "the mark", p.mark(a), mark)

			p.release()
			second.Wait().WantExit(0)
			p.wantCordoned()
		})
	}
}

func TestRollWaitsForANodeThatAnotherRollHas(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	first := p.start(held).WaitFor("held")
	second := p.start("", "--lease", p.Namespace+"/other").WaitFor("waiting for another roll to finish node " + a)
	p.wantCommands(a)
	p.release()
	first.Wait().WantExit(0)
	second.Wait().WantExit(0)
	p.wantCommands(a, a)
	p.wantCordoned()
}

func TestLostLeaseEndsADrain(t *testing.T) {
	p := newPool(t)
	a, _ := p.Node("a", harness.Zone("x")), p.Node("b", harness.Zone("y"))
	p.Deployment("web", 1).On(a).StopsIn(time.Hour).Create()
	roll := p.start("").WaitFor("evicting pod")
	p.patchLease(`{"holderIdentity":"another"}`)

	roll.Wait().WantExit(1).WantStderr("lost its Lease", "held by another")
	p.wantCommands()
	p.wantCordoned(a)
}

func TestLostRepliesCostNeitherLeaseNorCordon(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.Deployment("web", 2).On(a, b).Create()
	shell, _ := p.WithFaults(faultproxy.FirstTry(faultproxy.LoseReply))

	shell.Ops(p.line("", "--run-id=r")...).WantExit(0)
	p.wantCommands(a, b)
	p.wantFinished(a, b)
}

func TestDefaultLeaseAndLeastRights(t *testing.T) {
	p := pool{harness.Shared(t)}
	a := p.Node("a")
	p.Shell = p.WithRights(harness.Rule("get,patch", "nodes"), harness.Rule("list", "pods"), harness.Rule("list", "poddisruptionbudgets.policy"))
	p.Ops("roll", a, "--", "true").WantExit(1).WantStderr("Lease kube-system/kubectl-ops-roll", "get, create and update", "--lease")
	p.wantUnchanged()

	p.Grant(metav1.NamespaceSystem, harness.Rule("create", "leases.coordination.k8s.io"), harness.Rule("get,update", "leases.coordination.k8s.io", "kubectl-ops-roll"))
	// With no right to read the node's Lease, it waits two minutes for a reboot.
	roll := p.Start("roll", a, "--", "true")
	t.Parallel()
	roll.Wait().WantExit(0).WantStdout("node/" + a + " rolled")
}
