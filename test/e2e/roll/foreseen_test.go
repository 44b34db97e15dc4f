package roll_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestForeseenStallRefusesTheRoll(t *testing.T) {
	t.Parallel()
	for reason, workload := range map[string]func(p pool) *harness.Workload{
		"BudgetNeverAllows": func(p pool) *harness.Workload { return p.StatefulSet("db", 1).MinAvailable("1") },
		"BudgetNeedsRoom": func(p pool) *harness.Workload {
			return p.StatefulSet("db", 2).Requests(corev1.ResourceCPU, "16").MaxUnavailable("1")
		},
	} {
		t.Run(reason, func(t *testing.T) {
			p := newPool(t)
			p.Node("a", harness.Capacity(corev1.ResourceCPU, "1"))
			workload(p).On(p.Node("b")).Create()
			p.Ops(p.shortest(noting(""), noReboot)...).WantExit(3).WantStderr(reason)
			p.wantUnchanged()
		})
	}
}

func TestLeftoverCordonDoesNotTurnTheFirstCheckOff(t *testing.T) {
	p := newPool(t)
	a, _, c := p.Node("a"), p.Node("b"), p.Node("c")
	p.StatefulSet("db", 1).On(c).MinAvailable("1").Create()
	p.Start(p.naming([]string{a}, noting(held), noReboot)...).WaitFor("held").Interrupt().WantExit(130)

	p.Ops(p.shortest(noting(""), noReboot, "--fail-on=stall")...).WantExit(3).WantStderr("BudgetNeverAllows")
	p.wantCommands(a)
	p.wantCordoned(a)
}

func (p pool) withLocalVolume(node string) {
	p.T.Helper()
	p.ClaimTiedTo("data", corev1.LabelHostname, node)
	p.StatefulSet("db", 1).On(node).Claim("data").Create()
}

func TestReplacementThatLosesAVolumeNeedsConsent(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.withLocalVolume(b)
	cloud := standin.Cloud{}.Start(p.Env)

	refused := p.Ops(p.shortest(cloud.Args(), "--expect-replacement", "-o", "json")...).WantExit(3)
	harness.Equal(t, "the severity", refused.Report().Finding("PinnedToNode").Severity, "Blocker")
	p.Ops(p.shortest(cloud.Args(), "--expect-replacement", "--fail-on=blocker")...).WantExit(3)
	p.wantRuns(cloud)

	p.Ops(p.shortest(cloud.Args(), "--expect-replacement", "--accept=PinnedToNode")...).WantExit(0)
	p.wantRuns(cloud, a, b)
}

func TestUnannouncedReplacementStopsBeforeALocalVolume(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.withLocalVolume(b)
	cloud := standin.Cloud{}.Start(p.Env)
	p.Start(p.shortest(cloud.Args())...).WaitFor(b, "refused", "PinnedToNode").Kill()
	p.wantRuns(cloud, a)
	p.wantCordoned()
}

// The node may yet register again, and then no volume is at stake.
func TestResumeAwaitsADeletedNodeBeforeItJudgesALocalVolume(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.withLocalVolume(b)
	roll := p.shortest(noting(`kubectl delete node "$NODE_NAME"`))
	p.Start(roll...).WaitFor("waiting for a new node").Interrupt().WantExit(130)

	resumed := p.Start(roll...).WaitFor("waiting for a new node")
	p.Node("a-new")
	resumed.WaitFor(b, "refused", "PinnedToNode").Kill()
	p.wantCommands(a)
}

func TestResumeIsNotRefusedForTheRoomThatItsOwnNodeTakes(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	standin.KubeVirt{Name: "vm", Node: b, NoBudget: true}.Start(p.Env)
	roll := p.shortest(noting(held), noReboot)
	p.Start(roll...).WaitFor("held").Interrupt().WantExit(130)
	p.release()

	p.Ops(roll...).WantExit(0)
	p.wantCommands(a, a, b)
}
