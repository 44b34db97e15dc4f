package roll_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// failingOnce is a script that fails the first time that it is run for the node.
func failingOnce(node string) string {
	return `if [ "$NODE_NAME" = ` + node + ` ] && [ ! -e failed ]; then touch failed; exit 1; fi`
}

func TestRepeatedCommandGoesOnAndThenStartsAfresh(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	line := p.shortest(noting(failingOnce(b)), noReboot)
	p.Ops(line...).WantExit(1)
	p.Ops(line...).WantExit(0).WantStderr("resum")
	p.wantCommands(a, b, b, c)
	p.Ops(line...).WantExit(0)
	p.wantCommands(a, b, b, c, a, b, c)
}

func TestEditedScriptIsAnotherRun(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	script := p.program(`echo "$NODE_NAME" >> commands; ` + failingOnce(b))
	p.Ops(p.shortest([]string{script}, noReboot)...).WantExit(1)
	p.Run("sh", "-c", `echo '# the next patch' >> "$0"`, script).WantExit(0)
	p.Ops(p.shortest([]string{script}, noReboot)...).WantExit(0)
	harness.SameItems(t, "COMMAND ran for", p.words("commands"), []string{a, b, a, b})
}

func TestUncordonLeavesAFinishedNodeFinished(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	line := p.shortest(noting(failingOnce(b)), noReboot, "--run-id=r")
	p.Ops(line...).WantExit(1)
	p.Ops("uncordon", "-l", p.Pool).WantExit(0)
	p.Ops(line...).WantExit(0)
	p.wantCommands(a, b, b, c)
}

func (p pool) awaitPhase(node, phase string) {
	p.T.Helper()
	p.Eventually("the phase "+phase, func() bool { return strings.Contains(p.mark(node), `"phase":"`+phase) })
}

func TestResumeWithoutTheFlagStillAwaitsWhatWasAnnounced(t *testing.T) {
	t.Parallel()
	for flag, work := range map[string]standin.Work{
		"--expect-replacement": standin.Cloud{DeleteIn: 2 * aWhile, JoinIn: 3 * aWhile}.Do,
		"--expect-reboot":      standin.Reboot{DownIn: 2 * aWhile, QuietFor: time.Second}.Do,
	} {
		t.Run(flag, func(t *testing.T) {
			p := newPool(t)
			a, b := p.Node("a"), p.Node("b")
			command, recorder := p.then(work), history.Record(p.Env)
			roll := p.Start(p.shortest(command.Args(), "--run-id=r", flag)...)
			p.awaitPhase(a, "Ready")
			roll.Interrupt().WantExit(130)

			p.Ops(p.shortest(command.Args(), "--run-id=r")...).WantExit(0)
			recorder.Verify(history.AtMostOut(1), history.DrainedBeforeCommand)
			p.wantRuns(command, a, b)
		})
	}
}

func TestUncordonOnFailureOpensNoNodeThatMayBeGoingDown(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reboot standin.Reboot
		phase  string
		flags  []string
	}{
		"it is down":         {standin.Reboot{QuietFor: time.Hour}, "Ready", []string{"--expect-reboot"}},
		"it is yet to go":    {standin.Reboot{DownIn: time.Hour}, "Ready", nil},
		"COMMAND is running": {standin.Reboot{QuietFor: time.Hour, Wait: true}, "Command", nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a")
			roll := p.Start(p.shortest(c.reboot.Start(p.Env).Args(), append(c.flags, "--uncordon-on-failure")...)...)
			p.awaitPhase(a, c.phase)
			if c.reboot.DownIn == 0 {
				p.awaitMachineOff(a)
			}
			roll.Interrupt().WantExit(130)
			p.wantCordoned(a)
		})
	}
}
