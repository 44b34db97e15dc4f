package scheduling_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

// Each node has 4 CPUs. The pod that is placed last shows where the first one went.
func TestPreferencesDecideWhatIsLeft(t *testing.T) {
	const first = 1
	check(t, []scenario{
		{"the emptiest node", func(c *mt.Cluster) {
			c.Node("c")
			c.Deployment("filler", "c").Requests("cpu", "2")
			c.Deployment("web", "a").Requests("cpu", "2").Priority(first)
			c.Deployment("worker", "a").Requests("cpu", "3")
		}, placed(fits(), noRoom(2, "2 lack cpu (needs 3, at most 2 free)"))},
		{"a node without its siblings", func(c *mt.Cluster) {
			c.Node("c")
			c.Deployment("filler", "c").Requests("cpu", "1500m")
			c.Deployment("web", "a", "b").Requests("cpu", "1").Priority(first)
			c.Deployment("worker", "a").Requests("cpu", "3")
		}, placed(fits(), fits())},
		{"a node without a taint that it does not tolerate", func(c *mt.Cluster) {
			c.Node("c", func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "old", Effect: corev1.TaintEffectPreferNoSchedule}}
			})
			c.Deployment("filler", "b").Requests("cpu", "2")
			c.Deployment("web", "a").Requests("cpu", "2").Priority(first)
			c.Deployment("worker", "a").Requests("cpu", "3")
		}, placed(fits(), fits())},
		{"the victims of the lowest priority", func(c *mt.Cluster) {
			c.Node("c")
			c.Deployment("batch", "b").Requests("cpu", "3")
			c.Deployment("placeholder", "c").Requests("cpu", "4").Priority(-1)
			c.Deployment("web", "a").Requests("cpu", "2").Priority(first)
		}, placed(fits())},
		{"the zone of the pods that require it", func(c *mt.Cluster) {
			zones(c, "east", "east", "west")
			c.Deployment("filler", "b").Requests("cpu", "1")
			c.Deployment("cache", "a").Requests("cpu", "2").Priority(first)
			c.Deployment("web", "a").Requests("cpu", "2").Near(mt.Term("cache", zone)).MaxUnavailable("1")
			c.Deployment("worker", "b").Near(mt.Term("cache", zone))
		}, placed(fits(), noRoom(2, "1 does not satisfy its pod affinity, 1 lacks cpu (needs 2, at most 1 free)"))},
	})
}

func TestABudgetThatStallsInEitherOrderStalls(t *testing.T) {
	c := mt.NewCluster("a", "b")
	c.Deployment("filler", "b").Requests("cpu", "2")
	c.Deployment("batch", "a").Requests("cpu", "1")
	c.Deployment("web", "a", "a").Requests("cpu", "1500m").MaxUnavailable("1")
	index := c.Index()
	if got := place(scheduling.NewEstimator(index), index, "a"); !got[2].Stuck {
		t.Errorf("got %+v, want web's budget to wait for the room that batch may take", got)
	}
}
