package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// The reasons for an action that later decisions depend on.
const (
	// LeftToFinish is a pod whose work would be lost, without consent to that.
	LeftToFinish       report.ActionReason = "its Job would not run it again"
	waitsForSelector   report.ActionReason = "--wait-for-pods"
	followsItsMachine  report.ActionReason = "holds a disk of a virtual machine, so it goes after that"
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
	verdict := Verdict{Pod: pod, Workload: workload.Ref, Class: classOf(snapshot, pod)}
	verdict.JobFailure = jobFailure(snapshot, pod, others, !options.DisableEviction)
	verdict.foreseeRemoval(snapshot, options)
	if reason := reasonToSkip(verdict, options, now); reason != "" {
		return verdict.With(report.ActionSkip, reason)
	}

	awaited := reasonToWait(workload, pod, options.Wait, now)
	if awaited == "" && verdict.JobFailure != "" && !options.mayLoseWork(workload.Ref) {
		awaited = LeftToFinish
	}
	verdict.Refusals = refusals(verdict, options, awaited != "")
	switch {
	case len(verdict.Refusals) > 0:
		return verdict.With(report.ActionRefuse, reasonToRefuse(verdict))
	case awaited != "":
		return verdict.With(report.ActionWait, awaited)
	case pod.Surge != nil && pod.Live() && !options.DisableEviction:
		return verdict.With(report.ActionSurge, "an earlier drain began to move it")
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

func reasonToSkip(verdict Verdict, options Options, now time.Time) report.ActionReason {
	pod := verdict.Pod
	switch {
	case options.PodSelector != nil && !options.PodSelector.Matches(pod.Labels):
		return "does not match --pod-selector"
	case pod.Mirror:
		return "the kubelet runs it from a file"
	case pod.OnNode:
		return "runs a program of roll --on-node"
	case verdict.Class == report.ClassDaemonSet && options.IgnoreDaemonSets && !pod.Finished():
		return "belongs on every node"
	case pod.Terminating() && options.SkipWaitForDelete > 0 && !now.Before(SkipTime(pod, options)):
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

func reasonToWait(workload cluster.Workload, pod *cluster.Pod, waits Waits, now time.Time) report.ActionReason {
	switch {
	case waits.Jobs && workload.RunsToCompletion():
		return "--wait-for-jobs"
	case waits.Pods != nil && waits.Pods.Matches(pod.Labels):
		return waitsForSelector
	case waits.DoNotDisrupt && pod.Protected(now):
		return report.ActionReason(pod.DoNotDisrupt)
	default:
		return ""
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

func reasonToRefuse(verdict Verdict) report.ActionReason {
	hints := make([]string, len(verdict.Refusals))
	for i, reason := range verdict.Refusals {
		hints[i] = "needs " + flagFor(reason)
		if reason == report.SelfEviction {
			hints[i] = "runs this command"
		}
	}
	return report.ActionReason(strings.Join(hints, ", "))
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

// foreseeRemoval works out what follows when the pod is removed.
func (v *Verdict) foreseeRemoval(snapshot *cluster.Snapshot, options Options) {
	pod, workload := v.Pod, snapshot.Workload(v.Workload)
	// A deletion gives the operator no chance to migrate a machine.
	killed := workload.Migrates() && options.DisableEviction
	v.Replacement, v.RunsOnce, v.LeftToOperator = workload.Replaces(pod), workload.RunsOnce(pod) || killed, workload.LeftToOperator() && !killed
	owner := report.ActionReason("its " + v.Workload.Kind)
	switch {
	case pod.Finished():
		v.removal = "has finished"
	case pod.HotplugsDisk():
		v.removal, v.Replacement, v.LeftToOperator = followsItsMachine, cluster.NotReplaced, true
	case v.Class == report.ClassStatefulSet && needsKubelet(snapshot.Nodes[pod.Node], options):
		v.removal = "stays Terminating, and is not replaced, while its node is not Ready"
		if options.SkipWaitForDelete > 0 {
			v.Replacement = cluster.NotReplaced
		}
	case pod.Terminating():
		v.removal = "already terminating"
	case v.JobFailure != "":
		v.removal, v.Replacement = "its Job will not run it again", cluster.NotReplaced
	case v.RunsOnce:
		v.removal = owner + " may never run it again"
	case workload.Migrates():
		v.removal = migratedByOperator
	case v.LeftToOperator:
		v.removal = "its operator starts it again after the uncordon"
	case !v.Replaced():
		v.removal = "nothing will replace it"
	case pod.LocalStorage:
		v.removal = "loses its emptyDir data"
	case pod.Critical():
		v.removal = "critical, so it goes last"
	case v.Replacement == cluster.MaybeReplaced:
		v.removal = owner + " may replace it"
	default:
		v.removal = owner + " replaces it"
	}
}

func jobFailure(snapshot *cluster.Snapshot, pod *cluster.Pod, others int, evicted bool) cluster.JobFailure {
	if owner := snapshot.OwnerOf(pod); owner != nil && pod.Live() && !snapshot.Orphaned(pod) {
		return owner.Retries.Failure(pod, others, evicted)
	}
	return ""
}

// needsKubelet reports whether the node's pods stay terminating until its kubelet is back. With no
// grace period the server removes them itself, as the garbage collector does on a node that is
// out of service.
func needsKubelet(node *cluster.Node, options Options) bool {
	outOfService := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }
	forced := options.GracePeriod != nil && *options.GracePeriod == 0
	return node != nil && !node.Ready() && !forced && !slices.ContainsFunc(node.Taints, outOfService)
}
