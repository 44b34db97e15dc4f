package roll_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestTwelveNodesInThreeZones(t *testing.T) {
	p := newPool(t)
	var nodes []string
	for i := range 12 {
		nodes = append(nodes, p.Node(fmt.Sprintf("n%02d", i), harness.Zone(fmt.Sprint("zone-", i%3))))
	}
	web := p.Deployment("web", 6).On(nodes...).MaxUnavailable("1")
	solo := p.Deployment("solo", 1).On(nodes[0])
	// Both pods are on nodes that are out together, and nothing but --zero-downtime protects them.
	pair := p.StatefulSet("pair", 2).On(nodes[0], nodes[3])
	p.Create(web, solo, pair, p.DaemonSet("agent"))
	worstOutages, availability := p.watchOutages(), p.WatchAvailability()

	result := p.roll(`echo out; echo err >&2`, "--max-unavailable=30%", "--ignore-daemonsets", "--zero-downtime",
		"--verify", p.program(`echo "$NODE_NAME" >> verified`), "-o", "json").WantExit(0)

	harness.Equal(t, "most nodes and zones out at once", worstOutages(), outages{3, 1})
	availability.WantAtLeast(5, web)
	availability.WantAtLeast(1, solo, pair)
	harness.Equal(t, "ready pods of web at the end", len(web.Pods().Ready()), 6)
	harness.SameItems(t, "COMMAND ran for", p.words("commands"), nodes)
	harness.SameItems(t, "--verify ran for", p.words("verified"), nodes)
	p.wantCordoned()
	harness.Equal(t, "the Lease's holder", p.holder(), "")
	p.wantOutcomes(result, "Rolled:"+strings.Repeat(" Rolled", 12))
	result.WantStderr("nodes: 0 done, 3 in progress ("+nodes[3]+", "+nodes[6]+", "+nodes[9]+"), 9 left", "nodes: 12 done, 0 in progress, 0 left")
	// In each zone, the nodes with the fewest pods go first.
	order := []int{4, 7, 11, 3, 8, 12, 1, 5, 9, 2, 6, 10}
	for i, node := range result.Report().Nodes {
		result.WantStderr("["+node.Name+"] out\n", "["+node.Name+"] err\n")
		harness.Equal(t, "mark on "+node.Name, p.mark(node.Name), "")
		harness.Equal(t, "place of "+node.Name, fmt.Sprint(node.Zone, " ", node.Order), fmt.Sprint("zone-", i%3, " ", order[i]))
		harness.Equal(t, "phases of "+node.Name, node.PhaseNames(), "Plan Drain Command Ready Uncordon Verify")
		for _, phase := range node.Phases {
			if phase.Started.IsZero() || phase.Seconds <= 0 || phase.Seconds > node.Seconds {
				t.Errorf("node %s took %v s, with the phase %+v", node.Name, node.Seconds, phase)
			}
		}
	}
}

func TestEarlierCordonCountsAndIsKept(t *testing.T) {
	t.Parallel()
	for name, cordon := range map[string]func(pool, string){
		"by kubectl": pool.Cordon,
		"by a drain": func(p pool, node string) { p.Ops("drain", node, "--reason", "bad disk").WantExit(0) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
			cordon(p, c)
			mark := p.mark(c)
			worstOutages := p.watchOutages()

			p.roll("").WantExit(3).WantStderr("the earlier cordon on "+c, "--exclude "+c, "--max-unavailable 2")
			p.wantCommands()

			p.roll("", "--max-unavailable=2").WantExit(0).WantStdout("node/" + c + " rolled").WantStderr("keeps its earlier cordon").WantNo(c + " uncordoned")
			harness.SameItems(t, "COMMAND ran for", p.words("commands"), []string{a, b, c})
			p.wantCordoned(c)
			harness.Equal(t, "the mark", p.mark(c), mark)
			harness.Equal(t, "most nodes out at once", worstOutages().nodes, 2)
		})
	}
}

func TestNodeThatIsDownGoesFirst(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.KillKubelet(b)
	worstOutages := p.watchOutages()

	roll := p.start("").WaitFor("node "+b+" is waiting for its kubelet", "Ready=Unknown")
	p.ReviveKubelet(b)

	roll.Wait().WantExit(0)
	p.wantCommands(b, a)
	harness.Equal(t, "most nodes out at once", worstOutages().nodes, 1)
}

