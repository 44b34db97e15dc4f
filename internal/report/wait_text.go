package report

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// String words a wait so that it can follow "waiting for". It is empty for nil.
func (w *Wait) String() string {
	if w == nil {
		return ""
	}
	first, second, details := w.Object(), refAt(w.Objects, 1), strings.Join(w.Details, ", ")
	values := map[string]string{
		"object":     first.String(),
		"name":       first.Name,
		"path":       first.Path(),
		"secondName": second.Name,
		"secondPath": second.Path(),
		"names":      FirstFew(Each(w.Objects, func(object cluster.Ref) string { return object.Name })),
		"details":    details,
		"aside":      Optional(" (%s)", details),
		"have":       strconv.Itoa(w.Have),
		"want":       strconv.Itoa(w.Want),
		"duration":   w.Duration.String(),
		"seconds":    fmt.Sprintf("%.0fs", w.Duration.Seconds()),
		"obstacle":   fmt.Sprint(w.Obstacle),
		"accept":     Accept(Downtime, first).String(),
	}
	text := os.Expand(w.wording(details != ""), func(name string) string { return values[name] })
	if event := w.ScaleUp; event.Reason != "" {
		return fmt.Sprintf("%s; the autoscaler on pod %s: %s: %s",
			strings.TrimSuffix(text, "."), event.Pod.Name, event.Reason, event.Message)
	}
	return text
}

