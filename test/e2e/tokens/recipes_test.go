package tokens_test

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/workflow"
)

func recipesOfThePipelineGuideWork(e *env) {
	e.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}})
	r, t := workflow.New(e.Env, "pipeline-credentials.md"), e.T
	r.Secrets = map[string]string{"KUBECONFIG": "pipeline.kubeconfig", "AUDIT_KUBECONFIG": "audit.kubeconfig"}
	r.Install("helm", `kubectl create configmap "release-$$" && ! kubectl get pods -n ci`)
	r.Install("smoke-test.sh", `set -x; kubectl --token "$KUBE_TOKEN" get pods -n shop`)

	harness.Equal(t, "deploy", r.GitHub("deploy"), 0)
	harness.Equal(t, "deploy in GitLab", r.GitLab("deploy", "KUBECONFIG=pipeline.kubeconfig"), 0)
	harness.Equal(t, "releases", len(e.Kubectl("get", "configmaps", "-n", "shop").Lines("release-")), 2)
	harness.Equal(t, "smoke-test", r.GitHub("smoke-test"), 0)
	harness.Equal(t, "tokens left in shop", len(e.list("-n", "shop", "--type=bound")), 0)

	first := e.ReadFile("pipeline.kubeconfig")
	r.Install("gh", "exit 1")
	harness.Equal(t, "rotate, with most of a day to go", r.GitHub("rotate"), 0)
	for _, current := range e.list("-n", "ci") {
		e.Kubectl("annotate", "secret", current.Name, "-n", "ci", "--overwrite", "kubectl-ops/token="+strings.Replace(
			e.Kubectl("get", "secret", current.Name, "-n", "ci", "-o=jsonpath={.metadata.annotations.kubectl-ops/token}").Stdout,
			current.Expires.Format(time.RFC3339), current.Created.Add(3*time.Hour).Format(time.RFC3339), 1)).WantExit(0)
	}
	harness.Equal(t, "rotate, in the last hours, when gh fails", r.GitHub("rotate"), 1)
	r.Install("gh", "cat >pipeline.kubeconfig")
	harness.Equal(t, "rotate, at the next run", r.GitHub("rotate"), 0)
	harness.Equal(t, "the secret is unchanged", e.ReadFile("pipeline.kubeconfig") == first, false)
	e.pasting(first).tokens("inspect", "--exit-code").WantExit(3)
	harness.Equal(t, "deploy with the new token", r.GitHub("deploy"), 0)

	// Before 1.24 every account has a token that never expires.
	harness.Equal(t, "the audit passes", r.GitHub("audit") == 0, e.AtLeast(24))
	forever := e.create("token-audit", "-n", "audit", "--type=legacy")
	harness.Equal(t, "audit, and its summary", fmt.Sprint(r.GitHub("audit"), strings.Contains(r.Summary(), forever.Name)), "3 true")
}
