package surge

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

// roll rolls the old node, with no flag that has to do with workloads.
func (s *scene) roll(flags ...string) *harness.Process {
	s.T.Helper()
	return s.Start(slices.Concat(s.RollArgs(s.old, "-o", "json"), flags, []string{"--", "true"})...)
}

func TestARollKeepsUpWhatItCan(t *testing.T) {
	s := newScene(t, 1, func(s *scene) {
		s.web.StartsIn(time.Second)
		s.Deployment("legacy", 1).On(s.old).Recreate().Create()
	})
	report := s.roll().Wait().WantExit(0).Report()
	s.wantMoved()
	harness.Equal(t, "findings", len(report.Findings), 1)
	harness.Equal(t, "severity", report.Finding("Downtime").Severity, "Risk")
	harness.Contains(t, "message", report.Finding("Downtime").Message, "/legacy", "Recreate")
}

func TestARollAwaitsAPodThatIsNotReady(t *testing.T) {
	s := newScene(t, 2, func(s *scene) { s.web = s.StatefulSet("web", 2).Service() }, spread)
	other := s.breakSparePod()
	roll := s.roll().WaitFor("waiting for another ready pod")
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.release(other)
	roll.Wait().WantExit(0)
	s.history.WantAtLeast(1, s.web)
}

func TestARollThatDoesNotSurgeReportsTheDowntime(t *testing.T) {
	t.Parallel()
	t.Run("by choice", func(t *testing.T) {
		s := newScene(t, 1)
		s.roll("--zero-downtime=false").Wait().WantExit(0).WantStderr("Risk: Downtime")
		harness.Equal(t, "patches of pods", len(s.Requests().To("patch", "pods")), 0)
	})
	t.Run("without the right", func(t *testing.T) {
		s := newScene(t, 1)
		s.Shell = s.userWho("watch").Grant(s.Namespace, harness.Rule("get,create,update", "leases.coordination.k8s.io"))
		finding := s.roll().Wait().WantExit(0).Report().Finding("Downtime")
		harness.Equal(t, "severity", finding.Severity, "Risk")
		harness.Contains(t, "fix", finding.Fix, "grant patch on pods")
	})
	t.Run("under a full quota", func(t *testing.T) {
		s := newScene(t, 1)
		s.LimitPods(1)
		finding := s.roll().Wait().WantExit(0).WantStderr("Risk: Downtime").Report().Finding("Downtime")
		harness.Contains(t, "message", finding.Message, "exceeded quota")
		s.wantSettled(0, s.spare)
	})
}

func TestASurgeEndsAtTheProgressDeadline(t *testing.T) {
	t.Parallel()
	impatient := func(s *scene) {
		s.web.Strategy(func(spec *appsv1.DeploymentSpec) { spec.ProgressDeadlineSeconds = new(int32(2)) })
	}
	t.Run("undone", func(t *testing.T) {
		s := newScene(t, 1, held, impatient)
		s.drain().Wait().WantExit(1).WantStderr("progress deadline of 2s", "--accept Downtime="+s.Namespace+"/web")
		s.wantUndone()
	})
	t.Run("accepted", func(t *testing.T) {
		s := newScene(t, 1, held, impatient)
		drain := s.drain("--accept", "Downtime").WaitFor("pod/" + s.first + " evicted")
		s.release(s.replacement())
		drain.Wait().WantExit(0)
	})
}

func TestASurgedPodOutlastsAFailedProbe(t *testing.T) {
	s := newScene(t, 1, held)
	drain, replacement := s.midMove()
	s.SetReady(s.first, false)
	s.web.WaitReady(0)
	s.release(s.first)
	s.web.WaitReadyOn(s.old, 1)
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.release(replacement)
	drain.Wait().WantExit(0)
}

