package roll

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// machine plays node a after COMMAND: its kubelet's Lease, its Node, and its mirror pod.
type machine struct{ *rollTest }

func (m machine) at(seconds int, do func()) { time.AfterFunc(time.Duration(seconds)*time.Second, do) }

// renewsLease renews every 10 s from one moment to another.
func (m machine) renewsLease(from, to int) {
	for second := from; second <= to; second += 10 {
		m.at(second, m.renewLease)
	}
}

func (m machine) renewLease() {
	m.server.Put(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "a"},
		Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NowMicro())},
	})
}

func (m machine) changes(second int, change func(*corev1.Node)) {
	m.at(second, func() { m.edit("a", change) })
}

func (m machine) restartsDaemon(second int) {
	m.at(second, func() { m.server.Put(etcdPod("a", time.Now())) })
}

func newBoot(node *corev1.Node) { node.Status.NodeInfo.BootID = "second" }

func TestWhenANodeGivesUpItsPlace(t *testing.T) {
	const never = 0
	taint := func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "agent-not-ready", Effect: corev1.TaintEffectNoExecute}}
	}
	network := func(status corev1.ConditionStatus) func(*corev1.Node) {
		return func(node *corev1.Node) {
			condition := corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: status}
			node.Status.Conditions = append(node.Status.Conditions[:1], condition)
		}
	}
	for name, c := range map[string]struct {
		expectReboot Choice
		exitCode     int
		play         func(machine)
		// ends is the second after COMMAND in which the turn does.
		ends    int
		outcome report.Outcome
	}{
		"nothing happens":                {play: func(m machine) { m.renewsLease(5, 200) }, ends: 95},
		"nothing is to happen":           {expectReboot: No, play: func(m machine) { m.renewsLease(5, 200) }, ends: 5},
		"the kubelet never starts again": {expectReboot: No, play: func(machine) {}, ends: never},
		"it is powered off late":         {play: func(m machine) { m.renewsLease(5, 85) }, ends: never},
		"a reboot a minute later, with the Lease first and the daemon last": {play: func(m machine) {
			m.renewsLease(5, 55)
			m.renewsLease(92, 200)
			m.changes(97, newBoot)
			m.restartsDaemon(99)
		}, ends: 99},
		"the kubelet restarts, and a reboot follows": {play: func(m machine) {
			m.changes(1, setReady(corev1.ConditionFalse))
			m.changes(2, setReady(corev1.ConditionTrue))
			m.renewsLease(5, 200)
			m.changes(70, newBoot)
			m.restartsDaemon(80)
		}, ends: 80},
		"it is unready for a time": {play: func(m machine) {
			m.changes(1, setReady(corev1.ConditionFalse))
			m.changes(20, setReady(corev1.ConditionTrue))
			m.renewsLease(5, 200)
		}, ends: 20},
		"the daemon restarts before the reboot": {play: func(m machine) {
			m.restartsDaemon(1)
			m.renewsLease(30, 200)
			m.changes(33, newBoot)
			m.restartsDaemon(41)
		}, ends: 41},
		"the daemon is reported before the boot ID": {play: func(m machine) {
			m.renewsLease(30, 200)
			m.restartsDaemon(32)
			m.changes(33, newBoot)
		}, ends: 53},
		"it has a new taint": {expectReboot: No, play: func(m machine) {
			m.changes(1, taint)
			m.changes(300, func(node *corev1.Node) { node.Spec.Taints = nil })
			m.renewsLease(5, 400)
		}, ends: 300},
		"it has no network": {expectReboot: No, play: func(m machine) {
			m.changes(1, network(corev1.ConditionTrue))
			m.changes(300, network(corev1.ConditionFalse))
			m.renewsLease(5, 400)
		}, ends: 300},
		"ssh is cut off by a reboot": {exitCode: 255, play: func(m machine) {
			m.renewsLease(30, 200)
			m.changes(33, newBoot)
			m.restartsDaemon(35)
		}, ends: 35},
		"ssh fails": {exitCode: 255, play: func(m machine) { m.renewsLease(5, 200) }, ends: 95, outcome: report.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			runRollTest(t, func(r *rollTest) {
				m := machine{r}
				m.renewLease()
				r.server.Put(etcdPod("a", time.Now().Add(-time.Hour)))
				r.request.Nodes, r.request.ExpectReboot = drain.Selection{Names: []string{"a"}}, c.expectReboot
				r.exitCodes = map[string]int{"a": c.exitCode}
				var started time.Time
				r.duringCommand = func(string) {
					started = time.Now()
					c.play(m)
				}
				outcome, ends := report.Rolled, c.ends
				if c.outcome != "" {
					outcome = c.outcome
				} else if ends == never {
					outcome = report.TimedOut
				}
				r.want(string(outcome+": "+outcome), "a")
				if took := int(time.Since(started).Seconds()); ends != never && (took < ends || took > ends+1) {
					t.Errorf("the turn ended after %d s, want %d", took, ends)
				}
				if cordoned := r.node("a").Cordoned; cordoned != (outcome != report.Rolled) {
					t.Errorf("its cordon is %t", cordoned)
				}
				time.Sleep(10 * time.Minute)
			})
		})
	}
}

