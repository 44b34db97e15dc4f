package drain

import (
	"context"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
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
	podsByVerb := map[step.Verb][]*cluster.Pod{}
	if d.Options.ZeroDowntime {
		podsByVerb[step.Surge] = planned.podsToSurge()
	}
	for _, node := range planned.Nodes {
		for _, verdict := range planned.Verdicts[node.Name] {
			evicted := verdict.Action == report.ActionEvict || verdict.Action == report.ActionSurge
			if evicted {
				podsByVerb[step.Evict] = append(podsByVerb[step.Evict], verdict.Pod)
			}
			mayBeOverdue := d.Options.DeleteAfter > 0 && (evicted || verdict.Action == report.ActionWait)
			if mayBeOverdue || verdict.Action == report.ActionDelete {
				podsByVerb[step.Delete] = append(podsByVerb[step.Delete], verdict.Pod)
			}
		}
		// The answer for all nodes is kept, and mostly spares a request for each.
		if cordon && !node.Cordoned && d.denied(ctx, rightToCordon(), cluster.Ref{}) &&
			d.denied(ctx, rightToCordon(), node.Ref()) {
			planned.Findings = append(planned.Findings, missingRight(rightToCordon(), "").OnNodes(node.Name))
		}
	}
	for verb, pods := range podsByVerb {
		denied := d.deniedNamespaces(ctx, rightTo(verb), pods)
		for _, pod := range pods {
			if slices.Contains(denied, pod.Namespace) {
				finding := missingRight(rightTo(verb), pod.Namespace).OnPod(pod, cluster.Ref{})
				planned.Findings = append(planned.Findings, finding)
			}
		}
	}
	planned.Findings = planned.Findings.Merged()
	return context.Cause(ctx)
}

// deniedNamespaces lists the namespaces of these pods in which the user lacks the right.
func (d *Drainer) deniedNamespaces(ctx context.Context, needed report.Right, pods []*cluster.Pod) []string {
	if len(pods) == 0 || !d.denied(ctx, needed, cluster.Ref{}) {
		return nil
	}
	samples := map[string]cluster.Ref{}
	for _, pod := range pods {
		samples[pod.Namespace] = pod.Ref()
	}
	maps.DeleteFunc(samples, func(_ string, pod cluster.Ref) bool { return !d.denied(ctx, needed, pod) })
	return slices.Collect(maps.Keys(samples))
}

func missingRight(right report.Right, namespace string) report.Finding {
	message := "You may not cordon nodes"
	if namespace != "" {
		message = "You lack " + right.String() + " in namespace " + namespace
	}
	return report.NewFinding(report.Forbidden, message, report.Grant(right))
}

func cordonForbidden(nodes []string, err error) report.Finding {
	return report.NewFinding(report.Forbidden, err.Error(), report.Grant(rightToCordon())).OnNodes(nodes...)
}

// denied is false where the server will not say: the request itself then decides.
func (d *Drainer) denied(ctx context.Context, needed report.Right, object cluster.Ref) bool {
	return d.Reader.Denies(ctx, authorizationv1.ResourceAttributes{
		Verb: needed.Verb, Resource: needed.Resource, Subresource: needed.Subresource,
		Namespace: object.Namespace, Name: object.Name,
	})
}
