package step_test

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	ct "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

// script is a drain of node a, beside b and c, in which the server accepts every request unless a moment has another answer.
type script struct {
	name    string
	options plan.Options
	build   func(*ct.Cluster)
	moments []moment
}

// moment lets time pass and changes the cluster. It wants all that the stepper does about that.
type moment struct {
	after  time.Duration
	change change
	want   string
	answer step.Answer
}

type change func(*cluster.Snapshot)

// proxiesSettle is enough for the proxies to follow a pod that has turned ready.
const proxiesSettle = 3 * time.Second

func play(t *testing.T, scripts []script) {
	t.Helper()
	for _, s := range scripts {
		t.Run(s.name, func(t *testing.T) {
			c := ct.NewCluster("b", "c")
			c.Node("a", ct.Cordoned)
			s.build(c)
			snapshot := c.Index().Snapshot
			snapshot.AllNodes = snapshot.Nodes
			planned := plan.Together(snapshot, []string{"a"}, s.options)
			state := step.New(s.options)
			state.Begin(step.Task{
				Node: "a", Together: []string{"a"}, Planned: planned.Verdicts["a"], Protections: planned.Protections,
				NoRoom:         planned.Findings.About(report.NoRoom, report.PinnedToNode),
				PostDrainWaits: plan.PostDrainWaits(c.Index(), snapshot.Nodes["a"], planned.Verdicts["a"], s.options.Wait),
			}, snapshot.Taken)
			for i, m := range s.moments {
				snapshot.Taken = snapshot.Taken.Add(m.after)
				if m.change != nil {
					m.change(snapshot)
				}
				if got := strings.Join(stepToRest(state, snapshot, m.answer), ", "); got != m.want {
					t.Fatalf("moment %d: got %q, want %q", i, got, m.want)
				}
			}
		})
	}
}

func stepToRest(state *step.State, snapshot *cluster.Snapshot, answer step.Answer) []string {
	verbs := map[step.Verb]string{step.Evict: "evict", step.Delete: "delete", step.Surge: "surge", step.Restore: "restore"}
	var done []string
	for {
		decision := state.Step(snapshot, snapshot.Taken)
		for _, event := range decision.Events {
			for _, finding := range event.Findings {
				done = append(done, string(finding.Severity)+" "+string(finding.Reason))
			}
		}
		for _, ending := range decision.Endings {
			done = append(done, string(ending.Report.Outcome))
		}
		writes := slices.DeleteFunc(decision.Actions, func(action step.Action) bool { return action.Verb == step.Confirm })
		if len(writes) == 0 {
			return done
		}
		for _, action := range writes {
			done = append(done, verbs[action.Verb]+" "+action.Pod.Name)
			state.Record(step.Result{Action: action, Answer: answer}, snapshot.Taken)
		}
	}
}

func all(changes ...change) change {
	return func(s *cluster.Snapshot) {
		for _, apply := range changes {
			apply(s)
		}
	}
}

func editPod(name string, edit func(*cluster.Pod, time.Time)) change {
	return func(s *cluster.Snapshot) {
		// A new pod is like the first of its workload.
		first := s.Pods[types.UID(name[:strings.LastIndex(name, "-")]+"-0")]
		pod := *cmp.Or(s.Pods[types.UID(name)], first)
		pod.Name, pod.UID = name, types.UID(name)
		edit(&pod, s.Taken)
		s.Pods[pod.UID] = &pod
	}
}

func readyOn(node, name string) change {
	return editPod(name, func(p *cluster.Pod, now time.Time) { p.Node, p.ReadySince, p.Unschedulable = node, now, false })
}

func unreadyOn(node, name string) change {
	return editPod(name, func(p *cluster.Pod, _ time.Time) { p.Node, p.ReadySince = node, time.Time{} })
}

func unschedulable(name string) change {
	return editPod(name, func(p *cluster.Pod, _ time.Time) { p.Node, p.ReadySince, p.Unschedulable = "", time.Time{}, true })
}

func gone(name string) change { return func(s *cluster.Snapshot) { delete(s.Pods, types.UID(name)) } }

func cannotCreate(message string) change {
	return func(s *cluster.Snapshot) {
		s.Controllers[cluster.KindReplicaSet.Named(ct.Namespace, "web-hash")].Object.Failure = message
	}
}

