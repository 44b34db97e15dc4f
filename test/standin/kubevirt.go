package standin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// KubeVirt is a virtual machine that an eviction sets migrating. Its webhook denies that attempt
// with a 429, and its budget denies the later ones. A second pod starts on another node; when the
// machine has moved there, the first pod is Succeeded and can be evicted. A namespace can have one.
type KubeVirt struct {
	Name, Node string
	// Delay is how long the migration takes once the second pod is ready.
	Delay time.Duration
	// NotMigratable makes the webhook deny every eviction, with no effect.
	NotMigratable bool
	// NoBudget is as in recent releases, where the webhook denies the later attempts too.
	NoBudget bool
	Pod      PodOption
}

// Start creates the VirtualMachineInstance, its pod and its budget.
func (k KubeVirt) Start(e *harness.Env) *harness.Workload {
	e.T.Helper()
	machines := define(e, "kubevirt.io", "v1", "VirtualMachineInstance", "status: {}")
	machine := machines.mustCreate(e, k.Name, fields{"evictionStrategy": "LiveMigrate"})
	e.Check(machines.setStatus(e.T.Context(), machine, k.status(k.Node, "")))
	const prefix = "kubevirt-disruption-budget-"
	budget := metav1.ObjectMeta{Name: prefix + rand.String(5), GenerateName: prefix, OwnerReferences: controlledBy(machine)}
	createOn(e, []string{k.Node}, k.Pod, func(int) *corev1.Pod { return k.launcher(e, machine) })

	startLoop(e, func(ctx context.Context, s *state) error {
		machine, err := machines.get(ctx, k.Name)
		if err != nil {
			return err
		}
		node, evacuating := placeOf(machine)
		if !k.NoBudget {
			// During a migration both pods are protected.
			minAvailable := map[bool]int{false: 1, true: 2}[evacuating]
			if err := applyBudget(ctx, e, budget, createdBy(machine), minAvailable); err != nil {
				return err
			}
		}
		pods := s.podsOf(k.Name).Where(isUnfinished)
		targets := pods.Where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
		switch {
		case !evacuating:
			return nil
		case len(targets) == 0:
			return createPod(ctx, e, k.launcher(e, machine), k.Pod)
		case len(targets.Ready()) == 0 || !s.after(node, k.Delay):
			return nil
		}
		for _, source := range pods.On(node) {
			err = errors.Join(err, patchPod(ctx, e, source.Name, harness.Succeeded, "status"))
		}
		return errors.Join(err, machines.setStatus(ctx, machine, k.status(targets[0].Spec.NodeName, "")))
	})
	e.NamedEvictionWebhook("virt-launcher-eviction-interceptor.kubevirt.io", func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if denial := k.denial(e, machines, request); denial != "" {
			return &metav1.Status{Code: http.StatusTooManyRequests, Message: denial}
		}
		return nil
	})
	if !k.NoBudget {
		awaitBudget(e, budget.Name, 1)
	}
	return awaitPods(e, k.Name, 1)
}

func (k KubeVirt) denial(e *harness.Env, machines customResource, request *admissionv1.AdmissionRequest) string {
	pod := evicted(e, request)
	if pod == nil || pod.Annotations["kubevirt.io/domain"] != k.Name || isFinished(pod) {
		return ""
	}
	machine, err := machines.get(e.T.Context(), k.Name)
	if err != nil {
		return "kubevirt failed getting the vmi: " + err.Error()
	}
	switch node, evacuating := placeOf(machine); {
	case k.NotMigratable:
		return fmt.Sprintf("VMI %s is configured with an eviction strategy but is not live-migratable", k.Name)
	case evacuating && k.NoBudget:
		return "Evacuation in progress"
	case evacuating || pod.Spec.NodeName != node:
		return ""
	case !isDryRun(request):
		if err := machines.setStatus(e.T.Context(), machine, k.status(node, node)); err != nil {
			return "kubevirt failed marking the vmi for eviction: " + err.Error()
		}
	}
	return fmt.Sprintf("Eviction triggered evacuation of VMI %q", e.Namespace+"/"+k.Name)
}

func (k KubeVirt) status(node, evacuationNode string) fields {
	migratable := corev1.ConditionTrue
	if k.NotMigratable {
		migratable = corev1.ConditionFalse
	}
	return fields{
		"phase": "Running", "nodeName": node, "evacuationNodeName": evacuationNode,
		"conditions": []fields{{"type": "LiveMigratable", "status": string(migratable)}},
	}
}

func placeOf(machine *unstructured.Unstructured) (node string, evacuating bool) {
	node, _, _ = unstructured.NestedString(machine.Object, "status", "nodeName")
	evacuationNode, _, _ := unstructured.NestedString(machine.Object, "status", "evacuationNodeName")
	return node, evacuationNode != ""
}

func createdBy(machine *unstructured.Unstructured) map[string]string {
	return map[string]string{"kubevirt.io/created-by": string(machine.GetUID())}
}

// launcher returns a pod for the machine. A migration's target keeps off the node of its source.
func (k KubeVirt) launcher(e *harness.Env, machine *unstructured.Unstructured) *corev1.Pod {
	pod := newPod(e, k.Name, machine, createdBy(machine))
	pod.GenerateName = "virt-launcher-" + k.Name + "-"
	pod.Labels["kubevirt.io"], pod.Annotations["kubevirt.io/domain"] = "virt-launcher", k.Name
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	if _, evacuating := placeOf(machine); evacuating {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: &metav1.LabelSelector{MatchLabels: createdBy(machine)}, TopologyKey: corev1.LabelHostname},
		}}}
	}
	return pod
}