func TestResumeAt(t *testing.T) {
	for _, c := range []struct {
		stored                             marks.Phase
		open, rebooted, failed, noExpected bool
		want                               marks.Phase
	}{
		{stored: "", want: marks.PhaseDrain},
		{stored: "FromALaterRelease", want: marks.PhaseDrain},
		{stored: marks.PhaseCommand, want: marks.PhaseDrain},
		{stored: marks.PhaseCommand, rebooted: true, want: marks.PhaseReplace},
		{stored: marks.PhaseCommand, rebooted: true, failed: true, want: marks.PhaseDrain},
		{stored: marks.PhaseCommand, rebooted: true, noExpected: true, want: marks.PhaseDrain},
		{stored: marks.PhaseReady, want: marks.PhaseReplace},
		{stored: marks.PhaseReady, open: true, want: marks.PhaseDrain},
		{stored: marks.PhaseVerify, open: true, want: marks.PhaseReplace},
	} {
		progress, node := marks.Roll{Phase: c.stored, CommandFailed: c.failed}, &cluster.Node{Cordoned: !c.open}
		progress.BootID, node.BootID = "first", map[bool]string{false: "first", true: "second"}[c.rebooted]
		if got := resumeAt(progress, node, map[bool]Choice{false: Yes}[c.noExpected]); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestRunWithoutAnIDIsResumedForAWeek(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.RunID = ""
		failAt := func(node string) { r.exitCodes, r.commands = map[string]int{node: 1}, nil }
		failAt("c")
		r.want("Failed: Rolled Rolled Failed", "a b c")
		time.Sleep(6 * 24 * time.Hour)
		failAt("")
		r.want("Rolled: Skipped Skipped Rolled", "c")
		for _, name := range []string{"a", "b", "c"} {
			if mark := r.node(name).Mark.Annotation(); mark != nil {
				t.Errorf("node %s keeps the mark %s", name, *mark)
			}
		}

		time.Sleep(time.Second)
		failAt("c")
		r.want("Failed: Rolled Rolled Failed", "a b c")
		time.Sleep(8 * 24 * time.Hour)
		failAt("a")
		r.want("Failed: Failed Skipped Rolled", "c a")
		// Node b still has the mark of the run that expired.
		failAt("")
		r.want("Rolled: Rolled Rolled Skipped", "a b")
	})
}

func TestDigestFollowsScriptsAndNoOtherFile(t *testing.T) {
	script, log := filepath.Join(t.TempDir(), "patch"), filepath.Join(t.TempDir(), "log")
	digest := func(scriptText, logText string, names []string, args ...string) string {
		for path, text := range map[string]string{script: "#!/bin/sh\n" + scriptText, log: logText} {
			if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		return Request{Nodes: drain.Selection{Names: names}, Command: Program{Args: args}}.digest()
	}
	for _, args := range [][]string{{script, log}, {"sh", script, log}} {
		first := digest("one", "", []string{"a", "b"}, args...)
		if digest("one", "grown", []string{"b", "a", "a"}, args...) != first {
			t.Errorf("%v: a log, or the order of the nodes, changes the digest", args)
		}
		if digest("two", "", []string{"a", "b"}, args...) == first || digest("one", "", []string{"a"}, args...) == first {
			t.Errorf("%v: another script, or other nodes, have the same digest", args)
		}
	}
}

func TestEachLostNodeNeedsItsOwnSuccessor(t *testing.T) {
	for name, c := range map[string]struct {
		taints   []corev1.Taint
		replaced string
	}{
		"a spot instance": {replaced: "new-2"},
		"a spot notice":   {taints: []corev1.Taint{{Key: "aws-node-termination-handler/spot-itn"}}, replaced: "new-2"},
		"a scale-down":    {taints: []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}, replaced: "new-1"},
	} {
		t.Run(name, func(t *testing.T) {
			runRollTest(t, func(r *rollTest) {
				r.request.ExpectReboot, r.request.Nodes.Exclude = Unstated, []string{"b"}
				m := machine{r}
				r.duringCommand = func(string) {
					r.edit("c", func(node *corev1.Node) { node.Spec.Taints = c.taints })
					m.at(1, func() { r.server.Delete(poolNode("c")) })
					m.at(2, func() { r.server.Delete(poolNode("a")) })
					m.at(3, func() { r.server.Put(poolNode("new-1")) })
					m.at(11, func() { r.server.Put(poolNode("new-2")) })
				}
				want := map[string]string{"new-1": "Rolled: Gone Gone", "new-2": "Rolled: Gone Gone Skipped"}[c.replaced]
				if result := r.want(want, "a"); result.Node("a").ReplacedBy != c.replaced {
					t.Errorf("node a was replaced by %q", result.Node("a").ReplacedBy)
				}
			})
		})
	}
}

