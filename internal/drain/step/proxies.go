package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// proxyLag is how long proxies get to follow a pod that has turned ready. kube-proxy syncs at most
// once a second, so after that change it would go on sending requests to the next pod that stops.
const proxyLag = 2 * time.Second

// readiness is the count of a workload's or a budget's ready pods.
type readiness struct {
	count int
	// settled is when proxies will have followed its last rise.
	settled time.Time
	// rising is when the rises began that have followed each other without a pause.
	rising time.Time
}

func (r *reconciler) noteReady(ref cluster.Ref, count int) {
	state, known := r.state.readiness[ref]
	if known && count > state.count {
		if !r.now.Before(state.settled) {
			state.rising = r.now
		}
		// In a large workload, some pod may always have just turned ready.
		if r.now.Before(state.rising.Add(proxyLag)) {
			state.settled = r.now.Add(proxyLag)
		}
	}
	state.count = count
	r.state.readiness[ref] = state
}

// proxiesFollowed is the gate that holds a pod that takes traffic just after another has turned ready.
func proxiesFollowed(r *reconciler, c *candidate) *report.Wait {
	pod := c.pod.verdict.Pod
	settling := func(ref cluster.Ref) bool { return r.before(r.state.readiness[ref].settled) }
	recent := settling(c.pod.verdict.Workload) || c.action.budget != nil && settling(c.action.budget.Ref)
	if !recent || !pod.Serving() || c.pod.overdue {
		return nil
	}
	r.decision.WatchRequests.ServicesIn = append(r.decision.WatchRequests.ServicesIn, pod.Namespace)
	// Where the Services cannot be read, any pod may take traffic.
	services := r.index.ServicesIn[pod.Namespace]
	selects := func(service *cluster.Service) bool { return service.Selects(pod) }
	if services.Object != nil && services.Err == nil && !slices.ContainsFunc(*services.Object, selects) {
		return nil
	}
	return report.NewWait(report.WaitProxies).RoutineIf(true)
}
