// Package nodeprinters lays out the progress and the results of the commands on nodes.
package nodeprinters

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Progress prints a command's events as they happen.
type Progress struct {
	// Results gets kubectl drain's own lines and their like, and Messages everything else.
	Results, Messages io.Writer
	DryRun            kube.DryRun
	// AllFindings turns off the cap on findings of one kind.
	AllFindings bool
	// FailOn is set for a command that findings can refuse.
	FailOn report.Severity

	// schedulerWords has, for each wait that quotes the scheduler, the words that were last printed.
	schedulerWords map[string][]string
}

// Listen is a report.Listener, for one goroutine at a time.
func (p *Progress) Listen(event report.Event) {
	node, pod := event.Node, event.Pod()
	switch event.Kind {
	case report.FindingsAdded:
		p.printFindings(event.Findings)
	case report.NodeCordoned:
		p.result("node/%s cordoned", node)
	case report.NodeAlreadyCordoned:
		p.result("node/%s already cordoned", node)
	case report.NodeUncordoned:
		p.result("node/%s uncordoned", node)
	case report.NodeAlreadyUncordoned:
		p.result("node/%s already uncordoned", node)
	case report.NodeTakenOver:
		p.say("node %s: %s%s", node, event.Text, p.DryRun.Suffix())
	case report.NodeDrained:
		p.result("node/%s drained", node)
	case report.NodeGone:
		p.result("node/%s is gone", node)
	case report.NodeStopped:
		p.printUndrained(event.Report)
	case report.PodEvicting:
		p.result("evicting pod %s", pod.Path())
	case report.PodEvicted:
		p.result("pod/%s evicted", pod.Name)
	case report.PodDeleted:
		p.result("pod/%s deleted", pod.Name)
	case report.PodSurging:
		p.say("surging pod %s: its replacement starts first", pod.Path())
	case report.PodRestored:
		p.say("gave pod %s back to its ReplicaSet%s", pod.Path(), p.DryRun.Suffix())
	case report.Waiting:
		p.printWait(event)
	case report.Warned, report.PlanWarned, report.PodLeft, report.PodOverdue, report.WaitSkipped:
		p.say("Warning: %s", event.Text)

	case report.RollPlanned:
		p.say("%d to roll, at most %d out at a time", len(event.Nodes), event.Total)
		if p.DryRun.Active() {
			p.printOrder(event.Nodes, event.Moves)
		}
	case report.RollResumed:
		p.say("resuming the unfinished run %s; to start afresh, pass a new --run-id", event.Text)
	case report.RollProgressed:
		counts := event.Counts
		p.say("nodes: %d done%s, %d in progress%s, %d left",
			counts.Done, report.TextIf(counts.Failed > 0, fmt.Sprintf(", %d stopped", counts.Failed)),
			len(counts.InProgress), report.Optional(" (%s)", report.FirstFew(counts.InProgress)), counts.Left)
	case report.PhaseStarted:
		// Only these would begin in silence.
		switch event.Phase {
		case marks.PhaseCommand:
			p.say("running COMMAND for node %s", node)
		case marks.PhaseVerify:
			p.say("verifying node %s", node)
		}
	case report.NodeFinished:
		p.printFinished(event.Report, event.Counts.Stopping)
	case report.RollStopping:
		p.say("stopping %s: the nodes in progress will be finished, and no other will be started", event.Text)
	}
}

func (p *Progress) say(format string, args ...any) { printers.Line(p.Messages, format, args...) }

func (p *Progress) result(format string, args ...any) {
	printers.Line(p.Results, format+p.DryRun.Suffix(), args...)
}

// printFindings only sums up those that the user has accepted already.
func (p *Progress) printFindings(findings report.Findings) {
	if failing := findings.Failing(p.FailOn); len(failing) > 0 && !p.AllFindings {
		printRefusal(p.Messages, failing)
		return
	}
	var others report.Findings
	acceptedPods := map[report.Reason][]string{}
	for _, finding := range findings {
		if finding.Accepted {
			acceptedPods[finding.Reason] = append(acceptedPods[finding.Reason], finding.Pods...)
		} else {
			others = append(others, finding)
		}
	}
	printFindings(p.Messages, others, p.AllFindings)
	if len(acceptedPods) > 0 {
		reasons := sets.List(sets.KeySet(acceptedPods))
		p.say("Findings accepted: %s", lists.Join(reasons, ", ", func(reason report.Reason) string {
			pods := sets.List(sets.New(acceptedPods[reason]...))
			return string(reason) + report.Optional(" (%s)", report.FirstFew(pods))
		}))
	}
}

