package plan

import (
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// lastWebhookBackends finds the fail-closed webhooks that would be left with no ready backend.
func lastWebhookBackends(s *simulation) {
	for _, ref := range cluster.SortedRefs(s.Services) {
		service := s.Services[ref]
		if service == nil || !s.HasPodsOf(ref) {
			continue
		}
		leaving := s.leaving.where(func(pod *simulatedPod) bool { return service.Selects(pod.Pod) && pod.Serving() })
		if len(leaving) == 0 || s.keepsBackend(service, leaving) {
			continue
		}
		webhook, admitsOwn := s.worstWebhook(ref, leaving)
		if webhook == "" {
			continue
		}
		finding := s.find(leaving, report.LastWebhookBackend, "The webhook %s fails closed, and its %s%s; ",
			webhook, ref, wouldLose(len(leaving), "backend")).fix(s.stayUpFixes(leaving)...)
		const exempt = "exempt the backends from their own webhook"
		switch admitsOwn {
		case cluster.Matches:
			finding.say("it must admit their replacements, so it would never come back").advise(exempt)
			finding.Severity = report.Blocker
		case cluster.MayMatch:
			finding.say("if it must admit their replacements, which could not be told, it would never come back").
				advise(exempt)
		case cluster.NoMatch:
			finding.say("the requests that it guards would be refused until a replacement is ready")
		}
		finding.orAccept().About(ref)
	}
}

// worstWebhook names, of a Service's fail-closed webhooks, one that every pod which could restore it
// must get past, or else the first.
func (s *simulation) worstWebhook(service cluster.Ref, backends pods) (name string, admitsOwn cluster.Match) {
	for _, webhook := range s.Webhooks {
		if webhook.Service != service || !webhook.FailsClosed {
			continue
		}
		match := cluster.Matches
		for _, pod := range backends {
			match = min(match, s.Admits(webhook, pod.Pod))
		}
		if name == "" || match > admitsOwn {
			name, admitsOwn = webhook.Name, match
		}
	}
	return name, admitsOwn
}

// keepsBackend reports whether the Service has a ready backend throughout the drain. If that rests
// on a workload's protection, it makes that protection required.
func (s *simulation) keepsBackend(service *cluster.PodSelector, leaving pods) bool {
	stays := func(pod *cluster.Pod) bool {
		covers := s.Covers(pod) || s.options.Method() == None && pod.Serving()
		return covers && service.Selects(pod) && !slices.ContainsFunc(leaving, func(other *simulatedPod) bool {
			return other.Pod == pod
		})
	}
	if slices.ContainsFunc(s.PodsIn(service.Namespace), stays) {
		return true
	}
	for workload, backends := range leaving.serving().byWorkload() {
		if !s.allBackends(service, backends[0]) {
			continue
		}
		method := s.protectionOf(backends[0]).Method
		if method != None && !s.findings.About(report.Downtime).Has(workload) {
			if !s.options.Accept.Cover(report.LastWebhookBackend, workload, service.Ref) {
				s.protections[workload] = Protection{Method: method, Required: true}
			}
			return true
		}
		if s.budgetKeepsOne(backends) {
			return true
		}
	}
	return false
}

// allBackends reports whether the Service selects every pod that could cover for this one.
func (s *simulation) allBackends(service *cluster.PodSelector, pod *simulatedPod) bool {
	if owner := s.OwnerOf(pod.Pod); owner != nil && owner.Readable() &&
		!service.Selector.Matches(owner.TemplateLabels) {
		return false
	}
	return !slices.ContainsFunc(s.PodsOf(pod.Workload), func(other *cluster.Pod) bool {
		return !service.Selects(other)
	})
}
