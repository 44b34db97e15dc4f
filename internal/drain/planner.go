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
		workloads, err := p.planWorkloads(ctx, request.Namespaces)
		if err != nil {
			return FailureReport(ctx, err)
		}
		planned.Findings = slices.Concat(planned.Findings, workloads.Findings).Merged()
		input = &report.Input{Webhooks: workloadsByWebhook(workloads)}
	}
	result := planned.Report()
	result.Input = input
	holds := map[string][]report.Hold{}
	for _, node := range planned.Nodes {
		holds[node.Name] = report.HoldsOf(node)
	}
	for i := range result.Nodes {
		result.Nodes[i].Holds = holds[result.Nodes[i].Name]
	}
	return withFailureIfNotChecked(result)
}

// planWorkloads returns findings that name no placeholder, neither a node nor a pod.
func (p Planner) planWorkloads(ctx context.Context, namespaces []string) (plan.Plan, error) {
	planner := Planner{Source: p.FullStrength, Options: p.Options}
	planned, err := planner.selectAndPlan(ctx, Selection{}, observe.Everything, plan.EachAlone)
	workloads := planned.InNamespaces(namespaces)
	for i := range workloads.Findings {
		workloads.Findings[i].Nodes, workloads.Findings[i].Pods = nil, nil
	}
	return workloads, err
}

// workloadsByWebhook stands in for the rows of pods, which name their webhooks.
func workloadsByWebhook(planned plan.Plan) map[string][]cluster.Ref {
	called := map[string][]cluster.Ref{}
	for _, node := range slices.Sorted(maps.Keys(planned.Verdicts)) {
		for _, verdict := range planned.Verdicts[node] {
			for _, webhook := range verdict.Webhooks {
				called[webhook] = append(called[webhook], verdict.Workload)
			}
		}
	}
	return called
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
