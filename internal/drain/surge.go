package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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
		deployment := cluster.Owner{Ref: action.Workload.Ref, UID: action.Workload.UID}
		patch := controllerPatch(current, deployment, nil, mark.Annotation())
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

func (d *Drainer) patchPod(
	ctx context.Context, pod *corev1.Pod, metadata metadataPatch, dryRun kube.DryRun,
) (*corev1.Pod, error) {
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": metadata})
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{DryRun: dryRun.Options()}
	return d.Client.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, options)
}

const (
	// budgetLag is how long a budget gets to count a replacement that has just become ready.
	budgetLag     = time.Second
	budgetRecheck = 100 * time.Millisecond
)

// finishedSurge is how one surge was ended. With err set, the pod still carries its mark.
type finishedSurge struct {
	pod     *cluster.Pod
	evicted bool
	err     error
}

// finishSurges ends every surge on a node without waiting for a replacement: by an eviction where
// one is available, and else by a restore. It goes by the marks alone, whoever left them.
func (d *Drainer) finishSurges(ctx context.Context, node string, dryRun kube.DryRun) ([]finishedSurge, error) {
	snapshot, surged, err := d.Reader.Surges(ctx, node)
	if err != nil {
		return nil, err
	}
	finished := make([]finishedSurge, len(surged))
	inParallel(surged, func(i int, pod *cluster.Pod) error {
		finished[i] = d.finishSurge(ctx, snapshot, pod, dryRun)
		return nil
	})
	return finished, nil
}

func (d *Drainer) finishSurge(
	ctx context.Context, snapshot *cluster.Snapshot, pod *cluster.Pod, dryRun kube.DryRun,
) finishedSurge {
	if pod.MarkErr != nil {
		return finishedSurge{pod: pod, err: pod.MarkErr}
	}
	status := step.SurgeStatusOf(snapshot, pod, d.Client.Now())
	selected := d.Options.PodSelector == nil || d.Options.PodSelector.Matches(pod.Labels)
	if status.Cover != nil && selected && d.evictSurged(ctx, pod, status.Cover, dryRun) {
		d.Listen(report.PodEvent(report.PodEvicting, pod))
		return finishedSurge{pod: pod, evicted: true}
	}
	if status.RestoreErr != nil {
		return finishedSurge{pod: pod, err: status.RestoreErr}
	}
	err := d.restore(ctx, pod, dryRun)
	if _, gone := errors.AsType[preconditionFailedError](err); gone {
		return finishedSurge{pod: pod, evicted: true}
	}
	if err == nil {
		d.Listen(report.PodEvent(report.PodRestored, pod))
	}
	return finishedSurge{pod: pod, err: err}
}

func (d *Drainer) evictSurged(ctx context.Context, pod, cover *cluster.Pod, dryRun kube.DryRun) bool {
	if dryRun == kube.DryRunClient {
		return true
	}
	for giveUp := time.Now().Add(budgetLag); ; {
		action := step.Action{Verb: step.Evict, Pod: pod, Cover: cover, RequireOpen: true}
		answer := d.perform(ctx, action, dryRun).Answer
		retriable := answer == step.OverBudget || answer == step.Unanswered
		if !retriable || time.Now().After(giveUp) || kube.Sleep(ctx, budgetRecheck) != nil {
			return answer.Removes()
		}
	}
}

// finishTaskSurges finishes a task's surges, and writes the result into its report.
func (d *Drainer) finishTaskSurges(ctx context.Context, ending *step.Ending) {
	node := &ending.Report
	finished, err := d.finishSurges(ctx, node.Name, kube.DryRunNone)
	if err != nil {
		d.Warn(node.Name, "could not undo the surges on node %s: %v; run: kubectl ops uncordon %[1]s", node.Name, err)
	}
	for _, surge := range finished {
		i := slices.IndexFunc(node.Pods, func(pod report.PodReport) bool { return pod.UID == surge.pod.UID })
		switch {
		case surge.err != nil:
			finding := surge.leftoverFinding()
			ending.Findings = append(ending.Findings, finding)
			d.Listen(report.Event{Kind: report.FindingsAdded, Findings: report.Findings{finding}})
		case surge.evicted && i >= 0:
			node.Pods[i].Outcome, node.Pods[i].Wait = report.PodUnconfirmed, report.NewWait(report.WaitTermination)
		}
	}
}

func (s finishedSurge) leftoverFinding() report.Finding {
	message := fmt.Sprintf("%s was left serving outside its ReplicaSet: %v", s.pod.Ref(), s.err)
	again := report.Do("once its Deployment has a ready replacement, drain the node again")
	return report.NewFinding(report.LeftoverSurge, message, again, plan.UndoSurge(s.pod)).OnPod(s.pod, cluster.Ref{})
}
