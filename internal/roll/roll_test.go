package roll

import (
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

// rollTest is a pool of the empty nodes a, b and c, whose COMMAND is true.
type rollTest struct {
	t       *testing.T
	server  *fakeapi.Server
	request Request
	failOn  report.Severity
	// duringCommand plays the machine, or a second person. It may be nil.
	duringCommand func(node string)
	exitCodes     map[string]int
	answer        func(node string) int

	lock     sync.Mutex
	commands []string
}

type discard struct{ io.Writer }

func (discard) Close() error { return nil }

func poolNode(name string) *corev1.Node {
	node := fakeapi.Node(name, false)
	node.Labels, node.CreationTimestamp, node.Status.NodeInfo.BootID = map[string]string{"pool": "x"}, metav1.Now(), "first"
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}
	return node
}

func runRollTest(t *testing.T, test func(*rollTest)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rollTest{t: t, failOn: report.Blocker, server: fakeapi.New(t, poolNode("a"), poolNode("b"), poolNode("c"))}
		r.request = Request{
			Nodes:   drain.Selection{Selector: labels.SelectorFromSet(labels.Set{"pool": "x"})},
			Command: r.program("command"), RunID: "r", ExpectReboot: No, WaitForDaemons: true,
			Lease:  types.NamespacedName{Namespace: "ops", Name: "roll"},
			Output: func(string, bool) io.WriteCloser { return discard{io.Discard} },
		}
		test(r)
		time.Sleep(time.Minute)
		if open := r.server.OpenWatches(); open > 0 {
			t.Errorf("%d watches outlive the roll", open)
		}
	})
}

func (r *rollTest) program(name string) Program { return Program{Args: []string{name}, Runner: r} }

// Run plays COMMAND, --if, and a program that fails.
func (r *rollTest) Run(_ context.Context, node string, argv, _ []string, _ io.Writer) (int, error) {
	switch argv[0] {
	case "false":
		return 1, nil
	case "if":
		return r.answer(node), nil
	}
	r.lock.Lock()
	r.commands = append(r.commands, node)
	r.lock.Unlock()
	if r.duringCommand != nil {
		r.duringCommand(node)
	}
	return r.exitCodes[node], nil
}

func (r *rollTest) drainer() *drain.Drainer {
	reader := &observe.Reader{Client: r.server.Client, Options: plan.Options{FailOn: r.failOn, IgnoreDaemonSets: true}}
	return drain.New(reader, func(report.Event) {})
}

// want runs the roll, and checks its outcome, its nodes' outcomes, and the COMMANDs of all runs so far.
func (r *rollTest) want(outcomes, commands string) report.Report {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Hour)
	defer cancel()
	result := Run(ctx, r.drainer(), r.request)
	got := string(result.Outcome) + ":"
	for _, node := range result.Nodes {
		got += " " + string(node.Outcome)
	}
	if ran := strings.Join(r.commands, " "); got != outcomes || ran != commands {
		r.t.Errorf("got %q (%s) with COMMAND for %q, want %q with %q", got, result.Message, ran, outcomes, commands)
	}
	return result
}

func (r *rollTest) edit(name string, change func(*corev1.Node)) {
	node, _ := fakeapi.Get(r.server, poolNode(name))
	change(node)
	r.server.Put(node)
}

func (r *rollTest) node(name string) *cluster.Node {
	node, _ := fakeapi.Get(r.server, poolNode(name))
	return cluster.NewNode(node)
}

func (r *rollTest) wantReleased(names ...string) {
	r.t.Helper()
	for _, name := range names {
		if node := r.node(name); node.Cordoned || node.Mark.Holder != nil || len(node.Taints)+len(node.Added()) > 0 {
			r.t.Errorf("node %s is left with cordon %t, taints %v and the mark %+v", name, node.Cordoned, node.Taints, node.Mark)
		}
	}
}

func etcdPod(node string, readySince time.Time) *corev1.Pod {
	pod := fakeapi.Pod("etcd", node, node)
	pod.OwnerReferences, pod.Annotations = nil, map[string]string{corev1.MirrorPodAnnotationKey: "x"}
	pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(readySince)
	return pod
}

func TestNodeIsBackAfterItsRebootAndItsDaemons(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.ExpectReboot, r.request.Nodes = Yes, drain.Selection{Names: []string{"a"}}
		r.server.Put(etcdPod("a", time.Now()))
		r.duringCommand = func(node string) {
			time.AfterFunc(time.Minute, func() { r.edit(node, func(n *corev1.Node) { n.Status.NodeInfo.BootID = "second" }) })
			time.AfterFunc(3*time.Minute, func() { r.server.Put(etcdPod(node, time.Now())) })
		}
		if result := r.want("Rolled: Rolled", "a"); result.Nodes[0].Seconds < 180 {
			r.t.Errorf("the node was back after %v s, before its daemon", result.Nodes[0].Seconds)
		}
		r.wantReleased("a")
	})
}

