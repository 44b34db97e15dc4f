package plan_test

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
)

// pair is a Deployment with a pod on each node, so that it has no downtime.
func pair(edit func(*corev1.Pod)) func(*mt.Cluster) {
	return func(c *mt.Cluster) { c.Deployment("web", "a", "b").Edit(edit) }
}

func emptyDir(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

func TestPodRules(t *testing.T) {
	finalized := func(name string) func(*mt.Cluster) {
		return pair(func(pod *corev1.Pod) { pod.Finalizers = []string{name} })
	}
	protected := pair(func(pod *corev1.Pod) { pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"} })
	silentNode := func(c *mt.Cluster) {
		c.Node("a", mt.NoStatus)
		c.Deployment("web", "a", "b")
	}
	check(t, []scenario{
		{name: "every cause at once", options: plan.Options{Self: plan.Self{UID: "bare-0"}}, build: func(c *mt.Cluster) {
			c.Workload(cluster.KindDaemonSet, "agent", "a")
			c.Workload(cluster.KindPod, "bare", "a").Edit(emptyDir)
			c.Controllers[c.Workload(cluster.KindReplicaSet, "lost", "a").Owner.Ref] = cluster.Reading[cluster.Controller]{Absent: true}
		}, want: "Blocker DaemonSet, Blocker LocalStorage, Blocker Orphaned, Blocker Self, Blocker Unmanaged", says: "pass --ignore-daemonsets"},
		{name: "what lies behind a refusal", build: func(c *mt.Cluster) { c.Deployment("web", "a").Edit(emptyDir) }, want: "Blocker LocalStorage, Risk Downtime"},
		{name: "a finalizer", build: finalized("example.com/backup"), want: "Stall Finalizer", says: "example.com/backup"},
		{name: "one that goes by itself", build: finalized("batch.kubernetes.io/job-tracking")},
		{name: "a node with no status", build: silentNode, want: "Stall NodeNotReady", says: "Node a is not Ready (it has never reported a status)"},
		{name: "and a limit on the wait", options: plan.Options{SkipWaitForDelete: time.Second}, build: silentNode},
		{name: "a StatefulSet's pod on it", options: plan.Options{SkipWaitForDelete: time.Second}, build: func(c *mt.Cluster) {
			c.Node("a", mt.NoStatus)
			c.Workload(cluster.KindStatefulSet, "db", "a", "b")
		}, want: "Risk NodeNotReady", says: "kubectl taint node a node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"},
		{name: "once it is out of service", build: func(c *mt.Cluster) {
			c.Node("a", mt.NoStatus, mt.Taint(corev1.TaintNodeOutOfService, corev1.TaintEffectNoExecute))
			c.Workload(cluster.KindStatefulSet, "db", "a", "b")
		}},
		{name: "do not disrupt", build: protected, want: "Risk DoNotDisrupt", says: "--accept DoNotDisrupt=shop/web"},
		{name: "and it is waited for", options: plan.Options{Wait: plan.Waits{DoNotDisrupt: true}}, build: protected},
	})
}

func TestDowntime(t *testing.T) {
	zero := plan.Options{ZeroDowntime: true}
	single := func(c *mt.Cluster) { c.Deployment("web", "a") }
	together := func(c *mt.Cluster) { c.Deployment("web", "a", "a").Near(mt.Term("web", corev1.LabelHostname)) }
	check(t, []scenario{
		{name: "one replica", build: single, want: "Risk Downtime", says: "Deployment shop/web would lose its only ready pod; pass --zero-downtime"},
		{name: "all replicas", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a") }, want: "Risk Downtime", says: "all 2 of its ready pods"},
		{name: "the other is unready", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b").Unready(1) }, want: "Risk Downtime"},
		{name: "down already", build: func(c *mt.Cluster) { c.Deployment("web", "a").Unready(0) }},
		{name: "a budget keeps one", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a").MinAvailable("1") }},
		{name: "a Job serves nobody", build: func(c *mt.Cluster) { c.Workload(cluster.KindJob, "job", "a") }},
		{name: "surged", options: zero, build: single},
		{name: "a StatefulSet cannot be", options: zero, build: func(c *mt.Cluster) { c.Workload(cluster.KindStatefulSet, "db", "a") },
			want: "Blocker Downtime", says: "only a Deployment can run a second copy first; add a replica on another node, or pass --accept Downtime=shop/db"},
		{name: "nor can Recreate", options: zero, build: func(c *mt.Cluster) { c.Deployment("web", "a").Top.NoOverlap = cluster.RecreateStrategy },
			want: "Blocker Downtime", says: "Recreate"},
		{name: "room for a replacement, but not for a second copy", options: zero, build: func(c *mt.Cluster) {
			c.Node("a", mt.Zone("east"))
			c.Node("b", mt.Zone("east"))
			c.Deployment("web", "a").AwayFrom(mt.Term("web", corev1.LabelTopologyZone))
		}, want: "Blocker Downtime", says: "no room for a second copy"},
		{name: "no room for any of several", options: zero, build: func(c *mt.Cluster) { c.Deployment("web", "a", "a").Requests("cpu", "5") },
			want: "Blocker Downtime, Risk NoRoom", says: "no replacement would find room"},
		{name: "room only once the last has gone", options: zero, build: together, want: "Blocker Downtime", says: "pod affinity); pass --accept Downtime=shop/web"},
		{name: "so --zero-downtime is no fix", build: together, want: "Risk Downtime", says: "all 2 of its ready pods; add a replica"},
	})
}

func TestRoomRules(t *testing.T) {
	tooLarge := func(c *mt.Cluster) { c.Deployment("web", "a", "b").Requests("cpu", "3") }
	check(t, []scenario{
		{name: "no room", build: tooLarge, want: "Risk NoRoom", says: "by an estimate over the existing nodes: 0 of 1 nodes fit"},
		{name: "not checked on a partial read", build: func(c *mt.Cluster) {
			c.Whole = false
			c.Deployment("web", "a").Requests("cpu", "5").Top.ReadyReplicas = 2
		}},
		{name: "only by preemption", build: func(c *mt.Cluster) {
			c.Deployment("batch", "b").Requests("cpu", "3")
			c.Deployment("web", "a", "b").Requests("cpu", "1").Priority(1)
		}, want: "Risk NoRoom", says: "only by preempting pods of lower priority, such as those of Deployment shop/batch on node b"},
		{name: "pinned", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b").Selects(corev1.LabelHostname, "a") }, want: "Risk PinnedToNode", says: "its node selector"},
		{name: "tolerates the cordon", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b").Tolerate("") }, want: "Risk ReturnsToNode", says: "the drain may fail"},
		{name: "but not the drain's taint", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b").Tolerate(corev1.TaintNodeUnschedulable) }, want: "Risk ReturnsToNode", says: "steers them away"},
		{name: "a surged pod leaves the spread of its revision", options: plan.Options{ZeroDowntime: true}, build: func(c *mt.Cluster) {
			byRevision := func(spread *corev1.TopologySpreadConstraint) {
				spread.MatchLabelKeys = []string{cluster.TemplateHashLabel}
			}
			c.Deployment("web", "a", "b").Spread(corev1.LabelHostname, byRevision).MaxUnavailable("0")
		}, want: "Stall BudgetNeverAllows, Risk NoRoom", says: "no room for a second copy"},
		{name: "a last ready pod gets the room that the others leave", options: plan.Options{ZeroDowntime: true, Wait: plan.Waits{Ready: true}}, build: func(c *mt.Cluster) {
			c.Deployment("web", "a", "a").Requests("cpu", "1500m")
			c.Deployment("api", "a", "b").Requests("cpu", "1")
		}, want: "Stall NoRoom", says: "Deployment shop/web would find no room for 1 replacement"},
		{name: "a critical pod goes last, and preempts a replacement", options: plan.Options{Wait: plan.Waits{Ready: true}}, build: func(c *mt.Cluster) {
			c.Deployment("dns", "a", "b").Requests("cpu", "1").Priority(2_000_000_000)
			c.Deployment("web", "a").Requests("cpu", "3")
		}, want: "Stall NoRoom, Risk Downtime, Risk NoRoom", says: "Deployment shop/web would find no room"},
		{name: "rather than an older pod", options: plan.Options{Wait: plan.Waits{Ready: true}}, build: func(c *mt.Cluster) {
			c.Deployment("dns", "a", "b").Requests("cpu", "1").Priority(2_000_000_000)
			c.Deployment("api", "a", "b").Requests("cpu", "1")
			c.Deployment("web", "b").Requests("cpu", "1")
		}, want: "Stall NoRoom, Risk NoRoom", says: "Deployment shop/api would find no room"},
		{name: "a scheduling group", build: pair(func(pod *corev1.Pod) { pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{} }), want: "Risk NotChecked", says: "schedulingGroup"},
		{name: "names the node", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b").Owner.TemplateNode = "a" }, want: "Risk ReturnsToNode", says: "will come back"},
		{name: "another scheduler", build: pair(func(pod *corev1.Pod) { pod.Spec.SchedulerName = "volcano" }), want: "Risk NotChecked", says: "volcano"},
	})
}

func TestUnreadObjects(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("things"), "x", errors.New("no"))
	check(t, []scenario{
		{name: "budgets", build: func(c *mt.Cluster) { c.Gaps = []cluster.Gap{{Resource: "poddisruptionbudgets", Err: forbidden}} },
			want: "Risk NotChecked", says: "grant get and list on poddisruptionbudgets"},
		{name: "an owner", build: func(c *mt.Cluster) {
			c.Controllers[c.Deployment("web", "a", "b").Owner.Ref] = cluster.Reading[cluster.Controller]{Err: errors.New("timeout")}
		}, want: "Risk NotChecked", says: "Could not read replicasets (timeout)"},
		{name: "a claim that is to be waited for", options: plan.Options{Wait: plan.Waits{Volumes: true}}, build: func(c *mt.Cluster) {
			c.Deployment("web", "a", "b").Mounts("data")
			c.Claims[cluster.KindClaim.Named(mt.Namespace, "data")] = cluster.Reading[cluster.Claim]{Err: forbidden}
		}, want: "Blocker Forbidden, Risk NotChecked", says: "persistentvolumeclaims"},
	})
}
