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

	containers []containerRequests
}

// ResourceClaims is one of the features that are Unmodelled.
const ResourceClaims = "resource claims (dynamic resource allocation)"

func requirementsOf(pod *corev1.Pod) *Requirements {
	requirements := &Requirements{
		// While a pod is being resized, the scheduler counts the larger of its old and new requests.
		Requests:      NewResources(resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{UseStatusResources: true})),
		NodeSelector:  pod.Spec.NodeSelector,
		Tolerations:   pod.Spec.Tolerations,
		NeverPreempts: ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever,
		Gated:         len(pod.Spec.SchedulingGates) > 0,
	}
	requirements.containers = containersOf(&pod.Spec, requirements.Requests)
	if pod.Spec.Affinity != nil {
		requirements.addAffinity(pod.Spec.Affinity)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			requirements.Spread = append(requirements.Spread, constraint)
		}
	}
	for i := range pod.Spec.Containers {
		requirements.addHostPorts(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if sidecar := &pod.Spec.InitContainers[i]; sidecar.RestartPolicy != nil {
			requirements.addHostPorts(sidecar)
		}
	}
	switch scheduler := pod.Spec.SchedulerName; {
	case !hasDefaultFilters(scheduler):
		requirements.Unmodelled = "the scheduler " + scheduler
	case len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil:
		requirements.Unmodelled = ResourceClaims
	case pod.Spec.SchedulingGroup != nil:
		requirements.Unmodelled = "a schedulingGroup"
	}
	return requirements
}

// hasDefaultFilters reports whether a scheduler is the default one, or a profile of it that only
// scores nodes differently, as on GKE and Gardener.
func hasDefaultFilters(scheduler string) bool {
	return slices.Contains([]string{
		"", corev1.DefaultSchedulerName, "gke.io/default-scheduler", "gke.io/optimize-utilization-scheduler",
		"bin-packing-scheduler",
	}, scheduler)
}

func (n *Requirements) addAffinity(affinity *corev1.Affinity) {
	if affinity.NodeAffinity != nil {
		n.NodeAffinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAffinity != nil {
		n.Affinity = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAntiAffinity != nil {
		n.AntiAffinity = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
}

// SelectsNamespaces reports whether the labels of namespaces decide where the pod, or a pod
// that it keeps away, may run.
func (n *Requirements) SelectsNamespaces() bool {
	selects := func(term corev1.PodAffinityTerm) bool {
		selector := term.NamespaceSelector
		return selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0
	}
	return slices.ContainsFunc(n.Affinity, selects) || slices.ContainsFunc(n.AntiAffinity, selects)
}

func (n *Requirements) addHostPorts(container *corev1.Container) {
	for _, port := range container.Ports {
		if port.HostPort > 0 {
			n.HostPorts = append(n.HostPorts, port)
		}
	}
}

// Tolerates reports whether the taint does not keep the pod away.
func (n *Requirements) Tolerates(taint *corev1.Taint) bool {
	// A cluster that stores a numeric comparison has that feature on.
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), n.Tolerations, taint, true)
}

// Allow reports whether the pod tolerates the node's taints, and has it in its required affinity.
func (n *Requirements) Allow(node corev1.Node) bool {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !n.Tolerates(&taint)
	}
	matches := true
	if n.NodeAffinity != nil {
		matches, _ = schedulinghelpers.MatchNodeSelectorTerms(&node, n.NodeAffinity)
	}
	return matches && !slices.ContainsFunc(node.Spec.Taints, repels)
}

// ToleratesCordon reports whether the scheduler may place the pod on a cordoned node.
func (n *Requirements) ToleratesCordon() bool {
	return n.Tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

// ToleratesDrainingTaint reports whether a drain has no way of steering the pod from its node.
func (n *Requirements) ToleratesDrainingTaint() bool {
	return n.Tolerates(&corev1.Taint{Key: string(marks.DrainingTaint), Effect: corev1.TaintEffectPreferNoSchedule})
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

// Resources is a resource list sorted by name, at a fraction of a map's memory.
type Resources []Amount

// NewResources converts a resource list.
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

// Has reports whether the resource is listed, with any amount.
func (r Resources) Has(name corev1.ResourceName) bool {
	return slices.ContainsFunc(r, func(amount Amount) bool { return amount.Name == name })
}

// AddTo adds the amounts to a resource list.
func (r Resources) AddTo(sum corev1.ResourceList) {
	for _, amount := range r {
		quantity := amount.Quantity()
		quantity.Add(sum[amount.Name])
		sum[amount.Name] = *quantity
	}
}
