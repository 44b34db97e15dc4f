package nodeprinters

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func TestLogSaysWhatIsAwaitedAfterSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stderr := &strings.Builder{}
		console := printers.NewConsole(io.Discard, stderr)
		monitor := StartMonitor(console)
		monitor.Listen(report.Event{Kind: report.PhaseStarted, Time: time.Now(), Node: "a", Phase: marks.PhaseCommand})
		time.Sleep(20 * time.Second)
		printers.Line(console.Stderr(), "[a] patching")
		time.Sleep(65 * time.Second)
		monitor.Finish(report.Report{})
		printers.Line(console.Stderr(), "error: interrupted")
		must(t, console.Flush())
		const want = `2000-01-01T00:00:20Z [a] patching
2000-01-01T00:00:50Z node a is still waiting for COMMAND to exit (phase Command, 50s in all)
2000-01-01T00:01:20Z node a is still waiting for COMMAND to exit (phase Command, 1m20s in all)
error: interrupted
`
		if got := stderr.String(); got != want {
			t.Errorf("got\n%s", got)
		}
	})
}

func TestFooterOfARoll(t *testing.T) {
	start := time.Now()
	at := func(minute int) time.Time { return start.Add(time.Duration(minute) * time.Minute) }
	pods := []cluster.Ref{cluster.KindPod.Named("shop", "web-1"), cluster.KindPod.Named("shop", "web-2")}
	state := &Monitor{Tracker: report.NewTracker()}
	for _, step := range []struct {
		event report.Event
		want  string
	}{
		{report.Event{Kind: report.RollPlanned, Time: at(0), Nodes: make([]report.NodeReport, 4)}, ""},
		{report.Event{Kind: report.PhaseStarted, Time: at(0), Node: "a", Phase: "Novel"}, "] 0/4 nodes in 0s\n  a  Novel    0s  waiting for phase Novel to end"},
		{report.Event{Kind: report.NodeFinished, Time: at(10), Node: "a"}, "[#####               ] 1/4 nodes in 10m0s, about 30m left"},
		{report.Event{Kind: report.PodEvicting, Time: at(10), Node: "b", Pods: pods[:1]}, "  b  Drain    0s  waiting for pod shop/web-1 to be gone"},
		{
			report.Event{Kind: report.Progressed, Time: at(15), Node: "b", Total: 2, Pods: pods, Wait: report.WaitFinalizer.For().WithDetails("x")},
			"about 25m left\n  b  Drain  5m0s  0/2 pods, waiting for the removal of finalizer x, for pod shop/web-1 and 1 more",
		},
		{report.Event{Kind: report.Progressed, Time: at(15), Node: "b", Done: 1, Total: 2}, "1/2 pods, waiting for pod shop/web-1 to be gone"},
		{report.Event{Kind: report.PhaseStarted, Time: at(16), Node: "b", Phase: marks.PhaseCommand}, "  b  Command  6m0s  waiting for COMMAND to exit"},
	} {
		state.Listen(step.event)
		if got := strings.Join(state.footer(step.event.Time, 120), "\n"); !strings.HasSuffix(got, step.want) || step.want == "" && got != "" {
			t.Errorf("after %s:\n%s\nwant it to end with\n%s", step.event.Kind, got, step.want)
		}
	}
	if got := state.footer(at(16), 40)[1:]; strings.Join(got, "\n") != "  b  Command  6m0s\n    waiting for COMMAND to exit" {
		t.Errorf("in a narrow terminal: %q", got)
	}
}

