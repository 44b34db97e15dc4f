package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Classify judges one pod by itself. Whether it is to be surged depends on other pods, and is
// decided later.
func Classify(snapshot *cluster.Snapshot, pod *cluster.Pod, options Options, now time.Time) Verdict {
	return classify(snapshot, pod, 0, options, now)
}

// classify is Classify for a pod that leaves together with others of its Job.
func classify(snapshot *cluster.Snapshot, pod *cluster.Pod, others int, options Options, now time.Time) Verdict {
	workload := snapshot.Workload(snapshot.WorkloadOf(pod))
	verdict := Verdict{Pod: pod, Workload: workload.Ref, Class: classOf(snapshot, pod)}
	verdict.JobFailure = jobFailure(snapshot, pod, others, !options.DisableEviction)
	verdict.foreseeRemoval(snapshot, options)
	if code := reasonToSkip(verdict, options, now); code != 0 {
		return verdict.With(report.ActionSkip, report.ActionReason{Code: code})
	}

	awaited := reasonToWait(workload, pod, options.Wait, now)
	if awaited.Code == 0 && verdict.JobFailure != 0 && !options.mayLoseWork(workload.Ref) {
		awaited.Code = report.LeftToFinish
	}
	switch refusals := refusals(verdict, options, awaited.Code != 0); {
	case len(refusals) > 0:
		return verdict.With(report.ActionRefuse, report.ActionReason{Code: report.IsRefused, Refusals: refusals})
	case awaited.Code != 0:
		return verdict.With(report.ActionWait, awaited)
	case pod.Surge != nil && pod.Live() && !options.DisableEviction:
		return verdict.With(report.ActionSurge, report.ActionReason{Code: report.SurgedEarlier})
	case options.DisableEviction:
		return verdict.removedBy(report.ActionDelete)
	default:
		for _, webhook := range snapshot.EvictionWebhooks(pod) {
			verdict.Webhooks = append(verdict.Webhooks, webhook.Name)
		}
		return verdict.removedBy(report.ActionEvict)
	}
}

func classOf(snapshot *cluster.Snapshot, pod *cluster.Pod) report.Class {
	owner := pod.Owner
	switch {
	case pod.Mirror:
		return report.ClassMirror
	case owner == nil:
		return report.ClassUnmanaged
	case snapshot.Orphaned(pod):
		return report.ClassOrphaned
	case owner.Kind == cluster.KindDaemonSet:
		return report.ClassDaemonSet
	case owner.Is(cluster.KindReplicationController, cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindJob):
		return report.Class(owner.Kind)
	default:
		return report.ClassCustom
	}
}

func reasonToSkip(verdict Verdict, options Options, now time.Time) report.ActionCode {
	pod := verdict.Pod
	switch {
	case options.PodSelector != nil && !options.PodSelector.Matches(pod.Labels):
		return report.NotSelected
	case pod.Mirror:
		return report.StaticPod
	case pod.OnNode:
		return report.RunsOnNode
	case verdict.Class == report.ClassDaemonSet && options.IgnoreDaemonSets && !pod.Finished():
		return report.RunsOnEveryNode
	case pod.Terminating() && options.SkipWaitForDelete > 0 && !now.Before(SkipTime(pod, options)):
		return report.TerminatingTooLong
	default:
		return 0
	}
}

// SkipTime is when --skip-wait-for-delete-timeout gives up on a terminating pod. kubectl counts
// whole seconds and wants more than the limit, hence the extra one.
func SkipTime(pod *cluster.Pod, options Options) time.Time {
	return pod.Deletion.Add(options.SkipWaitForDelete + time.Second)
}

func reasonToWait(workload cluster.Workload, pod *cluster.Pod, waits Waits, now time.Time) report.ActionReason {
	switch {
	case waits.Jobs && workload.RunsToCompletion():
		return report.ActionReason{Code: report.WaitsForJob}
	case waits.Pods != nil && waits.Pods.Matches(pod.Labels):
		return report.ActionReason{Code: report.WaitsForSelector}
	case waits.DoNotDisrupt && pod.Protected(now):
		return report.ActionReason{Code: report.WaitsForAnnotation, Annotation: pod.DoNotDisrupt}
	default:
		return report.ActionReason{}
	}
}

