package nodeprinters

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// printCost sums up a roll, or a drain that waited for its workloads.
func printCost(w io.Writer, result report.Report, state *activity, took time.Duration) {
	verb := "Drained"
	if state.roll {
		verb = "Rolled"
	}
	done, total := 0, 0
	for _, node := range result.Nodes {
		if state.roll && node.Order == 0 {
			continue // an earlier run finished it
		}
		if total++; node.Outcome == report.Drained || node.Outcome == report.Rolled || node.Outcome == report.Gone {
			done++
		}
	}
	printers.Line(w, "%s %d of %s in %s, with %s.",
		verb, done, countOf(total, "node"), tenths(took), countOf(state.evictions, "eviction"))
	for _, row := range changeTable(result).Rows {
		printers.Line(w, "  %s: %s.", row[0], row[1])
	}
	printDowntime(w, result.Workloads)
}

func printDowntime(w io.Writer, workloads []report.WorkloadCost) {
	wentDown := false
	var unseen []string
	for _, workload := range workloads {
		name, down := workloadName(workload), downtime(workload)
		if workload.SecondsDown > 0 || workload.StillDown {
			wentDown = true
			printers.Line(w, "  %s was down for %s%s.", name, down, textIf(workload.StillDown, ", and still has no ready pod"))
		}
		if workload.Incomplete {
			unseen = append(unseen, name)
		}
	}
	switch {
	case len(unseen) > 0:
		printers.Line(w, "  Not watched throughout, so downtime may have been missed: %s.", listOf(unseen, false))
	case workloads == nil:
		printers.Line(w, "  Downtime is measured only under --wait-for-ready.")
	case !wentDown && len(workloads) > 0:
		// Nothing else was watched, and these only while their nodes were drained.
		printers.Line(w, "  Stayed up while being moved: %s.", countOf(len(workloads), "workload"))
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
		printers.Line(w, "Left cordoned: %s", listOf(nodes, true))
	}
}

func workloadName(workload report.WorkloadCost) string {
	return fmt.Sprintf("%s %s/%s", workload.Kind, workload.Namespace, workload.Name)
}

func downtime(workload report.WorkloadCost) time.Duration {
	return tenths(time.Duration(float64(workload.SecondsDown) * float64(time.Second)))
}

// tenths rounds to a tenth of a second, or from a minute up to a second, and never to nothing.
func tenths(duration time.Duration) time.Duration {
	if duration >= time.Minute {
		return duration.Round(time.Second)
	}
	return max(duration.Round(100*time.Millisecond), 100*time.Millisecond)
}
