package drain

import (
	"context"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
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

func verbsOf(action report.Action) []step.Verb {
	return map[report.Action][]step.Verb{
		report.ActionEvict:  {step.Evict},
		report.ActionDelete: {step.Delete},
		report.ActionSurge:  {step.Surge, step.Evict},
	}[action]
}

// CheckRights adds a finding for each right that the plan needs and the user lacks. The right
// to cordon is checked only on request, since a real cordon finds that out and changes nothing.
func (d *Drainer) CheckRights(ctx context.Context, planned *PlanResult, cordon bool) error {
	podsByRight := map[report.Right][]*cluster.Pod{}
	for _, node := range planned.Nodes {
		for _, verdict := range planned.Verdicts[node.Name] {
			verbs := verbsOf(verdict.Action)
			if d.Options.DeleteAfter > 0 && (verdict.Action == report.ActionEvict || verdict.Action == report.ActionWait) {
				verbs = append(verbs, step.Delete)
			}
			for _, verb := range verbs {
				// Finishing an earlier drain's surge takes no more than an eviction.
				if verb != step.Surge || verdict.Pod.Surge == nil {
					podsByRight[rightTo(verb)] = append(podsByRight[rightTo(verb)], verdict.Pod)
				}
			}
		}
		if cordon && !node.Cordoned && d.denied(ctx, rightToCordon(), node.Ref()) {
			planned.Findings = append(planned.Findings, missingRight(rightToCordon(), "").OnNodes(node.Name))
		}
	}
	for needed, pods := range podsByRight {
		if d.denied(ctx, needed, cluster.Ref{}) {
			planned.Findings = append(planned.Findings, d.deniedByNamespace(ctx, needed, pods)...)
		}
	}
	planned.Findings = planned.Findings.Merged()
	return context.Cause(ctx)
}

func (d *Drainer) deniedByNamespace(ctx context.Context, needed report.Right, pods []*cluster.Pod) report.Findings {
	byNamespace := map[string][]*cluster.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	var findings report.Findings
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		if !d.denied(ctx, needed, byNamespace[namespace][0].Ref()) {
			continue
		}
		finding := missingRight(needed, namespace)
		for _, pod := range byNamespace[namespace] {
			finding = finding.OnPod(pod, cluster.Ref{})
		}
		findings = append(findings, finding)
	}
	return findings
}

func missingRight(right report.Right, namespace string) report.Finding {
	return report.NewFinding(report.MissingRight{Right: right, Namespace: namespace}, report.Grant(right))
}

func cordonForbidden(nodes []string, err error) report.Finding {
	return report.NewFinding(report.CordonForbidden{Err: err}, report.Grant(rightToCordon())).OnNodes(nodes...)
}

// lacksRight tells the authorizer's 403, which is final, from that of a webhook.
func (d *Drainer) lacksRight(ctx context.Context, action step.Action) bool {
	return d.denied(ctx, rightTo(action.Verb), action.Pod.Ref()) ||
		action.Rechecked() != nil && d.denied(ctx, report.Right{Verb: "get", Resource: "pods"}, action.Rechecked().Ref())
}

// denied is false where the server will not say: the request itself then decides.
func (d *Drainer) denied(ctx context.Context, needed report.Right, object cluster.Ref) bool {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: needed.Verb, Resource: needed.Resource, Subresource: needed.Subresource, Namespace: object.Namespace, Name: object.Name,
	}
	answer, err := kube.Fetch(ctx, d.Client, func() (*authorizationv1.SelfSubjectAccessReview, error) {
		return d.Client.Authorization.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	})
	return err == nil && !answer.Status.Allowed
}
