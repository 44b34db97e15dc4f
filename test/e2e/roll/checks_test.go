package roll_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestGateComesBeforeEachCordon(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	gate := p.program(`echo "$1:$NODE_NAME" >> gated; [ "$NODE_NAME" = ` + a + ` ] || [ -e released ]`)

	roll := p.start("", "--gate", gate+` "one-argument"`, "-o", "json").WaitFor("node " + b + " is waiting for --gate to succeed (exit status 1)")
	p.wantCordoned()
	p.wantCommands(a)
	p.release()

	harness.Equal(t, "phases", roll.Wait().WantExit(0).Report().Nodes[1].PhaseNames(), "Gate Plan Drain Command Ready Uncordon")
	harness.Equal(t, "the gate's first run", p.words("gated")[0], "one-argument:"+a)
}

func TestFailingGateTouchesNothing(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.wantOutcomes(p.timeOut("--gate to succeed (exit status 1)", "", "--gate=false"), "TimedOut: TimedOut Skipped")
	p.wantCommands()
	p.wantCordoned()
	harness.Equal(t, "the marks", p.mark(a)+p.mark(b), "")
}

func TestProgramWithSpacesInItsPathIsQuoted(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	path := filepath.Join(p.Dir, "it's a check")
	p.Check(os.Symlink(p.program("echo checked $#"), path))
	p.roll("", "--verify", strings.ReplaceAll(path, "'", "")).WantExit(2)
	p.roll("", "--verify", `"`+path+`"`).WantExit(0).WantStderr("[" + a + "] checked 0")
}

func TestSoak(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm  func(p pool, node string, agent *harness.Workload)
		cause string
	}{
		"the node goes down": {func(p pool, node string, _ *harness.Workload) { p.KillKubelet(node) }, "went unready during --soak"},
		"a daemon goes down": {func(p pool, node string, agent *harness.Workload) { p.SetReady(agent.Pods().On(node)[0].Name, false) }, "failed --soak"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a, _ := p.Node("a"), p.Node("b")
			agent := p.DaemonSet("agent").Create()
			roll := p.start("", "--ignore-daemonsets", "--soak=1h", "-o", "json").WaitFor("node " + a + " is waiting for the end of --soak=1h")
			p.wantCordoned()
			c.harm(p, a, agent)

			p.wantOutcomes(roll.Wait().WantExit(1).WantStderr(c.cause, "it is cordoned again"), "Failed: Failed Skipped")
			p.wantCordoned(a)
		})
	}
	t.Run("nothing happens", func(t *testing.T) {
		p := newPool(t)
		p.Node("a")
		p.DaemonSet("agent").Create()
		node := p.roll("", "--ignore-daemonsets", "--soak=1s", "-o", "json").WantExit(0).Report().Nodes[0]
		last := node.Phases[len(node.Phases)-1]
		harness.Equal(t, "the last phase is a whole soak", last.Name == "Soak" && last.Seconds >= 1, true)
	})
}

func TestNodeIsBackOnlyWithItsDaemons(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	network, broken := p.DaemonSet("network"), p.DaemonSet("broken").NeverReady()
	p.Create(network, broken)
	pod := network.Pods().On(a)[0].Name

	roll := p.start(held, "--ignore-daemonsets", "--run-id=r").WaitFor("held")
	p.SetReady(pod, false)
	network.WaitReadyOn(a, 0)
	p.release()
	p.crash(roll.WaitFor("node "+a+" is waiting for its daemons", pod+" is not ready"))

	// The pod is unready by now, so only the mark knows that it was not before.
	roll = p.start("", "--ignore-daemonsets", "--run-id=r").WaitFor("node "+a+" is waiting for its daemons", pod+" is not ready")
	p.wantCordoned(a)
	p.SetReady(pod, true)
	roll.Wait().WantExit(0).WantNo("broken")
	p.wantCommands(a, b)
}

func TestReadinessFromBeforeARebootDoesNotCount(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	agent := p.DaemonSet("agent").Create()
	roll := p.start("", "--ignore-daemonsets", "--expect-reboot").WaitFor("its boot ID has not changed")
	p.reboot(a, "boot-1")

	roll.WaitFor("has not been reported ready since the reboot")
	p.wantCordoned(a)
	p.SetReady(agent.PodName(), false)
	agent.WaitReady(0)
	p.SetReady(agent.PodName(), true)
	roll.Wait().WantExit(0)
}

func TestDaemonThatNeedsAPodThatAwaitsTheUncordon(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	agent, dns := p.DaemonSet("agent"), p.Deployment("dns", 1).On(a)
	p.Create(agent, dns)
	reboot := standin.Reboot{Broken: isApp("agent"), Wait: true}.Start(p.Env)

	roll := p.Start(p.lineFor(reboot)...).WaitFor("node/" + a + " uncordoned")
	dns.WaitReady(1)
	harness.Equal(t, "the roll is waiting for the daemon", roll.Running(), true)
	p.SetReady(agent.PodName(), true)
	roll.Wait().WantExit(0)
}

func TestDaemonsThatAreNotAwaited(t *testing.T) {
	t.Parallel()
	t.Run("by the flag", func(t *testing.T) {
		p := newPool(t)
		p.Node("a")
		p.DaemonSet("agent").Create()
		reboot := standin.Reboot{Broken: isApp("agent"), Wait: true}.Start(p.Env)
		p.Ops(p.lineFor(reboot, "--wait-for-daemons=false")...).WantExit(0)
	})
	t.Run("of a DaemonSet that is gone", func(t *testing.T) {
		p := newPool(t)
		p.Node("a")
		p.DaemonSet("agent").Create()
		result := p.roll("kubectl delete daemonset agent --cascade=foreground", "--ignore-daemonsets").WantExit(0)
		harness.Equal(t, "a warning", strings.Contains(result.Stderr, "no longer wants a pod"), true)
	})
}
