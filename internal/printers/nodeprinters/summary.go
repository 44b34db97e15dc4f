package nodeprinters

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const tenth = time.Second / 10

// printCost sums up a roll, or a drain that waited for its workloads.
func printCost(w io.Writer, result report.Report, state *report.Tracker, took time.Duration) {
	verb := "Drained"
	if state.IsRoll {
		verb = "Rolled"
	}
	var done, total int
	var lost []string
	for _, node := range result.Nodes {
		if state.IsRoll && node.Order == 0 {
			continue // it had no turn in this run
		}
		total++
		if state.IsRoll && wentBeforeCommand(node) {
			lost = append(lost, node.Name)
		} else if node.Outcome == report.Drained || node.Outcome == report.Rolled || node.Outcome == report.Gone {
			done++
		}
	}
	printers.Line(w, "%s %d of %s in %s, with %s.",
		verb, done, report.CountOf(total, "node"), tenths(took), report.CountOf(state.Evictions, "eviction"))
	if len(lost) > 0 {
		printers.Line(w, "  %s: gone before COMMAND ran.", report.FirstFew(lost))
	}
	for _, row := range changeTable(result).Rows {
		printers.Line(w, "  %s: %s.", row[0], row[1])
	}
	printDowntime(w, result.Workloads)
}

// wentBeforeCommand reports whether the node was deleted before COMMAND ran. A node at Replace has run it,
// though perhaps in an earlier run.
func wentBeforeCommand(node report.NodeReport) bool {
	return node.Outcome == report.Gone && !slices.ContainsFunc(node.Phases, func(phase report.PhaseReport) bool {
		return phase.Name == marks.PhaseCommand || phase.Name == marks.PhaseReplace
	})
}

// changeTable has a row for each set of nodes that a roll has changed alike.
func changeTable(result report.Report) printers.Table {
	nodes := map[string][]string{}
	for _, node := range result.Nodes {
		if changes := describeChanges(node); changes != "" {
			nodes[changes] = append(nodes[changes], node.Name)
		}
	}
	table := printers.NewTable("NODES", "CHANGES")
	for _, changes := range slices.Sorted(maps.Keys(nodes)) {
		table.Add(report.FirstFew(nodes[changes]), changes)
	}
	return table
}

// describeChanges is empty if nothing shows.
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
			changes = append(changes, what+" "+from+" -> "+to)
		}
	}
	add("kernel", before.KernelVersion, after.KernelVersion)
	add("kubelet", before.KubeletVersion, after.KubeletVersion)
	add("OS", before.OSImage, after.OSImage)
	return strings.Join(changes, ", ")
}

func printDowntime(w io.Writer, workloads []report.WorkloadCost) {
	wentDown := false
	var unseen []string
	for _, workload := range workloads {
		if workload.SecondsDown > 0 || workload.StillDown {
			wentDown = true
			printers.Line(w, "  %s was down for %s%s.", workloadName(workload), tenths(workload.SecondsDown.Duration()),
				report.TextIf(workload.StillDown, ", and still has no ready pod"))
		}
		if workload.Incomplete {
			unseen = append(unseen, workloadName(workload))
		}
	}
	switch {
	case len(unseen) > 0:
		printers.Line(w, "  Not watched throughout, so downtime may have been missed: %s.", report.FirstFew(unseen))
	case workloads == nil:
		printers.Line(w, "  Downtime is measured only under --wait-for-ready.")
	case !wentDown && len(workloads) > 0:
		// Nothing else was watched, and these only while their nodes were drained.
		printers.Line(w, "  Stayed up while being moved: %s.", report.CountOf(len(workloads), "workload"))
	}
}

// cordonedNodes lists the nodes that a command leaves cordoned.
func cordonedNodes(result report.Report) []string {
	var names []string
	for _, node := range result.Nodes {
		if node.Cordoned {
			names = append(names, cmp.Or(node.ReplacedBy, node.Name))
		}
	}
	return names
}

func printLeftCordoned(w io.Writer, nodes []string) {
	if len(nodes) > 0 {
		printers.Line(w, "Left cordoned: %s", strings.Join(nodes, ", "))
	}
}

func workloadName(workload report.WorkloadCost) string {
	return fmt.Sprintf("%s %s/%s", workload.Kind, workload.Namespace, workload.Name)
}

// tenths rounds to a tenth of a second, or from a minute up to a second, and never to nothing.
func tenths(duration time.Duration) time.Duration {
	if duration >= time.Minute {
		return duration.Round(time.Second)
	}
	return max(duration.Round(tenth), tenth)
}
