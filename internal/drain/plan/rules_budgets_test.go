package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func TestBudgetRules(t *testing.T) {
	force := plan.Options{Force: true}
	frozen := func(c *mt.Cluster) { c.Deployment("web", "a", "b").MaxUnavailable("0") }
	overlapping := func(phase corev1.PodPhase) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			web := c.Deployment("web", "a", "b")
			web.Pods[0].Status.Phase = phase
			web.MaxUnavailable("1")
			c.Budget("all", policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: new(intstr.FromInt32(0))})
		}
	}
	check(t, []scenario{
		{name: "one at a time", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a", "a").MaxUnavailable("1") }},
		{name: "never allows", build: frozen, want: "Stall BudgetNeverAllows", says: "shop/web (maxUnavailable: 0; 2 healthy, 2 required)"},
		{name: "accepted by name", options: plan.Options{Accept: report.Acceptances{{Reason: report.BudgetNeverAllows, Namespace: "shop", Name: "web"}}},
			build: frozen, want: "Stall BudgetNeverAllows accepted"},
		{name: "deletion ignores budgets", options: plan.Options{DisableEviction: true}, build: frozen},
		{name: "a surge gets past", options: plan.Options{ZeroDowntime: true}, build: frozen},
		{name: "unless it has no room", options: plan.Options{ZeroDowntime: true}, build: func(c *mt.Cluster) {
			c.Deployment("web", "a", "b").Requests("cpu", "3").MaxUnavailable("0")
		}, want: "Stall BudgetNeverAllows, Risk NoRoom", says: "cannot be surged, because there is no room for a second copy"},
		{name: "a Job has no scale", build: func(c *mt.Cluster) { c.Workload(cluster.KindJob, "job", "a", "b").MaxUnavailable("1") },
			want: "Stall BudgetBroken", says: `"maxUnavailable":null,"minAvailable":1`},
		{name: "nor has a bare pod", options: force, build: func(c *mt.Cluster) { c.Workload(cluster.KindPod, "bare", "a").MaxUnavailable("1") },
			want: "Stall BudgetBroken", says: "no controller with a scale"},
		{name: "neither field", build: func(c *mt.Cluster) {
			c.Deployment("web", "a", "b")
			c.Budget("web", policyv1.PodDisruptionBudgetSpec{Selector: mt.Selecting("web")})
		}, want: "Stall BudgetBroken", says: "sets neither"},
		{name: "bare pods use a budget up", options: force, build: func(c *mt.Cluster) { c.Workload(cluster.KindPod, "bare", "a", "a").MinAvailable("1") },
			want: "Stall BudgetNeverAllows", says: "allows 1 of the 2 evictions needed, and nothing will replace"},
		{name: "a sick pod elsewhere", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b", "b").Unready(1).MaxUnavailable("1") },
			want: "Stall BudgetUnhealthy", says: "only 2 of its 3 pods ready"},
		{name: "a sick pod of a budget that is met may go", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b", "b").Unready(0).MaxUnavailable("1") }},
		{name: "and its replacement opens the budget", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a", "b").Unready(0).MaxUnavailable("1") }},
		{name: "unless it has the same data", build: func(c *mt.Cluster) {
			c.Workload(cluster.KindStatefulSet, "db", "a", "a", "b").Unready(0).MaxUnavailable("1")
		},
			want: "Stall BudgetUnhealthy"},
		{name: "of one that is short, not", build: func(c *mt.Cluster) { c.Deployment("web", "a", "b", "b").Unready(0, 1).MaxUnavailable("1") },
			want: "Stall BudgetUnhealthy", says: `"unhealthyPodEvictionPolicy":"AlwaysAllow"`},
		{name: "but for AlwaysAllow", build: func(c *mt.Cluster) {
			c.Deployment("web", "a", "b", "b").Unready(0, 1).MaxUnavailable("1").AlwaysAllowUnready = true
		}},
		{name: "an ordered StatefulSet waits for its sick pod", build: func(c *mt.Cluster) {
			db := c.Workload(cluster.KindStatefulSet, "db", "b", "a", "a").Unready(0)
			db.Owner.Ordered = true
			db.MaxUnavailable("2")
		}, want: "Stall BudgetUnhealthy", says: "until its pod db-0 is ready"},
		{name: "needs room", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a", "b").Requests("cpu", "3").MaxUnavailable("1") },
			want: "Stall BudgetNeedsRoom, Risk NoRoom", says: "0 of 1 nodes fit: 1 lacks cpu (needs 3, at most 1 free)"},
		{name: "has enough to spare without room", build: func(c *mt.Cluster) { c.Deployment("web", "a", "a", "b").Requests("cpu", "3").MaxUnavailable("2") },
			want: "Risk NoRoom"},
		{name: "overlap", build: overlapping(corev1.PodRunning), want: "Blocker OverlappingBudgets", says: "shop/all and shop/web"},
		{name: "overlap on a pending pod", build: overlapping(corev1.PodPending)},
		{name: "overlap on a finished pod", build: overlapping(corev1.PodFailed)},
		{name: "an invalid selector", build: func(c *mt.Cluster) {
			c.Deployment("web", "a", "b")
			c.Budget("typo", policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "not valid"}}})
		}, want: "Risk NotChecked", says: "shop/typo has an invalid selector"},
	})
}
