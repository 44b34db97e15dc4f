package observe

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// availability is the history of a workload's ready pods. It takes in every event of the one watch
// that has all of those pods, and so misses no dip, however short.
type availability struct {
	ready                   sets.Set[types.UID]
	before, lowest, highest int
	// downSince is zero unless the workload has lost its last ready pod.
	downSince  time.Time
	down       time.Duration
	incomplete bool
}

func (a *availability) isDown() bool { return !a.downSince.IsZero() }

// note follows a change in ready. A workload that wants no pods, or has yet to have a ready one, has not gone down.
func (a *availability) note(workload cluster.Workload, at time.Time) {
	a.lowest = min(a.lowest, len(a.ready))
	a.highest = max(a.highest, len(a.ready))
	switch down := len(a.ready) == 0 && workload.Wanted(a.highest) > 0; {
	case down && !a.isDown():
		a.downSince = at
	case !down && a.isDown():
		a.down, a.downSince = a.down+at.Sub(a.downSince), time.Time{}
	}
}

// countReady takes in a whole list of the workloads' pods.
func (l *Live) countReady(workloads sets.Set[cluster.Ref], pods podSet, at time.Time) {
	ready := map[cluster.Ref][]types.UID{}
	for uid, pod := range pods {
		if workload := l.snapshot.WorkloadOf(pod); pod.Serving() {
			ready[workload] = append(ready[workload], uid)
		}
	}
	for workload := range workloads {
		if count := len(ready[workload]); l.availability[workload] == nil {
			l.availability[workload] = &availability{before: count, lowest: count}
		}
		l.availability[workload].ready = sets.New(ready[workload]...)
		l.availability[workload].note(l.snapshot.Workload(workload), at)
	}
}

// countChange takes in one event of a scope's watch.
func (l *Live) countChange(followed *followedScope, pod *cluster.Pod, at time.Time) {
	workload := l.snapshot.WorkloadOf(pod)
	if history := l.availability[workload]; history != nil && followed.covers.Has(workload) {
		history.ready.Delete(pod.UID)
		if pod.Serving() && followed.pods[pod.UID] != nil {
			history.ready.Insert(pod.UID)
		}
		history.note(l.snapshot.Workload(workload), at)
	}
}

// workloadsDown lists those whose outage has yet to be seen to end.
func (l *Live) workloadsDown() (down []cluster.Ref) {
	for workload, history := range l.availability {
		if history.isDown() {
			// It may have been scaled to zero since.
			history.note(l.snapshot.Workload(workload), time.Now())
		}
		if history.isDown() {
			down = append(down, workload)
		}
	}
	return down
}

// Costs says what the watches have seen of the workloads that had these numbers of evictions, and
// of any other that they saw go down.
func (l *Live) Costs(evictions map[cluster.Ref]int) []report.WorkloadCost {
	costs := []report.WorkloadCost{}
	workloads := sets.KeySet(evictions)
	for workload, history := range l.availability {
		if history.down > 0 || history.isDown() {
			workloads.Insert(workload)
		}
	}
	for _, workload := range cluster.SortedRefs(workloads) {
		history := cmp.Or(l.availability[workload], &availability{incomplete: true})
		cost := report.WorkloadCost{
			Namespace: workload.Namespace, Kind: workload.Kind, Name: workload.Name, Evictions: evictions[workload],
			ReadyBefore: history.before, LowestReady: history.lowest, Incomplete: history.incomplete,
			StillDown: history.isDown(),
		}
		down := history.down
		if cost.StillDown {
			down += time.Since(history.downSince)
		}
		if down > 0 {
			cost.SecondsDown = report.SecondsOf(down)
		}
		costs = append(costs, cost)
	}
	return costs
}
