package roll_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const doneMark = `{"version":1,"roll":{"runID":"r","phase":"Done"}}`

// crash kills a roll, and ages its Lease to save the wait.
func (p pool) crash(roll *harness.Process) {
	p.T.Helper()
	roll.Kill()
	p.patchLease(`{"renewTime":"2020-01-01T00:00:00.000000Z"}`)
}

func (p pool) wantFinished(nodes ...string) {
	p.T.Helper()
	p.wantCordoned()
	harness.Equal(p.T, "the Lease's holder", p.holder(), "")
	for _, node := range nodes {
		harness.Equal(p.T, "mark on "+node, p.mark(node), doneMark)
	}
	p.wantNoExtras(nodes...)
}

// A roll writes to a node five times: with the cordon, before and after COMMAND, with the
// uncordon, and at the end.
func TestKillBeforeEachWriteToANode(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		phase    string
		commands int
	}{{"Drain", 1}, {"Command", 1}, {"Ready", 2}, {"Verify", 1}, {"Done", 1}} {
		t.Run(c.phase, func(t *testing.T) {
			p := newPool(t)
			a, b := p.Node("a"), p.Node("b")
			web := p.Deployment("web", 2).On(a, b).MaxUnavailable("1").Create()

			var stuck atomic.Bool
			shell, _ := p.WithFaults(func(r *http.Request) faultproxy.Fault {
				if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/nodes/"+b) && writesPhase(r, c.phase) {
					stuck.Store(true)
					return faultproxy.Drop
				}
				return faultproxy.None
			})
			roll := shell.Start(p.line("", "--run-id=r")...)
			p.Eventually("the write", stuck.Load)
			p.crash(roll)

			p.roll("", "--run-id=r").WantExit(0).WantStdout("node/"+a+" already rolled", "node/"+b+" rolled")
			p.wantCommands([]string{a, b, b}[:1+c.commands]...)
			p.wantFinished(a, b)
			harness.Equal(t, "ready pods", len(web.Pods().Ready()), 2)
		})
	}
}

func writesPhase(r *http.Request, phase string) bool {
	return strings.Contains(faultproxy.Body(r), `\"phase\":\"`+phase)
}

func TestKillWhilePodsMove(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	web := p.StatefulSet("web", 1).On(a).ReplacementsUnready().Create()
	p.crash(p.start("", "--run-id=r", "--exclude", b).WaitFor("node "+a+" is waiting for StatefulSet", "is not ready"))

	// The node is empty by now, so only its mark knows what is owed.
	roll := p.start("", "--run-id=r", "--exclude", b).WaitFor("node "+a+" is waiting for StatefulSet", "0 of 1 pods ready")
	p.wantCommands()
	p.SetReady(web.PodName(), true)
	roll.Wait().WantExit(0)
	p.wantCommands(a)
	p.wantFinished(a)
}

func TestKillDuringCommandAndRepeatAtOnce(t *testing.T) {
	p := pool{harness.Shared(t)}
	a, b := p.Node("a"), p.Node("b")
	p.start(held, "--run-id=r").WaitFor("held").Kill()
	p.release()
	abandoned := p.lease()

	roll := p.start("", "--run-id=r")
	t.Parallel()
	roll.Wait().WantExit(0)
	updates := p.Requests().To("update", "leases")
	released := updates[len(updates)-1].Received
	expiry := abandoned.RenewTime.Add(time.Duration(*abandoned.LeaseDurationSeconds) * time.Second)
	harness.Equal(t, "the Lease was left to expire", released.After(expiry.Add(-time.Second)), true)
	p.wantCommands(a, a, b)
	p.wantFinished(a, b)
}

func TestKillBetweenCommandAndReboot(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.crash(p.start("", "--run-id=r", "--expect-reboot").WaitFor("its boot ID has not changed"))

	roll := p.start("", "--run-id=r", "--expect-reboot").WaitFor("its boot ID has not changed")
	p.wantCordoned(a)
	p.reboot(a, "boot-1")
	roll.Wait().WantExit(0)
	p.wantCommands(a)
	p.wantFinished(a)
}

