package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func TestFixesDoNoUnstatedHarm(t *testing.T) {
	frozen := func(name string, manager cluster.Manager) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Workload(cluster.KindStatefulSet, "db", "a", "b")
			c.Budget(name, policyv1.PodDisruptionBudgetSpec{Selector: mt.Selecting("db"), MaxUnavailable: new(intstr.FromInt32(0))}).Manager = manager
		}
	}
	recreate := func(c *mt.Cluster) { c.Deployment("web", "a").Top.NoOverlap = cluster.RecreateStrategy }
	const stall = "Stall BudgetNeverAllows"
	check(t, []scenario{
		{name: "Helm's budget", build: frozen("db", cluster.Manager{Tool: "Helm"}), want: stall, says: "(maxUnavailable: 1) in the source that Helm applies", never: "kubectl"},
		{name: "a controller's", build: frozen("db", cluster.Manager{Owner: cluster.KindStatefulSet.Named(mt.Namespace, "db")}), want: stall, says: "through its owner", never: "kubectl"},
		{name: "a name for the shell", build: frozen("web; echo $HOME", cluster.Manager{}), want: stall, says: "pdb 'web; echo $HOME' -n"},
		{name: "a name for kubectl", build: frozen("--all", cluster.Manager{}), want: stall, says: "patch poddisruptionbudget/--all -n"},
		{name: "no room for any", build: func(c *mt.Cluster) {
			c.Workload(cluster.KindStatefulSet, "db", "a", "a", "a").Requests("cpu", "5").MaxUnavailable("1")
		},
			want: "Stall BudgetNeedsRoom, Risk NoRoom", says: "add a node", never: "kubectl"},
		{name: "a lower budget says what is left", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a", "b").Requests("cpu", "3").MaxUnavailable("1") },
			want: "Stall BudgetNeedsRoom, Risk NoRoom", says: "which leaves 1 of its 3 ready pods: kubectl patch"},
		{name: "a patch that needs room too", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a").Requests("cpu", "5").MaxUnavailable("0") },
			want: stall + ", Risk NoRoom", says: "add a node that can take them, then allow", never: "--zero-downtime"},
		{name: "the only pod", build: func(c *mt.Cluster) { c.Workload(cluster.KindStatefulSet, "db", "a").MinAvailable("1") },
			want: stall, says: "add a replica on another node, or allow one eviction at a time, which lets its only ready pod go"},
		{name: "Recreate", build: recreate, want: "Risk Downtime", says: "add a replica", never: "pass --zero-downtime"},
		{name: "beside a workload that can be surged", build: func(c *mt.Cluster) {
			c.Deployment("api", "a")
			recreate(c)
		}, want: "Risk Downtime, Risk Downtime", says: "pass --zero-downtime --accept Downtime=shop/web,"},
		{name: "no room for a second copy", build: func(c *mt.Cluster) {
			c.Node("a", mt.Zone("east"))
			c.Node("b", mt.Zone("east"))
			c.Deployment("web", "a").AwayFrom(mt.Term("web", corev1.LabelTopologyZone))
		}, want: "Risk Downtime", never: "--zero-downtime"},
	})
}
