package nodeprinters

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// StatusPrinter prints a status and, in a watch, the statuses that follow it.
type StatusPrinter struct {
	// Out gets the status, and ErrOut what is said where there is nothing to list.
	Out, ErrOut io.Writer
	Format      printers.Format

	// previous is nil before the first status.
	previous *report.MaintenanceStatus
}

type statusDocument struct {
	printers.Header
	report.MaintenanceStatus
}

// Print writes a whole document in the structured formats and Markdown. As text, a status after
// the first is a line for each thing that has changed.
func (p *StatusPrinter) Print(status report.MaintenanceStatus) error {
	previous := p.previous
	p.previous = &status
	var text bytes.Buffer
	var err error
	switch style := p.Format.Style; {
	case p.Format.Structured():
		text.WriteString(textIf(previous != nil && style == printers.YAML, "---\n"))
		err = printers.PrintDocument(&text, p.Format, statusDocument{printers.NewHeader("Status"), status}, "nodes")
		p.Format.NoHeaders = true
	case style == printers.Markdown:
		text = markdownStatus(status).Buffer
	case style == printers.Name:
		for _, node := range status.Nodes {
			if previous == nil || !slices.ContainsFunc(previous.Nodes,
				func(known report.NodeStatus) bool { return known.Name == node.Name }) {
				printers.Line(&text, "node/%s", node.Name)
			}
		}
	case previous != nil:
		printStatusChanges(&text, *previous, status)
	default:
		err = p.printText(&text, status)
	}
	if err == nil {
		_, err = text.WriteTo(p.Out)
	}
	return err
}

const nothingToList = "No node is cordoned, in an unfinished roll or has leftovers."

func (p *StatusPrinter) printText(w io.Writer, status report.MaintenanceStatus) error {
	if len(status.Nodes) == 0 {
		printers.Line(p.ErrOut, nothingToList)
	} else if err := statusTable(status, p.Format.Style == printers.Wide).Print(w, p.Format.NoHeaders); err != nil {
		return err
	}
	if p.Format.NoHeaders {
		return nil
	}
	notes := statusNotes(status)
	if len(notes) > 0 && len(status.Nodes) > 0 {
		printers.Line(w, "")
	}
	for _, note := range notes {
		printers.Line(w, "%s: %s", note.label, note.text)
	}
	return nil
}

func markdownStatus(status report.MaintenanceStatus) *printers.MarkdownDocument {
	document := printers.NewMarkdown()
	document.Heading(2, "kubectl ops: status")
	if len(status.Nodes) == 0 {
		document.WriteString(nothingToList + "\n\n")
	}
	document.Table("Nodes", statusTable(status, true))
	notes := statusNotes(status)
	for _, note := range notes[:min(len(notes), printers.MarkdownRows)] {
		document.Paragraph(note.label, note.text)
	}
	return document
}

func statusTable(status report.MaintenanceStatus, wide bool) printers.Table {
	table := printers.Table{Headers: []string{"NODE", "STATUS", "AGE", "PODS-LEFT", "ROLL", "LEFTOVERS", "HELD-BY"}}
	for _, node := range status.Nodes {
		podsLeft, age, leftovers, holders := "<unknown>", "<unknown>", "-", describeHolders(node.Holds)
		if node.PodsLeft != nil {
			podsLeft = strconv.Itoa(*node.PodsLeft)
		}
		if !node.Since.IsZero() {
			age = duration.HumanDuration(max(0, status.Now.Sub(node.Since)))
		}
		if len(node.Leftovers) > 0 {
			leftovers = strconv.Itoa(len(node.Leftovers))
		}
		if wide {
			holders = describeHoldersSince(node.Holds)
		}
		table.Rows = append(table.Rows, []string{node.Name, nodeCondition(node), age, podsLeft, cmp.Or(rollProgressText(node.Roll), "-"), leftovers, cmp.Or(holders, "-")})
	}
	return table
}

// nodeCondition is the STATUS of kubectl get nodes.
func nodeCondition(node report.NodeStatus) string {
	return textIf(!node.Ready, "Not") + "Ready" + textIf(node.Cordoned, ",SchedulingDisabled")
}

func rollProgressText(roll *report.RollProgress) string {
	if roll == nil {
		return ""
	}
	text := string(roll.Phase)
	if roll.Message != "" {
		text = "failed in " + text
	} else if !roll.Running {
		text = "stopped in " + text
	}
	return text + textIf(roll.RunID != "", " (run "+roll.RunID+")")
}

func describeHolder(hold report.Hold) string {
	return cmp.Or(hold.By, "someone") + textIf(hold.Reason != "", " ("+hold.Reason+")")
}

func describeHolders(holds []report.Hold) string {
	holders := make([]string, len(holds))
	for i, hold := range holds {
		holders[i] = describeHolder(hold)
	}
	return strings.Join(holders, ", ")
}

func describeHoldersSince(holds []report.Hold) string {
	holders := make([]string, len(holds))
	for i, hold := range holds {
		holders[i] = describeHolder(hold) + sinceText(hold.Since)
	}
	return strings.Join(holders, ", ")
}

