package drain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestEveryClassOfPod(t *testing.T) {
	e, a, b := twoNodes(t)
	cases := []struct {
		workload               *harness.Workload
		class, action, outcome string
	}{
		{e.Deployment("web", 1), "ReplicaSet", "Evict", "Gone"},
		{e.ReplicationController("rc", 1), "ReplicationController", "Evict", "Gone"},
		{e.StatefulSet("db", 1), "StatefulSet", "Evict", "Gone"},
		{e.Job("job", 1), "Job", "Evict", "Gone"},
		{e.Pod("custom").OwnedBy("example.com/v1", "Widget", "w"), "Custom", "Evict", "Gone"},
		{e.Pod("bare"), "Unmanaged", "Evict", "Gone"},
		{e.Pod("orphan").OwnedBy("apps/v1", "ReplicaSet", "gone"), "Orphaned", "Evict", "Gone"},
		{e.Pod("static").Annotate(corev1.MirrorPodAnnotationKey, "hash"), "Mirror", "Skip", "Untouched"},
		{e.Pod("addon").OwnedBy("example.com/v1", "DaemonSet", "addon"), "DaemonSet", "Skip", "Untouched"},
	}
	agent := e.DaemonSet("agent")
	workloads := []*harness.Workload{agent}
	for _, c := range cases {
		workloads = append(workloads, c.workload.On(a))
	}
	e.Create(workloads...)
	before := e.Pods().On(a)

	report := e.Ops("drain", a, "--force", "--ignore-daemonsets", "-o", "json").WantExit(0).Report()

	for _, c := range cases {
		pod := before.Where(func(pod *corev1.Pod) bool { return pod.Labels["app"] == c.workload.Name })[0]
		got := report.Pod(pod.Name)
		harness.Equal(t, pod.Name, [4]string{got.Class, got.Action, got.Outcome, got.UID}, [4]string{c.class, c.action, c.outcome, string(pod.UID)})
	}
	daemon := agent.Pods().On(a)[0].Name
	harness.Equal(t, "the daemon's class", report.Pod(daemon).Class, "DaemonSet")
	wantDrained(e, a, "static", "addon", daemon)
	harness.Equal(t, "the other node cordoned", e.Cordoned(b), false)
}

func TestRefusalListsEveryCauseAndStopsEveryNode(t *testing.T) {
	e, a, b := twoNodes(t)
	e.Create(
		e.Deployment("web", 1).On(a),
		e.Pod("scratch").EmptyDir().On(b),
		e.Pod("orphan").OwnedBy("apps/v1", "StatefulSet", "gone").On(b),
		e.DaemonSet("agent"),
	)

	e.Ops("drain", a, b).WantExit(3).WantStderr("--force", "--delete-emptydir-data", "--ignore-daemonsets", "scratch", "orphan", "agent")
	report := e.Ops("drain", a, b, "--ignore-daemonsets", "-o", "json").WantExit(3).Report()

	harness.Equal(t, "outcome", report.Outcome, "Refused")
	for reason, pod := range map[string]string{"LocalStorage": "scratch", "Unmanaged": "scratch", "Orphaned": "orphan"} {
		finding := report.Finding(reason)
		harness.Equal(t, reason, finding.Severity, "Blocker")
		harness.SameItems(t, reason, finding.Pods, []string{e.Namespace + "/" + pod})
		harness.Equal(t, pod, report.Pod(pod).Action, "Refuse")
	}
	wantUnchanged(e.Shell)
}

func TestOwnerRecreatedUnderItsNameIsGone(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Create(e.ReplicaSet("web", 0), e.Pod("stale").OwnedBy("apps/v1", "ReplicaSet", "web").On(a))

	report := e.Ops("drain", a, "-o", "json").WantExit(3).Report()
	harness.Equal(t, "class", report.Pod("stale").Class, "Orphaned")
}

func TestEmptyDirNeedsItsFlag(t *testing.T) {
	e, a, _ := twoNodes(t)
	pod := e.Deployment("cache", 1).EmptyDir().On(a).Create().PodName()

	e.Ops("drain", a, "--force").WantExit(3).WantStderr("--delete-emptydir-data")
	report := e.Ops("drain", a, "--delete-emptydir-data", "-o", "json").WantExit(0).Report()
	harness.Equal(t, "localStorage", report.Pod(pod).LocalStorage, true)
	wantDrained(e, a)
}

func TestNeverEvictsItsOwnPod(t *testing.T) {
	e, a, _ := twoNodes(t)
	self := e.Job("maintenance", 1).On(a).Create().PodName()

	inPod := e.WithEnv("POD_NAME="+self, "POD_NAMESPACE="+e.Namespace)
	report := inPod.Ops("drain", a, "--force", "-o", "json").WantExit(3).Report()
	harness.SameItems(t, "Self", report.Finding("Self").Pods, []string{e.Namespace + "/" + self})
	wantUnchanged(e.Shell)
}

func TestCriticalPodsGoLast(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Create(e.Pod("app").StopsIn(never).On(a), e.Pod("dns").Critical().On(a))

	drain := e.Start("drain", a, "--force", "-o", "json")
	awaitTerminating(e, "app")
	harness.Equal(t, "evictions of the critical pod", len(evictionsOf(e.Shell, "dns")), 0)
	e.Hurry("app")

	harness.Equal(t, "critical", drain.Wait().WantExit(0).Report().Pod("dns").Critical, true)
	wantDrained(e, a)
}
