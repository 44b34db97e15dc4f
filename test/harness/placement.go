package harness

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func (w *Workload) affinity() *corev1.Affinity {
	if w.template.Spec.Affinity == nil {
		w.template.Spec.Affinity = &corev1.Affinity{}
	}
	return w.template.Spec.Affinity
}

// OnlyOn requires nodes that have a label.
func (w *Workload) OnlyOn(label, value string) *Workload {
	w.affinity().NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: NodesWith(label, value)}
	return w
}

// Near requires a pod of the named workload in the same domain.
func (w *Workload) Near(name, topologyKey string) *Workload {
	w.affinity().PodAffinity = &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selecting(name), TopologyKey: topologyKey}},
	}
	return w
}

// AwayFrom rules out the domains that have a pod of the named workload.
func (w *Workload) AwayFrom(name, topologyKey string) *Workload {
	w.affinity().PodAntiAffinity = &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selecting(name), TopologyKey: topologyKey}},
	}
	return w
}

// SpreadOver requires a skew of at most one between domains.
func (w *Workload) SpreadOver(topologyKey string) *Workload {
	w.template.Spec.TopologySpreadConstraints = append(w.template.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: topologyKey, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.Selector(),
	})
	return w
}

// PreferSpreadOver is SpreadOver as a wish that the scheduler weighs against others.
func (w *Workload) PreferSpreadOver(topologyKey string) *Workload {
	constraints := w.SpreadOver(topologyKey).template.Spec.TopologySpreadConstraints
	constraints[len(constraints)-1].WhenUnsatisfiable = corev1.ScheduleAnyway
	return w
}

// HostPort makes each pod take a port of its node.
func (w *Workload) HostPort(port int32) *Workload {
	container := &w.template.Spec.Containers[0]
	container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: port, HostPort: port})
	return w
}

// IsUnschedulable reports whether the scheduler has found no node for a pod, even by preemption.
func IsUnschedulable(pod *corev1.Pod) bool {
	// The scheduler's verdict can arrive after Create has bound the pod, and then stays on it.
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable
	})
}
