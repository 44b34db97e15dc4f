package history

import (
	"math"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// costTolerance is how closely the plugin promises to time an outage.
const costTolerance = 500 * time.Millisecond

// TrueCost holds the cost in a report against what the watch saw during that run. It covers the
// runs that came to an orderly end, and that had the cluster to themselves, and the workloads that were up at first.
func TrueCost(h *History, fail Fail) {
	for _, run := range h.Runs {
		measures := run.rolls() || run.has("--zero-downtime") && !run.has("--dry-run")
		if !measures || run.Report == nil || run.Code != Done && run.Code != Stopped || !h.alone(run) || len(h.Uncordons) > 0 {
			continue
		}
		for _, app := range h.first().apps(func(pod Pod) bool { return pod.builtIn() && pod.Ready }) {
			seen := h.cost(run, app)
			var told harness.Cost
			if i := slices.IndexFunc(run.Report.Workloads, func(cost harness.Cost) bool { return cost.Name == app }); i >= 0 {
				told = run.Report.Workloads[i]
			}
			if !seen.agrees(told, run.Paused, h.Lag) {
				fail("cost: %s reported %+v for %s, and the watch saw %+v", run, told, app, seen)
			}
		}
	}
}

// seenCost has ranges where the plugin may begin to watch at any time before its first eviction.
type seenCost struct {
	evictions int
	// fewestBefore and mostBefore count the ready pods up to the first eviction, and lowest after it.
	fewestBefore, mostBefore, lowest int
	outages                          int
	// downBefore is the time without a ready pod up to the first eviction, and down that after it.
	downBefore, down time.Duration
}

func (h *History) cost(run *Run, app string) seenCost {
	ready := h.at(run.Began).readyPods(app)
	seen := seenCost{fewestBefore: ready, mostBefore: ready, lowest: math.MaxInt}
	for before, after := range h.during(run) {
		was, now := before.readyPods(app), after.readyPods(app)
		if was == 0 && seen.evictions == 0 {
			seen.downBefore += after.Time.Sub(before.Time)
		} else if was == 0 {
			seen.down += after.Time.Sub(before.Time)
		}
		if pod, found := departure(before, after); found && pod.App == app && before.Nodes[pod.Node].Cordoned {
			seen.evictions++
		}
		if seen.evictions == 0 {
			seen.fewestBefore, seen.mostBefore = min(seen.fewestBefore, now), max(seen.mostBefore, now)
		} else {
			seen.lowest = min(seen.lowest, now)
		}
		if was > 0 && now == 0 {
			seen.outages++
		}
	}
	return seen
}

func (seen seenCost) agrees(told harness.Cost, paused bool, lag time.Duration) bool {
	if told.Evictions != seen.evictions {
		return false
	}
	if told.Incomplete || seen.evictions == 0 {
		return true
	}
	down := time.Duration(told.SecondsDown * float64(time.Second))
	// Either watch may be kept waiting at either end of each outage.
	tolerance := costTolerance + 2*lag*time.Duration(seen.outages)
	return seen.fewestBefore <= told.ReadyBefore && told.ReadyBefore <= seen.mostBefore &&
		min(seen.fewestBefore, seen.lowest) <= told.LowestReady && told.LowestReady <= seen.lowest &&
		(paused || seen.down-tolerance <= down && down <= seen.down+seen.downBefore+tolerance)
}