func TestSoakNoticesABriefOutage(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Soak = 10 * time.Minute
		r.duringCommand = func(node string) {
			if node == "b" {
				time.AfterFunc(time.Minute, func() {
					r.edit(node, func(n *corev1.Node) { n.Status.Conditions[0].LastTransitionTime = metav1.Now() })
				})
			}
		}
		r.want("Failed: Rolled Failed Skipped", "a b")
		if node := r.node("b"); !node.Cordoned || !strings.Contains(node.Mark.Roll.Message, "--soak") {
			r.t.Errorf("the failed node has cordon %t and the progress %+v", node.Cordoned, node.Mark.Roll)
		}
		r.want("Rolled: Skipped Rolled Rolled", "a b c")
		r.wantReleased("a", "b", "c")
	})
}

func TestStopsLeaveNodesForTheNextRun(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Soak, r.request.StopAt = time.Minute, time.Now().Add(30*time.Second)
		r.want("Stopped: Rolled Skipped Skipped", "a")
		r.wantReleased("a", "b", "c")

		r.request.StopAt = time.Time{}
		time.AfterFunc(30*time.Second, func() {
			if _, err := Stop(r.t.Context(), r.drainer(), r.request.Lease); err != nil {
				r.t.Error(err)
			}
		})
		r.want("Stopped: Skipped Rolled Skipped", "a b")
		r.want("Rolled: Skipped Skipped Rolled", "a b c")
	})
}

// No time passes, as for a roll on a laptop that sleeps, so its last renewal of the Lease looks recent.
func TestNoWriteToANodeThatAnotherRollHasTaken(t *testing.T) {
	for name, change := range map[string]func(*corev1.Node){
		"in progress": func(node *corev1.Node) {
			mark := cluster.NewNode(node).Mark
			mark.Holder.AcquireTime = time.Now().Add(time.Second)
			node.Annotations[marks.NodeKey] = *mark.Annotation()
		},
		"finished": func(node *corev1.Node) { node.Spec.Unschedulable, node.Annotations = false, nil },
	} {
		t.Run(name, func(t *testing.T) {
			runRollTest(t, func(r *rollTest) {
				r.request.Settings.UncordonOnFailure = true
				var taken string
				r.duringCommand = func(name string) {
					lease, _ := fakeapi.Get(r.server, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "roll"}})
					lease.Spec.HolderIdentity = new("another")
					r.server.Put(lease)
					r.edit(name, change)
					taken = r.node(name).ResourceVersion
				}
				r.want("Failed: Failed Skipped Skipped", "a")
				if node := r.node("a"); node.ResourceVersion != taken {
					r.t.Errorf("the node was written to, and has the mark %+v", node.Mark)
				}
				r.wantReleased("b", "c")
			})
		})
	}
}

func TestReplacementIsAwaitedAcrossRuns(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.ExpectReplacement, r.request.Settings.NodeTimeout = Yes, 10*time.Minute
		r.duringCommand = func(name string) { time.AfterFunc(time.Minute, func() { r.server.Delete(poolNode(name)) }) }
		r.want("TimedOut: TimedOut Skipped Skipped", "a")
		r.want("TimedOut: TimedOut Skipped Skipped", "a")

		r.server.Put(poolNode("new-a"))
		r.duringCommand = func(name string) {
			r.server.Put(poolNode("new-" + name))
			r.server.Delete(poolNode(name))
		}
		if result := r.want("Rolled: Gone Gone Gone Skipped", "a b c"); result.Node("a").ReplacedBy != "new-a" {
			r.t.Errorf("node a was replaced by %q", result.Node("a").ReplacedBy)
		}
		r.wantReleased("new-a", "new-b", "new-c")
	})
}

func TestGateThatNeverPassesTouchesNoNode(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Gate, r.request.MaxFailures, r.request.Settings.NodeTimeout = r.program("false"), 1, 2*time.Second
		r.want("TimedOut: TimedOut TimedOut Skipped", "")
		r.wantReleased("a", "b", "c")
	})
}

func setReady(status corev1.ConditionStatus) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Status.Conditions[0].Status = status }
}

