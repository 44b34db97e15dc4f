package drain

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// dryRunEvictions reports what a drain would, and under a server dry run tries each pod once. The
// server then spends no budget and judges each pod alone, so the plan's findings still count.
func (o *Operation) dryRunEvictions(ctx context.Context, planned PlanResult, summary report.Report) report.Report {
	d := o.drainer
	var denials report.Findings
	for i := range summary.Nodes {
		node := &summary.Nodes[i]
		verdicts := planned.Verdicts[node.Name]
		for j, result := range o.tryOnce(ctx, planned, verdicts) {
			if verdicts[j].Action.Removes() {
				d.Listen(report.PodEvent(report.PodEvicting, verdicts[j].Pod))
			}
			if result.Answer.Removes() || ctx.Err() != nil || leftToOperator(result, summary.Findings) {
				continue
			}
			if result.Unreached || result.Answer == step.Fatal {
				summary.EndAll(report.Failed, "cannot try pod "+result.Action.Pod.Path()+": "+result.Message)
				return summary
			}
			node.Pods[j].Wait = report.NewWait(report.WaitCannotRemove).WithDetails(result.Message)
			if foreseen(result, summary.Findings) {
				d.Warn(node.Name, "the server would refuse pod %s: %s", verdicts[j].Pod.Path(), result.Message)
			} else {
				denials = append(denials, d.denial(verdicts[j], result))
			}
		}
	}
	if ctx.Err() != nil {
		summary.EndAll(FailureOutcome(ctx), context.Cause(ctx).Error())
		return summary
	}
	if len(denials.Failing(d.Options.FailOn)) > 0 {
		return d.refuse(summary, denials...)
	}
	d.Listen(report.Event{Kind: report.FindingsAdded, Findings: denials.Merged()})
	summary.Findings = append(summary.Findings, denials...).Merged()
	for _, node := range summary.Nodes {
		d.Listen(report.Event{Kind: report.NodeDrained, Node: node.Name})
	}
	return summary
}

func (o *Operation) tryOnce(ctx context.Context, planned PlanResult, verdicts []plan.Verdict) []step.Result {
	results := make([]step.Result, len(verdicts))
	inParallel(verdicts, func(i int, verdict plan.Verdict) error {
		if verdict.Action.Removes() && o.settings.DryRun == kube.DryRunServer {
			verbs := map[report.Action]step.Verb{report.ActionDelete: step.Delete, report.ActionSurge: step.Surge}
			deployment := planned.Observation.Workload(verdict.Workload).Controller()
			action := step.Action{Verb: verbs[verdict.Action], Pod: verdict.Pod, Workload: deployment}
			results[i] = o.drainer.perform(ctx, action, kube.DryRunServer)
		}
		return nil
	})
	return results
}

// leftToOperator reports whether a refusal is only the first step of an operator's release of the pod.
func leftToOperator(result step.Result, findings report.Findings) bool {
	refused := result.Answer == step.OverBudget || result.Answer == step.Denied
	return refused && slices.ContainsFunc(findings, func(f report.Finding) bool {
		return f.Reason == report.OperatorManaged && slices.Contains(f.Pods, result.Action.Pod.Path())
	})
}

// foreseen reports whether a refusal only confirms a finding, or is about a pod that has gone.
func foreseen(result step.Result, findings report.Findings) bool {
	stalls := slices.ContainsFunc(findings, func(f report.Finding) bool {
		return f.Severity == report.Stall && slices.Contains(f.Pods, result.Action.Pod.Path())
	})
	return result.Answer == step.Outdated || result.Answer == step.OverBudget && stalls
}

func (d *Drainer) denial(verdict plan.Verdict, result step.Result) report.Finding {
	reason, severity, verb := report.EvictionDenied, report.Stall, "go now"
	if result.Action.Verb == step.Surge {
		reason, severity, verb = report.Downtime, report.Blocker, "be surged"
	}
	message := fmt.Sprintf("The server would not let %s %s: %s", verdict.Workload, verb, result.Message)
	accept := report.Accept(reason, verdict.Workload)
	finding := report.NewFinding(reason, message, report.Do("remove the cause"), accept)
	finding.Severity = severity
	return d.Options.Accept.Apply(finding.OnPod(verdict.Pod, verdict.Workload))
}
