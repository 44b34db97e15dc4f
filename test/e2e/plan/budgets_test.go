package plan

import (
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// Each case is refused, and drains once its printed fix has been pasted into a shell.
func TestBudgetFixesWork(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, severity, reason, says string
		create                       func(e *harness.Env, a, b string)
	}{
		{"a percentage that rounds up", "Stall", "BudgetNeverAllows", "(minAvailable: 70%; 3 healthy, 3 required)", func(e *harness.Env, a, b string) {
			e.Deployment("web", 3).On(a, b).MinAvailable("70%").Create()
		}},
		{"an empty selector", "Stall", "BudgetNeverAllows", "(maxUnavailable: 0; 2 healthy, 2 required)", func(e *harness.Env, a, _ string) {
			e.Create(e.Deployment("web", 1).On(a), e.StatefulSet("db", 1).On(a))
			e.AddBudget("all", policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MaxUnavailable: harness.Amount("0")})
		}},
		{"a Job", "Stall", "BudgetBroken", "Job, which has no scale", func(e *harness.Env, a, _ string) {
			e.Job("job", 2).On(a).MaxUnavailable("1").Create()
		}},
		{"a bare pod", "Stall", "BudgetBroken", "no controller with a scale", func(e *harness.Env, a, _ string) {
			e.Pod("bare").On(a).MaxUnavailable("1").Create()
		}},
		{"unready pods", "Stall", "BudgetUnhealthy", "only 0 of its 2 pods ready", func(e *harness.Env, a, b string) {
			e.Deployment("web", 2).On(a, b).NeverReady().MinAvailable("1").Create()
		}},
		{"no room", "Stall", "BudgetNeedsRoom", "1 lacks cpu (needs 15, at most 2 free)", func(e *harness.Env, a, b string) {
			e.Deployment("web", 4).On(a, b).Requests("cpu", "15").MaxUnavailable("1").Create()
		}},
		{"an overlap", "Blocker", "OverlappingBudgets", "/web-too", func(e *harness.Env, a, b string) {
			web := e.Deployment("web", 2).On(a, b).MaxUnavailable("1").Create()
			e.AddBudget("web-too", policyv1.PodDisruptionBudgetSpec{Selector: web.Selector(), MinAvailable: harness.Amount("1")})
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			e := harness.New(t)
			a := e.OldNode("a")
			test.create(e, a, e.Node("b"))
			finding := wantFinding(t, planned(e.Shell, 3, a, "--force"), test.severity, test.reason, test.says)
			if test.reason == "BudgetUnhealthy" && !e.AtLeast(27) {
				// Older servers have no unhealthyPodEvictionPolicy.
				e.DeleteBudget("web")
			} else {
				typeFix(e, finding)
			}
			e.Ops("drain", a, "--force", "--fail-on=stall").WantExit(0)
		})
	}
}

func TestBudgetsThatHoldNothingBack(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	e.Create(e.Deployment("web", 3).On(a, b).MaxUnavailable("1%"), e.Job("job", 2).On(a, b).MinAvailable("1"))
	e.AddBudget("no-selector", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: harness.Amount("0")})

	harness.Equal(t, "findings", len(planned(e.Shell, 0, a).Findings), 0)
	e.Ops("drain", a).WantExit(0)
}
