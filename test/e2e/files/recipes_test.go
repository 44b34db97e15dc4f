package files

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/workflow"
)

func TestThePullRequestCheck(t *testing.T) {
	e := harness.New(t)
	runner := workflow.New(e, "pull-request-check.md")
	runner.Install("gh", `cat "$5" >comment`)
	e.WriteFile("overlays/production/kustomization.yaml", "resources: [shop.yaml]\n")
	stalls := e.ReadFile("shop.yaml")
	for manifest, want := range map[string]struct {
		code    int
		comment string
	}{
		stalls: {3, "| Stall | BudgetNeverAllows |"},
		strings.Replace(stalls, "minAvailable: 2", "maxUnavailable: 1", 1): {0, "No findings."},
	} {
		e.WriteFile("overlays/production/shop.yaml", manifest)
		harness.Equal(t, "the workflow's exit code", runner.GitHub("drain-check"), want.code)
		harness.Equal(t, "the comment has "+want.comment, strings.Contains(e.ReadFile("comment"), want.comment), true)
		harness.Equal(t, "the summary", runner.Summary(), e.ReadFile("comment"))
		harness.Equal(t, "the exit code in GitLab", runner.GitLab("drain-check"), want.code)
	}
	harness.Equal(t, "requests for pods", len(e.Requests().To("list", "pods")), 0)
}

func TestTheNightlyAudit(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{})
	a, b := e.Node("a"), e.Node("b")
	runner := workflow.New(e, "nightly-audit.md")
	runner.Secrets = map[string]string{"NODE_AUDIT_KUBECONFIG": "node-audit.kubeconfig"}
	want := func(code int, texts ...string) {
		t.Helper()
		harness.Equal(t, "the exit code", runner.GitHub("node-audit"), code)
		for _, text := range texts {
			harness.Equal(t, "the summary has "+text, strings.Contains(runner.Summary(), text), true)
		}
	}
	want(0, "No node is cordoned", "No findings.")

	const forgotten = `{"version":1,"drain":{"ownCordon":true,"since":"2020-01-01T00:00:00Z","by":"ci","reason":"bad disk"}}`
	e.Kubectl("patch", "node", b, "--field-manager", "kubectl-ops", "-p",
		fmt.Sprintf(`{"metadata":{"annotations":{"kubectl-ops/drain":%q}},"spec":{"unschedulable":true}}`, forgotten)).WantExit(0)
	e.Deployment("frozen", 1).On(a).MinAvailable("1").Create()
	want(3, "ci (bad disk) since", "BudgetNeverAllows")
}
