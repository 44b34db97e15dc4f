package plan

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestReadRights(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.ClaimTiedTo("data", "kubernetes.io/os", "linux")
	e.Deployment("web", 2).On(a, b).Claim("data").MaxUnavailable("1").Create()
	readingAllBut := func(withheld string) harness.Shell {
		var rules []rbacv1.PolicyRule
		// Another test's pod may select namespaces by label.
		resources := []string{"nodes", "pods", "namespaces", "replicasets.apps", "deployments.apps", "poddisruptionbudgets.policy", "persistentvolumeclaims", "persistentvolumes"}
		for _, resource := range slices.DeleteFunc(resources, func(resource string) bool { return resource == withheld }) {
			rules = append(rules, harness.Rule("get,list", resource))
		}
		return e.WithRights(rules...)
	}

	reader := readingAllBut("")
	harness.Equal(t, "findings", len(planned(reader, 0, a, "--fail-on=risk").Findings), 0)
	harness.Equal(t, "writes", len(reader.Requests().Changes()), 0)

	for withheld, says := range map[string]string{
		"poddisruptionbudgets.policy": "Could not read poddisruptionbudgets (forbidden)",
		"replicasets.apps":            "Could not read replicasets (forbidden)",
		"persistentvolumes":           "of its claim " + e.Namespace + "/data could not be read",
	} {
		shell := readingAllBut(withheld)
		wantFinding(t, planned(shell, 1, a), "Risk", "NotChecked", says)
		harness.Equal(t, "accepted", planned(shell, 0, a, "--accept=NotChecked").Finding("NotChecked").Accepted, true)
	}

	wantFinding(t, planned(readingAllBut("nodes").Grant("", harness.Rule("get", "nodes")), 1, a), "Risk", "NotChecked", "room for the replacements")
	wantFinding(t, planned(readingAllBut("persistentvolumeclaims"), 3, a, "--wait-for-volumes", "--accept=NotChecked"), "Blocker", "Forbidden", "persistentvolumeclaims")
	readingAllBut("pods").Ops("plan", a).WantExit(1).WantStderr("cannot list pods")
}
