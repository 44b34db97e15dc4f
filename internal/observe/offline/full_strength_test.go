package offline_test

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const autoscaler = `---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, namespace: shop}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 9}
`

const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never}}}}`

const webhook = `---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
- name: policy.example.test
  clientConfig: {service: {namespace: shop, name: web}}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
`

func hook(manifest, events string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {helm.sh/hook: '"+events+"'}, ", 1)
}

func asKind(manifest, kind string) string {
	return strings.Replace(manifest, "kind: Deployment", "kind: "+kind, 1)
}

func TestWorkloadsAreJudgedAtFullStrength(t *testing.T) {
	web, scaledByOthers := deployment("web", 3), strings.Replace(deployment("web", 1), "  replicas: 1\n", "", 1)
	for name, test := range map[string]struct {
		input string
		want  []report.Reason
	}{
		"healthy":                {web + budget("web", "app: web", "maxUnavailable: 1"), nil},
		"never allows":           {web + budget("web", "app: web", "minAvailable: 3"), []report.Reason{report.BudgetNeverAllows}},
		"rounds up to all":       {web + budget("web", "app: web", "minAvailable: 67%"), []report.Reason{report.BudgetNeverAllows}},
		"overlap":                {web + budget("web", "app: web", "minAvailable: 1") + budget("front", "tier: front", "minAvailable: 1"), []report.Reason{report.OverlappingBudgets}},
		"one budget, two apps":   {web + deployment("api", 2) + budget("front", "tier: front", "minAvailable: 4"), nil},
		"one replica":            {deployment("web", 1), []report.Reason{report.Downtime}},
		"no replicas":            {deployment("web", 0) + budget("web", "app: web", "maxUnavailable: 0"), nil},
		"default replicas":       {scaledByOthers, []report.Reason{report.Downtime}},
		"autoscaled":             {scaledByOthers + autoscaler + budget("web", "app: web", "minAvailable: 2"), nil},
		"StatefulSet":            {asKind(web, "StatefulSet") + budget("web", "app: web", "maxUnavailable: 0"), []report.Reason{report.BudgetNeverAllows}},
		"namesakes":              {web + asKind(web, "StatefulSet") + asKind(web, "ReplicaSet") + budget("web", "app: web", "minAvailable: 8"), nil},
		"DaemonSet":              {web + asKind(deployment("agent", 1), "DaemonSet"), nil},
		"Job without retries":    {job, []report.Reason{report.WorkLost}},
		"Job with retries":       {strings.Replace(job, "backoffLimit: 0, ", "", 1), nil},
		"webhook's only backend": {deployment("web", 1) + webhook, []report.Reason{report.LastWebhookBackend, report.Downtime}},
		"webhook with backends":  {web + webhook, nil},
		"bare pod":               {"{apiVersion: v1, kind: Pod, metadata: {name: debug}}", []report.Reason{report.Unmanaged}},
		"Helm's test":            {web + "---\n{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: test}}}", nil},
		"Helm 2's test":          {web + "---\n" + hook(job, "test-success, test-failure"), nil},
		"not only a test":        {hook(job, "test,pre-upgrade"), []report.Reason{report.WorkLost}},
		"scaled down":            {deployment("web", 10) + autoscaler + budget("web", "app: web", "minAvailable: 9"), []report.Reason{report.BudgetNeverAllows}},
		"later one wins":         {deployment("web", 1) + web, nil},
	} {
		t.Run(name, func(t *testing.T) {
			result := mustJudge(t, test.input)
			wantReasons(t, result, test.want...)
			for _, finding := range result.Findings {
				if len(finding.Nodes)+len(finding.Pods)+len(result.Nodes) > 0 {
					t.Errorf("placeholders show: %v, %v and %v", finding.Nodes, finding.Pods, result.Nodes)
				}
			}
		})
	}
}

func TestASurgeGetsPastAClosedBudget(t *testing.T) {
	result, err := judge(t, deployment("web", 1)+budget("web", "app: web", "minAvailable: 1"), plan.Options{ZeroDowntime: true, Wait: plan.Waits{Ready: true}})
	if wantReasons(t, result); err != nil {
		t.Error(err)
	}
}

func TestWhatWasAssumedIsReported(t *testing.T) {
	elsewhere := strings.Replace(budget("web", "app: web", "minAvailable: 3"), ", namespace: shop", "", 1)
	input := mustJudge(t, deployment("web", 2)+deployment("web", 3)+elsewhere).Input
	if len(input.UnusedBudgets) != 1 || len(input.Replaced) != 1 || input.WithoutNamespace != 1 || input.Workloads != 1 {
		t.Errorf("got %+v", input)
	}
	if input := mustJudge(t, deployment("web", 3)+deployment("web", 3)).Input; len(input.Replaced) > 0 || !strings.Contains(strings.Join(input.Missing, " "), "poddisruptionbudgets") {
		t.Errorf("got %+v", input)
	}
}

func TestOnlyADumpHasFixesToRunAndIsExpectedToHaveWebhooks(t *testing.T) {
	manifests := deployment("web", 2) + budget("web", "app: web", "minAvailable: 2")
	dump := strings.ReplaceAll(manifests, "namespace: shop", "namespace: shop, uid: seen")
	for input, dumped := range map[string]bool{manifests: false, dump: true} {
		result := mustJudge(t, input)
		wantReasons(t, result, report.BudgetNeverAllows)
		fixes := result.Findings[0].Fixes
		if last := fixes[len(fixes)-1]; (last.Command != nil) != dumped || strings.Contains(last.Description, "maxUnavailable: 1") == dumped {
			t.Errorf("dump %t: got the fix %+v", dumped, last)
		}
		if missing := result.Input.Missing; (len(missing) > 0) != dumped {
			t.Errorf("dump %t: %v are said to be missing", dumped, missing)
		}
	}
}

func TestWebhooksOnEvictionsAreNamed(t *testing.T) {
	const namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {guarded: 'yes'}}}\n"
	for selector, want := range map[string]int{"guarded: 'yes', kubernetes.io/metadata.name: shop": 1, "guarded: 'no'": 0} {
		guard := strings.Replace(webhook, "[pods]", "[pods/eviction]", 1) + "  namespaceSelector: {matchLabels: {" + selector + "}}\n"
		if got := mustJudge(t, deployment("web", 3)+namespace+guard).Input.Webhooks; len(got["policy.example.test"]) != want {
			t.Errorf("%s: got %v", selector, got)
		}
	}
}
