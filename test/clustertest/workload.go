package clustertest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Workload is some ready pods, NAME-0 and so on, with the label app=NAME.
type Workload struct {
	Pods []*corev1.Pod
	// Owner controls the pods, and Top is the Deployment or else the same. Both may be edited.
	Owner, Top *cluster.Controller

	cluster *Cluster
	name    string
}

// Deployment adds one with a pod on each of these nodes; "" is a pod that is pending.
func (c *Cluster) Deployment(name string, nodes ...string) *Workload {
	w := c.Workload(cluster.KindReplicaSet, name, nodes...)
	delete(c.Controllers, w.Owner.Ref)
	deployment := *w.Owner
	deployment.Ref = cluster.KindDeployment.Named(Namespace, name)
	w.Top, w.Owner.Name, w.Owner.Owner = &deployment, name+"-hash", &cluster.Owner{Ref: deployment.Ref}
	for _, controller := range []*cluster.Controller{w.Owner, w.Top} {
		c.Controllers[controller.Ref] = cluster.Reading[cluster.Controller]{Object: controller}
	}
	return w.Edit(func(pod *corev1.Pod) {
		pod.OwnerReferences[0].Name, pod.Labels[cluster.TemplateHashLabel] = w.Owner.Name, "hash"
	})
}

// Workload adds the pods of any other controller or, with KindPod, of none.
func (c *Cluster) Workload(kind cluster.Kind, name string, nodes ...string) *Workload {
	w := &Workload{cluster: c, name: name}
	c.workloads = append(c.workloads, w)
	w.Owner = &cluster.Controller{
		Ref: kind.Named(Namespace, name), UID: types.UID(name), Replicas: len(nodes), TemplateLabels: Selecting(name).MatchLabels,
	}
	if w.Top = w.Owner; w.Owner.Readable() {
		c.Controllers[w.Owner.Ref] = cluster.Reading[cluster.Controller]{Object: w.Owner}
	}
	for i, node := range nodes {
		podName := fmt.Sprintf("%s-%d", name, i)
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: podName, UID: types.UID(podName), Labels: Selecting(name).MatchLabels},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
		if node == "" {
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
		}
		if kind != cluster.KindPod {
			version := schema.GroupVersion{Group: w.Owner.Group, Version: "v1"}
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: version.String(), Kind: string(kind), Name: name, UID: w.Owner.UID, Controller: new(true)}}
		}
		w.Pods = append(w.Pods, pod)
	}
	return w
}

// Edit changes every pod.
func (w *Workload) Edit(edit func(*corev1.Pod)) *Workload {
	for _, pod := range w.Pods {
		edit(pod)
	}
	return w
}

// Unready makes the pods with these numbers fail their probes.
func (w *Workload) Unready(pods ...int) *Workload {
	for _, i := range pods {
		w.Pods[i].Status.Conditions = nil
	}
	return w
}

// Requests makes each pod request an amount of a resource.
func (w *Workload) Requests(name corev1.ResourceName, quantity string) *Workload {
	return w.Edit(func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(quantity) })
}

// Priority sets the pods' priority.
func (w *Workload) Priority(priority int32) *Workload {
	return w.Edit(func(pod *corev1.Pod) { pod.Spec.Priority = &priority })
}

// Tolerate makes the pods tolerate a taint; with "", all taints.
func (w *Workload) Tolerate(key string) *Workload {
	return w.Edit(func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations,
			corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	})
}

// Selects gives the pods a node selector.
func (w *Workload) Selects(label, value string) *Workload {
	return w.Edit(func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{label: value} })
}

// Mounts makes the pods use a claim.
func (w *Workload) Mounts(claim string) *Workload {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
	return w.Edit(func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
	})
}

// Term selects the pods of the named workload, by domains of the key.
func Term(name, topologyKey string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{LabelSelector: Selecting(name), TopologyKey: topologyKey}
}

// Affinity replaces the pods' affinity.
func (w *Workload) Affinity(affinity corev1.Affinity) *Workload {
	return w.Edit(func(pod *corev1.Pod) { pod.Spec.Affinity = &affinity })
}

// Near requires pod affinity.
func (w *Workload) Near(terms ...corev1.PodAffinityTerm) *Workload {
	return w.Affinity(corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}})
}

// AwayFrom requires pod anti-affinity.
func (w *Workload) AwayFrom(terms ...corev1.PodAffinityTerm) *Workload {
	return w.Affinity(corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}})
}

// Spread requires a skew of at most one among the workload's pods, unless an edit says otherwise.
func (w *Workload) Spread(topologyKey string, edits ...func(*corev1.TopologySpreadConstraint)) *Workload {
	constraint := corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: topologyKey, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: Selecting(w.name),
	}
	for _, edit := range edits {
		edit(&constraint)
	}
	return w.Edit(func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
	})
}

// MinAvailable adds a budget of the workload's name.
func (w *Workload) MinAvailable(amount string) *cluster.Budget {
	return w.cluster.Budget(w.name,
		policyv1.PodDisruptionBudgetSpec{Selector: Selecting(w.name), MinAvailable: new(intstr.Parse(amount))})
}

// MaxUnavailable adds a budget of the workload's name.
func (w *Workload) MaxUnavailable(amount string) *cluster.Budget {
	return w.cluster.Budget(w.name,
		policyv1.PodDisruptionBudgetSpec{Selector: Selecting(w.name), MaxUnavailable: new(intstr.Parse(amount))})
}
