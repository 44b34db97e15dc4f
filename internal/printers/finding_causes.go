package printers

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// describeCause gives a finding's message.
func describeCause(cause report.Cause) string {
	switch c := cause.(type) {
	case report.DaemonSetPod:
		return fmt.Sprintf("%s would restart its pod at once", c.Workload)
	case report.EmptyDirData:
		return fmt.Sprintf("%s would lose the data in its emptyDir volumes", c.Workload)
	case report.NoController:
		return fmt.Sprintf("%s has no controller, so nothing would replace it", c.Pod)
	case report.ControllerGone:
		return fmt.Sprintf("%s is gone or was recreated, so nothing would replace its pods", c.Owner)
	case report.InvalidSurgeMark:
		return fmt.Sprintf("%s was taken from its ReplicaSet, and %v", c.Pod, c.Err)
	case report.OwnPod:
		return fmt.Sprintf("%s runs this command, which %swould end halfway", c.Pod, textIf(c.ByReboot, "the reboot "))

	case report.MissingRight:
		if c.Namespace == "" {
			return "You may not cordon nodes"
		}
		return fmt.Sprintf("You lack %s in namespace %s", describeRights(c.Right), c.Namespace)
	case report.CordonForbidden:
		return c.Err.Error()
	case report.ClaimsUnreadable:
		return "Could not read persistentvolumeclaims, so cannot tell when their volumes are detached"
	case report.ReadFailed:
		return describeGap(cluster.Gap(c))
	case report.RoomNotChecked:
		return fmt.Sprintf("Did not check room for %s: %s", c.Workload, SchedulingText(c.Scheduling))

	case report.NodeHeld:
		return fmt.Sprintf("Node %s is held by %s; COMMAND would run on it, and it would stay cordoned", c.Node, describeCordonHold(c.Hold))
	case report.MarkUnreadable:
		return describeUnreadableMark(c)
	case report.ControlPlaneDown:
		return fmt.Sprintf("The control-plane node %s, and no healthy one starts while another is down", troublesText(c.Down))

	case report.KubeletUnreachable:
		return fmt.Sprintf("Node %s is not Ready (%s), so no kubelet will confirm that its pods have stopped", c.Node, c.Trouble)
	case report.StatefulPodsStay:
		return fmt.Sprintf("%s cannot replace its pods while they stay Terminating on node %s, which is not Ready", c.Workload, c.Node)
	case report.PodsNeverFinish:
		return fmt.Sprintf("%s restarts its containers whenever they end, so --wait-for-pods would wait for ever", c.Workload)
	case report.AwaitsOrderedPod:
		return fmt.Sprintf("%s replaces no pod until its pod %s is ready, so the wait for its replacements would not end", c.Workload, c.Pod.Name)
	case report.JobFails:
		return fmt.Sprintf("%s would not run its work again: %s", c.Workload, map[cluster.JobFailure]string{
			cluster.BackoffLimit:         "the drain would use up its backoffLimit, and it would fail for good",
			cluster.BackoffLimitPerIndex: "the drain would use up its backoffLimitPerIndex",
			cluster.PodFailurePolicy:     "its podFailurePolicy gives up on a pod that is stopped",
		}[c.By]) + textIf(c.LeftToFinish, "; the drain waits for it to finish")
	case report.TemplateRefused:
		return fmt.Sprintf("%s could not create another pod: %s", c.Workload, c.Message)
	case report.RunsOnlyOnce:
		return fmt.Sprintf("%s runs its pod once, and is not known to start it again", c.Workload)
	case report.LastBackends:
		return describeLastBackends(c)
	case report.OperatorReleases:
		return describeRelease(c)
	case report.OperatorCannotRelease:
		return describeNoRelease(c)
	case report.PodFinalizers:
		return fmt.Sprintf("%s has pods that stay until their finalizer is removed: %s", c.Workload, strings.Join(c.Finalizers, ", "))
	case report.DisruptionAnnotation:
		return fmt.Sprintf("%s asks not to be disrupted (%s)%s", c.Workload, c.Annotation, textIf(!c.Until.IsZero(), " until "+c.Until.UTC().Format(time.RFC3339)))
	case report.DryRunEvictionDenied:
		return fmt.Sprintf("The server would not let %s go now: %s", c.Workload, c.Message)
	case report.DryRunSurgeDenied:
		return fmt.Sprintf("The server would not let %s be surged: %s", c.Workload, c.Message)
	case report.LeftoverSurgedPod:
		return fmt.Sprintf("%s is still outside ReplicaSet %s, where an earlier drain left it in mid-move", c.Pod, c.ReplicaSet)
	case report.SurgeNotUndone:
		return fmt.Sprintf("%s was left serving outside its ReplicaSet: %v", c.Pod, c.Err)

	case report.LastReadyPods:
		return describeDowntime(c)
	case report.ReplacementsUnschedulable:
		format := "%s would find no room for %s, by an estimate over the existing nodes: %s"
		if c.Scheduling.Outcome == report.Preempts {
			format = "%s would find room for %s only by preempting pods of lower priority, such as those of %s"
		}
		return fmt.Sprintf(format, c.Workload, countOf(c.Pods, "replacement"), SchedulingText(c.Scheduling))
	case report.ReplacementsPinned:
		if c.LosesData {
			return fmt.Sprintf("%s has a volume that no other node can use, so its data may go with the machine: %s", c.Workload, SchedulingText(c.Scheduling))
		}
		return fmt.Sprintf("%s can run nowhere else, and stays Pending until the uncordon: %s", c.Workload, SchedulingText(c.Scheduling))
	case report.ReplacementsReturn:
		return c.Workload.String() + " " + describeReturn(c)
	default:
		return describeBudgetCause(cause)
	}
}

