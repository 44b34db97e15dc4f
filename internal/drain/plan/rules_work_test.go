package plan_test

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func job(spec batchv1.JobSpec, failed int32, nodes ...string) func(*mt.Cluster) {
	return func(c *mt.Cluster) {
		c.Workload(cluster.KindJob, "job", nodes...).RunsOnce().Owner.Retries = cluster.NewController(&batchv1.Job{Spec: spec, Status: batchv1.JobStatus{Failed: failed}}).Retries
	}
}

func TestWorkLost(t *testing.T) {
	limit := func(retries int32, rules ...batchv1.PodFailurePolicyRule) batchv1.JobSpec {
		return batchv1.JobSpec{BackoffLimit: &retries, PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: rules}}
	}
	ignore := batchv1.PodFailurePolicyRule{Action: "Ignore", OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget}}}
	failOn := func(operator batchv1.PodFailurePolicyOnExitCodesOperator) batchv1.PodFailurePolicyRule {
		return batchv1.PodFailurePolicyRule{Action: "FailJob", OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: []int32{42}}}
	}
	task := func(c *mt.Cluster, name string) *mt.Workload {
		return c.Custom("example.com", "Task", name, "a").RunsOnce()
	}
	check(t, []scenario{
		{name: "no retries", build: job(limit(0), 0, "a"), want: "Risk WorkLost", says: "the drain waits for it"},
		{name: "it cannot start", build: func(c *mt.Cluster) {
			stuck := c.Workload(cluster.KindJob, "job", "a").Edit(func(pod *corev1.Pod) {
				pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{
					State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
				}}}
			})
			stuck.Owner.Retries = &cluster.Retries{}
		}, want: "Stall EndlessWait, Risk WorkLost", says: "--accept WorkLost=shop/job"},
		{name: "forced", options: plan.Options{Force: true}, build: job(limit(0), 0, "a"), want: "Risk WorkLost", says: "pass --wait-for-jobs"},
		{name: "waited for", options: plan.Options{Wait: plan.Waits{Jobs: true}}, build: job(limit(0), 0, "a")},
		{name: "one retry", build: job(limit(1), 0, "a")},
		{name: "used up", build: job(limit(1), 1, "a"), want: "Risk WorkLost"},
		{name: "by the pods together", build: job(limit(1), 0, "a", "a"), want: "Risk WorkLost"},
		{name: "disruptions are ignored", build: job(limit(0, failOn("In"), ignore), 0, "a")},
		{name: "but a deletion is none", options: plan.Options{DisableEviction: true}, build: job(limit(0, ignore), 0, "a"), want: "Risk WorkLost"},
		{name: "an earlier rule fails it", build: job(limit(9, failOn("NotIn"), ignore), 0, "a"), want: "Risk WorkLost", says: "podFailurePolicy"},
		{name: "an index", build: job(batchv1.JobSpec{BackoffLimitPerIndex: new(int32(0))}, 0, "a"), want: "Risk WorkLost", says: "backoffLimitPerIndex"},
		{name: "a task", build: func(c *mt.Cluster) { task(c, "build").Requests("cpu", "5") }, want: "Blocker WorkLost", says: "pass --wait-for-pods app=build"},
		{name: "a forced task", options: plan.Options{Force: true}, build: func(c *mt.Cluster) { task(c, "build") }, want: "Risk WorkLost"},
		{name: "an overdue task", options: plan.Options{DeleteAfter: time.Hour}, build: func(c *mt.Cluster) { task(c, "build") }, want: "Risk WorkLost"},
		{name: "one selector for all tasks, and no other pod", build: func(c *mt.Cluster) {
			label := func(key string) func(*corev1.Pod) { return func(pod *corev1.Pod) { pod.Labels[key] = "x" } }
			task(c, "build").Edit(label("ci")).Edit(label("team"))
			task(c, "test").Edit(label("ci")).Edit(label("team"))
			c.Deployment("web", "a", "b").Edit(label("team"))
		}, want: "Blocker WorkLost, Blocker WorkLost", says: "--wait-for-pods ci=x"},
		{name: "an owner with a scale", build: func(c *mt.Cluster) { c.Custom("example.com", "Set", "set", "a", "b").RunsOnce().Owner.HasScale = true }},
	})
}

