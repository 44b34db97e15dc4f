package plan

import (
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// lastWebhookBackends finds the fail-closed webhooks that would be left with no ready backend.
func lastWebhookBackends(s *simulation) {
	for _, ref := range slices.SortedFunc(maps.Keys(s.Services), cluster.Ref.Compare) {
		service := s.Services[ref]
		if service == nil || !s.HasPodsOf(ref) {
			continue
		}
		leaving := s.pods.where(func(pod *simulatedPod) bool { return service.Selects(pod.Pod) && pod.Pod.Serving() && pod.leaves() })
		if len(leaving) == 0 || s.readyBackends(service) > len(leaving) || slices.ContainsFunc(leaving, s.keptUp) {
			continue
		}
		cause := s.worstWebhook(ref, leaving)
		if cause.Webhook != "" && s.leaveInTurn(leaving) {
			s.findings = slices.DeleteFunc(s.findings, func(finding report.Finding) bool {
				return finding.Reason == report.Downtime && slices.Contains(finding.Objects, leaving[0].Workload)
			})
		} else if cause.Webhook != "" {
			fixes := s.stayUpFixes(leaving)
			if cause.AdmitsOwn != cluster.NoMatch {
				fixes = append(fixes, report.ExemptFromWebhook.Do())
			}
			finding := s.findOn(ref, leaving, cause, append(fixes, report.Accept(report.LastWebhookBackend, leaving[0].Workload))...)
			if cause.AdmitsOwn == cluster.Matches {
				finding.Severity = report.Blocker
			}
		}
	}
}

// leaveInTurn reports whether the last of the pods waits for the replacement of another.
func (s *simulation) leaveInTurn(leaving pods) bool {
	workload := leaving[0].Workload
	movable := leaving.where(func(pod *simulatedPod) bool { return pod.Workload == workload && !pod.unschedulable() })
	return s.options.RollUnderWay && s.options.Wait.Ready && workload.Scalable() && len(movable) > 1
}

// worstWebhook names, of a Service's fail-closed webhooks, one that keeps its backends from
// being replaced, or else the first.
func (s *simulation) worstWebhook(service cluster.Ref, backends pods) report.LastBackends {
	cause := report.LastBackends{Service: service, Pods: len(backends)}
	for _, webhook := range s.Webhooks {
		if webhook.Service != service || !webhook.FailsClosed {
			continue
		}
		if match := s.admitsReplacements(webhook, backends); cause.Webhook == "" || match > cause.AdmitsOwn {
			cause.Webhook, cause.AdmitsOwn = webhook.Name, match
		}
	}
	return cause
}

func (s *simulation) readyBackends(service *cluster.Service) int {
	return cluster.Count(s.PodsIn(service.Namespace), func(pod *cluster.Pod) bool { return pod.Serving() && service.Selects(pod) })
}

// keptUp reports whether the pod's workload has a ready pod throughout the drain.
func (s *simulation) keptUp(pod *simulatedPod) bool {
	if s.options.ZeroDowntime {
		return pod.Serves() && !slices.Contains(s.unprotected, pod.Workload)
	}
	return s.budgetKeepsOne(s.pods.leaving().where(func(other *simulatedPod) bool { return other.Workload == pod.Workload && other.Serves() }))
}

// admitsReplacements says whether every pod that could restore the webhook must get past it.
func (s *simulation) admitsReplacements(webhook *cluster.Webhook, backends pods) cluster.Match {
	match := cluster.Matches
	for _, pod := range backends {
		match = min(match, s.Admits(webhook, pod.Pod))
	}
	return match
}