func budgetCounts(expected, healthy, desired int) change {
	return func(s *cluster.Snapshot) {
		for ref, budget := range s.Budgets {
			next := *budget
			next.ResourceVersion += "+"
			next.Status = cluster.BudgetStatus{Expected: expected, Healthy: healthy, Desired: desired, Allowed: healthy - desired}
			s.Budgets[ref] = &next
		}
	}
}

func rollOptions() plan.Options {
	return plan.Options{AvoidDowntime: plan.Surge, Wait: plan.Waits{Ready: true}, Uncordons: true}
}

func zeroDowntime(accepted ...report.Reason) plan.Options {
	options := plan.Options{ZeroDowntime: true, Wait: plan.Waits{Ready: true}}
	for _, reason := range accepted {
		options.Accept = append(options.Accept, report.Acceptance{Reason: reason})
	}
	return options
}

func single(c *ct.Cluster) { c.Deployment("web", "a") }

func TestProtection(t *testing.T) {
	neverSurges := rollOptions()
	neverSurges.AvoidDowntime = plan.Await
	pair := func(c *ct.Cluster) { c.Deployment("web", "a", "a") }
	otherUnready := func(c *ct.Cluster) { c.Workload(cluster.KindStatefulSet, "db", "a", "b").Unready(1) }
	play(t, []script{
		{"a plain drain has none", plan.Options{}, single, []moment{{want: "evict web-0"}}},
		{"a roll surges", rollOptions(), single, []moment{
			{want: "surge web-0"}, {change: unreadyOn("b", "web-1")}, {change: readyOn("b", "web-1")},
			{after: proxiesSettle, want: "evict web-0"},
		}},
		{"unless it is told not to", neverSurges, single, []moment{{want: "evict web-0"}}},
		{"and then still waits", neverSurges, pair, []moment{
			{want: "evict web-0"}, {after: time.Hour, change: unreadyOn("b", "web-2")},
			{change: readyOn("b", "web-2")}, {after: proxiesSettle, want: "evict web-1"},
		}},
		{"a pod that is not ready may yet be", rollOptions(), otherUnready, []moment{
			{}, {after: 90 * time.Second, change: readyOn("b", "db-1")}, {after: proxiesSettle, want: "evict db-0"},
		}},
		{"but is not awaited for ever", rollOptions(), otherUnready, []moment{{}, {after: 2 * time.Minute, want: "evict db-0"}}},
		{"a third that has no room changes nothing", rollOptions(), func(c *ct.Cluster) {
			c.Workload(cluster.KindStatefulSet, "db", "a", "b", "").Unready(1)
		}, []moment{{change: unschedulable("db-2")}, {after: time.Minute}}},
		{"a cover that fails after the plan is awaited for ten minutes", rollOptions(), func(c *ct.Cluster) {
			c.Workload(cluster.KindStatefulSet, "db", "a", "b")
		}, []moment{{change: unreadyOn("b", "db-1")}, {after: 9 * time.Minute}, {after: time.Minute, want: "Risk Downtime, evict db-0"}}},
		{"a budget that its operator will open is waited for", rollOptions(), func(c *ct.Cluster) {
			osd := c.Deployment("rook-ceph-osd", "a")
			osd.Top.NoOverlap = cluster.RecreateStrategy
			osd.MaxUnavailable("0")
		}, []moment{{want: "evict rook-ceph-osd-0"}}},
		{"a replacement that needs the same volume is not", rollOptions(), func(c *ct.Cluster) {
			c.Claim("data", corev1.PersistentVolume{})
			c.Claims[cluster.KindClaim.Named(ct.Namespace, "data")].Object.Exclusive = corev1.ReadWriteOnce
			c.Deployment("web", "a", "a").Mounts("data")
		}, []moment{{want: "evict web-0, evict web-1"}}},
		{"a workload that is down has nothing to lose", zeroDowntime(), func(c *ct.Cluster) {
			c.Deployment("web", "a").Unready(0)
		}, []moment{{want: "evict web-0"}}},
	})
}

