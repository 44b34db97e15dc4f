package cluster_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func TestStatusOf(t *testing.T) {
	three := func(c *mt.Cluster) *mt.Workload { return c.Deployment("web", "a", "a", "a") }
	selecting := func(selector *metav1.LabelSelector) func(*mt.Cluster) *cluster.Budget {
		return func(c *mt.Cluster) *cluster.Budget {
			three(c)
			c.Workload(cluster.KindStatefulSet, "db", "a")
			c.Deployment("abroad", "a").Edit(func(pod *corev1.Pod) { pod.Namespace = "other" })
			return c.Budget("all", policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))})
		}
	}
	counts := func(expected, healthy, desired, allowed int) cluster.BudgetStatus {
		return cluster.BudgetStatus{Expected: expected, Healthy: healthy, Desired: desired, Allowed: allowed}
	}
	withStatus := func(budget *cluster.Budget) *cluster.Budget {
		budget.Status = counts(9, 9, 7, 2)
		return budget
	}
	for _, test := range []struct {
		name        string
		build       func(*mt.Cluster) *cluster.Budget
		want        cluster.BudgetStatus
		neverAllows bool
	}{
		{"minAvailable", func(c *mt.Cluster) *cluster.Budget { return three(c).MinAvailable("2") }, counts(3, 3, 2, 1), false},
		{"minAvailable at the replica count", func(c *mt.Cluster) *cluster.Budget { return three(c).MinAvailable("3") }, counts(3, 3, 3, 0), true},
		{"minAvailable rounds up", func(c *mt.Cluster) *cluster.Budget { return three(c).MinAvailable("70%") }, counts(3, 3, 3, 0), true},
		{"maxUnavailable", func(c *mt.Cluster) *cluster.Budget { return three(c).MaxUnavailable("2") }, counts(3, 3, 1, 2), false},
		{"maxUnavailable rounds up", func(c *mt.Cluster) *cluster.Budget { return three(c).MaxUnavailable("1%") }, counts(3, 3, 2, 1), false},
		{"maxUnavailable of 0", func(c *mt.Cluster) *cluster.Budget { return three(c).MaxUnavailable("0%") }, counts(3, 3, 3, 0), true},
		{"maxUnavailable above the replica count", func(c *mt.Cluster) *cluster.Budget { return three(c).MaxUnavailable("5") }, counts(3, 3, 0, 3), false},
		{"an unready pod", func(c *mt.Cluster) *cluster.Budget { return three(c).Unready(0).MaxUnavailable("1") }, counts(3, 2, 2, 0), false},
		{"a terminating pod", func(c *mt.Cluster) *cluster.Budget {
			web := three(c)
			web.Pods[0].DeletionTimestamp = new(metav1.Now())
			return web.MinAvailable("2")
		}, counts(3, 2, 2, 0), false},
		{"the scale counts, not the pods", func(c *mt.Cluster) *cluster.Budget {
			web := three(c)
			web.Top.Replicas = 5
			return web.MaxUnavailable("1")
		}, counts(5, 3, 4, 0), false},
		{"neither field", func(c *mt.Cluster) *cluster.Budget {
			three(c)
			return c.Budget("web", policyv1.PodDisruptionBudgetSpec{Selector: mt.Selecting("web")})
		}, counts(0, 3, 0, 0), false},
		{"an empty selector takes the namespace", selecting(&metav1.LabelSelector{}), counts(4, 4, 3, 1), false},
		{"a missing selector takes nothing", selecting(nil), counts(0, 0, 0, 0), false},
		{"so does an invalid one", selecting(&metav1.LabelSelector{MatchLabels: map[string]string{"app": "not valid"}}), counts(0, 0, 0, 0), false},
		{"bare pods under an integer", func(c *mt.Cluster) *cluster.Budget {
			return c.Workload(cluster.KindPod, "bare", "a", "a").MinAvailable("1")
		}, counts(2, 2, 1, 1), false},
		{"bare pods have no scale", func(c *mt.Cluster) *cluster.Budget {
			return c.Workload(cluster.KindPod, "bare", "a").MaxUnavailable("1")
		}, counts(0, 1, 0, 0), false},
		{"nor has a Job", func(c *mt.Cluster) *cluster.Budget {
			return c.Workload(cluster.KindJob, "job", "a").MinAvailable("50%")
		},
			cluster.BudgetStatus{Healthy: 1, Broken: "pod shop/job-0 belongs to a Job, which has no scale"}, false},
		{"an owner that is gone", func(c *mt.Cluster) *cluster.Budget {
			db := c.Workload(cluster.KindStatefulSet, "db", "a")
			c.Controllers[db.Owner.Ref] = cluster.Reading[cluster.Controller]{Absent: true}
			return db.MaxUnavailable("1")
		}, cluster.BudgetStatus{Healthy: 1, Broken: "the StatefulSet of pod shop/db-0 is gone"}, false},
		{"an unreadable owner leaves it to the status", func(c *mt.Cluster) *cluster.Budget {
			web := three(c)
			c.Controllers[web.Top.Ref] = cluster.Reading[cluster.Controller]{Err: errors.New("forbidden")}
			return withStatus(web.MaxUnavailable("2"))
		}, counts(9, 9, 7, 2), false},
		{"so does a custom one", func(c *mt.Cluster) *cluster.Budget {
			return withStatus(c.Workload("Kafka", "queue", "a").MaxUnavailable("2"))
		}, counts(9, 9, 7, 2), false},
		{"so do unread pods", func(c *mt.Cluster) *cluster.Budget {
			c.Whole = false
			return withStatus(three(c).MinAvailable("7"))
		}, counts(9, 9, 7, 2), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := mt.NewCluster("a")
			budget := test.build(c)
			index := c.Index()
			if got := index.StatusOf(budget); got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
			if got := index.NeverAllows(budget); got != test.neverAllows {
				t.Errorf("never allows: got %t", got)
			}
		})
	}
}

func TestBudgetCharges(t *testing.T) {
	c := mt.NewCluster("a")
	c.Deployment("web", "a", "a").Unready(1)
	pods := c.Index().PodsOn("a")
	ready, unready := pods[0], pods[1]
	met, short := cluster.BudgetStatus{Healthy: 2, Desired: 2}, cluster.BudgetStatus{Healthy: 1, Desired: 2}
	for _, test := range []struct {
		name        string
		pod         *cluster.Pod
		status      cluster.BudgetStatus
		alwaysAllow bool
		want        bool
	}{
		{"a ready pod", ready, met, true, true},
		{"an unready pod of a budget that is met", unready, met, false, false},
		{"an unready pod of one that is short", unready, short, false, true},
		{"an unready pod of one that requires none", unready, cluster.BudgetStatus{}, false, true},
		{"an unready pod under AlwaysAllow", unready, short, true, false},
	} {
		budget := cluster.Budget{AlwaysAllowUnready: test.alwaysAllow}
		if got := budget.Charges(test.pod, test.status); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}
