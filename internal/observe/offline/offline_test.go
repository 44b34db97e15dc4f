package offline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/observe/offline"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func deployment(name string, replicas int) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: shop}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s, tier: front}}
    spec: {containers: [{name: main, image: example.invalid/app}]}
`, name, replicas)
}

func budget(name, labels, rule string) string {
	return fmt.Sprintf(`---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %s, namespace: shop}
spec: {selector: {matchLabels: {%s}}, %s}
`, name, labels, rule)
}

func judge(t *testing.T, text string, options plan.Options, paths ...string) (report.Report, error) {
	t.Helper()
	if paths == nil {
		paths = []string{offline.Stdin}
	}
	input, err := offline.Load(t.Context(), paths, strings.NewReader(text))
	if err != nil {
		return report.Report{}, err
	}
	options.FailOn = report.Stall
	return input.Report(options, func(source, fullStrength observe.Source) report.Report {
		return drain.Planner{Source: source, FullStrength: fullStrength, Options: options}.Plan(t.Context(), drain.PlanRequest{})
	})
}

func mustJudge(t *testing.T, text string, paths ...string) report.Report {
	t.Helper()
	result, err := judge(t, text, plan.Options{}, paths...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantReasons(t *testing.T, result report.Report, want ...report.Reason) {
	t.Helper()
	var got []report.Reason
	for _, finding := range result.Findings {
		got = append(got, finding.Reason)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the findings %v (%s), want %v", got, result.Message, want)
	}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}