func TestCover(t *testing.T) {
	otherOn := func(options ...ct.NodeOption) func(*ct.Cluster) {
		return func(c *ct.Cluster) {
			c.Node("b", options...)
			c.Deployment("web", "a", "b")
		}
	}
	surged := []moment{
		{want: "surge web-0"}, {after: 5 * time.Second}, {change: readyOn("c", "web-2")},
		{after: proxiesSettle, want: "evict web-0"},
	}
	play(t, []script{
		{"an open node", zeroDowntime(), otherOn(), []moment{{want: "evict web-0"}}},
		{"a cordoned one", zeroDowntime(), otherOn(ct.Cordoned), surged},
		{"one that is not Ready", zeroDowntime(), otherOn(ct.NoStatus), surged},
		{"Karpenter's taint", rollOptions(), otherOn(ct.Taint("karpenter.sh/disrupted", "NoSchedule")), surged},
		{"the cluster autoscaler's", rollOptions(), otherOn(ct.Taint("ToBeDeletedByClusterAutoscaler", "NoSchedule")), surged},
		{"a taint that evicts it", rollOptions(), otherOn(ct.Taint("maintenance", "NoExecute")), surged},
		{"a node that is being deleted", zeroDowntime(), otherOn(func(n *corev1.Node) { n.DeletionTimestamp = &metav1.Time{} }), surged},
		{"a pod that is about to be preempted", zeroDowntime(), func(c *ct.Cluster) {
			status := &c.Deployment("web", "a", "b").Pods[1].Status
			status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: "True"})
		}, surged},
		{"a surged pod that fails a probe stays", zeroDowntime(), single, []moment{
			{want: "surge web-0"}, {change: all(unreadyOn("b", "web-1"), unreadyOn("a", "web-0"))}, {after: time.Minute},
			{change: readyOn("b", "web-1"), want: "evict web-0"},
		}},
		{"so does the last of several", zeroDowntime(), func(c *ct.Cluster) { c.Workload(cluster.KindStatefulSet, "db", "a", "a") }, []moment{
			{want: "evict db-0"}, {change: unreadyOn("a", "db-1")}, {change: readyOn("b", "db-2"), want: "evict db-1"},
		}},
	})
}

func TestASurgeEnds(t *testing.T) {
	neverReady := moment{change: unreadyOn("b", "web-1")}
	begins := moment{want: "surge web-0"}
	play(t, []script{
		{"at the progress deadline", rollOptions(), func(c *ct.Cluster) { c.Deployment("web", "a").Top.ProgressDeadline = 5 * time.Minute }, []moment{
			begins, neverReady, {after: 299 * time.Second}, {after: time.Second, want: "restore web-0, Failed"},
		}},
		{"after a minute, if its downtime is accepted", zeroDowntime(report.Downtime), single, []moment{
			begins, neverReady, {after: 59 * time.Second}, {after: time.Second, want: "evict web-0"},
		}},
		{"with a Risk, if a roll finds the quota full", rollOptions(), single, []moment{
			begins, {change: cannotCreate("exceeded quota: tight"), want: "restore web-0, Risk Downtime, evict web-0"},
		}},
		{"or an autoscaler adds no node", rollOptions(), single, []moment{
			begins, {change: unschedulable("web-1")}, {after: 5 * time.Minute},
			{want: "Risk Downtime, evict web-0", change: func(s *cluster.Snapshot) {
				declined := &cluster.ScaleUpEvent{Reason: "NotTriggerScaleUp"}
				s.ScaleUps = map[types.UID]cluster.Reading[cluster.ScaleUpEvent]{"web-1": {Object: declined}}
			}},
		}},
		{"but not if no pod would ever be admitted", rollOptions(), single, []moment{
			begins, {change: cannotCreate("violates PodSecurity"), want: "restore web-0, Failed"},
		}},
		{"nor under --zero-downtime", zeroDowntime(), single, []moment{
			begins, {change: unschedulable("web-1")}, {after: 9 * time.Minute}, {after: time.Minute, want: "restore web-0, Failed"},
		}},
		{"nor for the backend of a webhook", rollOptions(), func(c *ct.Cluster) {
			single(c)
			c.Webhook("policy", "pods", "web")
		}, []moment{begins, {change: cannotCreate("exceeded quota: tight"), want: "restore web-0, Failed"}}},
	})
}

