package nodeprinters

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	redrawInterval = 250 * time.Millisecond
	// maxSilence is how long a log goes without a line, so that nobody takes a wait for a hang.
	maxSilence = 30 * time.Second
	barWidth   = 20
	// maxNodeLines keeps a wide drain from filling the screen, or a log.
	maxNodeLines = 10
	// minWaitWidth is the least of a long wait that is of use. With less room it gets its own line.
	minWaitWidth = 70
)

// Monitor shows how a drain or a roll is going. A terminal gets a live footer; a log gets the
// time on each line, and a reminder of what is awaited. Both end with a summary.
type Monitor struct {
	// The Tracker's lock guards ended too.
	*report.Tracker
	console *printers.Console
	created time.Time
	ended   bool
}

// StartMonitor returns a Monitor that runs until Finish.
func StartMonitor(console *printers.Console) *Monitor {
	m := &Monitor{Tracker: report.NewTracker(), console: console, created: time.Now()}
	console.SetTimestamps(console.Terminal == nil)
	console.OnAbort(m.abort)
	time.AfterFunc(redrawInterval, m.redraw)
	return m
}

func (m *Monitor) redraw() {
	m.Lock()
	defer m.Unlock()
	if m.ended {
		return
	}
	if terminal := m.console.Terminal; terminal != nil {
		columns, _ := terminal.Size()
		m.console.SetFooter(m.footer(time.Now(), columns))
	} else if m.console.SilentFor() >= maxSilence {
		printers.Lines(m.console.Stderr(), m.reminders())
	}
	time.AfterFunc(redrawInterval, m.redraw)
}

// abort goes by the events, since there will be no report.
func (m *Monitor) abort() {
	m.Lock()
	defer m.Unlock()
	if !m.ended {
		printLeftCordoned(m.console.Stderr(), sets.List(m.Cordoned))
	}
}

// Finish removes the footer and prints the summary.
func (m *Monitor) Finish(result report.Report) {
	m.Lock()
	defer m.Unlock()
	m.ended = true
	m.console.SetFooter(nil)
	if !m.Started.IsZero() && result.Outcome != report.Refused && (m.IsRoll || result.Workloads != nil) {
		printCost(m.console.Stderr(), result, m.Tracker, time.Since(m.created))
	}
	if result.Unsuccessful() {
		printLeftCordoned(m.console.Stderr(), cordonedNodes(result))
	}
	m.console.SetTimestamps(false)
}

// shownNodes returns the nodes in progress that get a line, and counts the others.
func (m *Monitor) shownNodes() (shown []*report.NodeProgress, hidden int) {
	count := min(len(m.InProgress), maxNodeLines)
	return m.InProgress[:count], len(m.InProgress) - count
}

// footer is a progress bar, and a line for each node in progress.
func (m *Monitor) footer(now time.Time, columns int) []string {
	if m.Started.IsZero() && m.Wait == nil {
		return nil
	}
	lines := []string{m.progressBar(now)}
	shown, hidden := m.shownNodes()
	var nameWidth, phaseWidth int
	for _, node := range shown {
		nameWidth = max(nameWidth, len(node.Name))
		phaseWidth = max(phaseWidth, len(node.Phase))
	}
	for _, node := range shown {
		line := fmt.Sprintf("  %-*s  %-*s %5s",
			nameWidth, node.Name, phaseWidth, node.Phase, wholeSeconds(now.Sub(node.Started)))
		wait := report.TextIf(node.Pods > 0, fmt.Sprintf("%d/%d pods, ", node.PodsDone, node.Pods)) +
			"waiting for " + awaited(node)
		if columns-len(line+"  ") > min(len(wait), minWaitWidth) {
			lines = append(lines, line+"  "+wait)
		} else {
			lines = append(lines, line, "    "+wait)
		}
	}
	if hidden > 0 {
		lines = append(lines, " "+report.AndMore(hidden))
	}
	if m.Wait != nil {
		lines = append(lines, "  waiting for "+m.Wait.String())
	}
	return lines
}

func (m *Monitor) progressBar(now time.Time) string {
	done := m.fractionDone(now)
	bar := fmt.Sprintf("[%-*s] %d/%d nodes", barWidth, strings.Repeat("#", int(done*barWidth)), m.Finished, m.Total)
	if m.Started.IsZero() {
		return bar
	}
	elapsed := now.Sub(m.Started)
	bar += " in " + wholeSeconds(elapsed)
	if m.Stopping {
		bar += ", stopping"
	} else if done > 0 && done < 1 {
		bar += ", about " + roughly(time.Duration(float64(elapsed)*(1-done)/done)) + " left"
	}
	return bar
}

// fractionDone is how much of the work is done. A drain's node counts by its pods, and a roll's
// by how long the nodes before it took.
func (m *Monitor) fractionDone(now time.Time) float64 {
	const almostDone = 0.9
	nodes := float64(m.Finished)
	for _, node := range m.InProgress {
		switch {
		case m.IsRoll && m.BusyTime > 0:
			nodes += min(float64(now.Sub(node.Started))*float64(m.Finished)/float64(m.BusyTime), almostDone)
		case !m.IsRoll && node.Pods > 0:
			nodes += min(float64(node.PodsDone)/float64(node.Pods), almostDone)
		}
	}
	return min(nodes/float64(max(m.Total, 1)), 1)
}

// reminders say what is still awaited.
func (m *Monitor) reminders() []string {
	shown, hidden := m.shownNodes()
	lines := lists.Map(shown, func(node *report.NodeProgress) string {
		return fmt.Sprintf("node %s is still waiting for %s (phase %s, %s in all)",
			node.Name, awaited(node), node.Phase, wholeSeconds(time.Since(node.Started)))
	})
	if hidden > 0 {
		lines = append(lines, fmt.Sprintf("%d more nodes are still waiting", hidden))
	}
	if m.Wait != nil || len(lines) == 0 {
		lines = append(lines, "still waiting for "+cmp.Or(m.Wait.String(), "the server"))
	}
	return lines
}

// awaited is the text after "waiting for".
func awaited(node *report.NodeProgress) string {
	switch {
	case len(node.WaitingPods) > 0:
		return node.Wait.String() + ", for " + podsText(node.WaitingPods)
	case node.Wait != nil:
		return node.Wait.String()
	case len(node.Leaving) > 0:
		return podsText(node.Leaving) + " to be gone"
	case node.PodsDone < node.Pods:
		return "its pods to move"
	default:
		return cmp.Or(map[marks.Phase]string{
			marks.PhaseGate:      "--gate to succeed",
			marks.PhaseCommand:   "COMMAND to exit",
			marks.PhaseReplace:   "its replacement",
			marks.PhaseReady:     "it and its daemons to be ready",
			marks.PhaseWorkloads: "its workloads to be ready",
			marks.PhaseVerify:    "--verify to succeed",
			marks.PhaseSoak:      "the end of --soak",
		}[node.Phase], fmt.Sprintf("phase %s to end", node.Phase))
	}
}

func wholeSeconds(duration time.Duration) string { return duration.Truncate(time.Second).String() }

// roughly leaves out the seconds of a long estimate, which would only flicker.
func roughly(duration time.Duration) string {
	if duration < 2*time.Minute {
		return wholeSeconds(duration + time.Second)
	}
	return strings.TrimSuffix(duration.Round(time.Minute).String(), "0s")
}
