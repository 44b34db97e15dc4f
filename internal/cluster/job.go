package cluster

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// defaultBackoffLimit is the API server's, for a manifest that it has not seen.
const defaultBackoffLimit = 6

// Retries says how many failed pods a Job still tolerates.
type Retries struct {
	// Left is what remains of the backoffLimit.
	Left int
	// PerIndex is the backoffLimitPerIndex, if there is one.
	PerIndex *int32
	// Policy holds the rules of the podFailurePolicy.
	Policy []batchv1.PodFailurePolicyRule
}

func retriesOf(job *batchv1.Job) *Retries {
	retries := &Retries{Left: defaultBackoffLimit, PerIndex: job.Spec.BackoffLimitPerIndex}
	if limit := job.Spec.BackoffLimit; limit != nil {
		retries.Left = int(*limit)
	} else if retries.PerIndex != nil {
		retries.Left = math.MaxInt32
	}
	uncounted := ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	retries.Left -= int(job.Status.Failed) + len(uncounted.Failed)
	if policy := job.Spec.PodFailurePolicy; policy != nil {
		retries.Policy = policy.Rules
	}
	return retries
}

// JobFailure says why a Job gives up on a pod's work, and is empty if it starts it again.
type JobFailure string

// JobFailure says why its Job would give up on a pod that is removed together with some others. Only
// an eviction gives a pod the DisruptionTarget condition.
func (s *Snapshot) JobFailure(pod *Pod, others int, evicted bool) JobFailure {
	job := s.OwnerOf(pod)
	if job == nil || job.Retries == nil || !pod.Live() || s.Orphaned(pod) {
		return ""
	}
	r := job.Retries
	switch action := r.action(evicted); {
	case action == batchv1.PodFailurePolicyActionIgnore:
		return ""
	case action != batchv1.PodFailurePolicyActionCount:
		return "its podFailurePolicy gives up on a pod that is stopped"
	case r.PerIndex != nil && pod.indexFailures >= *r.PerIndex:
		return "the drain would use up its backoffLimitPerIndex"
	case others >= r.Left:
		return "the drain would use up its backoffLimit, and it would fail for good"
	default:
		return ""
	}
}

// action is that of the first rule to match a pod that ends by SIGTERM or SIGKILL.
func (r *Retries) action(evicted bool) batchv1.PodFailurePolicyAction {
	const terminated, killed = 128 + 15, 128 + 9
	onDisruption := func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return pattern.Type == corev1.DisruptionTarget &&
			(pattern.Status == corev1.ConditionTrue || pattern.Status == "")
	}
	for _, rule := range r.Policy {
		matches := evicted && slices.ContainsFunc(rule.OnPodConditions, onDisruption)
		if codes := rule.OnExitCodes; codes != nil {
			listed := slices.Contains(codes.Values, terminated) || slices.Contains(codes.Values, killed)
			matches = listed == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		}
		if matches {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// indexFailuresOf is how often an Indexed Job's earlier pods have failed at this pod's index.
func indexFailuresOf(pod *corev1.Pod) int32 {
	// The Job controller also takes a count that it cannot read for none.
	count, _ := strconv.ParseInt(cmp.Or(pod.Annotations[batchv1.JobIndexFailureCountAnnotation], "0"), 10, 32)
	return int32(count)
}