func TestRepeatedRunFailsWhileAFinishedNodeIsDown(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.duringCommand = func(node string) {
			if node == "c" {
				r.edit("a", setReady(corev1.ConditionUnknown))
			}
		}
		r.want("Failed: Failed Rolled Rolled", "a b c")
		r.want("Failed: Failed Skipped Skipped", "a b c")
		r.edit("a", setReady(corev1.ConditionTrue))
		r.want("Rolled: Skipped Skipped Skipped", "a b c")
	})
}

func TestNodeThatFailsAfterAResumeIsCordonedAgain(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Settings.NodeTimeout = time.Minute
		r.edit("a", func(node *corev1.Node) {
			setReady(corev1.ConditionUnknown)(node)
			mark := marks.Node{Roll: &marks.Roll{RunID: "r", Phase: marks.PhaseVerify}}
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, marks.NodeKey, *mark.Annotation())
		})
		r.want("TimedOut: TimedOut Skipped Skipped", "")
		if !r.node("a").Cordoned {
			r.t.Error("the failed node is schedulable")
		}
	})
}

func TestNodeThatGoesAtItsGateIsStillReplaced(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.ExpectReplacement, r.request.Settings.NodeTimeout, r.request.Nodes = Yes, time.Minute, drain.Selection{Names: []string{"a"}}
		r.want("TimedOut: TimedOut", "a")

		r.request.Gate = r.program("false")
		time.AfterFunc(time.Second, func() {
			r.server.Delete(poolNode("a"))
			r.server.Put(poolNode("new-a"))
		})
		r.want("Rolled: Gone", "a")
	})
}

func TestControlPlaneThatRecoversInItsDrainAwaitsTheOthers(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Settings.NodeTimeout, r.request.Settings.LeaveLoadBalancers = time.Minute, 10*time.Second
		r.request.Nodes = drain.Selection{Names: []string{"a"}}
		for _, name := range []string{"a", "b"} {
			r.edit(name, func(node *corev1.Node) {
				setReady(corev1.ConditionUnknown)(node)
				node.Labels[controlPlaneLabel] = ""
			})
		}
		time.AfterFunc(5*time.Second, func() { r.edit("a", setReady(corev1.ConditionTrue)) })
		r.want("TimedOut: TimedOut", "")
	})
}

func TestLoadBalancerLabelGoesWithACordonThatSomeoneLifts(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Settings.LeaveLoadBalancers = time.Minute
		time.AfterFunc(5*time.Second, func() { r.edit("a", func(node *corev1.Node) { node.Spec.Unschedulable = false }) })
		r.want("Failed: Failed Skipped Skipped", "")
		r.wantReleased("a", "b", "c")
	})
}

func TestSoakOutlastsAFailedListOfDaemons(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.request.Soak, r.request.Nodes = time.Minute, drain.Selection{Names: []string{"a"}}
		r.server.Put(etcdPod("a", time.Now()))
		var lists atomic.Int32
		r.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("list", "pods") && lists.Add(1)%2 == 0 {
				return apierrors.NewServiceUnavailable("restarting")
			}
			return nil
		})
		r.want("Rolled: Rolled", "a")
	})
}

func TestRepeatedRunReleasesTheLeaseOfOneThatWasKilledAtItsEnd(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		r.want("Rolled: Rolled Rolled Rolled", "a b c")
		named := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "roll"}}
		lease, _ := fakeapi.Get(r.server, named)
		lease.Spec.HolderIdentity = new("killed")
		r.server.Put(lease)

		r.want("Rolled: Skipped Skipped Skipped", "a b c")
		if lease, _ = fakeapi.Get(r.server, named); marks.HolderOf(lease) != "" {
			r.t.Errorf("the Lease is held by %s", marks.HolderOf(lease))
		}
	})
}

func TestNodeWhoseLastWriteFailsIsFinishedByTheNextRun(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		var refused atomic.Bool
		r.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("patch", "nodes") && strings.Contains(string(request.Body), "Done") && !refused.Swap(true) {
				return apierrors.NewBadRequest("not now")
			}
			return nil
		})
		r.want("Failed: Failed Skipped Skipped", "a")
		r.want("Rolled: Rolled Rolled Rolled", "a b c")
		r.wantReleased("a", "b", "c")
	})
}

