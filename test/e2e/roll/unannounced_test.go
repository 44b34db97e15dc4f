package roll_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestUnannouncedMaintenanceIsAwaited(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]standin.Work{
		"a late reboot":                 standin.Reboot{DownIn: aWhile, UpIn: time.Second}.Do,
		"a reboot that never shows":     standin.Reboot{QuietFor: aWhile, PostsIn: time.Second}.Do,
		"a Node that registers again":   standin.Reboot{DownIn: time.Second, UpIn: aWhile, Registers: true}.Do,
		"a late replacement":            standin.Cloud{DeleteIn: 2 * time.Second, JoinIn: 2*time.Second + aWhile}.Do,
		"a successor that comes first":  standin.Cloud{DeleteIn: aWhile}.Do,
		"a machine that takes the Node": standin.Reboot{DownIn: time.Second, UpIn: aWhile, NewMachine: true}.Do,
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a, b := p.Node("a"), p.Node("b")
			p.DaemonSet("agent").Create()
			command := p.then(work)
			p.oneAtATime(command)
			p.wantRuns(command, a, b)
		})
	}
}

func TestLostConnectionCountsOnceTheNodeHasRebooted(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	ssh := standin.Reboot{QuietFor: aWhile}.Start(p.Env)
	ssh.Exit = 255
	p.oneAtATime(ssh)
	p.wantRuns(ssh, a, b)
}

func TestNodeStaysCordonedWhileARebootCouldStillCome(t *testing.T) {
	p := pool{harness.Shared(t)}
	a := p.Node("a")
	began := time.Now()
	roll := p.Start(p.shortest(noting(""))...).WaitFor(a, noReboot)
	p.wantCordoned(a)
	var uncordoned atomic.Pointer[time.Time]
	harness.Follow(p.Env, p.Client.CoreV1().Nodes(), p.Pool, func(*corev1.Node) {}, func(node *corev1.Node, _ bool) {
		if !node.Spec.Unschedulable {
			uncordoned.CompareAndSwap(nil, new(time.Now()))
		}
	})
	t.Parallel()
	roll.Wait().WantExit(0).WantStdout("node/" + a + " uncordoned")
	p.Eventually("the uncordon", func() bool { return uncordoned.Load() != nil })
	if cordoned := uncordoned.Load().Sub(began); cordoned < 90*time.Second {
		t.Errorf("it was uncordoned after %s", cordoned)
	}
}

func TestCommandThatDeletesItsNodeTakesOnlyOne(t *testing.T) {
	p := pool{harness.Shared(t)}
	nodes := p.Nodes("n", 3)
	cloud := standin.Cloud{NoReplacement: true, Wait: true}.Start(p.Env)
	roll := p.Start(p.shortest(cloud.Args(), "--timeout=20s")...)
	t.Parallel()
	roll.Wait().WantExit(4)
	p.wantRuns(cloud, nodes[0])

	p.Ops(p.shortest(cloud.Args(), "--expect-replacement=false")...).WantExit(0)
	p.wantRuns(cloud, nodes...)
}

func TestDaemonSetsNeedNoFlagInARollOrItsPlan(t *testing.T) {
	p := newPool(t)
	a, _ := p.Node("a"), p.Node("b")
	p.DaemonSet("agent").Create()

	p.Ops("plan", "-l", p.Pool, "--each").WantExit(0)
	p.Ops("plan", a).WantExit(3)
	p.Ops("drain", a).WantExit(3)
	p.Ops(p.shortest(noting(""), noReboot, "--ignore-daemonsets=false")...).WantExit(3)
	p.wantUnchanged()
	p.Ops(p.shortest(noting(""), noReboot)...).WantExit(0)

	// With no node, a plan is of the whole cluster, and so of the other tests too.
	for _, finding := range p.Ops("plan", "-o", "json").Report().Findings {
		if finding.Severity == "Blocker" && slices.Contains(finding.Nodes, a) {
			t.Errorf("the plan of the cluster has %+v", finding)
		}
	}
}

func TestRollKeepsReplicasInTheirZones(t *testing.T) {
	p := newPool(t)
	var firsts, seconds []string
	for _, zone := range []string{"a", "b", "c"} {
		firsts = append(firsts, p.Node(zone+"1", harness.Zone(zone)))
		seconds = append(seconds, p.Node(zone+"2", harness.Zone(zone)))
	}
	web := p.Deployment("web", 3).On(firsts...).PreferSpreadOver(corev1.LabelTopologyZone)
	p.Create(web, p.Deployment("other", 15).On(seconds...))

	p.Ops(p.shortest(noting(""), noReboot)...).WantExit(0)
	var zones []string
	for _, pod := range web.Pods().Ready() {
		zones = append(zones, p.GetNode(pod.Spec.NodeName).Labels[corev1.LabelTopologyZone])
	}
	harness.SameItems(t, "the zones of web", zones, []string{"a", "b", "c"})
}
