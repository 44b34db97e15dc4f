package plan

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func (p *planner) warnings(verdicts map[string][]Verdict) []report.Warning {
	var warnings []report.Warning
	if len(p.Forbidden) > 0 {
		warnings = append(warnings, report.ReadsForbidden{Resources: sets.List(sets.New(p.Forbidden...))})
	}
	if slow := p.slowPods(verdicts); slow.Pods > 0 {
		warnings = append(warnings, slow)
	}
	return warnings
}

// slowPods finds the pods whose grace periods outlast the deadline. --delete-after cuts them to fit.
func (p *planner) slowPods(verdicts map[string][]Verdict) report.GracePeriodTooLong {
	slow := report.GracePeriodTooLong{Timeout: p.options.Timeout}
	if slow.Timeout == 0 || p.options.DeleteAfter > 0 {
		return slow
	}
	for _, node := range slices.Sorted(maps.Keys(verdicts)) {
		for _, verdict := range verdicts[node] {
			grace := verdict.Pod.GracePeriod
			if p.options.GracePeriod != nil {
				grace = time.Duration(*p.options.GracePeriod) * time.Second
			}
			if !verdict.Action.Removes() || !verdict.Pod.Live() || grace <= slow.Timeout {
				continue
			}
			if slow.Pods++; grace > slow.GracePeriod {
				slow.Pod, slow.GracePeriod = verdict.Pod.Ref(), grace
			}
		}
	}
	return slow
}