// wording is the text for a wait's reason, with a $NAME for each of the values in String. It must hold
// nothing from the cluster, where a $ would be expanded too.
func (w *Wait) wording(hasDetails bool) string {
	hasObject := len(w.Objects) > 0
	budget := "a budget: $details"
	if hasObject {
		budget = "budget $path ($details; $have healthy, $want required)"
	}
	newPods := "no replacement has been created yet"
	switch hasPod := refAt(w.Objects, 1).Name != ""; {
	case hasPod && hasDetails:
		newPods = "pod $secondName is not ready: $details"
	case hasPod:
		newPods = "pod $secondName is not ready yet"
	case hasDetails:
		newPods = "it cannot create pods: $details"
	}

	switch w.Reason {
	case WaitResponse:
		return "the server's answer"
	case WaitServer:
		return "the server: $details"
	case WaitAdmission:
		return "permission: $details"
	case WaitCompletion:
		return "its work to finish ($details)"
	case WaitEvictionOrder:
		if hasDetails {
			return "the other pods to go, since it matches --evict-last $details"
		}
		if hasObject {
			return "the other pods to go, since it serves their volumes"
		}
		return "the other pods to go, since it is critical"
	case WaitTermination:
		return "its containers to stop" + TextIf(hasDetails, ", and the removal of finalizer $details")
	case WaitFinalizer:
		return "the removal of finalizer $details"
	case WaitNodeNotReady:
		return "the kubelet of node $name, which is not Ready ($details)"
	case WaitNamespaceDeletion:
		return "the deletion of namespace $name, which will remove it"

	case WaitBudget:
		return budget
	case WaitBudgetTurn:
		return "its turn under budget $path"
	case WaitBudgetBroken:
		return "budget $path, which cannot be computed: $details"
	case WaitBudgetStale:
		return "the disruption controller to process budget $path"
	case WaitBudgetDisruptedPod:
		return budget + " to forget an eviction that was cut short, which takes up to two minutes"

	case WaitOtherSurge:
		return "the move of pod $path"
	case WaitQuota:
		return "other pods of its namespace to leave, since $obstacle"
	case WaitMinReadySeconds:
		return "the replacement to have been ready for the minReadySeconds of $object"
	case WaitLastReadyPod:
		return "another ready pod of $object; it cannot be surged, because $obstacle"
	case WaitOtherDrain:
		return "its turn: the other ready pod of $object is on node $secondName, " +
			"which someone else has cordoned and may be draining"
	case WaitMaintenance:
		return "another ready pod of $object: the one on node $secondName does not count while that node is $details"
	case WaitOtherWorkload:
		return "$object to move first, since its own replacement will find no room"
	case WaitProxies:
		return "the proxies to follow a pod that has just turned ready"
	case WaitOwnerDeletion:
		return "$object, which wants no pods, to delete it"
	case WaitSurgeReplacement:
		return "a ready replacement in $object: " + newPods
	case WaitAnotherReadyPod:
		return "another ready pod of $object: " + newPods
	case WaitWorkloadReady:
		return "$object, with $have of $want pods ready: " + newPods

	case WaitCannotRemove:
		return "$details"
	case WaitCannotRestore:
		return "it cannot be given back to its ReplicaSet: $details"
	case WaitSurgeFailed:
		return "$obstacle; correct that, or $accept"
	case WaitReturnsToNode:
		return "it keeps coming back (ReturnsToNode); $details"
	case WaitJobReturnsToNode:
		return "$object names the node in its template, and will come back (ReturnsToNode); $details"

	case SkippedReplacement:
		return "$object, which has started no replacement within $duration"
	case SkippedDetachFromDeadNode:
		return "the volumes of node $name to be detached, since its kubelet is not Ready and cannot unmount them"
	case SkippedDetachWithoutDriver:
		return "the node's volumes to be detached, since that may need $object, which has no room before the uncordon"
	case SkippedTermination:
		return "containers to stop: --grace-period=0 force-deletes pods, which may run on beside their replacements"
	case SkippedEvents:
		return "the autoscaler's Events, which cannot be read: $details"

	case WaitPodList:
		return "the pods of $object"
	case WaitScheduling:
		return "the replacement of $object to land, since it could come back"
	case WaitVolumeDetach:
		if hasObject {
			return "volume $name of claim $secondPath to be detached" + TextIf(hasDetails, ": $details")
		}
		return "all of the node's volumes to be detached, " +
			"since neither persistentvolumes nor volumeattachments can be read"
	case WaitVerification:
		return "a fresh read to confirm that it is empty"

	case WaitGate:
		return "--gate to succeed$aside"
	case WaitVerify:
		return "--verify to succeed$aside"
	case WaitIf:
		return "--if to answer for each node"
	case WaitOnNode:
		return "a pod on each node to show that --on-node works there"
	case WaitLoadBalancers:
		return "load balancers to drop it (--leave-load-balancers=$duration)"
	case WaitCommand:
		return "COMMAND to end"
	case WaitReboot:
		if hasDetails {
			return "a reboot: it is not Ready ($details)"
		}
		return "a reboot: its boot ID has not changed"
	case WaitPossibleReboot:
		return "a reboot that COMMAND may have scheduled, for up to $seconds (--expect-reboot=false skips this)"
	case WaitNetwork:
		return "its network: it has the condition NetworkUnavailable"
	case WaitNodeLease:
		return "its kubelet: it has not renewed its Lease"
	case WaitKubelet:
		return "its kubelet: it is not Ready$aside"
	case WaitDaemon:
		return "its daemons: pod $path is not ready$aside"
	case WaitDaemonRestart:
		return "its daemons: pod $path has not been reported ready since the reboot"
	case WaitDaemonPod:
		if w.Object().Kind == cluster.KindDaemonSet {
			return "its daemons: $object has no pod on it"
		}
		return "its daemons: the mirror pod $path is missing"
	case WaitNodeDeletion:
		return "its deletion, which COMMAND was to bring about"
	case WaitNewNode:
		return "a new node" + TextIf(hasDetails, " that matches -l $details") +
			TextIf(hasObject, ", besides one for each other that was lost: $names") +
			" (--expect-replacement=false lets the pool shrink)"
	case WaitNewNodeReady:
		return "the new node $name: it is not Ready$aside"
	case WaitTaint:
		return "the removal of taint $details from node $name"
	case WaitSoak:
		return "the end of --soak=$duration"

	case WaitMaxUnavailable:
		return "room under --max-unavailable=$want: $details"
	case WaitControlPlane:
		return "the rest of the control plane: $details"
	case WaitOtherRoll:
		return "another roll to finish node $name: Lease $secondPath is held by $details"
	case WaitFindings:
		return "the plan of $names to pass, for up to $duration$aside"
	case WaitLease:
		return "Lease $path to expire in $duration, since $details has stopped renewing it"
	default:
		return string(w.Reason)
	}
}