func TestRollThatCannotTakeItsTaintsBackFails(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		// A node that is selected and already rolled has no turn in which to lose a killed roll's taint.
		r.edit("a", func(node *corev1.Node) {
			state := drain.StateOf(cluster.NewNode(node))
			state.Mark.Roll = &marks.Roll{RunID: "r", Phase: marks.PhaseDone}
			state.Add(marks.WaitingTaint)
			node.Spec.Taints = []corev1.Taint{{Key: "kubectl-ops/waiting", Effect: corev1.TaintEffectPreferNoSchedule}}
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, marks.NodeKey, *state.Mark.Annotation())
		})
		r.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("patch", "nodes") && request.Name == "a" {
				return apierrors.NewServiceUnavailable("restarting")
			}
			return nil
		})
		if message := r.want("Failed: Skipped Rolled Rolled", "b c").Message; !strings.HasPrefix(message, "every node was rolled; nodes may keep") {
			r.t.Errorf("got the message %q", message)
		}

		r.server.Intercept(func(fakeapi.Request) error { return nil })
		r.want("Rolled: Skipped Skipped Skipped", "b c")
		r.wantReleased("a", "b", "c")
	})
}

func TestRefusedNodeGetsTwoMinutes(t *testing.T) {
	for readyAfter, want := range map[time.Duration][2]string{
		90 * time.Second: {"Rolled: Rolled Rolled", "a b"},
		3 * time.Minute:  {"Failed: Rolled Refused", "a"},
	} {
		runRollTest(t, func(r *rollTest) {
			r.failOn, r.request.Nodes = report.Risk, drain.Selection{Names: []string{"a", "b"}}
			deployment, set := fakeapi.Deployment("web", 2)
			r.server.Put(deployment, set, fakeapi.Pod("web", "0", "b"), fakeapi.Pod("web", "1", "c"))
			r.duringCommand = func(node string) {
				if node == "a" {
					r.server.Put(fakeapi.Unready(fakeapi.Pod("web", "1", "c")))
					time.Sleep(time.Second)
					time.AfterFunc(readyAfter, func() { r.server.Put(fakeapi.Pod("web", "1", "c")) })
				}
			}
			r.want(want[0], want[1])
		})
	}
}

// Time passes only in requests and in the bind window, so it counts the requests that follow one another.
func TestEmptyNodeTakesEightRoundTrips(t *testing.T) {
	const roundTrip = 50 * time.Millisecond
	runRollTest(t, func(r *rollTest) {
		for _, node := range []string{"a", "b", "c"} {
			daemon := etcdPod(node, time.Now().Add(-time.Hour))
			daemon.Name = "proxy-" + node
			r.server.Put(daemon)
		}
		r.server.Intercept(func(fakeapi.Request) error {
			time.Sleep(roundTrip)
			return nil
		})
		var started []time.Time
		r.duringCommand = func(string) { started = append(started, time.Now()) }
		r.want("Rolled: Rolled Rolled Rolled", "a b c")
		if trips := (started[2].Sub(started[1]) - drain.BindWindow) / roundTrip; trips > 8 {
			t.Errorf("a node takes %d round trips", trips)
		}
	})
}

func TestNoCommandStartsOnceTheLeaseIsLost(t *testing.T) {
	runRollTest(t, func(r *rollTest) {
		// The drain is over before the first renewal would find out.
		r.request.Settings.LeaveLoadBalancers = renewInterval / 2
		time.AfterFunc(time.Second+renewInterval/4, func() {
			r.server.Delete(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: "roll"}})
		})
		r.want("Failed: Failed Skipped Skipped", "")
		if progress := r.node("a").Mark.Roll; progress.Phase != marks.PhaseDrain || progress.BootID != "" {
			t.Errorf("the node's mark says that COMMAND may have run: %+v", progress)
		}
	})
}

func TestRefusedRenewalsEndARollOnlyOnceTheLeaseHasExpired(t *testing.T) {
	forbidden := apierrors.NewForbidden(coordinationv1.Resource("leases"), "roll", io.EOF)
	for _, c := range []struct {
		refusal            error
		length             time.Duration
		outcomes, commands string
	}{
		{forbidden, 10 * time.Second, "Rolled: Rolled Rolled Rolled", "a b c"},
		{apierrors.NewUnauthorized("starting"), 10 * time.Second, "Rolled: Rolled Rolled Rolled", "a b c"},
		{apierrors.NewServiceUnavailable("rebooting"), 10 * time.Minute, "Rolled: Rolled Rolled Rolled", "a b c"},
		{forbidden, time.Minute, "Failed: Failed Skipped Skipped", ""},
	} {
		runRollTest(t, func(r *rollTest) {
			// This keeps the first node in its drain.
			r.request.Settings.LeaveLoadBalancers = 30 * time.Second
			from := time.Now().Add(5 * time.Second)
			r.server.Intercept(func(request fakeapi.Request) error {
				if since := time.Since(from); request.Is("update", "leases") && since > 0 && since < c.length {
					return c.refusal
				}
				return nil
			})
			r.want(c.outcomes, c.commands)
		})
	}
}
