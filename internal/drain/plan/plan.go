// Package plan says what a drain would do to each pod, and what would stop or stall it.
// It is pure: a snapshot goes in, and verdicts and findings come out.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Plan is what a drain of some nodes would do.
type Plan struct {
	// Verdicts holds each node's pods, sorted.
	Verdicts    map[string][]Verdict
	Findings    report.Findings
	Warnings    []report.Event
	Protections Protections
}

// Together judges the nodes as leaving at the same time.
func Together(snapshot *cluster.Snapshot, nodes []string, options Options) Plan {
	return InGroups(snapshot, [][]string{nodes}, options)
}

// EachAlone judges every node as if it were the only one to leave.
func EachAlone(snapshot *cluster.Snapshot, nodes []string, options Options) Plan {
	return InGroups(snapshot, slices.Collect(slices.Chunk(nodes, 1)), options)
}

// InGroups judges the nodes of each group as leaving together, and as the only ones to leave.
func InGroups(snapshot *cluster.Snapshot, groups [][]string, options Options) Plan {
	index := cluster.NewIndex(snapshot)
	var estimator *scheduling.Estimator
	if snapshot.Whole && !snapshot.NodesUnknown {
		estimator = scheduling.NewEstimator(index)
	}
	p := Plan{Verdicts: map[string][]Verdict{}, Protections: Protections{}}
	for _, nodes := range groups {
		s := simulate(index, estimator, nodes, options)
		s.apply(rules()...)
		for _, node := range nodes {
			p.Verdicts[node] = make([]Verdict, 0, len(index.PodsOn(node)))
		}
		for _, pod := range s.pods {
			p.Verdicts[pod.Node] = append(p.Verdicts[pod.Node], pod.Verdict)
		}
		p.Findings = append(p.Findings, s.findings...)
		maps.Copy(p.Protections, s.protections)
	}
	p.Findings = p.Findings.Merged()
	if len(snapshot.Forbidden) > 0 {
		resources := sets.List(sets.New(snapshot.Forbidden...))
		p.warn("rights", "you may not read %s, so the plan leaves out what they would show; "+
			"the roles in deploy/rbac have these rights", strings.Join(resources, ", "))
	}
	// --delete-after cuts grace periods to fit.
	if options.Timeout > 0 && options.DeleteAfter == 0 {
		p.warnOfSlowPods(options)
	}
	return p
}

func (p *Plan) warn(topic, format string, arguments ...any) {
	text := fmt.Sprintf(format, arguments...)
	p.Warnings = append(p.Warnings, report.Event{Kind: report.PlanWarned, Topic: topic, Text: text})
}

// warnOfSlowPods names the pods whose grace periods outlast the deadline.
func (p *Plan) warnOfSlowPods(options Options) {
	count, slowest, longest := 0, "", time.Duration(0)
	for _, node := range slices.Sorted(maps.Keys(p.Verdicts)) {
		for _, verdict := range p.Verdicts[node] {
			grace := verdict.GracePeriod
			if options.GracePeriod != nil {
				grace = time.Duration(*options.GracePeriod) * time.Second
			}
			if verdict.Action.Removes() && verdict.Live() && grace > options.Timeout {
				count++
				if grace > longest {
					slowest, longest = verdict.Path(), grace
				}
			}
		}
	}
	if count > 0 {
		p.warn("grace periods",
			"the grace period of pod %s (%s)%s is longer than the deadline (%s), so it may still be stopping then",
			slowest, longest, report.TextIf(count > 1, fmt.Sprintf(", and of %d more,", count-1)), options.Timeout)
	}
}

// Moving picks one pod of each controller that would replace pods of these nodes.
func Moving(snapshot *cluster.Snapshot, nodes []string, options Options) []*cluster.Pod {
	leaving, picked := sets.New(nodes...), map[cluster.Ref]*cluster.Pod{}
	for _, pod := range snapshot.Pods {
		if pod.Owner == nil || !leaving.Has(pod.Node) || picked[pod.Owner.Ref] != nil {
			continue
		}
		if verdict := Classify(snapshot, pod, options, snapshot.Taken); verdict.leaves() && verdict.Replaced() {
			picked[pod.Owner.Ref] = pod
		}
	}
	return slices.SortedFunc(maps.Values(picked), (*cluster.Pod).Compare)
}
