package nodeprinters

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// DrainProgress prints a drain's events as they happen.
type DrainProgress struct {
	// Results gets kubectl drain's own lines, and Messages everything else.
	Results, Messages io.Writer
	DryRun            kube.DryRun
	// AllFindings turns off the cap on findings of one kind.
	AllFindings bool
	// FailOn is set for a command that findings can refuse.
	FailOn report.Severity
}

// Listen is a report.Listener.
func (p *DrainProgress) Listen(event report.Event) {
	switch event.Kind {
	case report.FindingsAdded:
		if p.FailOn != "" && !p.AllFindings && len(event.Findings.Failing(p.FailOn)) > 0 {
			printRefusal(p.Messages, event.Findings, p.FailOn)
			return
		}
		printFindings(p.Messages, slices.DeleteFunc(slices.Clone(event.Findings), func(f report.Finding) bool { return f.Accepted }), p.AllFindings)
		printAccepted(p.Messages, event.Findings)
	case report.NodeCordoned:
		p.result("node/%s cordoned", event.Node)
	case report.NodeAlreadyCordoned:
		p.result("node/%s already cordoned", event.Node)
	case report.NodeUncordoned:
		p.result("node/%s uncordoned", event.Node)
	case report.NodeAlreadyUncordoned:
		p.result("node/%s already uncordoned", event.Node)
	case report.HoldsReleased, report.ProgressForgotten:
		printReleases(p.Messages, event, dryRunSuffix(p.DryRun))
	case report.NodeDrained:
		p.result("node/%s drained", event.Node)
	case report.NodeGone:
		p.result("node/%s is gone", event.Node)
	case report.NodeStopped:
		printUnfinished(p.Messages, withWaitText(event.Report))
	case report.PodEvicting:
		p.result("evicting pod %s", event.Pods[0].Path())
	case report.PodEvicted:
		p.result("pod/%s evicted", event.Pods[0].Name)
	case report.PodDeleted:
		p.result("pod/%s deleted", event.Pods[0].Name)
	case report.PodSurging:
		printers.Line(p.Messages, "surging pod %s: its replacement starts first", event.Pods[0].Path())
	case report.PodRestored:
		printers.Line(p.Messages, "gave pod %s back to its ReplicaSet%s", event.Pods[0].Path(), dryRunSuffix(p.DryRun))
	case report.Waiting:
		printers.Line(p.Messages, "%s waiting for %s", waiter(event), waitText(event.Wait))
	case report.Warned, report.PlanWarned, report.PodLeft, report.PodOverdue, report.WaitSkipped:
		printers.Line(p.Messages, "Warning: %s", warningText(event))
	}
}

func (p *DrainProgress) result(format, name string) {
	printers.Line(p.Results, format+dryRunSuffix(p.DryRun), name)
}

func dryRunSuffix(dryRun kube.DryRun) string {
	return map[kube.DryRun]string{kube.DryRunClient: " (dry run)", kube.DryRunServer: " (server dry run)"}[dryRun]
}

// printAccepted sums up the findings that the user has accepted already.
func printAccepted(w io.Writer, findings report.Findings) {
	byReason := map[report.Reason][]report.Finding{}
	for _, finding := range findings {
		if finding.Accepted {
			byReason[finding.Reason] = append(byReason[finding.Reason], finding)
		}
	}
	var parts []string
	for reason, accepted := range byReason {
		var pods []string
		for _, finding := range accepted {
			pods = append(pods, finding.Pods...)
		}
		slices.Sort(pods)
		parts = append(parts, string(reason)+textIf(len(pods) > 0, " ("+listOf(slices.Compact(pods), false)+")"))
	}
	if slices.Sort(parts); len(parts) > 0 {
		printers.Line(w, "Findings accepted: %s", strings.Join(parts, ", "))
	}
}

func waiter(event report.Event) string {
	switch len(event.Pods) {
	case 0:
		return "node " + event.Node + " is"
	case 1:
		return podsText(event.Pods) + " is"
	default:
		return podsText(event.Pods) + " are"
	}
}

func podsText(pods []cluster.Ref) string {
	return "pod " + pods[0].Path() + textIf(len(pods) > 1, fmt.Sprintf(" and %d more", len(pods)-1))
}

func printUnfinished(w io.Writer, node report.NodeReport) {
	printers.Line(w, "node %s was not drained:", node.Name)
	for _, pod := range node.Pods {
		switch {
		case pod.Action == report.ActionRefuse:
			printers.Line(w, "  pod %s/%s %s", pod.Namespace, pod.Name, pod.Reason)
		case pod.Outcome != report.PodRemaining && pod.Outcome != report.PodUnconfirmed:
		case pod.WaitingFor == "":
			printers.Line(w, "  pod %s/%s remains", pod.Namespace, pod.Name)
		default:
			printers.Line(w, "  pod %s/%s remains, waiting for %s", pod.Namespace, pod.Name, pod.WaitingFor)
		}
	}
	for _, subject := range node.WaitingFor {
		printers.Line(w, "  waiting for %s", subject)
	}
}
