package nodeprinters

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// withWaitText returns the node with its own and its pods' WaitingFor filled in.
func withWaitText(node report.NodeReport) report.NodeReport {
	for _, wait := range node.Waits {
		node.Wait = cmp.Or(node.Wait, wait)
		node.WaitingFor = append(slices.Clip(node.WaitingFor), waitText(wait))
	}
	node.Pods = slices.Clone(node.Pods)
	for i := range node.Pods {
		pod := &node.Pods[i]
		pod.WaitingFor = waitText(pod.Wait)
	}
	return node
}

// waitText words a wait so that it can follow "waiting for". It is empty for nil.
func waitText(wait *report.Wait) string {
	if wait == nil {
		return ""
	}
	if event := wait.ScaleUp; event.Reason != "" {
		return fmt.Sprintf("%s; the autoscaler on pod %s: %s: %s",
			strings.TrimSuffix(waitSubject(wait), "."), event.Pod.Name, event.Reason, event.Message)
	}
	return waitSubject(wait)
}

func waitSubject(wait *report.Wait) string {
	object, details := wait.Object(), strings.Join(wait.Details, ", ")
	switch wait.Reason {
	case report.WaitResponse:
		return "the server's answer"
	case report.WaitServer:
		return "the server: " + details
	case report.WaitAdmission:
		return "permission: " + details
	case report.WaitCompletion:
		return fmt.Sprintf("its work to finish (%s)", wait.ActionReason)
	case report.WaitEvictionOrder:
		if details != "" {
			return "the other pods to go, since it matches --evict-last " + details
		}
		if len(wait.Objects) > 0 {
			return "the other pods to go, since it serves their volumes"
		}
		return "the other pods to go, since it is critical"
	case report.WaitTermination:
		return "its containers to stop" + prefixed(", and the removal of finalizer ", details)
	case report.WaitFinalizer:
		return "the removal of finalizer " + details
	case report.WaitNodeNotReady:
		return fmt.Sprintf("the kubelet of node %s, which is not Ready (%s)", object.Name, details)
	case report.WaitNamespaceDeletion:
		return fmt.Sprintf("the deletion of namespace %s, which will remove it", object.Name)

	case report.WaitBudget:
		return budgetText(wait, details)
	case report.WaitBudgetTurn:
		return "its turn under budget " + object.Path()
	case report.WaitBudgetBroken:
		return fmt.Sprintf("budget %s, which cannot be computed: %s", object.Path(), details)
	case report.WaitBudgetStale:
		return "the disruption controller to process budget " + object.Path()
	case report.WaitBudgetDisruptedPod:
		return budgetText(wait, details) + " to forget an eviction that was cut short, which takes up to two minutes"

	case report.WaitOtherSurge:
		return "the move of pod " + object.Path()
	case report.WaitQuota:
		return "other pods of its namespace to leave, since " + wait.Obstacle.String()
	case report.WaitMinReadySeconds:
		return fmt.Sprintf("the replacement to have been ready for the minReadySeconds of %s", object)
	case report.WaitLastReadyPod:
		return fmt.Sprintf("another ready pod of %s; it cannot be surged, because %s", object, wait.Obstacle.String())
	case report.WaitOtherDrain:
		return fmt.Sprintf("its turn: the other ready pod of %s is on node %s, which someone else has cordoned and may be draining", object, waitObject(wait, 1).Name)
	case report.WaitMaintenance:
		return fmt.Sprintf("another ready pod of %s: the one on node %s does not count while that node is %s",
			object, waitObject(wait, 1).Name, details)
	case report.WaitOtherWorkload:
		return fmt.Sprintf("%s to move first, since its own replacement will find no room", object)
	case report.WaitProxies:
		return "the proxies to follow a pod that has just turned ready"
	case report.WaitOwnerDeletion:
		return fmt.Sprintf("%s, which wants no pods, to delete it", object)
	case report.WaitSurgeReplacement:
		return fmt.Sprintf("a ready replacement in %s: %s", object, replacementText(wait, details))
	case report.WaitAnotherReadyPod:
		return fmt.Sprintf("another ready pod of %s: %s", object, replacementText(wait, details))
	case report.WaitWorkloadReady:
		return fmt.Sprintf("%s, with %d of %d pods ready: %s",
			object, wait.Have, wait.Want, replacementText(wait, details))

	case report.WaitCannotRemove:
		return details
	case report.WaitCannotRestore:
		return "it cannot be given back to its ReplicaSet: " + details
	case report.WaitSurgeFailed:
		return wait.Obstacle.String() + "; correct that, or " + report.Accept(report.Downtime, object).String()
	case report.WaitRefused:
		return string(wait.ActionReason)
	case report.WaitReturnsToNode:
		return "it keeps coming back (ReturnsToNode); " + report.Sentence(wait.Fixes)
	case report.WaitJobReturnsToNode:
		return object.String() + " names the node in its template, and will come back (ReturnsToNode); " + report.Sentence(wait.Fixes)

	case report.WaitPodList:
		return "the pods of " + object.String()
	case report.WaitScheduling:
		return fmt.Sprintf("the replacement of %s to land, since it could come back", object)
	case report.WaitVolumeDetach:
		if len(wait.Objects) == 0 {
			return "all of the node's volumes to be detached, since neither persistentvolumes nor volumeattachments can be read"
		}
		return fmt.Sprintf("volume %s of claim %s to be detached%s",
			object.Name, waitObject(wait, 1).Path(), prefixed(": ", details))
	case report.WaitVerification:
		return "a fresh read to confirm that it is empty"

	case report.SkippedReplacement:
		return fmt.Sprintf("%s, which has started no replacement within %s", object, wait.Duration)
	case report.SkippedDetachFromDeadNode:
		return fmt.Sprintf("the volumes of node %s to be detached, since its kubelet is not Ready and cannot unmount them", object.Name)
	case report.SkippedDetachWithoutDriver:
		return fmt.Sprintf("the node's volumes to be detached, since that may need %s, which has no room before the uncordon", object)
	case report.SkippedTermination:
		return "containers to stop: --grace-period=0 force-deletes pods, which may run on beside their replacements"
	case report.SkippedEvents:
		return "the autoscaler's Events, which cannot be read: " + details
	default:
		return rollWaitText(wait, details)
	}
}