// refusals lists every cause, where kubectl stops at the first.
func refusals(verdict Verdict, options Options, leftToFinish bool) []report.Reason {
	pod := verdict.Pod
	if pod.Finished() {
		return nil
	}
	var causes []report.Reason
	if options.Self.Is(pod) {
		causes = append(causes, report.SelfEviction)
	}
	if verdict.Class == report.ClassDaemonSet {
		// Such a pod is never removed, so no other flag is needed for it.
		return append(causes, report.DaemonSet)
	}
	if leftToFinish {
		return causes
	}
	if pod.LocalStorage && !options.DeleteEmptyDirData {
		causes = append(causes, report.LocalStorage)
	}
	if verdict.Class == report.ClassUnmanaged && !options.Force {
		causes = append(causes, report.Unmanaged)
	}
	if verdict.RunsOnce && pod.Live() && !options.mayLoseWork(verdict.Workload) {
		causes = append(causes, report.WorkLost)
	}
	// The pods of a workload that was just deleted are going anyway; kubectl waits for them too,
	// except a DaemonSet's.
	going := pod.Terminating() && pod.Owner != nil && pod.Owner.Kind != cluster.KindDaemonSet
	if verdict.Class == report.ClassOrphaned && !options.Force && !going {
		causes = append(causes, report.Orphaned)
	}
	return causes
}

// foreseeRemoval works out what follows when the pod is removed.
func (v *Verdict) foreseeRemoval(snapshot *cluster.Snapshot, options Options) {
	pod, workload := v.Pod, snapshot.Workload(v.Workload)
	// A deletion gives the operator no chance to migrate a machine.
	killed := workload.Migrates() && options.DisableEviction
	v.Replacement, v.RunsOnce, v.LeftToOperator = workload.Replaces(pod), workload.RunsOnce(pod) || killed, workload.LeftToOperator() && !killed
	switch {
	case pod.Finished():
		v.removal = report.HasFinished
	case pod.HotplugsDisk():
		v.removal, v.Replacement, v.LeftToOperator = report.FollowsItsMachine, cluster.NotReplaced, true
	case v.Class == report.ClassStatefulSet && needsKubelet(snapshot.Nodes[pod.Node], options):
		if v.removal = report.StaysTerminating; options.SkipWaitForDelete > 0 {
			v.Replacement = cluster.NotReplaced
		}
	case pod.Terminating():
		v.removal = report.AlreadyTerminating
	case v.JobFailure != 0:
		v.removal, v.Replacement = report.FailsItsJob, cluster.NotReplaced
	case v.RunsOnce:
		v.removal = report.MayNotRunAgain
	case workload.Migrates():
		v.removal = report.MigratedByOperator
	case v.LeftToOperator:
		v.removal = report.RestartedAfterUncordon
	case !v.Replaced():
		v.removal = report.NotReplaced
	case pod.LocalStorage:
		v.removal = report.LosesEmptyDir
	case pod.Critical():
		v.removal = report.CriticalGoesLast
	case v.Replacement == cluster.MaybeReplaced:
		v.removal = report.MaybeReplacedByWorkload
	default:
		v.removal = report.ReplacedByWorkload
	}
}

func jobFailure(snapshot *cluster.Snapshot, pod *cluster.Pod, others int, evicted bool) cluster.JobFailure {
	if owner := snapshot.OwnerOf(pod); owner != nil && pod.Live() && !snapshot.Orphaned(pod) {
		return owner.Retries.Failure(pod, others, evicted)
	}
	return 0
}

// needsKubelet reports whether the node's pods stay terminating until its kubelet is back. With no
// grace period the server removes them itself, as the garbage collector does on a node that is
// out of service.
func needsKubelet(node *cluster.Node, options Options) bool {
	outOfService := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }
	forced := options.GracePeriod != nil && *options.GracePeriod == 0
	return node != nil && !node.Ready() && !forced && !slices.ContainsFunc(node.Taints, outOfService)
}
