package harness

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Availability follows every change to the namespace's pods and EndpointSlices, with watches
// of its own.
type Availability struct {
	e               *Env
	pods, endpoints *census
}

// Record is what has happened to one workload's ready pods, or to its ready endpoints.
type Record struct {
	Fewest, Most int
	// Downtime is how long there were none.
	Downtime time.Duration
}

// WatchAvailability starts following. Call it once the workloads have been created.
func (e *Env) WatchAvailability() *Availability {
	e.T.Helper()
	e.WaitForEndpoints()
	return &Availability{
		e:         e,
		pods:      takeCensus(e, e.Client.CoreV1().Pods(e.Namespace), readyPod),
		endpoints: takeCensus(e, e.Client.DiscoveryV1().EndpointSlices(e.Namespace), readyEndpoints),
	}
}

// Pods returns the record of the workload's ready pods up to now.
func (a *Availability) Pods(w *Workload) Record {
	a.e.T.Helper()
	return a.pods.record(w.Name)
}

// Endpoints returns the record of the ready endpoints of the workload's Service up to now.
func (a *Availability) Endpoints(w *Workload) Record {
	a.e.T.Helper()
	a.e.WaitForEndpoints()
	return a.endpoints.record(w.Name)
}

// WantAtLeast checks that each workload, and its Service if it has one, always had n ready pods.
func (a *Availability) WantAtLeast(n int, workloads ...*Workload) {
	a.e.T.Helper()
	for _, w := range workloads {
		if fewest := a.Pods(w).Fewest; fewest < n {
			a.e.T.Errorf("%s fell to %d ready pods, want at least %d", w.Name, fewest, n)
		}
		if w.service {
			if fewest := a.Endpoints(w).Fewest; fewest < n {
				a.e.T.Errorf("%s fell to %d ready endpoints, want at least %d", w.Name, fewest, n)
			}
		}
	}
}

// WaitForEndpoints waits until the EndpointSlices have caught up with the ready pods.
func (e *Env) WaitForEndpoints() {
	e.T.Helper()
	e.Eventually("EndpointSlices to match the ready pods", func() bool {
		services, err := e.Client.CoreV1().Services(e.Namespace).List(e.T.Context(), metav1.ListOptions{})
		e.Check(err)
		slices, err := e.Client.DiscoveryV1().EndpointSlices(e.Namespace).List(e.T.Context(), metav1.ListOptions{})
		e.Check(err)
		pods, endpoints := shares{}, shares{}
		for _, pod := range e.Pods() {
			pods[pod.UID] = readyPod(&pod)
		}
		for _, slice := range slices.Items {
			endpoints[slice.UID] = readyEndpoints(&slice)
		}
		for _, service := range services.Items {
			if pods.ready(service.Name) != endpoints.ready(service.Name) {
				return false
			}
		}
		return true
	})
}

// share is what one object adds to a workload's count.
type share struct {
	workload string
	ready    int
}

type shares map[types.UID]share

func (s shares) ready(workload string) int {
	sum := 0
	for _, one := range s {
		if one.workload == workload {
			sum += one.ready
		}
	}
	return sum
}

func readyPod(pod *corev1.Pod) share {
	one := share{workload: pod.Labels["app"]}
	if IsReady(pod) {
		one.ready = 1
	}
	return one
}

func readyEndpoints(slice *discoveryv1.EndpointSlice) share {
	one := share{workload: slice.Labels[discoveryv1.LabelServiceName]}
	for _, endpoint := range slice.Endpoints {
		if ptr.Deref(endpoint.Conditions.Ready, true) {
			one.ready++
		}
	}
	return one
}

// census counts ready things of one kind by workload.
type census struct {
	catchUp func()

	mutex     sync.Mutex
	shares    shares
	records   map[string]Record
	downSince map[string]time.Time
}

func takeCensus[List runtime.Object, Item metav1.Object](e *Env, client ListWatcher[List], shareOf func(Item) share) *census {
	e.T.Helper()
	c := &census{shares: shares{}, records: map[string]Record{}, downSince: map[string]time.Time{}}
	// No change may be noted before all that was there has been.
	c.mutex.Lock()
	defer c.mutex.Unlock()
	first := func(item Item) { c.shares[item.GetUID()] = shareOf(item) }
	c.catchUp = Follow(e, client, "", first, func(item Item, deleted bool) {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.shares[item.GetUID()] = shareOf(item)
		if deleted {
			delete(c.shares, item.GetUID())
		}
		c.note(shareOf(item).workload)
	})
	for _, one := range c.shares {
		c.note(one.workload)
	}
	return c
}

func (c *census) note(workload string) {
	ready := c.shares.ready(workload)
	record, known := c.records[workload]
	if !known {
		record.Fewest = ready
	}
	record.Fewest, record.Most = min(record.Fewest, ready), max(record.Most, ready)
	if since, down := c.downSince[workload]; down {
		record.Downtime += time.Since(since)
		delete(c.downSince, workload)
	}
	if ready == 0 {
		c.downSince[workload] = time.Now()
	}
	c.records[workload] = record
}

func (c *census) record(workload string) Record {
	c.catchUp()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.note(workload)
	return c.records[workload]
}
