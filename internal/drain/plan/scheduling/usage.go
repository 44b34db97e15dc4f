package scheduling

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// noPreemption is a priority that no pod is below.
const noPreemption = math.MinInt32

// resourceColumns numbers the resources that nodes offer, so that free amounts fit in a slice.
type resourceColumns map[corev1.ResourceName]int

const (
	// Column 0 collects the resources that no node offers.
	podsColumn = iota + 1
	cpuColumn
	memoryColumn
)

func newResourceColumns(nodes map[string]*cluster.Node) resourceColumns {
	c := resourceColumns{
		corev1.ResourcePods: podsColumn, corev1.ResourceCPU: cpuColumn, corev1.ResourceMemory: memoryColumn,
	}
	for _, node := range nodes {
		for _, amount := range node.Allocatable {
			if c[amount.Name] == 0 {
				c[amount.Name] = len(c) + 1
			}
		}
	}
	return c
}

func (c resourceColumns) row(resources cluster.Resources) []int64 {
	row := make([]int64, len(c)+1)
	for _, amount := range resources {
		row[c[amount.Name]] = amount.Value
	}
	return row
}

// request is an amount of one resource that a pod needs.
type request struct {
	cluster.Amount
	column int
}

func (c resourceColumns) requestsOf(pod *cluster.Pod) []request {
	requests := make([]request, 0, len(pod.Requirements.Requests)+1)
	for _, amount := range pod.Requirements.Requests {
		if amount.Value > 0 {
			requests = append(requests, request{amount, c[amount.Name]})
		}
	}
	return append(requests, request{cluster.Amount{Name: corev1.ResourcePods, Value: 1}, podsColumn})
}

// usage is the pods on a node, and the resources that they leave free.
type usage struct {
	pods []*podInfo
	free []int64
	// withHostPorts holds the few pods that have host ports.
	withHostPorts []*podInfo
}

func (l *usage) clone() usage {
	return usage{slices.Clone(l.pods), slices.Clone(l.free), slices.Clone(l.withHostPorts)}
}

func (l *usage) add(r *podInfo, resourceColumns resourceColumns) {
	l.pods = append(l.pods, r)
	if len(r.Requirements.HostPorts) > 0 {
		l.withHostPorts = append(l.withHostPorts, r)
	}
	l.adjustFree(r, resourceColumns, -1)
}

func (l *usage) remove(r *podInfo, resourceColumns resourceColumns) {
	same := func(other *podInfo) bool { return other == r }
	l.pods, l.withHostPorts = slices.DeleteFunc(l.pods, same), slices.DeleteFunc(l.withHostPorts, same)
	l.adjustFree(r, resourceColumns, +1)
}

func (l *usage) adjustFree(r *podInfo, resourceColumns resourceColumns, sign int64) {
	l.free[podsColumn] += sign
	for _, amount := range r.Requirements.Requests {
		l.free[resourceColumns[amount.Name]] += sign * amount.Value
	}
}

// available is how much of a resource would be free without the pods below this priority.
func (l *usage) available(want request, priority int32) int64 {
	available := l.free[want.column]
	if priority == noPreemption {
		return available
	}
	for _, r := range l.pods {
		if r.Priority < priority {
			available += r.uses(want.Name)
		}
	}
	return available
}

func (r *podInfo) uses(name corev1.ResourceName) int64 {
	if name == corev1.ResourcePods {
		return 1
	}
	for _, amount := range r.Requirements.Requests {
		if amount.Name == name {
			return amount.Value
		}
	}
	return 0
}

func (l *usage) fits(requests []request, priority int32) bool {
	for _, want := range requests {
		if l.available(want, priority) < want.Value {
			return false
		}
	}
	return true
}
