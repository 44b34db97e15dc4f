package drain

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Planner makes plans, and changes nothing.
type Planner struct {
	Source  observe.Source
	Options plan.Options
	// Server is asked what no file can tell, and is nil for a plan from files.
	Server *observe.Reader
	// FullStrength, if set, has the workloads that Source has no pods for, on placeholder nodes.
	FullStrength observe.Source
	// Listen, if set, is told the warnings of each plan.
	Listen report.Listener
}

// Planner plans from the drainer's server.
func (d *Drainer) Planner() Planner {
	return Planner{Source: d.Reader, Server: d.Reader, Options: d.Options, Listen: d.Listen}
}

// PlanRequest says what to judge.
type PlanRequest struct {
	Nodes Selection
	// Each judges every node alone. So does a selection of all nodes.
	Each bool
	// Namespaces, unless empty, are the only ones whose pods and findings are reported.
	Namespaces []string
}

// EachAlone reports whether the nodes are judged one by one, and not as leaving together.
func (r PlanRequest) EachAlone() bool { return r.Each || r.Nodes.All() }

// Plan judges the selected nodes. It needs only read rights.
func (p Planner) Plan(ctx context.Context, request PlanRequest) report.Report {
	planner := plan.Together
	if request.EachAlone() {
		planner = plan.EachAlone
	}
	planned, err := p.selectAndPlan(ctx, request.Nodes, observe.Everything, planner)
	if err != nil {
		return FailureReport(ctx, err)
	}
	planned.Plan = planned.InNamespaces(request.Namespaces)
	var input *report.Input
	if p.FullStrength != nil {
		planner := Planner{Source: p.FullStrength, Options: p.Options}
		workloads, err := planner.selectAndPlan(ctx, Selection{}, observe.Everything, plan.EachAlone)
		if err != nil {
			return FailureReport(ctx, err)
		}
		input = planned.addWorkloads(workloads.InNamespaces(request.Namespaces))
	}
	result := planned.Report()
	result.Input = input
	for i, node := range result.Nodes {
		result.Nodes[i].Holds = report.HoldsOf(planned.Observation.Nodes[node.Name])
	}
	return withFailureIfNotChecked(result)
}

// addWorkloads takes in the findings of a plan for placeholders, and names none of those, neither a
// node nor a pod. The result stands in for the rows of the pods, which would name their webhooks.
func (p *PlanResult) addWorkloads(workloads plan.Plan) *report.Input {
	for _, finding := range workloads.Findings {
		finding.Nodes, finding.Pods = nil, nil
		p.Findings = append(p.Findings, finding)
	}
	p.Findings = p.Findings.Merged()
	called := map[string][]cluster.Ref{}
	for _, node := range slices.Sorted(maps.Keys(workloads.Verdicts)) {
		for _, verdict := range workloads.Verdicts[node] {
			for _, webhook := range verdict.Webhooks {
				called[webhook] = append(called[webhook], verdict.Workload)
			}
		}
	}
	return &report.Input{Webhooks: called}
}

// withFailureIfNotChecked keeps a gate from passing on what it could not see.
func withFailureIfNotChecked(result report.Report) report.Report {
	unseen := result.Findings.Unaccepted(report.NotChecked)
	if len(unseen) == 0 {
		return result
	}
	result.Outcome = report.Failed
	result.Message = "the plan is incomplete (" + unseen.Summary() + "); see the findings, or pass --accept NotChecked"
	unchecked := unseen.Nodes()
	for i := range result.Nodes {
		if node := &result.Nodes[i]; node.Outcome == report.Planned && unchecked.Has(node.Name) {
			node.Outcome, node.Message = report.Failed, "it was not fully checked"
		}
	}
	return result
}

// Required lists the pods that a fresh node would also run, and the critical ones.
func (p Planner) Required(ctx context.Context, request PlanRequest) report.Report {
	// An inventory has no findings to try anything for.
	p.Server = nil
	depth := observe.Nearby
	if request.Nodes.All() {
		depth = observe.Everything
	}
	planned, err := p.selectAndPlan(ctx, request.Nodes, depth, plan.EachAlone)
	if err != nil {
		return FailureReport(ctx, err)
	}
	return planned.InNamespaces(request.Namespaces).Required()
}