func TestAPodOnANodeMarkedForRemovalIsNoCover(t *testing.T) {
	var doomed string
	s := newScene(t, 2, held, func(s *scene) {
		doomed = s.Node("doomed", harness.Taint("karpenter.sh/disrupted"))
		s.web.On(s.old, doomed)
	})
	drain, replacement := s.midMove()
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantSettled(2, doomed, s.spare)
}

func TestANodeMarkedForRemovalIsDrainedFirst(t *testing.T) {
	var doomed string
	s := newScene(t, 2, held, func(s *scene) {
		doomed = s.Node("vanishing", harness.Taint("karpenter.sh/disrupted"))
		s.web.On(s.old, doomed)
	})
	drain := s.drain(doomed)
	replacement := s.replacement()
	harness.Equal(t, "pods on the other node", len(s.web.Pods().On(s.old).Live()), 1)
	s.release(replacement)
	s.release(s.replacement(replacement))
	drain.Wait().WantExit(0)
}

func TestAutoscalersAreKeptOffWhileAPodIsKept(t *testing.T) {
	s := newScene(t, 1, held)
	wantKeptOff := func(want bool) {
		t.Helper()
		for _, key := range []string{doNotDisrupt, "cluster-autoscaler.kubernetes.io/scale-down-disabled"} {
			harness.Equal(t, key, s.GetNode(s.old).Annotations[key] == "true", want)
		}
	}
	drain, _ := s.midMove()
	wantKeptOff(true)
	drain.Interrupt().WantExit(130)
	wantKeptOff(false)
	s.wantUndone()

	drain, replacement := s.midMove()
	wantKeptOff(true)
	s.release(replacement)
	drain.Wait().WantExit(0)
	wantKeptOff(false)
}

func TestTheCostHasAnOutageThatSomeoneElseCaused(t *testing.T) {
	s := newScene(t, 1, held)
	drain, replacement := s.midMove("-o", "json")
	s.DeletePod(s.first)
	drain.WaitFor("0 of 1 pods ready")
	s.release(replacement)
	result := drain.Wait().WantExit(0).WantStderr("/web was down for")
	if cost := result.Report().Cost(s.web.Name); cost.LowestReady != 0 || cost.SecondsDown == 0 {
		t.Errorf("got %+v, want an outage", cost)
	}
}

func TestTheProtectedWorkloadGetsTheRoom(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"on the same node", "on an earlier node"} {
		t.Run(where, func(t *testing.T) {
			s := newScene(t, 1, func(s *scene) { s.web.Requests(corev1.ResourceCPU, "20") })
			node, flags := s.old, []string{"--accept", "Downtime=" + s.Namespace + "/worker"}
			if where == "on an earlier node" {
				node = s.OldNode("earlier")
				flags = append(flags, node)
			}
			s.Deployment("worker", 1).On(node).Requests(corev1.ResourceCPU, "15").Create()
			s.drain(flags...).Wait().WantExit(0)
			s.wantMoved()
		})
	}
}

func TestAReplacementThatNeedsAPodThatGoesLater(t *testing.T) {
	s := newScene(t, 1, func(s *scene) {
		s.Deployment("cache", 1).On(s.old).Create()
		s.web.Near("cache", corev1.LabelHostname)
	})
	s.drain("--evict-last", "app=cache").Wait().WantExit(3).WantStderr("--accept Downtime=" + s.Namespace + "/web")
	s.drain("--evict-last", "app=cache", "--accept", "Downtime="+s.Namespace+"/web").Wait().WantExit(0)
}

func TestARollDoesNotAwaitAReplacementThatNeedsTheSameVolume(t *testing.T) {
	s := newScene(t, 2, held, func(s *scene) {
		s.CSIClaim("data", csiDriver, corev1.ReadWriteOnce)
		s.web.Claim("data")
	})
	roll := s.roll().WaitFor("all 2 of its ready pods", "ReadWriteOnce")
	s.Eventually("both pods to leave", func() bool { return len(s.Pods().On(s.old)) == 0 })
	roll.Interrupt()
}

