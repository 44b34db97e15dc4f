package roll_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestFailingCommand(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")

	result := p.roll(`[ "$NODE_NAME" != `+b+` ] || exit 7`, "--run-id=r1", "-o", "json").WantExit(1).
		WantStderr("error: node " + b + ": COMMAND failed: exit status 7; it stays cordoned")
	p.wantOutcomes(result, "Failed: Rolled Failed Skipped")
	harness.Equal(t, "phases", result.Report().Nodes[1].PhaseNames(), "Plan Drain Command")
	p.wantCordoned(b)
	harness.Equal(t, "the Lease's holder", p.holder(), "")

	p.roll("", "--run-id=r1").WantExit(0).WantStdout("node/"+a+" already rolled", "node/"+b+" uncordoned")
	p.wantCommands(a, b, b, c)
	p.wantCordoned()

	p.wantOutcomes(p.roll("", "--run-id=r1", "-o", "json").WantExit(0), "Rolled: Skipped Skipped Skipped")
	p.roll("", "--run-id=r2", "-o", "wide").WantExit(0).WantStdout("ORDER", "COMMAND", "Rolled")
	p.wantCommands(a, b, b, c, a, b, c)
}

func TestNodeInProgressIsFinishedAfterAFailure(t *testing.T) {
	p := newPool(t)
	a, _, _ := p.Node("a"), p.Node("b"), p.Node("c")

	roll := p.start(`[ "$NODE_NAME" != `+a+` ] || exit 1; `+held, "--max-unavailable=2", "-o", "json").WaitFor("node " + a + " stopped in phase Command")
	p.release()
	p.wantOutcomes(roll.Wait().WantExit(1), "Failed: Failed Rolled Skipped")
	p.wantCordoned(a)
}

func TestMaxFailures(t *testing.T) {
	p := newPool(t)
	a, b, c, d := p.Node("a"), p.Node("b"), p.Node("c"), p.Node("d")
	worstOutages := p.watchOutages()

	result := p.roll(`[ "$NODE_NAME" != `+a+` ]`, "--max-unavailable=2", "--max-failures=1", "-o", "json").WantExit(1)
	p.wantOutcomes(result, "Failed: Failed Rolled Rolled Rolled")
	harness.Equal(t, "most nodes out at once", worstOutages().nodes, 2)
	harness.Equal(t, "the mark has the cause", strings.Contains(p.mark(a), "COMMAND failed: exit status 1"), true)
	p.wantCordoned(a)
	p.wantNoExtras(a, b, c, d)

	// The roll ends, and does not wait, once failed nodes leave no room.
	result = p.roll("false", "--max-unavailable=2", "--max-failures=3", "-o", "json").WantExit(1).WantStderr("failed nodes use up --max-unavailable=2")
	p.wantOutcomes(result, "Failed: Failed Failed Skipped Skipped")
	p.wantNoExtras(a, b, c, d)
}

func TestRolledNodeThatIsDownAtTheEndFailsTheRoll(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	roll := p.start(`[ "$NODE_NAME" != `+b+` ] || { `+held+`; }`, "--run-id=r", "-o", "json").WaitFor("held")
	p.KillKubelet(a)
	p.release()
	p.wantOutcomes(roll.Wait().WantExit(1).WantStderr(a+" is not Ready now"), "Failed: Failed Rolled")

	p.wantOutcomes(p.roll("", "--run-id=r", "-o", "json").WantExit(1), "Failed: Failed Skipped")
	p.ReviveKubelet(a)
	p.roll("", "--run-id=r").WantExit(0)
	p.wantCommands(a, b)
}

func TestUncordonOnFailure(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.roll("exit 255", "--uncordon-on-failure").WantExit(1).WantStderr("exit status 255, and the node has not rebooted")
	p.wantCordoned()
	harness.Equal(t, "the mark", p.mark(a), "")
}

