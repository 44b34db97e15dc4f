package nodeprinters

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

const (
	barWidth = 20
	// maxNodeLines keeps a wide drain from filling the screen, or a log.
	maxNodeLines = 10
	// minWaitWidth is the least of a long wait that is of use. With less room it gets its own line.
	minWaitWidth = 70
)

// footer is a progress bar, and a line for each node in progress.
func (a *activity) footer(now time.Time, columns int) []string {
	if a.started.IsZero() && a.wait == nil {
		return nil
	}
	lines := []string{a.progressBar(now)}
	shown := a.inProgress[:min(len(a.inProgress), maxNodeLines)]
	nameWidth, phaseWidth := 0, 0
	for _, node := range shown {
		nameWidth, phaseWidth = max(nameWidth, len(node.name)), max(phaseWidth, len(node.phase))
	}
	for _, node := range shown {
		line := fmt.Sprintf("  %-*s  %-*s %5s  ",
			nameWidth, node.name, phaseWidth, node.phase, wholeSeconds(now.Sub(node.started)))
		wait := textIf(node.pods > 0, fmt.Sprintf("%d/%d pods, ", node.podsDone, node.pods)) + "waiting for " + node.awaited()
		if columns-len(line) <= min(len(wait), minWaitWidth) {
			lines, line = append(lines, strings.TrimRight(line, " ")), "    "
		}
		lines = append(lines, line+wait)
	}
	if hidden := len(a.inProgress) - len(shown); hidden > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", hidden))
	}
	if a.wait != nil {
		lines = append(lines, "  waiting for "+waitText(a.wait))
	}
	return lines
}

func (a *activity) progressBar(now time.Time) string {
	done := a.fractionDone(now)
	bar := fmt.Sprintf("[%-*s] %d/%d nodes", barWidth, strings.Repeat("#", int(done*barWidth)), a.finished, a.total)
	if a.started.IsZero() {
		return bar
	}
	elapsed := now.Sub(a.started)
	bar += " in " + wholeSeconds(elapsed)
	if a.stopping {
		bar += ", stopping"
	} else if done > 0 && done < 1 {
		bar += ", about " + roughly(time.Duration(float64(elapsed)*(1-done)/done)) + " left"
	}
	return bar
}

// reminders say what is still awaited.
func (a *activity) reminders(now time.Time) []string {
	var lines []string
	for _, node := range a.inProgress[:min(len(a.inProgress), maxNodeLines)] {
		lines = append(lines, fmt.Sprintf("node %s is still waiting for %s (phase %s, %s in all)",
			node.name, node.awaited(), node.phase, wholeSeconds(now.Sub(node.started))))
	}
	if hidden := len(a.inProgress) - len(lines); hidden > 0 {
		lines = append(lines, fmt.Sprintf("%d more nodes are still waiting", hidden))
	}
	if a.wait != nil {
		lines = append(lines, "still waiting for "+waitText(a.wait))
	}
	if len(lines) == 0 {
		return []string{"still waiting for the server"}
	}
	return lines
}

// awaited is the text after "waiting for".
func (n *nodeActivity) awaited() string {
	switch {
	case len(n.waitingPods) > 0:
		return waitText(n.wait) + ", for " + podsText(n.waitingPods)
	case n.wait != nil:
		return waitText(n.wait)
	case len(n.leaving) > 0:
		return podsText(n.leaving) + " to be gone"
	case n.podsDone < n.pods:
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
		}[n.phase], fmt.Sprintf("phase %s to end", n.phase))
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