func TestWaitsThatCannotEnd(t *testing.T) {
	ready := plan.Options{Wait: plan.Waits{Ready: true}}
	apart := func(c *mt.Cluster) { c.Deployment("web", "a", "b").AwayFrom(mt.Term("web", corev1.LabelHostname)) }
	pinned := func(c *mt.Cluster) { c.Deployment("web", "a", "b").Selects(corev1.LabelHostname, "a") }
	check(t, []scenario{
		{name: "no room", options: zeroDowntime(), build: apart, want: "Stall NoRoom"},
		{name: "pinned", options: ready, build: pinned, want: "Stall PinnedToNode"},
		{name: "awaited after the uncordon", options: plan.Options{Wait: ready.Wait, Uncordons: true}, build: apart, want: "Risk NoRoom"},
		{name: "a Job is not awaited", options: ready, build: func(c *mt.Cluster) { c.Workload(cluster.KindJob, "job", "a").Requests("cpu", "5") }, want: "Risk NoRoom"},
		{name: "an ordered StatefulSet", options: ready, build: func(c *mt.Cluster) {
			c.Workload(cluster.KindStatefulSet, "db", "b", "a", "b").Unready(0).Owner.Ordered = true
		},
			want: "Stall EndlessWait", says: "until its pod db-0 is ready"},
		{name: "pods that never finish", options: plan.Options{Wait: plan.Waits{Pods: labels.Set{"app": "web"}.AsSelector()}}, build: apart, want: "Stall EndlessWait"},
	})
}

func TestScaleUpAndDeleteAfter(t *testing.T) {
	scaleUp, deleteAfter := zeroDowntime(), plan.Options{DeleteAfter: time.Minute}
	scaleUp.ExpectScaleUp = true
	check(t, []scenario{
		{name: "a second copy", options: scaleUp, build: func(c *mt.Cluster) { c.Deployment("web", "a").Requests("cpu", "5") }},
		{name: "a budget recovers", options: scaleUp, build: func(c *mt.Cluster) { c.Deployment("web", "a", "a", "b").Requests("cpu", "3").MaxUnavailable("1") }},
		{name: "the only node of its zone", options: scaleUp, build: func(c *mt.Cluster) {
			c.Node("a", mt.Zone("east"))
			c.Deployment("web", "a").Selects(corev1.LabelTopologyZone, "east")
		}},
		{name: "a local volume", options: scaleUp, build: func(c *mt.Cluster) {
			c.Node("a", mt.Label("example.com/node", "a"))
			c.Claim("data", corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: mt.NodesWith("example.com/node", "a")}}})
			c.Workload(cluster.KindStatefulSet, "db", "a", "b").Mounts("data")
		}, want: "Stall PinnedToNode"},
		{name: "Karpenter's node", options: plan.Options{DetectScaleUp: true}, build: func(c *mt.Cluster) {
			c.Node("a", mt.Label("karpenter.sh/nodepool", "default"))
			c.Deployment("web", "a", "b").Requests("cpu", "3")
		}},
		{name: "a node beside it", options: plan.Options{DetectScaleUp: true}, build: func(c *mt.Cluster) {
			c.Node("b", mt.Label("karpenter.sh/nodepool", "default"))
			c.Deployment("web", "a", "b").Requests("cpu", "3")
		}, want: "Risk NoRoom"},
		{name: "a budget is overridden", options: deleteAfter, build: func(c *mt.Cluster) { c.Deployment("web", "a").MinAvailable("1") },
			want: "Risk BudgetNeverAllows, Risk Downtime", says: "deletes them after 1m0s", never: "--zero-downtime"},
		{name: "so are two", options: deleteAfter, build: func(c *mt.Cluster) {
			other := *c.Deployment("web", "a", "b").MinAvailable("1")
			other.Name = "other"
			c.Budgets[other.Ref] = &other
		}, want: "Risk OverlappingBudgets"},
	})
}

func TestTimedProtection(t *testing.T) {
	startedAgo := func(age time.Duration, value string) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Deployment("web", "a", "b").Edit(func(pod *corev1.Pod) {
				pod.Annotations, pod.Status.StartTime = map[string]string{"karpenter.sh/do-not-disrupt": value}, new(metav1.NewTime(c.Taken.Add(-age)))
			})
		}
	}
	check(t, []scenario{
		{name: "running", build: startedAgo(20*time.Minute, "30m"), want: "Risk DoNotDisrupt", says: "until 2030-01-01T00:10:00Z"},
		{name: "over", build: startedAgo(40*time.Minute, "30m")},
		{name: "no duration", build: startedAgo(0, "false")},
	})
}

func TestGracePeriodWarning(t *testing.T) {
	c := mt.NewCluster("a", "b")
	c.Deployment("web", "a", "b")
	c.Deployment("slow", "a", "b").Edit(func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(600)) })
	warnings := func(options plan.Options) []report.Event {
		return plan.Together(c.Index().Snapshot, []string{"a"}, options).Warnings
	}

	const want = "the grace period of pod shop/slow-0 (10m0s) is longer than the deadline (1m0s), so it may still be stopping then"
	if got := warnings(plan.Options{Timeout: time.Minute}); len(got) != 1 || got[0].Text != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, options := range []plan.Options{{}, {Timeout: time.Hour}, {Timeout: time.Minute, GracePeriod: new(int64(5))}, {Timeout: time.Minute, DeleteAfter: time.Second}} {
		if got := warnings(options); len(got) > 0 {
			t.Errorf("%+v: got %+v", options, got)
		}
	}
}
