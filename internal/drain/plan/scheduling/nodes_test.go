package scheduling_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func pinned(by string) []placement {
	return placed(placement{Outcome: scheduling.Pinned, Why: "no node that stays matches " + by})
}

func unknown(why string) []placement {
	return placed(placement{Outcome: scheduling.Unpredictable, Why: why})
}

func TestClosedNodes(t *testing.T) {
	onto := func(option mt.NodeOption, tolerated string) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Node("b", option)
			c.Deployment("web", "a").Tolerate(tolerated)
		}
	}
	tainted := placed(noRoom(1, "1 has an untolerated taint"))
	check(t, []scenario{
		{"NoSchedule", onto(mt.Taint("gpu", corev1.TaintEffectNoSchedule), "other"), tainted},
		{"NoExecute", onto(mt.Taint("gpu", corev1.TaintEffectNoExecute), "other"), tainted},
		{"PreferNoSchedule", onto(mt.Taint("gpu", corev1.TaintEffectPreferNoSchedule), "other"), placed(fits())},
		{"a tolerated taint", onto(mt.Taint("gpu", corev1.TaintEffectNoSchedule), "gpu"), placed(fits())},
		{"a cordon", onto(mt.Cordoned, "other"), placed(noRoom(1, "1 is cordoned"))},
		{"a tolerated cordon", onto(mt.Cordoned, corev1.TaintNodeUnschedulable), placed(fits())},
		{"no status", onto(mt.NoStatus, "other"), placed(noRoom(1, "1 is not Ready"))},
		{"no other node", func(c *mt.Cluster) {
			delete(c.Nodes, "b")
			c.Deployment("web", "a")
		}, placed(placement{Outcome: scheduling.Pinned, Why: "no node stays"})},
	})
}

func TestNodeSelection(t *testing.T) {
	requiring := func(terms ...corev1.NodeSelectorTerm) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			required := &corev1.NodeSelector{NodeSelectorTerms: terms}
			c.Deployment("web", "a").Affinity(corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}})
		}
	}
	requirement := func(key string, operator corev1.NodeSelectorOperator, value string) []corev1.NodeSelectorRequirement {
		return []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: []string{value}}}
	}
	onA := corev1.NodeSelectorTerm{MatchExpressions: requirement(host, corev1.NodeSelectorOpIn, "a")}
	check(t, []scenario{
		{"a selector for this node", func(c *mt.Cluster) { c.Deployment("web", "a").Selects(host, "a") }, pinned("its node selector")},
		{"a selector for another", func(c *mt.Cluster) { c.Deployment("web", "a").Selects(host, "b") }, placed(fits())},
		{"a selector for none", func(c *mt.Cluster) { c.Deployment("web", "a").Selects("disk", "ssd") }, placed(noRoom(1, "1 does not match its node selector"))},
		{"affinity by label", requiring(onA), pinned("its node affinity")},
		{"affinity by name", requiring(corev1.NodeSelectorTerm{MatchFields: requirement("metadata.name", corev1.NodeSelectorOpIn, "a")}), pinned("its node affinity")},
		{"NotIn", requiring(corev1.NodeSelectorTerm{MatchExpressions: requirement(host, corev1.NodeSelectorOpNotIn, "b")}), pinned("its node affinity")},
		{"any term will do", requiring(onA, corev1.NodeSelectorTerm{MatchFields: requirement("metadata.name", corev1.NodeSelectorOpIn, "b")}), placed(fits())},
		{"an invalid term", requiring(onA, corev1.NodeSelectorTerm{MatchExpressions: requirement(host, "Near", "b")}), pinned("its node affinity")},
	})
}

func TestReturningPods(t *testing.T) {
	naming := func(node string) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Node("b", mt.Taint("gpu", corev1.TaintEffectNoSchedule))
			c.Deployment("web", "a").Owner.TemplateNode = node
		}
	}
	check(t, []scenario{
		{"tolerates the cordon, but fits elsewhere", func(c *mt.Cluster) { c.Deployment("web", "a").Tolerate("") }, placed(fits())},
		{"tolerates the cordon, and does not", func(c *mt.Cluster) { c.Deployment("web", "a").Tolerate("").Selects(host, "a") },
			placed(placement{Outcome: scheduling.Returns, Why: "no node that stays matches its node selector"})},
		{"the template names this node", naming("a"), placed(placement{Outcome: scheduling.Returns, Why: "its template names the node a"})},
		{"the template names a tainted one", naming("b"), placed(fits())},
		{"the template names a missing one", naming("c"),
			placed(placement{Outcome: scheduling.Unschedulable, Why: "its template names the node c, which is missing, not Ready or full"})},
	})
}

