package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func TestWhatARollCannotKeepUpIsARisk(t *testing.T) {
	roll := plan.Options{AvoidDowntime: plan.Surge, Wait: plan.Waits{Ready: true}, Uncordons: true}
	waits := roll
	waits.AvoidDowntime = plan.Await
	single := func(c *mt.Cluster) { c.Deployment("web", "a") }
	check(t, []scenario{
		{name: "one replica", options: roll, build: single},
		{name: "under a budget", options: roll, build: func(c *mt.Cluster) { c.Deployment("web", "a").MinAvailable("1") }},
		{name: "Recreate", options: roll, build: func(c *mt.Cluster) { c.Deployment("web", "a").Top.NoOverlap = cluster.RecreateStrategy },
			want: "Risk Downtime", says: "its strategy is Recreate"},
		{name: "a surge gets the room before a pod that others cover for", options: roll, build: func(c *mt.Cluster) {
			c.Deployment("api", "a", "b").Requests("cpu", "2")
			c.Deployment("web", "a").Requests("cpu", "1")
		}, want: "Risk NoRoom", says: "shop/api"},
		{name: "no right to surge", options: roll, build: func(c *mt.Cluster) {
			single(c)
			c.Unpatchable = sets.New(mt.Namespace)
		}, want: "Risk Downtime", says: "you may not patch its pods; grant patch on pods"},
		{name: "surges turned off", options: waits, build: single, want: "Risk Downtime", says: "--zero-downtime=false"},
		{name: "which several replicas do without", options: waits, build: func(c *mt.Cluster) { c.Deployment("web", "a", "a") }},
	})
}

func TestWhatIsNoCover(t *testing.T) {
	zero := plan.Options{ZeroDowntime: true, Force: true}
	cacheLast := zero
	cacheLast.EvictLast = []labels.Selector{labels.Set{"app": "cache"}.AsSelector()}
	ownedBy := func(name string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, Controller: new(true)}}
		}
	}
	check(t, []scenario{
		{name: "a pod on a node that is about to go", options: zero, build: func(c *mt.Cluster) {
			c.Node("b", mt.Taint("karpenter.sh/disrupted", corev1.TaintEffectNoSchedule))
			c.Node("c")
			c.Workload(cluster.KindStatefulSet, "db", "a", "b")
		}, want: "Blocker Downtime", says: "apart from 1 that may go at any moment"},
		{name: "the pods that a pod controls", options: zero, build: func(c *mt.Cluster) {
			c.Workload(cluster.KindPod, "driver", "a")
			c.Workload(cluster.KindPod, "executor", "b", "b").Edit(ownedBy("driver-0"))
		}, want: "Blocker Downtime", says: "nothing will replace it"},
		{name: "a pod that a webhook's Service does not select", options: zero, build: func(c *mt.Cluster) {
			c.Deployment("policy", "a", "b").Pods[0].Labels["role"] = "active"
			c.Webhook("guard", "pods", "policy")
			c.Services[cluster.KindService.Named(mt.Namespace, "policy")].Selector = labels.Set{"role": "active"}.AsSelector()
		}, want: "Blocker LastWebhookBackend"},
		{name: "a replacement that needs a pod which goes later", options: cacheLast, build: func(c *mt.Cluster) {
			c.Deployment("cache", "a")
			c.Deployment("web", "a").Near(mt.Term("cache", corev1.LabelHostname))
		}, want: "Blocker Downtime", says: "no room for a second copy"},
		{name: "a machine's disk needs none", build: func(c *mt.Cluster) {
			c.Workload(cluster.KindPod, "hp-volume", "a").Edit(ownedBy("launcher")).Pods[0].Labels["kubevirt.io"] = "hotplug-disk"
		}},
	})
}
