package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func (p *planner) warnings(verdicts map[string][]Verdict) []report.Warning {
	var warnings []report.Warning
	if len(p.Forbidden) > 0 {
		text := fmt.Sprintf("you may not read %s, so the plan leaves out what they would show; "+
			"the roles in deploy/rbac have these rights", strings.Join(sets.List(sets.New(p.Forbidden...)), ", "))
		warnings = append(warnings, report.Warning{Topic: "rights", Text: text})
	}
	if text := p.slowPods(verdicts); text != "" {
		warnings = append(warnings, report.Warning{Topic: "grace periods", Text: text})
	}
	return warnings
}

// slowPods warns of the pods whose grace periods outlast the deadline. --delete-after cuts them to fit.
func (p *planner) slowPods(verdicts map[string][]Verdict) string {
	if p.options.Timeout == 0 || p.options.DeleteAfter > 0 {
		return ""
	}
	count, slowest, longest := 0, "", time.Duration(0)
	for _, node := range slices.Sorted(maps.Keys(verdicts)) {
		for _, verdict := range verdicts[node] {
			grace := verdict.Pod.GracePeriod
			if p.options.GracePeriod != nil {
				grace = time.Duration(*p.options.GracePeriod) * time.Second
			}
			if !verdict.Action.Removes() || !verdict.Pod.Live() || grace <= p.options.Timeout {
				continue
			}
			count++
			if grace > longest {
				slowest, longest = verdict.Pod.Path(), grace
			}
		}
	}
	more := report.TextIf(count > 1, fmt.Sprintf(", and of %d more,", count-1))
	return report.TextIf(count > 0, fmt.Sprintf(
		"the grace period of pod %s (%s)%s is longer than the deadline (%s), so it may still be stopping then",
		slowest, longest, more, p.options.Timeout))
}
