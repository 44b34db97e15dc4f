package nodeprinters

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// RollProgress prints a roll's own events among those of its drains.
type RollProgress struct{ *DrainProgress }

// Listen is a report.Listener.
func (p RollProgress) Listen(event report.Event) {
	switch {
	case event.Kind == report.RollPlanned:
		p.printOrder(event.Nodes, event.Total, event.Moves)
	case event.Kind == report.RollResumed:
		printers.Line(p.Messages, "resuming the unfinished run %s; to start afresh, pass a new --run-id", event.Text)
	case event.Kind == report.RollProgressed:
		p.printCounts(event.Counts)
	case event.Kind == report.PhaseStarted:
		p.printPhase(event.Node, event.Phase)
	case event.Kind == report.NodeFinished:
		p.printResult(event.Report, event.Counts.Stopping)
	case event.Kind == report.RollStopping:
		printers.Line(p.Messages, "stopping %s: the nodes in progress will be finished, and no other will be started",
			event.Text)
	case event.Kind == report.Waiting && event.Node == "":
		printers.Line(p.Messages, "waiting for %s", waitText(event.Wait))
	default:
		p.DrainProgress.Listen(event)
	}
}

// DescribeWait words what follows "waiting for".
func DescribeWait(wait *report.Wait) string { return waitText(wait) }

// printOrder prints the whole order in a dry run, and otherwise a summary.
func (p RollProgress) printOrder(nodes []report.NodeReport, limit int, moves report.Moves) {
	printers.Line(p.Messages, "%d to roll, at most %d out at a time", len(nodes), limit)
	if !p.DryRun.Active() {
		return
	}
	for _, node := range nodes {
		place := fmt.Sprintf("%d of %d", node.Order, len(nodes))
		if node.Zone != "" {
			place += ", in zone " + node.Zone
		}
		printers.Line(p.Results, "node/%s would be rolled: %s%s", node.Name, place, dryRunSuffix(p.DryRun))
	}
	var groups [][]string
	for _, node := range nodes {
		if node.Group > len(groups) {
			groups = append(groups, nil)
		}
		groups[node.Group-1] = append(groups[node.Group-1], node.Name)
	}
	for i, group := range groups {
		printers.Line(p.Messages, "group %d: %s", i+1, strings.Join(group, ", "))
	}
	printers.Line(p.Messages, "expected moves: about %s for %s",
		countOf(moves.Evictions, "eviction"), countOf(moves.Pods, "pod"))
}

// PrintCluster says where a roll acts.
func PrintCluster(w io.Writer, cluster report.Cluster) {
	printers.Line(w, "cluster: %s%s", cluster.Server, textIf(cluster.Context != "", " (context "+cluster.Context+")"))
}

// PrintStopRequested is the result of roll stop.
func PrintStopRequested(w io.Writer, holder string) {
	printers.Line(w, "the roll of %s will finish its nodes in progress, and start no more", holder)
}

func (p RollProgress) printCounts(counts report.NodeCounts) {
	printers.Line(p.Messages, "nodes: %d done%s, %d in progress%s, %d left",
		counts.Done, textIf(counts.Failed > 0, fmt.Sprintf(", %d stopped", counts.Failed)),
		len(counts.InProgress), textIf(len(counts.InProgress) > 0, " ("+listOf(counts.InProgress, false)+")"), counts.Left)
}

// printPhase announces the phases that would otherwise begin in silence.
func (p RollProgress) printPhase(node string, phase marks.Phase) {
	switch phase {
	case marks.PhaseCommand:
		printers.Line(p.Messages, "running COMMAND for node %s", node)
	case marks.PhaseVerify:
		printers.Line(p.Messages, "verifying node %s", node)
	default:
	}
}

