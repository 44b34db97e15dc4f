package trial

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const waitForJobs = "--wait-for-jobs"

// batch is a Job, or a task that nothing runs again.
type batch struct {
	*harness.Workload
	isJob bool
	// awaited is set if the plan leaves it to finish.
	awaited bool
}

// finishJobs ends the work that the drain waits for.
func (c *cluster) finishJobs() {
	for _, work := range c.batch {
		if work.awaited {
			for _, pod := range work.Pods().Live().Names() {
				c.Finish(pod)
			}
		}
	}
}

// lost reports whether the work will never be done. A Job has decided once it has counted every pod that left.
func (c *cluster) lost(work *batch) bool {
	if !work.isJob {
		return len(work.Pods().Live()) == 0
	}
	var status batchv1.JobStatus
	c.Eventually("the Job to count its pods", func() bool {
		pods := work.Pods()
		job, err := c.Client.BatchV1().Jobs(c.Namespace).Get(c.T.Context(), work.Name, metav1.GetOptions{})
		c.Check(err)
		status = job.Status
		running := pods.Where(func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodSucceeded })
		return len(pods.Live()) == len(pods) && int(status.Active) == len(running)
	})
	return slices.ContainsFunc(status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Type == batchv1.JobFailed || condition.Type == batchv1.JobFailureTarget
	})
}
