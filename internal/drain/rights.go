package drain

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func rightToCordon() report.Right { return report.Right{Verb: "patch", Resource: "nodes"} }

func rightTo(verb step.Verb) report.Right {
	switch verb {
	case step.Delete:
		return report.Right{Verb: "delete", Resource: "pods"}
	case step.Surge, step.Restore:
		return report.Right{Verb: "patch", Resource: "pods"}
	default:
		return report.Right{Verb: "create", Resource: "pods", Subresource: "eviction"}
	}
}

// CheckRights adds a finding for each right that the plan needs and the user lacks. The right
// to cordon is checked only on request, since a real cordon finds that out and changes nothing.
func (d *Drainer) CheckRights(ctx context.Context, planned *PlanResult, cordon bool) error {
	var missing report.Findings
	for _, node := range planned.Nodes {
		// The answer for all nodes is kept, and mostly spares a request for each.
		if right := rightToCordon(); cordon && !node.Cordoned && d.Reader.Denies(ctx, right, cluster.Ref{}) &&
			d.Reader.Denies(ctx, right, node.Ref()) {
			finding := report.NewFinding(report.Forbidden, "You may not cordon nodes", report.Grant(right))
			missing = append(missing, finding.OnNodes(node.Name))
		}
	}
	check := func(verb step.Verb, needs func(plan.Verdict) bool) {
		right, pods := rightTo(verb), planned.podsWhere(needs)
		denied := d.deniedNamespaces(ctx, right, pods)
		for _, pod := range pods {
			if denied.Has(pod.Namespace) {
				message := "You lack " + right.String() + " in namespace " + pod.Namespace
				finding := report.NewFinding(report.Forbidden, message, report.Grant(right))
				missing = append(missing, finding.OnPod(pod))
			}
		}
	}
	check(step.Evict, func(v plan.Verdict) bool { return v.Action.Removes() && v.Action != report.ActionDelete })
	check(step.Delete, func(v plan.Verdict) bool {
		mayBeOverdue := d.Options.DeleteAfter > 0 && (v.Action.Removes() || v.Action == report.ActionWait)
		return mayBeOverdue || v.Action == report.ActionDelete
	})
	if d.Options.ZeroDowntime {
		check(step.Surge, isToBeSurged)
	}
	planned.Findings = append(planned.Findings, missing...).Merged()
	return context.Cause(ctx)
}

// isToBeSurged is false for a pod that an earlier drain has surged, which takes no more than an eviction.
func isToBeSurged(verdict plan.Verdict) bool {
	return verdict.Action == report.ActionSurge && verdict.Surge == nil
}

// deniedNamespaces returns the namespaces of these pods in which the user lacks the right.
func (d *Drainer) deniedNamespaces(ctx context.Context, needed report.Right, pods []*cluster.Pod) sets.Set[string] {
	if len(pods) == 0 || !d.Reader.Denies(ctx, needed, cluster.Ref{}) {
		return nil
	}
	samples := kube.ByKey(pods, func(pod *cluster.Pod) string { return pod.Namespace })
	maps.DeleteFunc(samples, func(_ string, pod *cluster.Pod) bool { return !d.Reader.Denies(ctx, needed, pod.Ref()) })
	return sets.KeySet(samples)
}
