package plan

import (
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
)

// Classify judges one pod by itself. Whether it is to be surged depends on other pods, and is
// decided later.
func Classify(snapshot *model.Snapshot, pod *model.Pod, options model.Options, now time.Time) model.Verdict {
	verdict := model.Verdict{Pod: pod, Workload: snapshot.WorkloadOf(pod), Class: classOf(snapshot, pod)}
	if verdict.Why = reasonToSkip(verdict, options, now); verdict.Why != "" {
		verdict.Action = model.Skip
		return verdict
	}

	awaited := reasonToWait(verdict, options.Wait)
	verdict.Refusals = refusals(verdict, options, awaited != "")
	switch {
	case len(verdict.Refusals) > 0:
		verdict.Action, verdict.Why = model.Refuse, refusalHints(verdict.Refusals)
	case awaited != "":
		verdict.Action, verdict.Why = model.Wait, awaited
	case pod.Surge != nil && pod.Live() && !options.DisableEviction:
		verdict.Action, verdict.Why = model.Surge, "an earlier drain began to move it"
	case options.DisableEviction:
		verdict.Action, verdict.Why = model.Delete, removalNote(verdict)
	default:
		verdict.Action, verdict.Why = model.Evict, removalNote(verdict)
	}
	return verdict
}

func classOf(snapshot *model.Snapshot, pod *model.Pod) model.Class {
	owner := pod.Owner
	switch {
	case pod.Mirror:
		return model.ClassMirror
	case owner == nil:
		return model.ClassUnmanaged
	case pod.MarkErr != nil || ownerIsGone(snapshot, pod):
		return model.ClassOrphaned
	case owner.Kind == model.KindDaemonSet:
		return model.ClassDaemonSet
	case owner.Is(model.KindReplicationController, model.KindReplicaSet, model.KindStatefulSet, model.KindJob):
		return model.Class(owner.Kind)
	default:
		return model.ClassCustom
	}
}

func ownerIsGone(snapshot *model.Snapshot, pod *model.Pod) bool {
	// A rollout may have cleared away the ReplicaSet of a surged pod, whose Deployment owns it now.
	if pod.Surge != nil {
		return false
	}
	reading := snapshot.Controllers[pod.Owner.Ref]
	recreated := reading.Object != nil && reading.Object.UID != pod.Owner.UID
	return reading.Absent || recreated && pod.Owner.Kind != model.KindDaemonSet
}

func reasonToSkip(verdict model.Verdict, options model.Options, now time.Time) string {
	pod := verdict.Pod
	switch {
	case options.PodSelector != nil && !options.PodSelector.Matches(pod.Labels):
		return "does not match --pod-selector"
	case pod.Mirror:
		return "the kubelet runs it from a file"
	case verdict.Class == model.ClassDaemonSet && options.IgnoreDaemonSets && !pod.Finished():
		return "belongs on every node"
	case pod.Terminating() && options.SkipWaitForDelete > 0 && !now.Before(SkipTime(pod, options)):
		return "terminating for longer than --skip-wait-for-delete-timeout"
	default:
		return ""
	}
}

// SkipTime is when --skip-wait-for-delete-timeout gives up on a terminating pod. kubectl counts
// whole seconds and wants more than the limit, hence the extra one.
func SkipTime(pod *model.Pod, options model.Options) time.Time {
	return pod.Deletion.Add(options.SkipWaitForDelete + time.Second)
}

func reasonToWait(verdict model.Verdict, waits model.Waits) string {
	pod := verdict.Pod
	switch {
	case waits.Jobs && pod.Owner != nil && pod.Owner.Is(model.KindJob):
		return "--wait-for-jobs"
	case waits.Pods != nil && waits.Pods.Matches(pod.Labels):
		return "--wait-for-pods"
	case waits.DoNotDisrupt && pod.DoNotDisrupt != "":
		return pod.DoNotDisrupt
	default:
		return ""
	}
}

// refusals lists every cause, where kubectl stops at the first.
func refusals(verdict model.Verdict, options model.Options, awaited bool) []model.Reason {
	pod := verdict.Pod
	if pod.Finished() {
		return nil
	}
	var causes []model.Reason
	if options.Self.Is(pod) {
		causes = append(causes, model.SelfEviction)
	}
	if verdict.Class == model.ClassDaemonSet {
		// Such a pod is never removed, so no other flag is needed for it.
		return append(causes, model.DaemonSet)
	}
	if awaited {
		return causes
	}
	if pod.LocalStorage && !options.DeleteEmptyDirData {
		causes = append(causes, model.LocalStorage)
	}
	if verdict.Class == model.ClassUnmanaged && !options.Force {
		causes = append(causes, model.Unmanaged)
	}
	// The pods of a workload that was just deleted are going anyway; kubectl waits for them too,
	// except a DaemonSet's.
	going := pod.Terminating() && pod.Owner != nil && pod.Owner.Kind != model.KindDaemonSet
	if verdict.Class == model.ClassOrphaned && !options.Force && !going {
		causes = append(causes, model.Orphaned)
	}
	return causes
}

func refusalHints(causes []model.Reason) string {
	hints := make([]string, len(causes))
	for i, cause := range causes {
		if flag := flagThatAllows(cause); flag != "" {
			hints[i] = "needs " + flag
		} else {
			hints[i] = "runs this command"
		}
	}
	return strings.Join(hints, ", ")
}

func flagThatAllows(cause model.Reason) string {
	return map[model.Reason]string{
		model.DaemonSet:    "--ignore-daemonsets",
		model.LocalStorage: "--delete-emptydir-data",
		model.Unmanaged:    "--force",
		model.Orphaned:     "--force",
	}[cause]
}

func removalNote(verdict model.Verdict) string {
	switch pod := verdict.Pod; {
	case pod.Finished():
		return "has finished"
	case pod.Terminating():
		return "already terminating"
	case !verdict.Replaced():
		return "nothing will replace it"
	case pod.LocalStorage:
		return "loses its emptyDir data"
	case pod.Critical():
		return "critical, so it goes last"
	default:
		return "its " + string(verdict.Workload.Kind) + " replaces it"
	}
}