func TestFinishedNodeThatGoesDownHoldsTheRoll(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	roll := p.start("", "--verify", p.program(held)).WaitFor("held")
	p.KillKubelet(a)
	p.release()

	roll.WaitFor("waiting for room under --max-unavailable=1", a+" is not Ready")
	p.wantCordoned()
	p.ReviveKubelet(a)
	roll.Wait().WantExit(0)
	p.wantCommands(a, b)
}

func TestEveryNodeIsPlannedFirst(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	p.Pod("bare").On(p.Node("b")).Create()

	result := p.roll("", "-o", "json").WantExit(3).WantStderr("pass --force")
	p.wantOutcomes(result, "Refused: Skipped Refused")
	p.wantUnchanged()
}

func TestEachNodeIsPlannedAgain(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	roll := p.start(held).WaitFor("held")
	p.Pod("bare").On(b).Create()
	p.release()

	roll.WaitFor("waiting for the plan of " + b + " to pass")
	p.wantCordoned()
	p.Kubectl("delete", "pod", "bare").WantExit(0)
	roll.Wait().WantExit(0).WantStderr("node "+b+" is refused for now", "Unmanaged")
	p.wantCommands(a, c, b)
}

func TestRollUnderWayOutlastsAPodThatIsBrieflyUnready(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	web := p.StatefulSet("web", 2).On(b, c).Create()
	restarting := web.Pods().On(c)[0].Name
	roll := p.start(held, "--fail-on=risk", "--exclude", c).WaitFor("held")
	p.SetReady(restarting, false)
	web.WaitReady(1)
	p.release()

	roll.WaitFor("node "+b+" is refused for now", "Downtime")
	p.wantCordoned()
	p.SetReady(restarting, true)
	roll.Wait().WantExit(0)
	p.wantCommands(a, b)
}

func TestDryRunShowsOrderAndFindings(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a", harness.Zone("x")), p.Node("b", harness.Zone("y")), p.Node("c", harness.Zone("x"))
	p.StatefulSet("solo", 1).On(b).Create()

	for mode, suffix := range map[string]string{"client": "(dry run)", "server": "(server dry run)"} {
		result := p.roll("", "--dry-run="+mode).WantExit(0).WantStderr("Risk: Downtime")
		harness.Equal(t, "stdout", result.Stdout, fmt.Sprintf(
			"node/%s would be rolled: 1 of 3, in zone x %[4]s\nnode/%[2]s would be rolled: 2 of 3, in zone x %[4]s\nnode/%[3]s would be rolled: 3 of 3, in zone y %[4]s\n",
			a, c, b, suffix))
	}
	harness.Equal(t, "evictions that the server judged", len(p.Requests().To("create", "pods/eviction")), 1)
	p.wantOutcomes(p.roll("", "--dry-run", "-o", "json").WantExit(0), "Planned: Planned Planned Planned")
	p.wantUnchanged()
}

func TestDowntimeOfNodesThatGoTogetherIsForetold(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a", harness.Zone("x")), p.Node("b", harness.Zone("x"))
	p.Node("c", harness.Zone("y"))
	p.Deployment("pair", 2).On(a, b).OnlyOn("topology.kubernetes.io/zone", "x").Create()

	p.roll("", "--dry-run", "--fail-on=risk").WantExit(0)
	p.roll("", "--fail-on=risk", "--max-unavailable=2").WantExit(3).WantStderr("Risk: Downtime", "would lose all 2 of its ready pods")
	p.wantUnchanged()
}

func TestDryRunShowsGroupsAndMoves(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	p.Deployment("web", 6).On(a, a, a, b, b, c).Create()

	result := p.roll("", "--dry-run", "--max-unavailable=2", "-o", "json").WantExit(0).
		WantStderr("group 1: "+c+", "+b+"\n", "group 2: "+a+"\n", "about 9 evictions for 6 pods")
	harness.Equal(t, "the group of "+a, result.Report().Nodes[0].Group, 2)
}

func TestPluginOnASelectedNode(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	self := p.Job("maintenance", 1).On(b).Create().PodName()
	p.Shell = p.WithEnv("POD_NAME="+self, "POD_NAMESPACE="+p.Namespace)

	p.roll("").WantExit(3).WantStderr("Blocker: Self", "--exclude "+b)
	// A pod that the drain leaves alone still ends with its node.
	p.roll("", "--pod-selector=app=other", "--expect-reboot").WantExit(3).WantStderr("Blocker: Self", "the reboot")
	p.wantUnchanged()

	p.roll("", "--exclude", b).WantExit(0)
	p.wantCommands(a)
	harness.Equal(t, "the plugin's pod is running", harness.IsReady(p.GetPod(self)), true)
}