func TestOrder(t *testing.T) {
	play(t, []script{
		{"the protected workload gets the room", zeroDowntime(report.Downtime), func(c *ct.Cluster) {
			c.Node("c", ct.Cordoned)
			c.Deployment("api", "a").Requests("cpu", "3")
			c.Deployment("web", "a").Requests("cpu", "3")
		}, []moment{
			{want: "surge api-0"}, {change: unreadyOn("b", "api-1")}, {change: readyOn("b", "api-1"), want: "evict web-0"},
		}},
		{"a critical pod waits for the others to stop", plan.Options{}, func(c *ct.Cluster) {
			single(c)
			c.Deployment("dns", "a").Priority(2_000_000_000)
		}, []moment{{want: "evict web-0"}, {change: gone("web-0"), want: "evict dns-0"}}},
		{"which they never do on a dead node", plan.Options{}, func(c *ct.Cluster) {
			c.Node("a", ct.Cordoned, ct.NoStatus)
			single(c)
			c.Deployment("dns", "a").Priority(2_000_000_000)
		}, []moment{{want: "evict web-0, evict dns-0"}}},
		{"a disk stays until its machine has left", zeroDowntime(report.Downtime), func(c *ct.Cluster) {
			c.Custom("kubevirt.io", "VirtualMachineInstance", "vm", "a").Owner.Migration = cluster.MigratesLive
			c.Workload(cluster.KindPod, "hp-volume", "a").Edit(func(pod *corev1.Pod) {
				pod.Labels["kubevirt.io"] = "hotplug-disk"
				pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "vm-0", Controller: new(true)}}
			})
		}, []moment{{want: "evict vm-0"}, {after: time.Hour}, {change: gone("vm-0"), want: "evict hp-volume-0"}}},
	})
}

func TestABudgetOverSeveralWorkloads(t *testing.T) {
	shards := func(c *ct.Cluster) {
		for _, name := range []string{"x", "y", "z"} {
			c.Workload(cluster.KindStatefulSet, name, "a")
		}
		c.Budget("shards", policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MaxUnavailable: new(intstr.FromInt(1))})
		budgetCounts(3, 3, 2)(c.Snapshot)
	}
	first, vanishes := moment{want: "evict x-0"}, moment{change: all(gone("x-0"), budgetCounts(2, 2, 1))}
	play(t, []script{
		{"does not allow more because a pod has vanished", plan.Options{}, shards, []moment{
			first, vanishes, {after: 30 * time.Second}, {change: budgetCounts(3, 3, 2)}, {after: proxiesSettle, want: "evict y-0"},
		}},
		{"counts an eviction whose answer was lost, and repeats only that", plan.Options{}, shards, []moment{
			{want: "evict x-0", answer: step.Unanswered}, {after: time.Second, want: "evict x-0", answer: step.Unanswered},
			{change: all(gone("x-0"), budgetCounts(3, 2, 2))},
		}},
		{"but follows a workload that is scaled down", plan.Options{}, func(c *ct.Cluster) {
			c.Deployment("web", "a", "a", "b").MaxUnavailable("1")
			budgetCounts(9, 9, 8)(c.Snapshot)
		}, []moment{{want: "evict web-0"}, {change: budgetCounts(3, 3, 2), want: "evict web-1"}}},
		{"or one that is deleted, after a while", plan.Options{}, shards, []moment{first, vanishes, {after: time.Minute, want: "evict y-0"}}},
	})
}

func TestProxiesGetTimeToFollow(t *testing.T) {
	behind := func(reading cluster.Reading[[]*cluster.PodSelector]) func(*ct.Cluster) {
		return func(c *ct.Cluster) {
			c.Deployment("web", "a", "a", "b").MaxUnavailable("1")
			budgetCounts(3, 3, 2)(c.Snapshot)
			c.ServicesIn = map[string]cluster.Reading[[]*cluster.PodSelector]{ct.Namespace: reading}
		}
	}
	serviceOf := func(app string) cluster.Reading[[]*cluster.PodSelector] {
		service := &cluster.PodSelector{Ref: cluster.KindService.Named(ct.Namespace, app), Selector: labels.Set{"app": app}.AsSelector()}
		return cluster.Reading[[]*cluster.PodSelector]{Object: &[]*cluster.PodSelector{service}}
	}
	unreadable := serviceOf("other")
	unreadable.Err = errors.New("forbidden")
	first, closed := moment{want: "evict web-0"}, moment{change: budgetCounts(3, 2, 2)}
	slowed := []moment{
		first, closed, {change: budgetCounts(3, 3, 2)}, {after: 2 * time.Second}, {after: time.Second, want: "evict web-1"},
	}
	play(t, []script{
		{"a pod that takes traffic", plan.Options{}, behind(serviceOf("web")), slowed},
		{"one that may", plan.Options{}, behind(unreadable), slowed},
		{"one that does not", plan.Options{}, behind(serviceOf("other")), []moment{
			first, closed, {change: budgetCounts(3, 3, 2), want: "evict web-1"},
		}},
	})
}
