package drain

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// dryRun reports what a drain would, and under a server dry run tries each pod once. The server
// then spends no budget and judges each pod alone, so the plan's findings still count.
func (r *drainRun) dryRun(ctx context.Context) {
	var denials report.Findings
	for _, node := range r.result.Nodes {
		verdicts := r.planned.Verdicts[node.Name]
		results := inParallel(verdicts, func(verdict plan.Verdict) step.Result { return r.tryOnce(ctx, verdict) })
		for i, result := range results {
			verdict, answer := verdicts[i], result.Answer
			if verdict.Action.Removes() {
				r.Listen(report.PodEvent(report.PodEvicting, verdict.Pod))
			}
			if answer.Removes() || ctx.Err() != nil {
				continue
			}
			pod := verdict.Path()
			found := lists.Filter(r.result.Findings, func(f report.Finding) bool {
				return slices.Contains(f.Pods, pod)
			})
			managed := slices.ContainsFunc(found, func(f report.Finding) bool {
				return f.Reason == report.OperatorManaged
			})
			stalls := slices.ContainsFunc(found, func(f report.Finding) bool { return f.Severity == report.Stall })
			switch {
			case managed && (answer == step.OverBudget || answer == step.Denied):
				// The refusal is only the operator's first step in letting the pod go.
				continue
			case result.Unreached || answer == step.Fatal:
				r.result.EndAll(report.Failed, "cannot try pod "+pod+": "+result.Message)
				return
			case answer == step.Outdated || answer == step.OverBudget && stalls:
				// The pod has gone, or the refusal only confirms a finding.
				r.Warn(node.Name, "the server would refuse pod %s: %s", pod, result.Message)
			default:
				denials = append(denials, r.Options.Accept.Apply(denial(verdict, result.Message)))
			}
			node.Pods[i].Wait = report.WaitCannotRemove.For().WithDetails(result.Message)
		}
	}
	if ctx.Err() != nil {
		r.result.EndAll(FailureOutcome(ctx), context.Cause(ctx).Error())
	} else if refused := r.addFindings(denials...); !refused {
		for _, node := range r.result.Nodes {
			r.Listen.Announce(report.NodeDrained, node.Name)
		}
	}
}

// tryOnce takes what it does not try for accepted.
func (r *drainRun) tryOnce(ctx context.Context, verdict plan.Verdict) step.Result {
	if !verdict.Action.Removes() || r.DryRun != kube.DryRunServer {
		return step.Result{}
	}
	deployment := r.planned.Observation.Workload(verdict.Workload).Controller()
	verbs := map[report.Action]step.Verb{report.ActionDelete: step.Delete, report.ActionSurge: step.Surge}
	return r.perform(ctx, step.Action{Verb: verbs[verdict.Action], Pod: verdict.Pod, Workload: deployment})
}

func denial(verdict plan.Verdict, cause string) report.Finding {
	reason, severity, verb := report.EvictionDenied, report.Stall, "go now"
	if verdict.Action == report.ActionSurge {
		reason, severity, verb = report.Downtime, report.Blocker, "be surged"
	}
	message := fmt.Sprintf("The server would not let %s %s: %s", verdict.Workload, verb, cause)
	accept := report.Accept(reason, verdict.Workload)
	finding := report.NewFinding(reason, message, report.Do("remove the cause"), accept)
	finding.Severity = severity
	return finding.OnPod(verdict.Pod, verdict.Workload)
}
