package drain

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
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
func (d *Drainer) surge(ctx context.Context, action step.Action, dryRun kube.DryRun) error {
	return d.editPod(ctx, action.Pod, func(current *corev1.Pod) error {
		pod := cluster.NewPod(current)
		if pod.Surge != nil {
			return nil
		}
		if !pod.Live() || pod.Owner == nil || pod.Owner.UID != action.Pod.Owner.UID {
			return preconditionFailedError{what: "it is no longer a running pod of its ReplicaSet"}
		}
		mark := marks.Surge{
			TemplateHash:  pod.Labels[cluster.TemplateHashLabel],
			ReplicaSet:    pod.Owner.Name,
			ReplicaSetUID: pod.Owner.UID,
			Ready:         action.Ready,
			PodUID:        pod.UID,
			Since:         d.Client.Now().UTC().Truncate(time.Second),
		}
		patch := controllerPatch(current, cluster.Owner{Ref: action.Workload.Ref, UID: action.Workload.UID}, nil, mark.Annotation())
		// A webhook could quietly put the label or the owner back.
		preview, err := d.patchPod(ctx, current, patch, kube.DryRunServer)
		if err != nil {
			return err
		}
		if result := cluster.NewPod(preview); result.Surge == nil || result.Labels.Has(cluster.TemplateHashLabel) {
			return errors.New("an admission webhook reverts the patch that would take it from its ReplicaSet")
		}
		if dryRun.Active() {
			return nil
		}
		patchCtx, cancel := kube.WithGrace(ctx, patchGrace)
		defer cancel()
		_, err = d.patchPod(patchCtx, current, patch, kube.DryRunNone)
		return err
	})
}

// restore gives a surged pod back to its ReplicaSet, which then deletes a pod that is not ready.
func (d *Drainer) restore(ctx context.Context, surged *cluster.Pod, dryRun kube.DryRun) error {
	return d.editPod(ctx, surged, func(current *corev1.Pod) error {
		pod := cluster.NewPod(current)
		if !pod.Live() {
			return preconditionFailedError{what: "it has ended"}
		}
		if pod.Surge == nil || dryRun == kube.DryRunClient {
			return nil
		}
		_, err := d.patchPod(ctx, current, controllerPatch(current, *pod.Owner, &pod.Surge.TemplateHash, nil), dryRun)
		return err
	})
}

// editPod calls edit with a fresh copy of the pod until there is a definite answer, so an edit
// whose reply was lost finds its own work on the next call.
func (d *Drainer) editPod(ctx context.Context, pod *cluster.Pod, edit func(*corev1.Pod) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return d.Client.Retry(ctx, func() error {
			current, err := d.currentPod(ctx, pod)
			if err != nil {
				return err
			}
			return edit(current)
		})
	})
}

// controllerPatch gives the pod another controller, and sets or removes its hash label and mark.
func controllerPatch(pod *corev1.Pod, controller cluster.Owner, hash, mark *string) metadataPatch {
	owners := slices.DeleteFunc(slices.Clone(pod.OwnerReferences), func(owner metav1.OwnerReference) bool {
		return owner.Controller != nil && *owner.Controller
	})
	return metadataPatch{
		ResourceVersion: pod.ResourceVersion,
		Labels:          map[string]*string{cluster.TemplateHashLabel: hash},
		Annotations:     map[string]*string{marks.SurgeKey: mark},
		// blockOwnerDeletion is left out, since setting it can need a right on the owner.
		OwnerReferences: append(owners, metav1.OwnerReference{
			APIVersion: appsv1.SchemeGroupVersion.String(),
			Kind:       string(controller.Kind),
			Name:       controller.Name,
			UID:        controller.UID,
			Controller: new(true),
		}),
	}
}

func (d *Drainer) patchPod(ctx context.Context, pod *corev1.Pod, metadata metadataPatch, dryRun kube.DryRun) (*corev1.Pod, error) {
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": metadata})
	if err != nil {
		return nil, err
	}
	return d.Client.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun.Options()})
}
