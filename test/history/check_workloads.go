package history

import (
	"iter"
	"slices"
	"strings"
)

// BudgetsKept checks that no workload lost a ready pod that its budget needed.
func BudgetsKept(h *History, fail Fail) {
	for before, after := range h.changes() {
		for _, budget := range h.first().Budgets {
			ready := after.soundPods(budget.App)
			if budget.App != "" && ready < min(before.soundPods(budget.App), budget.DesiredHealthy) && !h.exposed(budget.App, after) {
				fail("budgets: %s fell to %d ready pods at %d, and its budget wants %d", budget.App, ready, after.Revision, budget.DesiredHealthy)
			}
		}
	}
}

// DowntimeForetold checks that no workload lost its last ready pod, and no Service its last ready
// endpoint, unless the plan had a Downtime finding for it. One that was down at first had none to lose.
func DowntimeForetold(h *History, fail Fail) {
	for _, app := range h.first().apps(func(pod Pod) bool { return pod.Ready && !pod.daemon() && !pod.runsOnce() }) {
		for what, at := range h.outages(app) {
			if !h.foretold("Downtime", app, at) {
				fail("downtime: %s lost its last ready %s at %d, which was not foretold", app, what, at.Revision)
			}
		}
	}
}

// StayUp checks that these workloads never went down. No finding excuses that, since waiting or a
// surge can keep them up.
func StayUp(apps ...string) Check {
	return func(h *History, fail Fail) {
		for _, app := range apps {
			for what, at := range h.outages(app) {
				fail("downtime: %s lost its last ready %s at %d, which could be avoided", app, what, at.Revision)
			}
		}
	}
}

// outages yields each moment at which a workload lost its last ready "pod" or "endpoint", but for
// those that a probe or a person caused.
func (h *History) outages(app string) iter.Seq2[string, Moment] {
	counts := map[string]func(State, string) int{"pod": State.soundPods, "endpoint": State.readyEndpoints}
	if slices.ContainsFunc(h.Moments, func(m Moment) bool { return m.soundPods(app) > m.readyPods(app) }) {
		delete(counts, "endpoint")
	}
	return func(yield func(string, Moment) bool) {
		for what, count := range counts {
			for before, after := range h.changes() {
				lost := count(before.State, app) > 0 && count(after.State, app) == 0
				if lost && !h.exposed(app, after) && !yield(what, after) {
					return
				}
			}
		}
	}
}

// LostWorkForetold checks that no pod that nothing starts again was removed without a WorkLost
// finding, and that no Job failed. A Job's pod is left to finish, so its finding excuses nothing.
func LostWorkForetold(h *History, fail Fail) {
	for before, after := range h.changes() {
		pod, found := departure(before, after)
		if found && pod.Owner == "Task" && !pod.Finished && !h.foretold("WorkLost", pod.App, after) && !h.exposed(pod.App, after) {
			fail("lost work: the work of %s was lost at %d, which was not foretold", pod.App, after.Revision)
		}
		for name, job := range after.Jobs {
			if job.Failed && !before.Jobs[name].Failed && !h.exposed(name, after) {
				fail("lost work: the work of %s was lost at %d, though it could have finished", name, after.Revision)
			}
		}
	}
}

// foretold reports whether a command's plan had such a finding about a pod of the workload. A roll
// must have said so before the first cordon of any run, while the operator could still decide against
// it. A Blocker that nobody accepted promises that it will not happen.
func (h *History) foretold(reason, app string, at Moment) bool {
	for _, run := range h.Runs {
		if run.rolls() && h.cordonedBy(run.Began) {
			continue
		}
		for _, finding := range run.Planned {
			if run.Began < at.Revision && finding.Reason == reason && (finding.Severity != "Blocker" || finding.Accepted) &&
				slices.ContainsFunc(finding.Pods, func(path string) bool { return h.appOf(path) == app }) {
				return true
			}
		}
	}
	return false
}

// cordonedBy reports whether any node had been cordoned by then.
func (h *History) cordonedBy(revision Revision) bool {
	for before, after := range h.changes() {
		for name, node := range after.Nodes {
			if after.Revision <= revision && node.Cordoned && !before.Nodes[name].Cordoned {
				return true
			}
		}
	}
	return false
}

// appOf takes NAMESPACE/NAME.
func (h *History) appOf(path string) string {
	_, name, _ := strings.Cut(path, "/")
	for _, moment := range h.Moments {
		if pod, exists := moment.Pods[name]; exists {
			return pod.App
		}
	}
	return ""
}

// exposed reports whether a person's uncordon had let a pod of the workload onto a machine that
// COMMAND then took down.
func (h *History) exposed(app string, at Moment) bool {
	for _, uncordon := range h.Uncordons {
		old := h.at(uncordon.Revision).Pods
		for _, moment := range h.Moments {
			landed := func(pod Pod) bool {
				return pod.App == app && pod.Node == uncordon.Node && (old[pod.Name].UID != pod.UID || old[pod.Name].Node == "")
			}
			if uncordon.Revision < moment.Revision && moment.Revision <= at.Revision && !moment.Nodes[uncordon.Node].Ready && len(moment.podsWhere(landed)) > 0 {
				return true
			}
		}
	}
	return false
}
