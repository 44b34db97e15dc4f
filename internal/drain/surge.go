package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// patchGrace lets a surge's patch finish after a signal. Cut short, it could land after the
// undo has looked for it.
const patchGrace = 4 * time.Second

// metadataPatch is the metadata of a merge patch, in which nil removes a label or annotation.
// The resource version makes it fail unless the object is still as it was read.
type metadataPatch struct {
	ResourceVersion string                  `json:"resourceVersion"`
	Labels          map[string]*string      `json:"labels,omitempty"`
	Annotations     map[string]*string      `json:"annotations,omitempty"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

// surge takes a pod from its ReplicaSet, which then starts another. Without its hash label the
// pod counts for no ReplicaSet, yet it stays in its Services and budgets. It must have a controller,
// or another ReplicaSet could adopt and delete it, so the Deployment takes that place.
func (o *Operation) surge(ctx context.Context, action step.Action) error {
	return o.editPod(ctx, action.Pod, func(current *corev1.Pod, pod *cluster.Pod) error {
		if pod.Surge != nil {
			return nil
		}
		if !pod.Live() || pod.Owner == nil || pod.Owner.UID != action.Pod.Owner.UID {
			return outdatedError{what: "it is no longer a running pod of its ReplicaSet"}
		}
		mark := marks.Surge{
			TemplateHash:  pod.Labels[cluster.TemplateHashLabel],
			ReplicaSet:    pod.Owner.Name,
			ReplicaSetUID: pod.Owner.UID,
			Ready:         action.Ready,
			PodUID:        pod.UID,
			Since:         o.Client.Now().UTC().Truncate(time.Second),
		}
		deployment := cluster.Owner{Ref: action.Workload.Ref, UID: action.Workload.UID}
		patch := controllerPatch(current, deployment, nil, mark.Annotation())
		// A webhook could quietly put the label or the owner back.
		preview, err := o.patchPod(ctx, current, patch, kube.DryRunServer)
		if err != nil {
			return err
		}
		if result := cluster.NewPod(preview); result.Surge == nil || result.Labels.Has(cluster.TemplateHashLabel) {
			return errors.New("an admission webhook reverts the patch that would take it from its ReplicaSet")
		}
		if o.DryRun.Active() {
			return nil
		}
		patchCtx, cancel := kube.WithGrace(ctx, patchGrace)
		defer cancel()
		_, err = o.patchPod(patchCtx, current, patch, kube.DryRunNone)
		return err
	})
}

// restore gives a surged pod back to its ReplicaSet, which then deletes a pod that is not ready.
func (o *Operation) restore(ctx context.Context, surged *cluster.Pod) error {
	err := o.editPod(ctx, surged, func(current *corev1.Pod, pod *cluster.Pod) error {
		if !pod.Live() {
			return outdatedError{what: "it has ended"}
		}
		if pod.Surge == nil || o.DryRun == kube.DryRunClient {
			return nil
		}
		_, err := o.patchPod(ctx, current, controllerPatch(current, *pod.Owner, &pod.Surge.TemplateHash, nil), o.DryRun)
		return err
	})
	if err == nil {
		o.Listen(report.PodEvent(report.PodRestored, surged))
	}
	return err
}

// editPod calls edit with a fresh copy of the pod until there is a definite answer, so an edit
// whose reply was lost finds its own work on the next call.
func (o *Operation) editPod(ctx context.Context, pod *cluster.Pod, edit func(*corev1.Pod, *cluster.Pod) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return o.Client.Retry(ctx, func() error {
			current, err := o.currentPod(ctx, pod)
			if err != nil {
				return err
			}
			return edit(current, cluster.NewPod(current))
		})
	})
}

// controllerPatch gives the pod another controller, and sets or removes its hash label and mark.
func controllerPatch(pod *corev1.Pod, controller cluster.Owner, hash, mark *string) metadataPatch {
	owners := lists.Reject(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return ptr.Deref(owner.Controller, false)
	})
	return metadataPatch{
		ResourceVersion: pod.ResourceVersion,
		Labels:          map[string]*string{cluster.TemplateHashLabel: hash},
		Annotations:     map[string]*string{marks.SurgeKey: mark},
		// blockOwnerDeletion is left out, since setting it can need a right on the owner.
		OwnerReferences: append(owners, metav1.OwnerReference{
			APIVersion: "apps/v1",
			Kind:       string(controller.Kind),
			Name:       controller.Name,
			UID:        controller.UID,
			Controller: new(true),
		}),
	}
}

func (o *Operation) patchPod(
	ctx context.Context, pod *corev1.Pod, metadata metadataPatch, dryRun kube.DryRun,
) (*corev1.Pod, error) {
	patch, _ := json.Marshal(map[string]metadataPatch{"metadata": metadata}) // it has only strings
	options := metav1.PatchOptions{DryRun: dryRun.Options()}
	return o.Client.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, options)
}

const (
	// budgetLag is how long a budget gets to count a replacement that has just become ready.
	budgetLag     = time.Second
	budgetRecheck = 100 * time.Millisecond
)

// finishSurges ends every surge on a node without waiting for a replacement: by an eviction where
// one is available, and else by a restore. It goes by the marks alone, whoever left them. It notes
// in the report which pods are going, and returns a finding for each that still carries its mark.
func (o *Operation) finishSurges(ctx context.Context, node *report.NodeReport) (left report.Findings, err error) {
	snapshot, surged, err := o.Reader.Surges(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	snapshot.Taken = o.Client.Now()
	ends := inParallel(surged, func(pod *cluster.Pod) surgeEnd { return o.finishSurge(ctx, snapshot, pod) })
	for i, pod := range surged {
		if err := ends[i].err; err != nil {
			message := fmt.Sprintf("%s was left serving outside its ReplicaSet: %v", pod.Ref(), err)
			again := report.Do("once its Deployment has a ready replacement, drain the node again")
			finding := report.NewFinding(report.LeftoverSurge, message, again, plan.UndoSurge(pod))
			left = append(left, finding.OnPod(pod))
		}
		for j := range node.Pods {
			if row := &node.Pods[j]; row.UID == pod.UID && ends[i].going {
				row.Outcome, row.Wait = report.PodUnconfirmed, report.WaitTermination.For()
			}
		}
	}
	return left.Merged(), nil
}

// surgeEnd is zero for a pod that was restored. With err set, the pod still carries its mark.
type surgeEnd struct {
	going bool
	err   error
}

func (o *Operation) finishSurge(ctx context.Context, snapshot *cluster.Snapshot, pod *cluster.Pod) surgeEnd {
	if pod.MarkErr != nil {
		return surgeEnd{err: pod.MarkErr}
	}
	cover, err := step.JudgeSurge(snapshot, pod)
	selected := o.Options.PodSelector == nil || o.Options.PodSelector.Matches(pod.Labels)
	if cover != nil && selected && (o.DryRun == kube.DryRunClient || o.evictSurged(ctx, pod, cover)) {
		o.Listen(report.PodEvent(report.PodEvicting, pod))
		return surgeEnd{going: true}
	}
	if err == nil {
		err = o.restore(ctx, pod)
	}
	if errors.As(err, &outdatedError{}) {
		return surgeEnd{going: true}
	}
	return surgeEnd{err: err}
}

func (o *Operation) evictSurged(ctx context.Context, pod, cover *cluster.Pod) bool {
	for giveUp := time.Now().Add(budgetLag); ; {
		answer := o.perform(ctx, step.Action{Verb: step.Evict, Pod: pod, Recheck: cover, RequireOpen: true}).Answer
		retriable := answer == step.OverBudget || answer == step.Unanswered
		if !retriable || time.Now().After(giveUp) || kube.Sleep(ctx, budgetRecheck) != nil {
			return answer.Removes()
		}
	}
}