func TestVolumes(t *testing.T) {
	claim, volume := cluster.KindClaim.Named(mt.Namespace, "data"), cluster.KindVolume.Named("", "data")
	mounting := func(pv corev1.PersistentVolume, spoil func(*mt.Cluster)) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Node("a", mt.Zone("east"))
			c.Node("b", mt.Zone("west"))
			c.Claim("data", pv)
			c.Deployment("db", "a").Mounts("data")
			spoil(c)
		}
	}
	tied := func(zones ...string) corev1.PersistentVolume {
		return corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: mt.NodesWith(zone, zones...)}}}
	}
	labelled := func(zones string) corev1.PersistentVolume {
		return corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelFailureDomainBetaZone: zones}}}
	}
	intact, forbidden := func(*mt.Cluster) {}, errors.New("forbidden")
	check(t, []scenario{
		{"tied to this zone", mounting(tied("east"), intact), pinned("its volume's node affinity")},
		{"tied to both", mounting(tied("east", "west"), intact), placed(fits())},
		{"labelled with this zone", mounting(labelled("east"), intact), pinned("its volume's zone")},
		{"labelled with both", mounting(labelled("east__west"), intact), placed(fits())},
		{"labelled, and a node in no zone", mounting(labelled("east"), func(c *mt.Cluster) { c.Node("c") }), placed(fits())},
		{"a missing claim", mounting(tied(), func(c *mt.Cluster) { c.Claims[claim] = cluster.Reading[cluster.Claim]{Absent: true} }),
			unknown("its claim shop/data is missing")},
		{"an unreadable claim", mounting(tied(), func(c *mt.Cluster) { c.Claims[claim] = cluster.Reading[cluster.Claim]{Err: forbidden} }),
			unknown("its claim shop/data could not be read")},
		{"an unbound claim", mounting(tied(), func(c *mt.Cluster) { c.Claims[claim].Object.Volume = "" }), unknown("its claim shop/data is not bound to a volume")},
		{"a missing volume", mounting(tied(), func(c *mt.Cluster) { c.Volumes[volume] = cluster.Reading[cluster.Volume]{Absent: true} }),
			unknown("the volume data of its claim shop/data is missing")},
		{"an unreadable volume", mounting(tied(), func(c *mt.Cluster) { c.Volumes[volume] = cluster.Reading[cluster.Volume]{Err: forbidden} }),
			unknown("the volume data of its claim shop/data could not be read")},
	})
}

func TestUnmodelledPods(t *testing.T) {
	edited := func(edit func(*corev1.Pod)) func(*mt.Cluster) {
		return func(c *mt.Cluster) { c.Deployment("web", "a").Edit(edit) }
	}
	check(t, []scenario{
		{"another scheduler", edited(func(pod *corev1.Pod) { pod.Spec.SchedulerName = "volcano" }),
			unknown("it uses the scheduler volcano, which the estimate does not model")},
		{"resource claims", edited(func(pod *corev1.Pod) { pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }),
			unknown("it uses resource claims (dynamic resource allocation), which the estimate does not model")},
	})
}

func TestHostPorts(t *testing.T) {
	beside := func(used corev1.ContainerPort) func(*mt.Cluster) {
		listen := func(port corev1.ContainerPort) func(*corev1.Pod) {
			return func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{port} }
		}
		return func(c *mt.Cluster) {
			c.Deployment("proxy", "b").Edit(listen(used))
			c.Deployment("web", "a").Edit(listen(corev1.ContainerPort{HostPort: 80, HostIP: "10.0.0.1", Protocol: corev1.ProtocolTCP}))
		}
	}
	inUse := placed(noRoom(1, "1 has its host port in use"))
	check(t, []scenario{
		{"every address", beside(corev1.ContainerPort{HostPort: 80}), inUse},
		{"the same address", beside(corev1.ContainerPort{HostPort: 80, HostIP: "10.0.0.1"}), inUse},
		{"another address", beside(corev1.ContainerPort{HostPort: 80, HostIP: "10.0.0.2"}), placed(fits())},
		{"another protocol", beside(corev1.ContainerPort{HostPort: 80, Protocol: corev1.ProtocolUDP}), placed(fits())},
		{"another port", beside(corev1.ContainerPort{HostPort: 81}), placed(fits())},
	})
}
