package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// proxyLag is how long proxies get to follow a pod that has turned ready. kube-proxy rests for a second
// after each sync, and meanwhile sends requests to any pod that stops. A new pod causes two syncs,
// for its address and for its readiness, so this is two rests and the time to write the rules.
const proxyLag = 2500 * time.Millisecond

// readiness is the count of a workload's or a budget's ready pods.
type readiness struct {
	count int
	// settled is when proxies will have followed its last rise.
	settled time.Time
	// rising is when the rises began that have followed each other without a pause.
	rising time.Time
}

func (r *reconciler) noteReady(ref cluster.Ref, count int) {
	state, known := r.readiness[ref]
	if known && count > state.count {
		if !r.now.Before(state.settled) {
			state.rising = r.now
		}
		// Later rises do not lengthen the wait, or in a large workload it might never end.
		if r.now.Before(state.rising.Add(proxyLag)) {
			state.settled = r.now.Add(proxyLag)
		}
	}
	state.count = count
	r.readiness[ref] = state
}

// proxiesFollowed is the gate that holds a pod that takes traffic just after another has turned ready.
func (r *reconciler) proxiesFollowed(p *podState) *report.Wait {
	pod := p.Pod
	settling := func(ref cluster.Ref) bool { return r.before(r.readiness[ref].settled) }
	recent := settling(p.Workload) || p.request.budget != nil && settling(p.request.budget.Ref)
	if !recent || !pod.Serving() || p.overdue {
		return nil
	}
	r.WatchRequests.ServicesIn = append(r.WatchRequests.ServicesIn, pod.Namespace)
	// Where the Services cannot be read, any pod may take traffic.
	services := r.ServicesIn[pod.Namespace]
	selects := func(service *cluster.PodSelector) bool { return service.Selects(pod) }
	if services.Object != nil && services.Err == nil && !slices.ContainsFunc(*services.Object, selects) {
		return nil
	}
	return report.WaitProxies.Routine()
}
