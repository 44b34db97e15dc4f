package printers

import (
	"fmt"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func describePodReason(pod *report.PodReport) string {
	reason := describeActionReason(pod.ActionReason)
	if len(pod.Webhooks) > 0 {
		reason += "; its eviction is put to the webhook " + strings.Join(pod.Webhooks, ", ")
	}
	return reason
}

// describeActionReason gives the reason for a pod's action in a few words.
func describeActionReason(why report.ActionReason) string {
	switch why.Code {
	case report.WaitsForAnnotation:
		return why.Annotation
	case report.IsRefused:
		return describeRefusals(why.Refusals)
	case report.LastReadyPod:
		return "the last ready pod of its " + string(why.Object.Kind)
	case report.BudgetNeverReleases:
		return "budget " + why.Object.Name + " would never release it"
	case report.ReplacedByWorkload:
		return "its " + string(why.Object.Kind) + " replaces it"
	case report.MaybeReplacedByWorkload:
		return "its " + string(why.Object.Kind) + " may replace it"
	case report.MayNotRunAgain:
		return "its " + string(why.Object.Kind) + " may never run it again"
	case report.SurgeGivenUp:
		return describeObstacle(why.Obstacle)
	case report.NotSelected:
		return "does not match --pod-selector"
	case report.StaticPod:
		return "the kubelet runs it from a file"
	case report.RunsOnNode:
		return "runs a program of roll --on-node"
	case report.RunsOnEveryNode:
		return "belongs on every node"
	case report.TerminatingTooLong:
		return "terminating for longer than --skip-wait-for-delete-timeout"
	case report.ReturnAccepted:
		return "keeps coming back, which is accepted"
	case report.WaitsForJob:
		return "--wait-for-jobs"
	case report.LeftToFinish:
		return "its Job would not run it again"
	case report.WaitsForSelector:
		return "--wait-for-pods"
	case report.SurgedEarlier:
		return "an earlier drain began to move it"
	case report.BecameLastPod:
		return "became the last pod that could go"
	case report.HasFinished:
		return "has finished"
	case report.AlreadyTerminating:
		return "already terminating"
	case report.NotReplaced:
		return "nothing will replace it"
	case report.FailsItsJob:
		return "its Job will not run it again"
	case report.MigratedByOperator:
		return "its operator migrates it"
	case report.FollowsItsMachine:
		return "holds a disk of a virtual machine, so it goes after that"
	case report.RestartedAfterUncordon:
		return "its operator starts it again after the uncordon"
	case report.StaysTerminating:
		return "stays Terminating, and is not replaced, while its node is not Ready"
	case report.LosesEmptyDir:
		return "loses its emptyDir data"
	case report.CriticalGoesLast:
		return "critical, so it goes last"
	case report.SurgeNotNeeded:
		return "needed no surge after all"
	case report.HeldTooLong:
		return "still held after --delete-after, so deleted past budgets and webhooks"
	default:
		return ""
	}
}

func describeRefusals(refusals []report.Reason) string {
	hints := make([]string, len(refusals))
	for i, reason := range refusals {
		if hints[i] = "needs " + reason.Flag(); reason == report.SelfEviction {
			hints[i] = "runs this command"
		}
	}
	return strings.Join(hints, ", ")
}

// describeNoSurge continues a sentence about a workload, and is empty if nothing is in the way.
func describeNoSurge(noSurge report.NoSurge) string {
	const because = "; it cannot be surged, because "
	if noSurge.NoRoom.Outcome != report.Fits {
		return because + "there is no room for a second copy (" + SchedulingText(noSurge.NoRoom) + ")"
	}
	return textIf(!noSurge.Obstacle.None(), because+describeObstacle(noSurge.Obstacle))
}

// describeObstacle completes "it cannot be surged, because".
func describeObstacle(o cluster.SurgeObstacle) string {
	return map[cluster.ObstacleKind]string{
		cluster.NotADeployment:          "only a Deployment can run a second copy first",
		cluster.OwnersUnreadable:        "its Deployment or ReplicaSet could not be read",
		cluster.NoTemplateHash:          "it has no " + cluster.TemplateHashLabel + " label to tell its ReplicaSet by",
		cluster.RecreateStrategy:        "its strategy is Recreate",
		cluster.ZeroMaxSurge:            "its maxSurge is 0",
		cluster.RolloutUnderWay:         "a rollout is under way",
		cluster.NodeInTemplate:          "its template names the node " + o.Object.Name,
		cluster.ReplicaFailure:          "it cannot create pods: " + o.Detail,
		cluster.ClaimUnreadable:         fmt.Sprintf("its claim %s is missing or could not be read", o.Object.Name),
		cluster.ExclusiveClaim:          fmt.Sprintf("its claim %s is %s", o.Object.Name, o.Detail),
		cluster.SelectsOnHash:           fmt.Sprintf("%s selects on %s", o.Object, cluster.TemplateHashLabel),
		cluster.SurgesTurnedOff:         "--zero-downtime=false or --disable-eviction rules that out",
		cluster.SurgeForbidden:          "you may not patch its pods",
		cluster.ReplacementNotScheduled: "no node takes its replacement: " + o.Detail,
		cluster.ReplacementNotReady:     "its replacement was not ready within the Deployment's progress deadline of " + o.Detail,
		cluster.SurgePatchRefused:       "the patch that starts its surge was refused: " + o.Detail,
		cluster.ReplacementNotCreated:   "its replacement cannot be created: " + o.Detail,
	}[o.Kind]
}
