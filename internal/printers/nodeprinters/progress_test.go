package nodeprinters

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func TestTheSchedulersCountsAloneMakeNoNewLine(t *testing.T) {
	var out strings.Builder
	progress := Progress{Messages: &out}
	const cpu = "0/4 nodes are available: 1 node(s) were unschedulable, 3 Insufficient cpu."
	for _, step := range []struct {
		pod, details string
		since        int64
		printed      bool
	}{
		{"web-1", cpu, 1, true},
		{"web-1", "0/12 nodes are available: 1 Insufficient cpu, 11 node(s) were unschedulable.", 1, false},
		{"web-2", cpu, 1, true},
		{"web-1", cpu, 1, false},
		{"web-1", strings.Replace(cpu, "cpu", "memory", 1), 1, true},
		{"web-1", cpu, 1, true},
		{"web-1", cpu, 2, true},
		{"web-1", "container web was restarted after exit code 1", 2, true},
		{"web-1", "container web was restarted after exit code 2", 2, true},
	} {
		out.Reset()
		wait := report.WaitWorkloadReady.For(cluster.KindDeployment.Named("shop", "web"),
			cluster.KindPod.Named("shop", step.pod)).WithDetails(step.details)
		wait.Since = time.Unix(step.since, 0)
		progress.Listen(report.Event{Kind: report.Waiting, Node: "a", Wait: wait})
		if strings.Contains(out.String(), step.details) != step.printed {
			t.Errorf("%+v: got %q", step, &out)
		}
	}
}

func TestTheCommandAfterARefusedDryRunIsCalledOne(t *testing.T) {
	failing := report.Findings{report.NewFinding(report.Unmanaged, "no owner", report.Do("lose it").Pass("--force"))}
	for flag, want := range map[string]string{
		"--dry-run":      "To repeat the dry run with these fixes, at the costs above, run:",
		"--dry-run=none": "To go ahead, at the costs above, run:",
	} {
		got := RefusalEnding("refused", failing, []string{"kubectl", "ops", "roll", flag, "--", "true"}, flag == "--dry-run")
		if want += "\n  kubectl ops roll " + flag + " --force -- true"; strings.Join(got[1:], "\n") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