func TestABudgetOverSeveralStatefulSetsLosesOnePodAtATime(t *testing.T) {
	e := harness.New(t)
	old := e.OldNode("old")
	e.Node("spare")
	var shards []*harness.Workload
	for i := range 3 {
		shards = append(shards, e.StatefulSet(fmt.Sprint("shard", i), 1).On(old).Label("db", "x"))
	}
	e.Create(shards...)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"db": "x"}}
	e.AddBudget("db", policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: harness.Amount("1")})
	// The quota keeps the first pod from being created again.
	e.LimitPods(0)

	drain := e.Start("drain", old)
	e.Eventually("the budget to lose sight of a shard", func() bool {
		status := e.GetBudget("db").Status
		return status.ExpectedPods == 2 && status.DisruptionsAllowed == 1
	})
	drain.WaitFor("2 healthy, 2 required")
	harness.Equal(t, "pods on the node", len(e.Pods().On(old)), 2)
	e.Kubectl("delete", "resourcequota", "tight").WantExit(0)
	drain.Wait().WantExit(0)
}

func TestProxiesGetTimeToFollowAReplacement(t *testing.T) {
	s := newScene(t, 2, held, maxUnavailable("1"))
	drain := s.Start("drain", s.old)
	replacement := s.replacement()
	released := time.Now()
	s.release(replacement)
	drain.Wait().WantExit(0)
	if took := time.Since(released); took < time.Second {
		t.Errorf("the next pod went %s after the replacement was ready, within one sync of kube-proxy", took)
	}
}

// controlledBy makes a bare pod that another pod controls.
func controlledBy(e *harness.Env, name, controller string) *harness.Workload {
	owner := metav1.NewControllerRef(e.GetPod(controller), corev1.SchemeGroupVersion.WithKind("Pod"))
	return e.Pod(name).Template(func(pod *corev1.PodTemplateSpec) { pod.OwnerReferences = []metav1.OwnerReference{*owner} })
}

func TestThePodsThatAPodControlsAreNotItsReplicas(t *testing.T) {
	s := newScene(t, 1)
	s.Pod("driver").On(s.old).Create()
	controlledBy(s.Env, "executor", "driver").On(s.spare).Create()
	s.drain("--force").Wait().WantExit(3).WantStderr("--accept Downtime=" + s.Namespace + "/driver")
}

func TestOnlyAPodThatItsServiceSelectsCoversForAWebhook(t *testing.T) {
	s := newScene(t, 2, spread)
	s.Kubectl("label", "pod", s.web.Pods().On(s.old)[0].Name, "role=active").WantExit(0)
	s.Kubectl("patch", "service", "web", "-p", `{"spec":{"selector":{"role":"active"}}}`).WantExit(0)
	s.PodWebhook("policy.example.test", "web", s.Namespace)
	s.drain().Wait().WantExit(3).WantStderr("Blocker: LastWebhookBackend")
}

func TestAHotpluggedDiskStaysUntilItsMachineHasLeft(t *testing.T) {
	e := harness.New(t)
	old, _ := e.Node("old"), e.Node("spare")
	launcher := standin.KubeVirt{Name: "vm", Node: old, Delay: time.Second}.Start(e).PodName()
	controlledBy(e, "hp-volume", launcher).Label("kubevirt.io", "hotplug-disk").On(old).Create()

	result := e.Ops("drain", old, "--zero-downtime").WantExit(0).WantNo("Downtime")
	before, _, _ := strings.Cut(result.Stdout, "pod/"+launcher+" evicted")
	harness.Equal(t, "the disk went first", strings.Contains(before, "hp-volume"), false)
}

func TestACriticalPodLeavesADeadNode(t *testing.T) {
	s := newScene(t, 1)
	dns := s.Deployment("dns", 1).On(s.old).Critical().Create()
	s.KillKubelet(s.old)
	drain := s.Start("drain", s.old)
	dns.WaitReadyOn(s.spare, 1)
	drain.Interrupt()
}