func TestVerifyIsRetried(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	roll := p.start("", "--verify", p.program(`echo try >> tries; [ -e released ] || { echo not yet; exit 1; }`))
	p.Eventually("a third try", func() bool { return len(p.words("tries")) >= 3 })
	p.wantCordoned()
	p.wantCommands(a)
	p.release()

	result := roll.Wait().WantExit(0)
	harness.Equal(t, "lines of its output", len(result.Lines("["+a+"] not yet")), 1)
	p.wantCommands(a, b)
}

// timeOut repeats a roll until its deadline falls where it is stuck.
func (p pool) timeOut(stuck, script string, flags ...string) *harness.Result {
	p.T.Helper()
	var result *harness.Result
	p.DoubleDeadline("at: "+stuck, func(deadline string) bool {
		result = p.roll(script, append([]string{"--node-timeout", deadline, "--run-id=r", "-o", "json"}, flags...)...).WantExit(4)
		return len(result.Lines("error: ", stuck)) > 0
	})
	return result
}

func TestFailingVerify(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	verify := p.program(`[ -e released ] || exit 9`)

	result := p.timeOut("--verify to succeed (exit status 9)", "", "--verify", verify).WantStderr("it is cordoned again")
	p.wantOutcomes(result, "TimedOut: TimedOut Skipped")
	p.wantCordoned(a)

	before := p.words("commands")
	p.release()
	p.roll("", "--run-id=r", "--verify", verify).WantExit(0)
	p.wantCommands(append(before, b)...)
	p.wantCordoned()
}

func TestNodeThatNeverComesBack(t *testing.T) {
	p := newPool(t)
	a, _ := p.Node("a"), p.Node("b")
	roll := p.start(held+"; exit 255", "--expect-reboot", "--run-id=r").WaitFor("held")
	p.KillKubelet(a)
	p.release()
	roll.WaitFor("waiting for a reboot: it is not Ready").Interrupt().WantExit(130).WantStderr("it stays cordoned")

	result := p.timeOut("waiting for a reboot: it is not Ready", "", "--expect-reboot")
	p.wantOutcomes(result, "TimedOut: TimedOut Skipped")
	harness.Equal(t, "waitingFor names the kubelet", strings.Contains(result.Report().Nodes[0].WaitingFor[0], "Kubelet stopped posting"), true)
	p.wantCordoned(a)
	p.wantCommands(a)
}

func TestRebootThatNeverHappensIsTriedAgain(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.timeOut("its boot ID has not changed", "exit 255", "--expect-reboot")
	before := p.words("commands")

	roll := p.start("exit 255", "--expect-reboot", "--run-id=r").WaitFor("its boot ID has not changed")
	p.wantCordoned(a)
	p.reboot(a, "boot-1")
	roll.Wait().WantExit(0)
	p.wantCommands(append(before, a)...)
}

// parent starts a child that notes the signal that it gets, and waits for it.
const parent = `trap : INT TERM; sh -c 'trap "echo INT > got; exit" INT; trap "echo TERM > got; exit" TERM; ` + held + `'`

func TestSignalReachesCommandAndItsChildren(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a, _ := p.Node("a"), p.Node("b")
			result := p.start(parent, "-o", "json").WaitFor("held").Signal(signal).Wait().WantExit(128 + int(signal))
			harness.SameItems(t, "the child got", p.words("got"), []string{name})
			p.wantOutcomes(result, "Interrupted: Interrupted Skipped")
			p.wantCordoned(a)
			harness.Equal(t, "the Lease's holder", p.holder(), "")
		})
	}
}

func TestDeadlineReachesCommandAndItsChildren(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	p.DoubleDeadline("during COMMAND", func(deadline string) bool {
		return len(p.roll(parent, "--timeout", deadline).WantExit(4).Lines("] held")) > 0
	})
	harness.SameItems(t, "the child got", p.words("got"), []string{"TERM"})
}
