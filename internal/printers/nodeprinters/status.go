package nodeprinters

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const nothingToList = "No node is cordoned, in an unfinished roll or has leftovers."

// StatusPrinter prints a status and, in a watch, the statuses that follow it.
type StatusPrinter struct {
	// Out gets the status, and ErrOut what is said where there is nothing to list.
	Out, ErrOut io.Writer
	Format      printers.Format

	// nodes and rolls sum up each of the last status in a line. They are nil before the first.
	nodes, rolls map[string]string
}

type statusDocument struct {
	printers.Header
	report.MaintenanceStatus
}

// Print writes a whole document in the structured formats and Markdown. As text, a status after
// the first is a line for each thing that has changed, since rows would not line up with the first table.
func (p *StatusPrinter) Print(status report.MaintenanceStatus) (err error) {
	nodes, rolls := statusLines(status)
	first, text := p.nodes == nil, &bytes.Buffer{}
	switch style := p.Format.Style; {
	case p.Format.Structured():
		text.WriteString(report.TextIf(!first && style == printers.YAML, "---\n"))
		err = printers.PrintDocument(text, p.Format, statusDocument{printers.NewHeader("Status"), status}, "nodes")
		p.Format.NoHeaders = true
	case style == printers.Markdown:
		text = &markdownStatus(status).Buffer
	case style == printers.Name:
		for _, node := range status.Nodes {
			if name := "node/" + node.Name; p.nodes[name] == "" {
				printers.Line(text, "%s", name)
			}
		}
	case first:
		err = p.printTable(text, status)
	default:
		printChanges(text, status.Now, p.nodes, nodes, "no longer cordoned or in a roll")
		printChanges(text, status.Now, p.rolls, rolls, "no longer running")
	}
	p.nodes, p.rolls = nodes, rolls
	if err == nil {
		_, err = text.WriteTo(p.Out)
	}
	return err
}

func (p *StatusPrinter) printTable(w io.Writer, status report.MaintenanceStatus) (err error) {
	if len(status.Nodes) == 0 {
		printers.Line(p.ErrOut, nothingToList)
	} else {
		err = statusTable(status, p.Format.Style == printers.Wide).Print(w, p.Format.NoHeaders)
	}
	if list := statusNotes(status); len(list) > 0 && !p.Format.NoHeaders {
		fmt.Fprint(w, report.TextIf(len(status.Nodes) > 0, "\n"))
		printers.Lines(w, list)
	}
	return err
}

func markdownStatus(status report.MaintenanceStatus) *printers.MarkdownDocument {
	document := printers.NewMarkdown()
	document.Heading(2, "kubectl ops: status")
	document.WriteString(report.TextIf(len(status.Nodes) == 0, nothingToList+"\n\n"))
	document.Table("Nodes", statusTable(status, true))
	list := statusNotes(status)
	list[:min(len(list), printers.MarkdownRows)].addTo(document)
	return document
}

func statusTable(status report.MaintenanceStatus, wide bool) printers.Table {
	table := printers.NewTable("NODE", "STATUS", "AGE", "PODS-LEFT", "ROLL", "LEFTOVERS", "HELD-BY")
	for _, node := range status.Nodes {
		podsLeft, age := "<unknown>", "<unknown>"
		if node.PodsLeft != nil {
			podsLeft = strconv.Itoa(*node.PodsLeft)
		}
		if !node.Since.IsZero() {
			age = duration.HumanDuration(max(0, status.Now.Sub(node.Since)))
		}
		leftovers := report.TextIf(len(node.Leftovers) > 0, strconv.Itoa(len(node.Leftovers)))
		holders := lists.Join(node.Holds, ", ", func(hold report.Hold) string {
			return hold.String() + report.TextIf(wide, sinceText(hold.Since))
		})
		table.Add(node.Name, nodeCondition(node), age, podsLeft,
			orDash(describeRollProgress(node.Roll)), orDash(leftovers), orDash(holders))
	}
	return table
}