func TestRebootAfterTheRunHasEndedCounts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end      func(pool) *harness.Result
		commands int
	}{
		"interrupted in COMMAND": {func(p pool) *harness.Result {
			return p.start(held, "--run-id=r", "--expect-reboot").WaitFor("held").Interrupt()
		}, 1},
		"timed out after it":   {func(p pool) *harness.Result { return p.timeOut("its boot ID has not changed", "", "--expect-reboot") }, 1},
		"after COMMAND failed": {func(p pool) *harness.Result { return p.roll("exit 3", "--run-id=r", "--expect-reboot") }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a")
			c.end(p)
			earlier := len(p.words("commands"))
			p.reboot(a, "boot-1")

			// kubectl 1.23 has no --subresource.
			const reboot = `kubectl get node "$NODE_NAME" -o json | sed 's/"bootID": "boot-1"/"bootID": "boot-2"/; /"resourceVersion"/d' |
				kubectl replace --raw "/api/v1/nodes/$NODE_NAME/status" -f -`
			p.roll(reboot, "--run-id=r", "--expect-reboot").WantExit(0)
			harness.Equal(t, "further runs of COMMAND", len(p.words("commands"))-earlier, c.commands-1)
			p.wantFinished(a)
		})
	}
}

func TestRebootWhileTheNextRunDrainsCounts(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.start(held, "--run-id=r", "--expect-reboot").WaitFor("held").Interrupt()
	late := p.Pod("late").On(a).StopsIn(time.Hour).Create().PodName()

	roll := p.start("", "--run-id=r", "--expect-reboot", "--force").WaitFor("evicting pod")
	p.reboot(a, "boot-2")
	p.Kubectl("delete", "pod", late, "--force", "--grace-period=0").WantExit(0)
	roll.Wait().WantExit(0)
	p.wantCommands(a)
	p.wantFinished(a)
}

func TestResumeIsNotRefusedForTheRoomThatItsOwnCordonTakes(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.StatefulSet("db", 2).On(b).Create()
	p.crash(p.start("", "--run-id=r", "--zero-downtime", "--expect-reboot").WaitFor("its boot ID has not changed"))
	p.reboot(a, "boot-1")

	roll := p.start(held, "--run-id=r", "--zero-downtime").WaitFor("held")
	p.release()
	roll.Wait().WantExit(0)
	p.wantCommands(a, b)
}

func TestKillWhilePinnedPodsReturn(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	web := p.Deployment("web", 1).On(a).ReplacementsUnready().Create()
	p.crash(p.start("", "--run-id=r").WaitFor("node/" + a + " uncordoned"))

	roll := p.start("", "--run-id=r").WaitFor("node "+a+" is waiting for Deployment", "0 of 1 pods ready")
	p.SetReady(web.PodName(), true)
	roll.Wait().WantExit(0).WantNo("evicting")
	p.wantCommands(a)
	p.wantFinished(a)
}

func TestKillDuringVerify(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.crash(p.start("", "--run-id=r", "--verify", p.program(held)).WaitFor("held"))
	p.release()
	// A cordon that comes between the runs is not ours to lift.
	p.Cordon(a)

	p.roll("", "--run-id=r", "--verify", p.program("echo checked")).WantExit(0).WantStderr("[" + a + "] checked")
	p.wantCommands(a)
	p.wantCordoned(a)
}

func TestAnotherCommandAfterAKillWithoutRunID(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.crash(p.start("", "--expect-reboot").WaitFor("its boot ID has not changed"))

	p.roll("true").WantExit(0)
	p.wantCommands(a, a)
	p.wantCordoned()
	harness.Equal(t, "the mark", p.mark(a), "")
}

func TestNodeThatFailsAfterAResumeIsCordonedAgain(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.crash(p.start("", "--run-id=r", "--verify", p.program(held)).WaitFor("held"))
	p.release()
	p.wantCordoned()
	p.KillKubelet(a)

	p.roll("", "--run-id=r", "--node-timeout=2s").WantExit(4)
	p.wantCommands(a)
	p.wantCordoned(a)
}

func TestRepeatedRunReleasesTheLeaseOfOneThatWasKilledAtItsEnd(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.roll("", "--run-id=r").WantExit(0)
	p.patchLease(`{"holderIdentity":"killed","renewTime":"2020-01-01T00:00:00.000000Z"}`)

	p.roll("", "--run-id=r").WantExit(0)
	p.wantCommands(a)
	p.wantFinished(a)
}
