package plan

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// The reasons for an action that later decisions depend on.
const (
	// LeftToFinish is a pod whose work would be lost, without consent to that.
	LeftToFinish       report.ActionReason = "its Job would not run it again"
	waitsForSelector   report.ActionReason = "--wait-for-pods"
	migratedByOperator report.ActionReason = "its operator migrates it"
)

// Classify judges one pod by itself. Whether it is to be surged depends on other pods, and is
// decided later.
func Classify(snapshot *cluster.Snapshot, pod *cluster.Pod, options Options, now time.Time) Verdict {
	return classify(snapshot, pod, 0, options, now)
}

// classify is Classify for a pod that leaves together with others of its Job.
func classify(snapshot *cluster.Snapshot, pod *cluster.Pod, others int, options Options, now time.Time) Verdict {
	workload := snapshot.Workload(snapshot.WorkloadOf(pod))
	// A deletion gives the operator no chance to migrate a machine.
	killed := options.DisableEviction && workload.Migrates()
	v := Verdict{
		Pod:            pod,
		Workload:       workload.Ref,
		Class:          classOf(snapshot, pod),
		Replacement:    workload.Replaces(pod),
		RunsOnce:       workload.RunsOnce(pod) || killed,
		LeftToOperator: workload.LeftToOperator() && !killed,
		JobFailure:     snapshot.JobFailure(pod, others, !options.DisableEviction),
	}
	v.removal = v.foreseeRemoval(workload, snapshot.Nodes[pod.Node], options)
	if reason := v.reasonToSkip(options, now); reason != "" {
		return v.With(report.ActionSkip, reason)
	}
	awaited := v.reasonToWait(options, now)
	v.Refusals = v.refusals(options, awaited != "")
	switch {
	case len(v.Refusals) > 0:
		return v.With(report.ActionRefuse, report.ActionReason(lists.Join(v.Refusals, ", ", hintFor)))
	case awaited != "":
		return v.With(report.ActionWait, awaited)
	case options.DisableEviction:
		return v.With(report.ActionDelete, v.removal)
	case pod.Surge != nil && pod.Live():
		return v.With(report.ActionSurge, "an earlier drain began to move it")
	}
	for _, webhook := range snapshot.EvictionWebhooks(pod) {
		v.Webhooks = append(v.Webhooks, webhook.Name)
	}
	return v.With(report.ActionEvict, v.removal)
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

func (v *Verdict) reasonToSkip(options Options, now time.Time) report.ActionReason {
	switch {
	case options.PodSelector != nil && !options.PodSelector.Matches(v.Labels):
		return "does not match --pod-selector"
	case v.Mirror:
		return "the kubelet runs it from a file"
	case v.OnNode:
		return "runs a program of roll --on-node"
	case v.Class == report.ClassDaemonSet && options.IgnoreDaemonSets && !v.Finished():
		return "belongs on every node"
	case v.Terminating() && options.SkipWaitForDelete > 0 && !now.Before(SkipTime(v.Pod, options)):
		return "terminating for longer than --skip-wait-for-delete-timeout"
	default:
		return ""
	}
}

// SkipTime is when --skip-wait-for-delete-timeout gives up on a terminating pod. kubectl counts
// whole seconds and wants more than the limit, hence the extra one.
func SkipTime(pod *cluster.Pod, options Options) time.Time {
	return pod.Deletion.Add(options.SkipWaitForDelete + time.Second)
}

func (v *Verdict) reasonToWait(options Options, now time.Time) report.ActionReason {
	switch waits := options.Wait; {
	case waits.Jobs && v.Workload.RunsToCompletion():
		return "--wait-for-jobs"
	case waits.Pods != nil && waits.Pods.Matches(v.Labels):
		return waitsForSelector
	case waits.DoNotDisrupt && v.Protected(now):
		return report.ActionReason(v.DoNotDisrupt)
	case v.JobFailure != "" && !options.mayLoseWork(v.Workload):
		return LeftToFinish
	default:
		return ""
	}
}

// refusals lists every cause, where kubectl stops at the first.
func (v *Verdict) refusals(options Options, awaited bool) (causes []report.Reason) {
	refuse := func(cause report.Reason, holds bool) {
		if holds && !v.Finished() {
			causes = append(causes, cause)
		}
	}
	refuse(report.SelfEviction, options.Self.Is(v.Pod))
	refuse(report.DaemonSet, v.Class == report.ClassDaemonSet)
	if awaited || v.Class == report.ClassDaemonSet {
		// Such a pod is not removed, so no other flag is needed for it.
		return causes
	}
	refuse(report.LocalStorage, v.LocalStorage && !options.DeleteEmptyDirData)
	refuse(report.Unmanaged, v.Class == report.ClassUnmanaged && !options.Force)
	refuse(report.WorkLost, v.RunsOnce && v.Live() && !options.mayLoseWork(v.Workload))
	// The pods of a workload that was just deleted are going anyway; kubectl waits for them too,
	// except a DaemonSet's.
	refuse(report.Orphaned, v.Class == report.ClassOrphaned && !options.Force &&
		(!v.Terminating() || v.Owner.Kind == cluster.KindDaemonSet))
	return causes
}

func hintFor(refusal report.Reason) string {
	if refusal == report.SelfEviction {
		return "runs this command"
	}
	return "needs " + flagFor(refusal)
}

// flagFor is the flag that lets a drain go past a refusal.
func flagFor(refusal report.Reason) string {
	switch refusal {
	case report.DaemonSet:
		return "--ignore-daemonsets"
	case report.LocalStorage:
		return "--delete-emptydir-data"
	case report.WorkLost:
		return "--accept WorkLost"
	default:
		return "--force"
	}
}

// foreseeRemoval says what follows when the pod is removed, and notes where that is no replacement after all.
func (v *Verdict) foreseeRemoval(workload cluster.Workload, node *cluster.Node, options Options) report.ActionReason {
	owner := report.ActionReason("its " + workload.Kind)
	switch {
	case v.Finished():
		return "has finished"
	case v.HotplugsDisk():
		v.Replacement, v.LeftToOperator = cluster.NotReplaced, true
		return "holds a disk of a virtual machine, so it goes after that"
	case v.Class == report.ClassStatefulSet && needsKubelet(node, options):
		if options.SkipWaitForDelete > 0 {
			v.Replacement = cluster.NotReplaced
		}
		return "stays Terminating, and is not replaced, while its node is not Ready"
	case v.Terminating():
		return "already terminating"
	case v.JobFailure != "":
		v.Replacement = cluster.NotReplaced
		return "its Job will not run it again"
	case v.RunsOnce:
		return owner + " may never run it again"
	case workload.Spec().Migration == cluster.LeavesExternally:
		return "stays until another controller moves or stops its machine"
	case workload.Migrates():
		return migratedByOperator
	case v.LeftToOperator:
		return "its operator starts it again after the uncordon"
	case !v.Replaced():
		return "nothing will replace it"
	case v.LocalStorage:
		return "loses its emptyDir data"
	case v.Critical():
		return "critical, so it goes last"
	case v.Replacement == cluster.MaybeReplaced:
		return owner + " may replace it"
	default:
		return owner + " replaces it"
	}
}

// needsKubelet reports whether the node's pods stay terminating until its kubelet is back. With no
// grace period the server removes them itself.
func needsKubelet(node *cluster.Node, options Options) bool {
	forced := options.GracePeriod != nil && *options.GracePeriod == 0
	return node != nil && node.AwaitsKubelet() && !forced
}
