package nodeprinters

import (
	"fmt"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// rollWaitText is waitText for the waits that only a roll has.
func rollWaitText(wait *report.Wait, details string) string {
	object, inBrackets := wait.Object(), textIf(details != "", " ("+details+")")
	switch wait.Reason {
	case report.WaitGate:
		return "--gate to succeed" + inBrackets
	case report.WaitVerify:
		return "--verify to succeed" + inBrackets
	case report.WaitIf:
		return "--if to answer for each node"
	case report.WaitOnNode:
		return "a trial pod of --on-node to run on each node"
	case report.WaitLoadBalancers:
		return fmt.Sprintf("load balancers to drop it (--leave-load-balancers=%s)", wait.Duration)
	case report.WaitCommand:
		return "COMMAND to end"
	case report.WaitReboot:
		if details == "" {
			return "a reboot: its boot ID has not changed"
		}
		return "a reboot: it is not Ready" + inBrackets
	case report.WaitPossibleReboot:
		return fmt.Sprintf("a reboot that COMMAND may have scheduled, for up to %.0fs (--expect-reboot=false skips this)",
			wait.Duration.Seconds())
	case report.WaitNetwork:
		return "its network: it has the condition NetworkUnavailable"
	case report.WaitNodeLease:
		return "its kubelet: it has not renewed its Lease"
	case report.WaitKubelet:
		return "its kubelet: it is not Ready" + inBrackets
	case report.WaitDaemon:
		return fmt.Sprintf("its daemons: pod %s is not ready%s", object.Path(), inBrackets)
	case report.WaitDaemonRestart:
		return fmt.Sprintf("its daemons: pod %s has not been reported ready since the reboot", object.Path())
	case report.WaitDaemonPod:
		if object.Kind == cluster.KindDaemonSet {
			return fmt.Sprintf("its daemons: %s has no pod on it", object)
		}
		return fmt.Sprintf("its daemons: the mirror pod %s is missing", object.Path())
	case report.WaitNodeDeletion:
		return "its deletion, which COMMAND was to bring about"
	case report.WaitNewNode:
		lost := namesOf(wait.Objects)
		return "a new node" + textIf(details != "", " that matches -l "+details) +
			textIf(lost != "", ", besides one for each other that was lost: "+lost) +
			" (--expect-replacement=false lets the pool shrink)"
	case report.WaitNewNodeReady:
		return fmt.Sprintf("the new node %s: it is not Ready%s", object.Name, inBrackets)
	case report.WaitTaint:
		return fmt.Sprintf("the removal of taint %s from node %s", details, object.Name)
	case report.WaitSoak:
		return fmt.Sprintf("the end of --soak=%s", wait.Duration)
	case report.WaitMaxUnavailable:
		return fmt.Sprintf("room under --max-unavailable=%d: %s", wait.Want, troublesText(wait.Troubles...))
	case report.WaitControlPlane:
		return "the rest of the control plane: " + troublesText(wait.Troubles...)
	case report.WaitOtherRoll:
		return fmt.Sprintf("another roll to finish node %s: Lease %s is held by %s",
			object.Name, wait.Objects[1].Path(), details)
	case report.WaitFindings:
		return fmt.Sprintf("the plan of %s to pass, for up to %s%s", namesOf(wait.Objects), wait.Duration, inBrackets)
	case report.WaitLease:
		return fmt.Sprintf("Lease %s to expire in %s, since %s has stopped renewing it",
			object.Path(), wait.Duration, details)
	default:
		return string(wait.Reason)
	}
}

func namesOf(nodes []cluster.Ref) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return listOf(names, false)
}

func troublesText(troubles ...report.NodeTrouble) string {
	texts := make([]string, len(troubles))
	for i, trouble := range troubles {
		texts[i] = trouble.String()
	}
	return strings.Join(texts, ", ")
}
