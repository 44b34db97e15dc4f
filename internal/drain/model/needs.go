package model

import (
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// Needs is what a pod asks of the scheduler.
type Needs struct {
	Requests     Resources
	NodeSelector map[string]string
	Affinity     *corev1.Affinity
	Tolerations  []corev1.Toleration
	Spread       []corev1.TopologySpreadConstraint
	HostPorts    []corev1.ContainerPort
	// Unmodelled names what makes the pod's placement impossible for us to predict.
	Unmodelled string
}

func needsOf(pod *corev1.Pod) Needs {
	needs := Needs{
		Requests:     NewResources(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})),
		NodeSelector: pod.Spec.NodeSelector,
		Affinity:     pod.Spec.Affinity,
		Tolerations:  pod.Spec.Tolerations,
		Spread:       pod.Spec.TopologySpreadConstraints,
	}
	for i := range pod.Spec.Containers {
		needs.addHostPorts(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if sidecar := &pod.Spec.InitContainers[i]; sidecar.RestartPolicy != nil {
			needs.addHostPorts(sidecar)
		}
	}
	switch scheduler := pod.Spec.SchedulerName; {
	case scheduler != "" && scheduler != corev1.DefaultSchedulerName:
		needs.Unmodelled = "the scheduler " + scheduler
	case len(pod.Spec.ResourceClaims) > 0:
		needs.Unmodelled = "resource claims"
	}
	return needs
}

func (n *Needs) addHostPorts(container *corev1.Container) {
	for _, port := range container.Ports {
		if port.HostPort > 0 {
			n.HostPorts = append(n.HostPorts, port)
		}
	}
}

// Tolerates reports whether the taint does not keep the pod away.
func (n *Needs) Tolerates(taint *corev1.Taint) bool {
	// A cluster that stores a numeric comparison has that feature on.
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), n.Tolerations, taint, true)
}

// Amount is a quantity of one resource, as the scheduler counts it: CPU in thousandths, and
// everything else in whole units.
type Amount struct {
	Name  corev1.ResourceName
	Value int64
}

// Resources is a resource list sorted by name, at a fraction of a map's memory.
type Resources []Amount

// NewResources converts a resource list.
func NewResources(list corev1.ResourceList) Resources {
	resources := make(Resources, 0, len(list))
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		value := quantity.Value()
		if name == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		resources = append(resources, Amount{name, value})
	}
	return resources
}
