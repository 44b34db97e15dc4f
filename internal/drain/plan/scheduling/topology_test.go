package scheduling_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

// zones puts a, b and so on in these zones.
func zones(c *mt.Cluster, names ...string) {
	for i, name := range names {
		c.Node(string(rune('a'+i)), mt.Zone(name))
	}
}

func TestAntiAffinity(t *testing.T) {
	conflict := placed(noRoom(1, "1 conflicts with its pod anti-affinity"))
	fromAbroad := func(namespaces map[string]labels.Set, edit func(*corev1.PodAffinityTerm)) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Namespaces = namespaces
			c.Deployment("db", "b").Edit(func(pod *corev1.Pod) { pod.Namespace = "bank" })
			term := mt.Term("db", host)
			edit(&term)
			c.Deployment("web", "a").AwayFrom(term)
		}
	}
	byTeam := func(term *corev1.PodAffinityTerm) {
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "money"}}
	}
	check(t, []scenario{
		{"to itself", func(c *mt.Cluster) { c.Deployment("web", "a", "b").AwayFrom(mt.Term("web", host)) }, conflict},
		{"between replacements", func(c *mt.Cluster) { c.Deployment("web", "a", "a").AwayFrom(mt.Term("web", host)) }, placed(fits(), conflict[0])},
		{"another pod's", func(c *mt.Cluster) {
			c.Deployment("db", "b").AwayFrom(mt.Term("web", host))
			c.Deployment("web", "a")
		}, placed(noRoom(1, "1 conflicts with another pod's anti-affinity"))},
		{"every other zone is taken", func(c *mt.Cluster) {
			zones(c, "east", "west", "west")
			c.Deployment("web", "a", "b").AwayFrom(mt.Term("web", zone))
		}, placed(noRoom(2, "2 conflict with its pod anti-affinity"))},
		{"the eviction frees its own zone", func(c *mt.Cluster) {
			zones(c, "east", "west", "east")
			c.Deployment("web", "a", "b").AwayFrom(mt.Term("web", zone))
		}, placed(fits())},
		{"so does that of a pod with no replacement", func(c *mt.Cluster) {
			zones(c, "east", "east")
			c.Workload(cluster.KindPod, "bare", "a")
			c.Deployment("web", "a").AwayFrom(mt.Term("bare", zone))
		}, placed(fits(), fits())},
		{"a node in no zone", func(c *mt.Cluster) { c.Deployment("web", "a", "b").AwayFrom(mt.Term("web", zone)) }, placed(fits())},
		{"only in its own namespace", fromAbroad(nil, func(*corev1.PodAffinityTerm) {}), placed(fits())},
		{"in named namespaces", fromAbroad(nil, func(term *corev1.PodAffinityTerm) { term.Namespaces = []string{"zoo", "bank"} }), conflict},
		{"in all namespaces", fromAbroad(nil, func(term *corev1.PodAffinityTerm) { term.NamespaceSelector = &metav1.LabelSelector{} }), conflict},
		{"in selected namespaces", fromAbroad(map[string]labels.Set{"bank": {"team": "money"}}, byTeam), conflict},
		{"in namespaces that do not match", fromAbroad(map[string]labels.Set{"bank": {"team": "other"}}, byTeam), placed(fits())},
		{"in unreadable namespaces", fromAbroad(nil, byTeam), unknown("its affinity selects namespaces, which could not be read")},
	})
}

func TestAffinity(t *testing.T) {
	alone := placed(noRoom(1, "1 does not satisfy its pod affinity"))
	check(t, []scenario{
		{"to a pod that stays", func(c *mt.Cluster) {
			c.Deployment("cache", "b")
			c.Deployment("web", "a").Near(mt.Term("cache", host))
		}, placed(fits())},
		{"to no pod", func(c *mt.Cluster) { c.Deployment("web", "a").Near(mt.Term("cache", host)) }, alone},
		{"to a pod that moves later", func(c *mt.Cluster) {
			c.Deployment("web", "a").Requests("cpu", "1").Near(mt.Term("cache", host))
			c.Deployment("cache", "a")
		}, placed(fits(), fits())},
		{"to its own kind, all of which move", func(c *mt.Cluster) { c.Deployment("web", "a", "a").Near(mt.Term("web", host)) }, placed(fits(), fits())},
		{"to its own kind, on a node in no zone", func(c *mt.Cluster) { c.Deployment("web", "a").Near(mt.Term("web", zone)) }, alone},
		{"one pod must match all terms", func(c *mt.Cluster) {
			c.Deployment("cache", "b")
			c.Deployment("db", "b")
			c.Deployment("web", "a").Near(mt.Term("cache", host), mt.Term("db", host))
		}, alone},
	})
}

func honourTaints(constraint *corev1.TopologySpreadConstraint) {
	constraint.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
}

func TestTopologySpread(t *testing.T) {
	type constraint = corev1.TopologySpreadConstraint
	skewed := placed(noRoom(1, "1 would break its topology spread"))
	oneEach := func(edits ...func(*constraint)) func(*mt.Cluster) {
		return func(c *mt.Cluster) { c.Deployment("web", "a", "b").Spread(host, edits...) }
	}
	outsideItsPool := func(edits ...func(*constraint)) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Node("b", mt.Label("pool", "web"))
			c.Deployment("web", "a", "b").Selects("pool", "web").Spread(host, edits...)
		}
	}
	check(t, []scenario{
		{"the drained node is an empty domain", oneEach(), skewed},
		{"unless taints are honoured", oneEach(honourTaints), placed(fits())},
		{"and enough domains are left", oneEach(honourTaints, func(s *constraint) { s.MinDomains = new(int32(2)) }), skewed},
		{"a wider skew", oneEach(func(s *constraint) { s.MaxSkew = 2 }), placed(fits())},
		{"a mere preference", oneEach(func(s *constraint) { s.WhenUnsatisfiable = corev1.ScheduleAnyway }), placed(fits())},
		{"an empty selector", oneEach(func(s *constraint) { s.LabelSelector = &metav1.LabelSelector{} }), placed(fits())},
		{"a missing selector", oneEach(func(s *constraint) { s.LabelSelector = nil }), placed(fits())},
		{"nodes that it cannot use are no domains", outsideItsPool(), placed(fits())},
		{"unless its affinity is ignored", outsideItsPool(func(s *constraint) { s.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) }), skewed},
		{"another revision does not count", func(c *mt.Cluster) {
			web := c.Deployment("web", "a", "b").Spread(host, func(s *constraint) { s.MatchLabelKeys = []string{cluster.TemplateHashLabel} })
			web.Pods[1].Labels[cluster.TemplateHashLabel] = "old"
		}, placed(fits())},
		{"a node in no zone", func(c *mt.Cluster) { c.Deployment("web", "a").Spread(zone) }, skewed},
		{"another node in its zone", func(c *mt.Cluster) {
			zones(c, "east", "west", "east")
			c.Deployment("web", "a", "a", "b", "b").Spread(zone)
		}, placed(fits(), fits())},
		{"which is full", func(c *mt.Cluster) {
			zones(c, "east", "west")
			c.Node("c", mt.Zone("east"), mt.Has("pods", "0"))
			c.Deployment("web", "a", "b").Spread(zone)
		}, placed(noRoom(2, "1 has no pod slot free, 1 would break its topology spread"))},
	})
}