func waitObject(wait *report.Wait, i int) cluster.Ref {
	if i >= len(wait.Objects) {
		return cluster.Ref{}
	}
	return wait.Objects[i]
}

// prefixed is empty if the text is.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func budgetText(wait *report.Wait, details string) string {
	if len(wait.Objects) == 0 {
		return "a budget: " + details
	}
	return fmt.Sprintf("budget %s (%s; %d healthy, %d required)", wait.Objects[0].Path(), details, wait.Have, wait.Want)
}

// replacementText says why a workload's new pods are not ready.
func replacementText(wait *report.Wait, details string) string {
	switch pod := waitObject(wait, 1).Name; {
	case pod == "" && details == "":
		return "no replacement has been created yet"
	case pod == "":
		return "it cannot create pods: " + details
	case details == "":
		return fmt.Sprintf("pod %s is not ready yet", pod)
	default:
		return fmt.Sprintf("pod %s is not ready: %s", pod, details)
	}
}

// warningText words an event that is a warning.
func warningText(event report.Event) string {
	switch event.Kind {
	case report.PodLeft:
		return fmt.Sprintf("leaving pod %s: %s", event.Pods[0].Path(), event.ActionReason)
	case report.PodOverdue:
		return fmt.Sprintf("deleting pod %s: %s", event.Pods[0].Path(), event.ActionReason)
	case report.WaitSkipped:
		return "not waiting for " + waitText(event.Wait)
	case report.PlanWarned:
		return event.Warning.Text
	default:
		return event.Text
	}
}
