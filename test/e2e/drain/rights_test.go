package drain_test

import (
	"maps"
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// asKubectlDrainer has the rights that kubectl drain needs and no others, less those named.
func asKubectlDrainer(e *harness.Env, without ...string) harness.Shell {
	e.T.Helper()
	rights := map[string]rbacv1.PolicyRule{
		"read nodes":      harness.Rule("get,list", "nodes"),
		"cordon":          harness.Rule("patch", "nodes"),
		"read pods":       harness.Rule("get,list", "pods"),
		"evict":           harness.Rule("create", "pods/eviction"),
		"read DaemonSets": harness.Rule("get", "daemonsets.apps"),
	}
	for _, name := range without {
		delete(rights, name)
	}
	return e.WithRights(slices.Collect(maps.Values(rights))...)
}

func TestKubectlsOwnRightsAreEnough(t *testing.T) {
	e, a, _ := twoNodes(t)
	agent := e.DaemonSet("agent")
	e.Create(agent, e.Deployment("web", 3).On(a).MaxUnavailable("1"), e.StatefulSet("db", 1).On(a), e.Job("job", 1).On(a))
	drainer := asKubectlDrainer(e)

	report := drainer.Ops("drain", a, "--ignore-daemonsets", "--reason=patching", "-o", "json").WantExit(0).Report()

	harness.Equal(t, "severity", report.Finding("NotChecked").Severity, "Risk")
	harness.Equal(t, "the class of a pod whose owner is unreadable", report.Pod("db-0").Class, "StatefulSet")
	harness.Equal(t, "reads of single pods", len(drainer.Requests().To("get", "pods")), 0)
	wantDrained(e, a, agent.Pods().On(a).Names()...)
}

func TestUnreadableBudgetIsStillNamed(t *testing.T) {
	e, a, _ := twoNodes(t)
	stuck(e, "solo", a)

	drain := asKubectlDrainer(e).Start("drain", a).WaitFor("waiting for", "budget solo")
	e.DeleteBudget("solo")

	drain.Wait().WantExit(0)
	wantDrained(e, a)
}

func TestMissingRightChangesNothing(t *testing.T) {
	t.Parallel()
	for right, code := range map[string]int{"cordon": 3, "evict": 3, "read pods": 1, "read nodes": 1} {
		t.Run(right, func(t *testing.T) {
			e, a, _ := twoNodes(t)
			web := e.Deployment("web", 1).On(a).Create()

			report := asKubectlDrainer(e, right).Ops("drain", a, "-o", "json").WantExit(code).Report()

			harness.Equal(t, "a Forbidden finding", report.Has("Forbidden"), code == 3)
			harness.Equal(t, "cordoned", e.Cordoned(a), false)
			harness.Equal(t, "ready pods", len(web.Pods().On(a).Ready()), 1)
		})
	}
}

func TestImpersonationIsHonoured(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Ops("drain", a, "--as=nobody").WantExit(1).WantStderr("forbidden", `"nobody"`)
	e.Ops("drain", a, "--as="+asKubectlDrainer(e).User.Name).WantExit(0)
}