func TestIf(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.If, r.request.RunID = r.program("if"), ""
		r.answer = func(node string) int {
			r.lock.Lock()
			defer r.lock.Unlock()
			if node == "b" || node == "a" && slices.Contains(r.commands, "a") {
				return 1
			}
			return 0
		}
		if message := r.want("Failed: Rolled Skipped Failed", "a c").Message; !strings.Contains(message, "still needs") {
			t.Errorf("got the message %q", message)
		}
		r.answer = func(string) int { return 1 }
		r.want("Rolled: Skipped Skipped Rolled", "a c c")
		r.wantReleased("a", "b", "c")

		r.answer = func(node string) int { return map[string]int{"b": 255}[node] }
		r.want("Failed: Skipped Failed Skipped", "a c c")
	})
}

// interrupt runs a roll, and ends it during the first COMMAND.
func (r *rollTest) interrupt() {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	r.duringCommand, r.exitCodes = func(string) { cancel() }, map[string]int{"a": 130}
	Run(ctx, r.drainer(), r.request)
	r.duringCommand, r.exitCodes = nil, nil
}

func TestRepeatedCommandIsNotCreditedWithTheFirstOnesReboot(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Nodes, r.request.ExpectReboot = drain.Selection{Names: []string{"a"}}, Unstated
		r.interrupt()
		r.duringCommand = func(string) {
			r.edit("a", newBoot)
			time.Sleep(time.Second)
			machine{r}.changes(60, func(node *corev1.Node) { node.Status.NodeInfo.BootID = "third" })
		}
		if after := r.want("Rolled: Rolled", "a a").Nodes[0].After; after.BootID != "third" {
			t.Errorf("the node was opened in its %s boot", after.BootID)
		}
	})
}

func TestControlPlaneThatAnInterruptedRollLeftGoingDownHoldsTheOthers(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		for _, name := range []string{"a", "b"} {
			r.edit(name, func(node *corev1.Node) { node.Labels[controlPlaneLabel] = "" })
		}
		r.interrupt()
		r.request.Nodes, r.failOn = drain.Selection{Names: []string{"b"}}, report.Stall
		r.want("Refused: Refused", "a")
	})
}

func TestSuccessorThatJoinedBeforeAResumeCounts(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.ExpectReboot, r.request.Nodes.Exclude = Unstated, []string{"b", "c"}
		r.request.Settings.LeaveLoadBalancers = time.Minute
		r.interrupt()
		r.server.Put(poolNode("new"))
		// The old node goes while it is drained again.
		machine{r}.at(30, func() { r.server.Delete(poolNode("a")) })
		if result := r.want("Rolled: Gone Skipped", "a"); result.Node("a").ReplacedBy != "new" {
			t.Errorf("node a was replaced by %q", result.Node("a").ReplacedBy)
		}
	})
}

func TestNodeThatRegistersAgainBeforeItsTurnIsNotItsOwnSuccessor(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.exitCodes = map[string]int{"b": 1}
		r.duringCommand = func(node string) {
			if node == "a" {
				again := poolNode("b")
				r.server.Delete(again)
				again.UID = "again"
				r.server.Put(again)
			}
		}
		r.want("Failed: Rolled Failed Skipped", "a b")
		r.want("Failed: Skipped Failed Skipped", "a b b")
	})
}

func TestRegisteringAgainIsNoReboot(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Nodes, r.request.ExpectReboot = drain.Selection{Names: []string{"a"}}, Yes
		r.edit("a", func(node *corev1.Node) { node.Status.NodeInfo.MachineID = "machine" })
		r.duringCommand = func(string) {
			again := poolNode("a")
			r.server.Delete(again)
			again.UID, again.Status.NodeInfo.MachineID = "again", "machine"
			r.server.Put(again)
			machine{r}.changes(600, newBoot)
		}
		if after := r.want("Rolled: Rolled", "a").Nodes[0].After; after.BootID != "second" {
			t.Errorf("the node was opened in its %s boot", after.BootID)
		}
	})
}

func TestResumeCanGiveUpOnDaemons(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Nodes, r.request.Settings.NodeTimeout = drain.Selection{Names: []string{"a"}}, time.Minute
		r.server.Put(etcdPod("a", time.Now()))
		r.duringCommand = func(string) { r.server.Delete(etcdPod("a", time.Now())) }
		r.want("TimedOut: TimedOut", "a")
		r.request.WaitForDaemons = false
		r.want("Rolled: Rolled", "a")
	})
}