func TestCostOfARoll(t *testing.T) {
	numbered := report.RollDetails{Order: 1}
	nodes := []report.NodeReport{{Outcome: report.Skipped}, {Outcome: report.Rolled, RollDetails: numbered}, {Outcome: report.Failed, RollDetails: numbered}}
	db := func(cost report.WorkloadCost) []report.WorkloadCost {
		cost.Kind, cost.Namespace, cost.Name = cluster.KindStatefulSet, "shop", "db"
		return []report.WorkloadCost{cost}
	}
	for want, workloads := range map[string][]report.WorkloadCost{
		"Downtime is measured only under --wait-for-ready.":                              nil,
		"Stayed up while being moved: 1 workload.":                                       db(report.WorkloadCost{}),
		"StatefulSet shop/db was down for 4.3s.":                                         db(report.WorkloadCost{SecondsDown: 4.26}),
		"StatefulSet shop/db was down for 1m15s, and still has no ready pod.":            db(report.WorkloadCost{SecondsDown: 75.2, StillDown: true}),
		"Not watched throughout, so downtime may have been missed: StatefulSet shop/db.": db(report.WorkloadCost{Incomplete: true}),
	} {
		var got strings.Builder
		printCost(&got, report.Report{Nodes: nodes, Workloads: workloads}, &report.Tracker{IsRoll: true, Evictions: 3}, time.Hour)
		if got.String() != "Rolled 1 of 2 nodes in 1h0m0s, with 3 evictions.\n  "+want+"\n" {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}

func TestFooterKeepsANodeAtTheGateUntilTheRollStops(t *testing.T) {
	state := &Monitor{Tracker: report.NewTracker()}
	now := time.Now()
	footerAfter := func(events ...report.Event) string {
		for _, event := range events {
			event.Time = now
			state.Listen(event)
		}
		return strings.Join(state.footer(now, 200), "\n")
	}
	got := footerAfter(report.Event{Kind: report.RollPlanned, Nodes: make([]report.NodeReport, 3)},
		report.Event{Kind: report.PhaseStarted, Node: "a", Phase: marks.PhaseGate}, report.Event{Kind: report.RollProgressed})
	if !strings.Contains(got, "waiting for --gate") {
		t.Errorf("at the gate: %s", got)
	}
	if got := footerAfter(report.Event{Kind: report.RollStopping}); !strings.HasSuffix(got, ", stopping") {
		t.Errorf("after the stop: %s", got)
	}
}

func TestASecondSignalNamesTheCordonedNodes(t *testing.T) {
	var stderr strings.Builder
	console := printers.NewConsole(io.Discard, &stderr)
	monitor := StartMonitor(console)
	defer monitor.Finish(report.Report{})
	for _, event := range []report.Event{{Kind: report.NodeCordoned, Node: "a"}, {Kind: report.NodeCordoned, Node: "b"}, {Kind: report.NodeUncordoned, Node: "a"}} {
		monitor.Listen(event)
	}
	if console.Abort(context.Canceled); !strings.HasSuffix(stderr.String(), "Left cordoned: b\n") {
		t.Errorf("got %q", &stderr)
	}
}

func TestANodeThatWentBeforeCommandWasNotRolled(t *testing.T) {
	node := func(name string, outcome report.Outcome, order int, phases ...marks.Phase) report.NodeReport {
		result := report.NodeReport{Name: name, Outcome: outcome, RollDetails: report.RollDetails{Order: order}}
		for _, phase := range phases {
			result.Phases = append(result.Phases, report.PhaseReport{Name: phase})
		}
		return result
	}
	result := report.Report{Workloads: []report.WorkloadCost{}, Nodes: []report.NodeReport{
		node("earlier", report.Skipped, 0),
		node("resumed", report.Gone, 1, marks.PhaseReplace),
		node("deleted", report.Gone, 2, marks.PhaseDrain, marks.PhaseCommand),
		node("draining", report.Gone, 3, marks.PhaseDrain, marks.PhaseWorkloads),
		node("waiting", report.Gone, 4),
	}}
	var got strings.Builder
	printCost(&got, result, &report.Tracker{IsRoll: true}, time.Second)
	if got.String() != "Rolled 2 of 4 nodes in 1s, with 0 evictions.\n  draining, waiting: gone before COMMAND ran.\n" {
		t.Errorf("got %q", &got)
	}
}
