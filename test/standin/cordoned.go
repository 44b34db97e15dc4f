package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// The keys of Karpenter.
const (
	NodePoolLabel  = "karpenter.sh/nodepool"
	doNotDisrupt   = "karpenter.sh/do-not-disrupt"
	disruptedTaint = "karpenter.sh/disrupted"
)

// FlapsAnnotation is on a pod whose probe has failed, and was always going to pass again.
const FlapsAnnotation = "sandbox/flaps"

// Consolidator plays Karpenter, which finds a cordoned node underused. Unless the node has
// karpenter.sh/do-not-disrupt, it taints it, evicts its pods, and has it replaced.
type Consolidator struct {
	// Delay is how long the node must have been cordoned without the annotation.
	Delay time.Duration
	// Cloud removes the empty node.
	Cloud Cloud
}

// Start looks after the nodes that have NodePoolLabel.
func (c Consolidator) Start(e *harness.Env) {
	startLoop(e, func(ctx context.Context, s *state) error {
		var err error
		for _, node := range s.nodes {
			underused := node.Spec.Unschedulable && node.Labels[NodePoolLabel] != "" && node.Annotations[doNotDisrupt] != "true"
			switch {
			case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == disruptedTaint }):
				err = errors.Join(err, c.terminate(ctx, e, node.Name, s.pods.On(node.Name)))
			case underused && s.after(node.Name, c.Delay):
				harness.Taint(disruptedTaint)(&node)
				_, updateErr := e.Client.CoreV1().Nodes().Update(ctx, &node, metav1.UpdateOptions{})
				err = errors.Join(err, updateErr)
			}
		}
		return err
	})
}

func (c Consolidator) terminate(ctx context.Context, e *harness.Env, node string, pods harness.Pods) error {
	pods = pods.Where(func(pod *corev1.Pod) bool {
		owner := metav1.GetControllerOf(pod)
		return owner == nil || owner.Kind != "DaemonSet"
	})
	if len(pods) == 0 {
		return c.Cloud.Do(ctx, e, node)
	}
	var err error
	for _, pod := range pods.Live() {
		samePod := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		err = errors.Join(err, e.TryEvict(ctx, pod.Name, samePod))
	}
	return err
}

// Flap fails the readiness probe of each of a workload's pods once, when that does most harm: while
// its node is cordoned and its replacement is starting.
type Flap struct {
	App string
	// For is how long the probe fails.
	For time.Duration
}

// Start leaves FlapsAnnotation on those pods.
func (f Flap) Start(e *harness.Env) {
	startLoop(e, func(ctx context.Context, s *state) error {
		pods := s.podsOf(f.App).Live()
		starting := slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
		var err error
		for _, pod := range pods {
			switch flapped := pod.Annotations[FlapsAnnotation] != ""; {
			case !flapped && starting && harness.IsReady(&pod) && s.cordoned(pod.Spec.NodeName):
				patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, FlapsAnnotation)
				err = errors.Join(err, patchPod(ctx, e, pod.Name, patch), setProbe(ctx, e, pod.Name, false))
			case flapped && !harness.IsReady(&pod) && s.after(string(pod.UID), f.For):
				err = errors.Join(err, setProbe(ctx, e, pod.Name, true))
			}
		}
		return err
	})
}

// Finisher ends the work of a Job's pod once that has been waited for.
type Finisher struct {
	App string
	// Delay is how long after the cordon of its node the pod succeeds.
	Delay time.Duration
}

// Start looks after replacements too.
func (f Finisher) Start(e *harness.Env) {
	startLoop(e, func(ctx context.Context, s *state) error {
		var err error
		for _, pod := range s.podsOf(f.App).Live().Where(isUnfinished) {
			if s.cordoned(pod.Spec.NodeName) && s.after(string(pod.UID), f.Delay) {
				err = errors.Join(err, patchPod(ctx, e, pod.Name, harness.Succeeded, "status"))
			}
		}
		return err
	})
}
