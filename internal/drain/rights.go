package drain

import (
	"context"
	"fmt"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// right is a verb on a resource in the core group.
type right struct{ verb, resource, subresource string }

func (r right) String() string {
	if r.subresource != "" {
		return fmt.Sprintf("%s on %s/%s", r.verb, r.resource, r.subresource)
	}
	return r.verb + " on " + r.resource
}

func rightTo(verb step.Verb) right {
	switch verb {
	case step.Delete:
		return right{"delete", "pods", ""}
	case step.Surge, step.Restore:
		return right{"patch", "pods", ""}
	default:
		return right{"create", "pods", "eviction"}
	}
}

func verbsOf(action model.Action) []step.Verb {
	return map[model.Action][]step.Verb{
		model.Evict:  {step.Evict},
		model.Delete: {step.Delete},
		model.Surge:  {step.Surge, step.Evict},
	}[action]
}

// CheckRights adds a finding for each right that the plan needs and the user lacks. The right
// to cordon is checked only on request, since a real cordon finds that out and changes nothing.
func (d *Drainer) CheckRights(ctx context.Context, judgement *Judgement, cordon bool) error {
	needs := map[right][]*model.Pod{}
	for _, node := range judgement.Nodes {
		for _, verdict := range judgement.Verdicts[node.Name] {
			for _, verb := range verbsOf(verdict.Action) {
				// Finishing an earlier drain's surge takes no more than an eviction.
				if verb != step.Surge || verdict.Pod.Surge == nil {
					needs[rightTo(verb)] = append(needs[rightTo(verb)], verdict.Pod)
				}
			}
		}
		if patch := (right{"patch", "nodes", ""}); cordon && !node.Cordoned && d.denied(ctx, patch, node.Ref()) {
			judgement.Findings = append(judgement.Findings,
				forbiddenFinding([]string{node.Name}, "You may not cordon nodes", "grant "+patch.String()))
		}
	}
	for needed, pods := range needs {
		if d.denied(ctx, needed, model.Ref{}) {
			judgement.Findings = append(judgement.Findings, d.deniedByNamespace(ctx, needed, pods)...)
		}
	}
	judgement.Findings = judgement.Findings.Merged()
	return context.Cause(ctx)
}

func (d *Drainer) deniedByNamespace(ctx context.Context, needed right, pods []*model.Pod) model.Findings {
	byNamespace := map[string][]*model.Pod{}
	for _, pod := range pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	var findings model.Findings
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		if !d.denied(ctx, needed, byNamespace[namespace][0].Ref()) {
			continue
		}
		finding := forbiddenFinding(nil, fmt.Sprintf("You lack %s in namespace %s", needed, namespace), "grant "+needed.String())
		for _, pod := range byNamespace[namespace] {
			finding.Nodes, finding.Pods = append(finding.Nodes, pod.Node), append(finding.Pods, pod.Path())
		}
		findings = append(findings, finding)
	}
	return findings
}

func forbiddenFinding(nodes []string, message, fix string) model.Finding {
	return model.Finding{Severity: model.Blocker, Reason: model.Forbidden, Nodes: nodes, Message: message, Fix: fix}
}

// lacksRight tells the authorizer's 403, which is final, from that of a webhook.
func (d *Drainer) lacksRight(ctx context.Context, action step.Action) bool {
	return d.denied(ctx, rightTo(action.Verb), action.Pod.Ref()) ||
		action.Rechecked() != nil && d.denied(ctx, right{"get", "pods", ""}, action.Rechecked().Ref())
}

// denied is false where the server will not say: the request itself then decides.
func (d *Drainer) denied(ctx context.Context, needed right, object model.Ref) bool {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: needed.verb, Resource: needed.resource, Subresource: needed.subresource, Namespace: object.Namespace, Name: object.Name,
	}
	answer, err := kube.Fetch(ctx, d.Client, func() (*authorizationv1.SelfSubjectAccessReview, error) {
		return d.Client.Authorization.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	})
	return err == nil && !answer.Status.Allowed
}