func statusNotes(status report.MaintenanceStatus) notes {
	var list notes
	for _, roll := range status.Rolls {
		list.add("Roll: %s", describeRoll(roll))
		for _, wait := range roll.Progress.Waits {
			list.add("Waiting: %s", describeRunWait(wait))
		}
	}
	for _, roll := range status.StoppedRolls {
		list.add("Stopped: run %s is not finished%s; the same command resumes it",
			roll.RunID, describeRunProgress(roll.Progress))
	}
	for _, node := range status.Nodes {
		if node.Roll != nil && node.Roll.Message != "" {
			list.add("Failed: node %s: %s", node.Name, node.Roll.Message)
		}
		if node.MarkError != "" {
			list.add("Unreadable: node %s: %s", node.Name, node.MarkError)
		} else if len(node.Leftovers) > 0 {
			list.add("Leftovers: node %s has %s; to remove: kubectl ops uncordon %s",
				node.Name, describeLeftovers(node), shellescape.Quote(node.Name))
		}
	}
	return list
}

// statusLines sums up each node and each roll in a line, under its name.
func statusLines(status report.MaintenanceStatus) (nodes, rolls map[string]string) {
	nodes, rolls = map[string]string{}, map[string]string{}
	for _, node := range status.Nodes {
		line := nodeCondition(node)
		if node.PodsLeft != nil && node.Cordoned {
			line += "; " + report.CountOf(*node.PodsLeft, "pod") + " left"
		}
		if node.Roll != nil {
			line += "; roll: " + describeRollProgress(node.Roll) + report.Optional(": %s", node.Roll.Message)
		}
		nodes["node/"+node.Name] = line + report.Optional("; held by %s", describeHolders(node.Holds)) +
			report.Optional("; leftovers: %s", describeLeftovers(node))
	}
	for _, roll := range status.Rolls {
		waits := lists.Join(roll.Progress.Waits, "; ", describeRunWait)
		rolls["roll "+roll.Lease] = describeRoll(roll) + report.Optional("; %s", waits)
	}
	return nodes, rolls
}

func printChanges(w io.Writer, now time.Time, before, after map[string]string, gone string) {
	for _, name := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		if before[name] != after[name] {
			printers.Line(w, "%s %s: %s", now.UTC().Format(time.RFC3339), name, cmp.Or(after[name], gone))
		}
	}
}

// nodeCondition is the STATUS of kubectl get nodes.
func nodeCondition(node report.NodeStatus) string {
	return report.TextIf(!node.Ready, "Not") + "Ready" + report.TextIf(node.Cordoned, ",SchedulingDisabled")
}

func describeRollProgress(roll *report.RollProgress) string {
	if roll == nil {
		return ""
	}
	state := cmp.Or(report.TextIf(roll.Message != "", "failed in "), report.TextIf(!roll.Running, "stopped in "))
	return state + string(roll.Phase) + report.Optional(" (run %s)", roll.RunID)
}

func describeHolders(holds []report.Hold) string {
	return lists.Join(holds, ", ", report.Hold.String)
}

func sinceText(since time.Time) string {
	return report.TextIf(!since.IsZero(), " since "+since.UTC().Format(time.RFC3339))
}

func describeRoll(roll report.RollStatus) string {
	return roll.Holder + " holds Lease " + roll.Lease + sinceText(roll.Since) + describeRunProgress(roll.Progress) +
		report.TextIf(roll.Stopping, ", and is stopping")
}

func describeRunProgress(progress marks.RunProgress) string {
	total := progress.Done + progress.Left
	return report.TextIf(total > 0, fmt.Sprintf(", with %d of %s done", progress.Done, report.CountOf(total, "node")))
}

func describeRunWait(wait marks.RunWait) string {
	return cmp.Or(report.Optional("node %s", wait.Node), "the next node") + " waits for " + wait.WaitingFor
}

func describeLeftovers(node report.NodeStatus) string {
	return lists.Join(node.Leftovers, ", ", func(leftover report.Leftover) string {
		return report.TextIf(leftover.Kind == report.SurgedPod, "surged ") +
			strings.ToLower(string(leftover.Kind)) + " " + leftover.Name
	})
}
