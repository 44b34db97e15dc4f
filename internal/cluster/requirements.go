package cluster

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Requirements is what a pod requires of the scheduler. What it only prefers is left out.
type Requirements struct {
	Requests     Resources
	NodeSelector map[string]string
	NodeAffinity *corev1.NodeSelector
	Affinity     []corev1.PodAffinityTerm
	AntiAffinity []corev1.PodAffinityTerm
	Tolerations  []corev1.Toleration
	Spread       []corev1.TopologySpreadConstraint
	HostPorts    []corev1.ContainerPort
	// Unmodelled names a feature, if it uses one, that keeps us from predicting where it runs.
	Unmodelled    string
	NeverPreempts bool
	// Gated pods are not offered to the scheduler yet.
	Gated bool

	containers []containerRequest
}

// ResourceClaims is one of the features that are Unmodelled.
const ResourceClaims = "resource claims (dynamic resource allocation)"

func requirementsOf(pod *corev1.Pod) *Requirements {
	// While a pod is being resized, the scheduler counts the larger of its old and new requests.
	requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{UseStatusResources: true})
	spec := &pod.Spec
	r := &Requirements{
		Requests:      NewResources(requests),
		NodeSelector:  spec.NodeSelector,
		Tolerations:   spec.Tolerations,
		NeverPreempts: ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever,
		Gated:         len(spec.SchedulingGates) > 0,
	}
	r.readContainers(spec)
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	if affinity.NodeAffinity != nil {
		r.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAffinity != nil {
		r.Affinity = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAntiAffinity != nil {
		r.AntiAffinity = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			r.Spread = append(r.Spread, constraint)
		}
	}
	switch {
	case !hasDefaultFilters(spec.SchedulerName):
		r.Unmodelled = "the scheduler " + spec.SchedulerName
	case len(spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil:
		r.Unmodelled = ResourceClaims
	case spec.SchedulingGroup != nil:
		r.Unmodelled = "a schedulingGroup"
	}
	return r
}

// containerRequest is a request of a container that runs as long as its pod or, with no name, the pod's overhead.
type containerRequest struct {
	container string
	Amount
}

func (r *Requirements) readContainers(spec *corev1.PodSpec) {
	add := func(container string, requests Resources) {
		for _, amount := range requests {
			r.containers = append(r.containers, containerRequest{container, amount})
		}
	}
	sidecars := lists.Filter(spec.InitContainers, func(init corev1.Container) bool { return init.RestartPolicy != nil })
	for _, container := range append(slices.Clip(spec.Containers), sidecars...) {
		if len(spec.Containers)+len(spec.InitContainers)+len(spec.Overhead) == 1 {
			// Most pods are like this, and their requests need not be converted twice.
			add(container.Name, r.Requests)
		} else {
			add(container.Name, NewResources(container.Resources.Requests))
		}
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				r.HostPorts = append(r.HostPorts, port)
			}
		}
	}
	add("", NewResources(spec.Overhead))
}

// hasDefaultFilters reports whether a scheduler is the default one, or a profile of it that only
// scores nodes differently, as on GKE and Gardener.
func hasDefaultFilters(scheduler string) bool {
	return slices.Contains([]string{
		"", corev1.DefaultSchedulerName, "gke.io/default-scheduler", "gke.io/optimize-utilization-scheduler",
		"bin-packing-scheduler",
	}, scheduler)
}

// SelectsNamespaces reports whether the labels of namespaces decide where the pod, or a pod
// that it keeps away, may run.
func (r *Requirements) SelectsNamespaces() bool {
	selects := func(term corev1.PodAffinityTerm) bool { return term.NamespaceSelector.Size() > 0 }
	return slices.ContainsFunc(r.Affinity, selects) || slices.ContainsFunc(r.AntiAffinity, selects)
}

// Tolerates reports whether the taint does not keep the pod away.
func (r *Requirements) Tolerates(taint *corev1.Taint) bool {
	// A cluster that stores a numeric comparison has that feature on.
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), r.Tolerations, taint, true)
}

// ToleratesAll reports whether none of the taints keeps the scheduler from placing the pod.
func (r *Requirements) ToleratesAll(taints []corev1.Taint) bool {
	return !slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !r.Tolerates(&taint)
	})
}

// Allow reports whether the pod tolerates the node's taints, and has it in its required affinity.
func (r *Requirements) Allow(node corev1.Node) bool {
	matches := true
	if r.NodeAffinity != nil {
		matches, _ = schedulinghelpers.MatchNodeSelectorTerms(&node, r.NodeAffinity)
	}
	return matches && r.ToleratesAll(node.Spec.Taints)
}

// ToleratesCordon reports whether the scheduler may place the pod on a cordoned node.
func (r *Requirements) ToleratesCordon() bool {
	return r.Tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

// ToleratesDrainingTaint reports whether a drain has no way of steering the pod from its node.
func (r *Requirements) ToleratesDrainingTaint() bool {
	return r.Tolerates(&corev1.Taint{Key: string(marks.DrainingTaint), Effect: corev1.TaintEffectPreferNoSchedule})
}

// Amount is a quantity of one resource, as the scheduler counts it: CPU in thousandths, and
// everything else in whole units.
type Amount struct {
	Name  corev1.ResourceName
	Value int64
}

// Quantity is the amount in the form that Kubernetes prints.
func (a Amount) Quantity() *resource.Quantity {
	if a.Name == corev1.ResourceCPU {
		return resource.NewMilliQuantity(a.Value, resource.DecimalSI)
	}
	return resource.NewQuantity(a.Value, resource.BinarySI)
}

// Resources is a resource list, at a fraction of a map's memory.
type Resources []Amount

// NewResources converts a resource list, and sorts it by name.
func NewResources(list corev1.ResourceList) Resources {
	resources := make(Resources, 0, len(list))
	for name, quantity := range list {
		value := quantity.Value()
		if name == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		resources = append(resources, Amount{name, value})
	}
	slices.SortFunc(resources, func(a, b Amount) int { return cmp.Compare(a.Name, b.Name) })
	return resources
}

// Of returns the amount of a resource, which is 0 if it is not listed.
func (r Resources) Of(name corev1.ResourceName) int64 {
	for _, amount := range r {
		if amount.Name == name {
			return amount.Value
		}
	}
	return 0
}

// Add changes the amount of a resource.
func (r *Resources) Add(name corev1.ResourceName, delta int64) {
	for i, amount := range *r {
		if amount.Name == name {
			(*r)[i].Value += delta
			return
		}
	}
	*r = append(*r, Amount{name, delta})
}

// AddTo adds the amounts to a resource list.
func (r Resources) AddTo(sum corev1.ResourceList) {
	for _, amount := range r {
		quantity := amount.Quantity()
		quantity.Add(sum[amount.Name])
		sum[amount.Name] = *quantity
	}
}