// printResult prints a node's result.
func (p RollProgress) printResult(node report.NodeReport, stopping bool) {
	switch {
	case node.AlreadyRolled:
		p.result("node/%s already rolled", node.Name)
	case node.Outcome == report.Skipped:
		printers.Line(p.Messages, "node %s is not rolled: %s", node.Name, node.Message)
	case node.Outcome == report.Rolled:
		p.result("node/%s rolled", node.Name)
		if node.Message != "" {
			printers.Line(p.Messages, "node %s: %s", node.Name, node.Message)
		}
	case node.Outcome == report.Gone && node.ReplacedBy != "":
		printers.Line(p.Messages, "node %s was replaced by %s", node.Name, node.ReplacedBy)
	case node.Outcome.Unsuccessful() && len(node.Phases) == 0:
		printers.Line(p.Messages, "node %s: %s", node.Name, node.Message)
	case node.Outcome.Unsuccessful():
		phase := node.Phases[len(node.Phases)-1].Name
		if stopping {
			printers.Line(p.Messages, "node %s stopped in phase %s; no other node will be started", node.Name, phase)
		} else {
			printers.Line(p.Messages, "node %s stopped in phase %s: %s; --max-failures lets the roll go on",
				node.Name, phase, node.Message)
		}
		if phase == marks.PhaseWorkloads {
			for _, subject := range withWaitText(node).WaitingFor {
				printers.Line(p.Messages, "  waiting for %s", subject)
			}
		}
	}
}

// Output puts the node's name before each line of a program's output.
func (p RollProgress) Output(node string, retried bool) io.WriteCloser {
	return printers.LabelLines(p.Messages, node, retried)
}

// describeChanges says what a roll has changed on a node, and is empty if nothing shows.
func describeChanges(node report.NodeReport) string {
	before, after := node.Before, node.After
	if before == nil || after == nil {
		return ""
	}
	var changes []string
	if node.ReplacedBy != "" {
		changes = append(changes, "replaced")
	} else if before.BootID != after.BootID {
		changes = append(changes, "rebooted")
	}
	add := func(what, from, to string) {
		if from != to && from != "" {
			changes = append(changes, fmt.Sprintf("%s %s -> %s", what, from, to))
		}
	}
	add("kernel", before.KernelVersion, after.KernelVersion)
	add("kubelet", before.KubeletVersion, after.KubeletVersion)
	add("OS", before.OSImage, after.OSImage)
	return strings.Join(changes, ", ")
}

// changeTable has a row for each set of nodes that changed alike.
func changeTable(result report.Report) printers.Table {
	nodes := map[string][]string{}
	for _, node := range result.Nodes {
		if changes := describeChanges(node); changes != "" {
			nodes[changes] = append(nodes[changes], node.Name)
		}
	}
	table := printers.Table{Headers: []string{"NODES", "CHANGES"}}
	for _, changes := range slices.Sorted(maps.Keys(nodes)) {
		table.Rows = append(table.Rows, []string{listOf(nodes[changes], false), changes})
	}
	return table
}

// phaseTable lists a roll's nodes in its order.
func phaseTable(result report.Report) printers.Table {
	table := printers.Table{Headers: []string{"ORDER", "NODE", "ZONE", "OUTCOME"}}
	// These have a column only if a node has been through them.
	optional := sets.New(marks.PhaseGate, marks.PhaseReplace, marks.PhaseSoak)
	for _, node := range result.Nodes {
		for _, phase := range node.Phases {
			optional.Delete(phase.Name)
		}
	}
	phases := slices.DeleteFunc(marks.Phases(), optional.Has)
	for _, phase := range phases {
		table.Headers = append(table.Headers, strings.ToUpper(string(phase)))
	}
	byOrder := func(a, b report.NodeReport) int { return a.Order - b.Order }
	for _, node := range slices.SortedStableFunc(slices.Values(result.Nodes), byOrder) {
		order := "-"
		if node.Order > 0 {
			order = strconv.Itoa(node.Order)
		}
		times := map[marks.Phase]string{}
		for _, phase := range node.Phases {
			times[phase.Name] = time.Duration(float64(phase.Seconds) * float64(time.Second)).Round(100 * time.Millisecond).String()
		}
		row := []string{order, node.Name, cmp.Or(node.Zone, "-"), string(node.Outcome)}
		for _, phase := range phases {
			row = append(row, cmp.Or(times[phase], "-"))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}