func sinceText(since time.Time) string {
	return textIf(!since.IsZero(), " since "+since.UTC().Format(time.RFC3339))
}

// tableFootnote is what does not fit a table. Its label is ours, and its text may be the cluster's.
type tableFootnote struct{ label, text string }

func statusNotes(status report.MaintenanceStatus) []tableFootnote {
	var notes []tableFootnote
	for _, roll := range status.Rolls {
		notes = append(notes, tableFootnote{"Roll", describeRoll(roll)})
		for _, wait := range roll.Progress.Waits {
			notes = append(notes, tableFootnote{"Waiting", describeRunWait(wait)})
		}
	}
	for _, roll := range status.StoppedRolls {
		notes = append(notes, tableFootnote{"Stopped", fmt.Sprintf("run %s is not finished%s; the same command resumes it", roll.RunID, describeRunProgress(roll.Progress))})
	}
	for _, node := range status.Nodes {
		if node.Roll != nil && node.Roll.Message != "" {
			notes = append(notes, tableFootnote{"Failed", fmt.Sprintf("node %s: %s", node.Name, node.Roll.Message)})
		}
		if node.MarkError != "" {
			notes = append(notes, tableFootnote{"Unreadable", fmt.Sprintf("node %s: %s", node.Name, node.MarkError)})
		} else if len(node.Leftovers) > 0 {
			notes = append(notes, tableFootnote{"Leftovers", fmt.Sprintf("node %s has %s; to remove: %s",
				node.Name, describeLeftovers(node.Leftovers), shellWords([]string{"kubectl", "ops", "uncordon", node.Name}))})
		}
	}
	return notes
}

func describeRoll(roll report.RollStatus) string {
	return fmt.Sprintf("%s holds Lease %s%s%s%s", roll.Holder, roll.Lease, sinceText(roll.Since),
		describeRunProgress(roll.Progress), textIf(roll.Stopping, ", and is stopping"))
}

func describeRunProgress(progress marks.RunProgress) string {
	total := progress.Done + progress.Left
	return textIf(total > 0, fmt.Sprintf(", with %d of %s done", progress.Done, countOf(total, "node")))
}

func describeRunWait(wait marks.RunWait) string {
	if wait.Node == "" {
		return "the next node waits for " + wait.WaitingFor
	}
	return "node " + wait.Node + " waits for " + wait.WaitingFor
}

func describeLeftovers(leftovers []report.Leftover) string {
	names := make([]string, len(leftovers))
	for i, leftover := range leftovers {
		names[i] = textIf(leftover.Kind == report.LeftoverPod, "surged ") + strings.ToLower(string(leftover.Kind)) + " " + leftover.Name
	}
	return strings.Join(names, ", ")
}

// printStatusChanges writes lines in place of rows, which would not line up with the first table.
func printStatusChanges(w io.Writer, before, after report.MaintenanceStatus) {
	now := after.Now.UTC().Format(time.RFC3339)
	printChanges := func(before, after map[string]string, gone string) {
		for _, subject := range slices.Sorted(maps.Keys(sets.KeySet(before).Union(sets.KeySet(after)))) {
			if before[subject] != after[subject] {
				printers.Line(w, "%s %s: %s", now, subject, cmp.Or(after[subject], gone))
			}
		}
	}
	printChanges(nodeLines(before), nodeLines(after), "no longer cordoned or in a roll")
	printChanges(rollLines(before), rollLines(after), "no longer running")
}

func nodeLines(status report.MaintenanceStatus) map[string]string {
	lines := map[string]string{}
	for _, node := range status.Nodes {
		line := nodeCondition(node)
		if node.PodsLeft != nil && node.Cordoned {
			line += "; " + countOf(*node.PodsLeft, "pod") + " left"
		}
		if node.Roll != nil {
			line += "; roll: " + rollProgressText(node.Roll) + textIf(node.Roll.Message != "", ": "+node.Roll.Message)
		}
		line += textIf(len(node.Holds) > 0, "; held by "+describeHolders(node.Holds))
		lines["node/"+node.Name] = line + textIf(len(node.Leftovers) > 0,
			"; leftovers: "+describeLeftovers(node.Leftovers))
	}
	return lines
}

func rollLines(status report.MaintenanceStatus) map[string]string {
	lines := map[string]string{}
	for _, roll := range status.Rolls {
		line := describeRoll(roll)
		for _, wait := range roll.Progress.Waits {
			line += "; " + describeRunWait(wait)
		}
		lines["roll "+roll.Lease] = line
	}
	return lines
}

// WarnStatusLacks says what a status cannot show without the right to read a resource.
func WarnStatusLacks(w io.Writer, resource string) {
	lack := map[string]string{"pods": "the pods that are left, or surged pods", "leases": "whether a roll is running"}[resource]
	printers.Line(w, "Warning: you may not read %s, so this does not show %s", resource, lack)
}
