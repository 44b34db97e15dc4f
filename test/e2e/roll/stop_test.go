package roll_test

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func (p pool) stop() *harness.Result {
	p.T.Helper()
	return p.Ops("roll", "stop", "--lease", p.Namespace+"/"+leaseName)
}

func TestStopAndResume(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.stop().WantExit(1).WantStderr("no roll is running")

	roll := p.start(held, "--run-id=r", "-o", "json").WaitFor("held")
	p.stop().WantExit(0).WantStdout("will finish its nodes in progress")
	p.Ops("status", "-l", p.Pool, "-o", "json").WantExit(0).WantStdout(`"stopping": true`)
	p.release()
	result := roll.Wait().WantExit(5).WantStderr("stopped at the request of", "with 1 of 2 nodes left", "the same command goes on from here")
	p.wantOutcomes(result, "Stopped: Rolled Skipped")
	harness.Equal(t, "the skipped node says why", strings.Contains(result.Report().Nodes[1].Message, "stopped at the request"), true)
	p.wantCordoned()
	p.wantNoExtras(a, b)
	p.Ops("status", "-l", p.Pool, "--exit-code").WantExit(0).WantStdout("run r is not finished, with 1 of 2 nodes done")
	p.stop().WantExit(1).WantStderr("no roll is running")

	p.roll("", "--run-id=r").WantExit(0)
	p.wantCommands(a, b)
	p.wantFinished(a, b)
}

func TestStopWithNoNodeLeftIsASuccess(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	roll := p.start(held).WaitFor("held")
	p.stop().WantExit(0)
	p.release()
	roll.Wait().WantExit(0)
}

func TestStopEndsAGate(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	roll := p.start("", "--gate", "false", "-o", "json")
	p.Eventually("status to name the gate", func() bool {
		return len(p.Ops("status", "-l", p.Pool).Lines("node "+a+" waits for --gate")) > 0
	})
	p.stop().WantExit(0)
	p.wantOutcomes(roll.Wait().WantExit(5), "Stopped: Skipped")

	roll = p.start("", "--gate", p.program(held), "-o", "json").WaitFor("held")
	p.stop().WantExit(0)
	p.wantOutcomes(roll.Wait().WantExit(5), "Stopped: Skipped")
	p.wantCommands()
}

func TestStopOfARollThatWasKilled(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	p.start(held).WaitFor("held").Kill()
	p.patchLease(`{"leaseDurationSeconds":3}`)
	p.stop().WantExit(1).WantStderr("no roll is running")

	// The request does not reach the next roll.
	p.roll("").WantExit(0)
}

func TestStopAfter(t *testing.T) {
	p := newPool(t)
	a, _ := p.Node("a"), p.Node("b")
	p.wantOutcomes(p.roll("", "--stop-after=1ns", "-o", "json").WantExit(5), "Stopped: Skipped Skipped")

	roll := p.start(held, "--stop-after=8s", "-o", "json").WaitFor("stopping by --stop-after=8s")
	p.release()
	p.wantOutcomes(roll.Wait().WantExit(5), "Stopped: Rolled Skipped")
	p.wantCommands(a)
}