func describeGap(gap cluster.Gap) string {
	cause := "forbidden"
	if gap.Err != nil {
		cause = gap.Err.Error()
	}
	check := map[cluster.Check]string{
		cluster.CheckRoom:              "room for the replacements",
		cluster.CheckBudgets:           "whether a budget will stall the drain",
		cluster.CheckOwners:            "whether the pods' owners exist, and how many pods they want",
		cluster.CheckHashSelectors:     "whether one selects on " + cluster.TemplateHashLabel + ", which a surge removes",
		cluster.CheckNamespaceAffinity: "pod affinity that selects namespaces by label",
	}[gap.Check]
	return fmt.Sprintf("Could not read %s (%s), so did not check %s", gap.Resource, cause, check)
}

func describeDowntime(c report.LastReadyPods) string {
	loss := fmt.Sprintf("%s would lose all %d of its ready pods", c.Workload, c.Pods)
	if c.Pods == 1 {
		loss = fmt.Sprintf("%s would lose its only ready pod", c.Workload)
	}
	loss += textIf(c.Unreliable > 0, fmt.Sprintf(", apart from %d that may go at any moment, as on a node that is cordoned or marked for removal", c.Unreliable))
	switch {
	case c.NotReplaced:
		return loss + "; nothing will replace it"
	case c.NoRoom.Outcome != report.Fits:
		return fmt.Sprintf("%s; no replacement would find room (%s)", loss, SchedulingText(c.NoRoom))
	default:
		return loss + describeNoSurge(c.NoSurge)
	}
}

func describeLastBackends(c report.LastBackends) string {
	loss := fmt.Sprintf("The webhook %s fails closed, and its %s would lose all %d of its ready backends", c.Webhook, c.Service, c.Pods)
	if c.Pods == 1 {
		loss = fmt.Sprintf("The webhook %s fails closed, and its %s would lose its only ready backend", c.Webhook, c.Service)
	}
	return loss + map[cluster.Match]string{
		cluster.Matches:  "; it must admit their replacements, so it would never come back",
		cluster.MayMatch: "; if it must admit their replacements, which could not be told, it would never come back",
		cluster.NoMatch:  "; the requests that it guards would be refused until a replacement is ready",
	}[c.AdmitsOwn]
}

func describeReturn(c report.ReplacementsReturn) string {
	return map[report.Return]string{
		report.ToleratesCordon:        "tolerates the cordon, so its pods may come back; the drain steers them away with a PreferNoSchedule taint",
		report.ToleratesDrainingTaint: "tolerates the cordon and the drain's PreferNoSchedule taint, so its pods may come back, and the drain may fail",
		report.FitsOnlyCordonedNode:   "tolerates the cordon and fits nowhere else, so its pods will come back",
		report.TemplateNamesNode:      "names the node in its template, so its pods will come back",
		report.JobTemplateNamesNode:   "names the node in its template, and will come back",
		report.ReturnedRepeatedly:     fmt.Sprintf("came back to the node after each of %d evictions", c.Evictions),
	}[c.How]
}

func countOf(count int, noun string) string {
	return fmt.Sprintf("%d %s%s", count, noun, textIf(count != 1, "s"))
}

func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