func (p *Progress) printWait(event report.Event) {
	waiter := report.Optional("node %s is ", event.Node)
	if len(event.Pods) == 1 {
		waiter = podsText(event.Pods) + " is "
	} else if len(event.Pods) > 1 {
		waiter = podsText(event.Pods) + " are "
	}
	if line := waiter + "waiting for " + event.Wait.String(); !p.repeatsScheduler(line, event.Wait) {
		p.say("%s", line)
	}
}

// repeatsScheduler reports whether a line differs from the last one for its wait only in the scheduler's counts
// of nodes. Those change with every cordon, and the scheduler orders its reasons by them.
func (p *Progress) repeatsScheduler(line string, wait *report.Wait) bool {
	ours, schedulers, quoted := strings.Cut(line, " nodes are available")
	if !quoted {
		return false
	}
	key := strings.TrimRight(ours, "0123456789/") + wait.Since.String()
	words := strings.FieldsFunc(schedulers, func(r rune) bool { return !unicode.IsLetter(r) })
	slices.Sort(words)
	last, printed := p.schedulerWords[key]
	if p.schedulerWords == nil {
		p.schedulerWords = map[string][]string{}
	}
	p.schedulerWords[key] = words
	return printed && slices.Equal(last, words)
}

func podsText(pods []cluster.Ref) string {
	return "pod " + pods[0].Path() + report.AndMore(len(pods)-1)
}

func (p *Progress) printUndrained(node report.NodeReport) {
	p.say("node %s was not drained:", node.Name)
	for _, pod := range node.Pods {
		switch path := pod.Namespace + "/" + pod.Name; {
		case pod.Action == report.ActionRefuse:
			p.say("  pod %s %s", path, pod.Reason)
		case pod.Wait.CannotEnd():
			p.say("  pod %s remains: %s", path, pod.Wait)
		case !isSettled(pod):
			p.say("  pod %s remains%s", path, report.Optional(", waiting for %s", pod.Wait.String()))
		}
	}
	p.printNodeWaits(node)
}

// isSettled is false for a pod that was to go, and has not been seen to.
func isSettled(pod report.PodReport) bool {
	return pod.Outcome != report.PodRemaining && pod.Outcome != report.PodUnconfirmed
}

func (p *Progress) printNodeWaits(node report.NodeReport) {
	for _, wait := range node.Waits {
		p.say("  waiting for %s", wait)
	}
}

// printOrder is the result of a roll's dry run.
func (p *Progress) printOrder(nodes []report.NodeReport, moves report.Moves) {
	groups := map[int][]string{}
	for _, node := range nodes {
		p.result("node/%s would be rolled: %d of %d%s",
			node.Name, node.Order, len(nodes), report.Optional(", in zone %s", node.Zone))
		groups[node.Group] = append(groups[node.Group], node.Name)
	}
	for i := range len(groups) {
		p.say("group %d: %s", i+1, strings.Join(groups[i+1], ", "))
	}
	p.say("expected moves: about %s for %s",
		report.CountOf(moves.Evictions, "eviction"), report.CountOf(moves.Pods, "pod"))
}

// printFinished says how a node's part in a roll has ended.
func (p *Progress) printFinished(node report.NodeReport, stopping bool) {
	switch {
	case node.AlreadyRolled:
		p.result("node/%s already rolled", node.Name)
	case node.Outcome == report.Skipped:
		p.say("node %s is not rolled: %s", node.Name, node.Message)
	case node.Outcome == report.Rolled:
		p.result("node/%s rolled", node.Name)
		if node.Message != "" {
			p.say("node %s: %s", node.Name, node.Message)
		}
	case node.Outcome == report.Gone && node.ReplacedBy != "":
		p.say("node %s was replaced by %s", node.Name, node.ReplacedBy)
	case !node.Unsuccessful():
	case len(node.Phases) == 0:
		p.say("node %s: %s", node.Name, node.Message)
	default:
		phase := node.Phases[len(node.Phases)-1].Name
		if stopping {
			p.say("node %s stopped in phase %s; no other node will be started", node.Name, phase)
		} else {
			p.say("node %s stopped in phase %s: %s; --max-failures lets the roll go on", node.Name, phase, node.Message)
		}
		if phase == marks.PhaseWorkloads {
			p.printNodeWaits(node)
		}
	}
}
