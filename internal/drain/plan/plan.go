// Package plan says what a drain would do to each pod, and what would stop or stall it.
// It is pure: a snapshot goes in, and verdicts and findings come out.
package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/room"
)

// Plan is the judgement of some nodes.
type Plan struct {
	// Verdicts holds each node's pods, sorted.
	Verdicts map[string][]model.Verdict
	Findings model.Findings
	// Unprotected holds the workloads that --zero-downtime cannot keep up.
	Unprotected sets.Set[model.Ref]
}

// Together judges the nodes as leaving at the same time.
func Together(snapshot *model.Snapshot, nodes []string, options model.Options) Plan {
	return newPlanner(snapshot, options).judge([][]string{nodes})
}

// EachAlone judges every node as if it were the only one to leave.
func EachAlone(snapshot *model.Snapshot, nodes []string, options model.Options) Plan {
	return newPlanner(snapshot, options).judge(slices.Collect(slices.Chunk(nodes, 1)))
}

// A rule adds one family of findings to a departure.
type rule func(*departure)

func rules() []rule {
	return []rule{
		refusedPods,
		overlappingBudgets,
		stallingBudgets,
		unreadyNodes,
		finalizers,
		downtime,
		missingRoom,
		returningPods,
		protectedPods,
		leftoverSurges,
		unreadOwners,
		gaps,
	}
}

// planner holds what all departures from one snapshot share.
type planner struct {
	*model.Index
	options model.Options
	// estimator is nil unless the whole cluster was read.
	estimator *room.Estimator
	// These cost a pass over a budget's or a workload's pods, which may span thousands of nodes.
	standings map[*model.Budget]standing
	ready     map[model.Ref]int
}

func newPlanner(snapshot *model.Snapshot, options model.Options) *planner {
	p := &planner{
		Index:     model.NewIndex(snapshot),
		options:   options,
		standings: map[*model.Budget]standing{},
		ready:     map[model.Ref]int{},
	}
	if snapshot.Whole {
		p.estimator = room.NewEstimator(p.Index)
	}
	return p
}

func (p *planner) judge(groups [][]string) Plan {
	result := Plan{Verdicts: map[string][]model.Verdict{}, Unprotected: sets.New[model.Ref]()}
	for _, nodes := range groups {
		d := p.depart(nodes)
		for _, apply := range rules() {
			apply(d)
		}
		for _, node := range nodes {
			result.Verdicts[node] = make([]model.Verdict, 0, len(p.PodsOn(node)))
		}
		for _, pod := range d.pods {
			result.Verdicts[pod.Pod.Node] = append(result.Verdicts[pod.Pod.Node], pod.Verdict)
		}
		result.Findings = append(result.Findings, d.findings...)
		result.Unprotected.Insert(d.unprotected...)
	}
	result.Findings = result.Findings.Merged()
	return result
}

func (p *planner) readyPods(workload model.Ref) (int, bool) {
	if count, cached := p.ready[workload]; cached {
		return count, true
	}
	count, known := p.ReadyPods(workload)
	if known {
		p.ready[workload] = count
	}
	return count, known
}

// Report lists every node and pod as judged, with nothing done yet.
func (p Plan) Report(failOn model.Severity) model.Report {
	report := model.Report{Outcome: model.Planned, Nodes: []model.NodeReport{}, Findings: p.Findings}
	refused := sets.New[string]()
	if failing := p.Findings.Failing(failOn); len(failing) > 0 {
		report.Outcome, report.Message = model.Refused, failing.Summary()
		for _, finding := range failing {
			refused.Insert(finding.Nodes...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Verdicts)) {
		node := model.NodeReport{Name: name, Outcome: model.Planned, Pods: make([]model.PodReport, len(p.Verdicts[name]))}
		if refused.Has(name) {
			node.Outcome = model.Refused
		}
		for i, verdict := range p.Verdicts[name] {
			node.Pods[i] = verdict.Report()
		}
		report.Nodes = append(report.Nodes, node)
	}
	return report
}
