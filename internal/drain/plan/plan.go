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
	Warnings    []report.Warning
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
	return newPlanner(snapshot, options).plan(groups)
}

// Moving picks one pod of each controller that would replace pods of these nodes.
func Moving(snapshot *cluster.Snapshot, nodes []string, options Options) []*cluster.Pod {
	leaving, picked := sets.New(nodes...), map[cluster.Ref]*cluster.Pod{}
	for _, pod := range snapshot.Pods {
		if pod.Owner == nil || !leaving.Has(pod.Node) || picked[pod.Owner.Ref] != nil {
			continue
		}
		judged := simulatedPod{Verdict: Classify(snapshot, pod, options, snapshot.Taken)}
		if judged.leaves() && judged.Replaced() {
			picked[pod.Owner.Ref] = pod
		}
	}
	return slices.SortedFunc(maps.Values(picked), (*cluster.Pod).Compare)
}

// A rule adds one family of findings to a simulation. It may rely on the rules before it.
type rule func(*simulation)

func rules() []rule {
	return []rule{
		refusedPods,
		overlappingBudgets,
		stallingBudgets,
		operatorWebhooks,
		invalidSelectors,
		unreadyNodes,
		finalizers,
		downtime,
		lastWebhookBackends,
		lostWork,
		refusedReplacements,
		missingRoom,
		endlessWaits,
		returningPods,
		protectedPods,
		leftoverSurges,
		unreadableMarks,
		unreadOwners,
		unreadClaims,
		gaps,
	}
}

// planner holds what all simulations of one snapshot share.
type planner struct {
	*cluster.Index
	options Options
	// estimator is nil unless the whole cluster was read.
	estimator *scheduling.Estimator
}

func newPlanner(snapshot *cluster.Snapshot, options Options) *planner {
	p := &planner{Index: cluster.NewIndex(snapshot), options: options}
	if snapshot.Whole && !snapshot.NodesUnknown {
		p.estimator = scheduling.NewEstimator(p.Index)
	}
	return p
}

func (p *planner) plan(groups [][]string) Plan {
	result := Plan{Verdicts: map[string][]Verdict{}, Protections: Protections{}}
	for _, nodes := range groups {
		s := p.simulate(nodes)
		s.apply(rules()...)
		for _, node := range nodes {
			result.Verdicts[node] = make([]Verdict, 0, len(p.PodsOn(node)))
		}
		for _, pod := range s.pods {
			result.Verdicts[pod.Pod.Node] = append(result.Verdicts[pod.Pod.Node], pod.Verdict)
		}
		result.Findings = append(result.Findings, s.findings...)
		maps.Copy(result.Protections, s.protections)
	}
	result.Findings, result.Warnings = result.Findings.Merged(), p.warnings(result.Verdicts)
	return result
}

// Report lists every node and pod as planned, with nothing done yet.
func (p Plan) Report(failOn report.Severity) report.Report {
	result := report.Report{Outcome: report.Planned, Nodes: []report.NodeReport{}, Findings: p.Findings}
	failing := p.Findings.Failing(failOn)
	if len(failing) > 0 {
		result.Outcome, result.Message = report.Refused, failing.Summary()
	}
	refused := failing.Nodes()
	for _, name := range slices.Sorted(maps.Keys(p.Verdicts)) {
		node := report.NodeReport{
			Name: name, Outcome: report.Planned, Pods: make([]report.PodReport, len(p.Verdicts[name])),
		}
		if refused.Has(name) {
			node.Outcome = report.Refused
		}
		for i, verdict := range p.Verdicts[name] {
			node.Pods[i] = verdict.Report()
		}
		result.Nodes = append(result.Nodes, node)
	}
	return result
}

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
