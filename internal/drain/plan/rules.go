package plan

import (
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// A rule adds one family of findings to a simulation. It may rely on the rules before it.
type rule func(*simulation)

// rules are in order. A new one goes into the list at the top of its file.
func rules() []rule {
	return slices.Concat(podRules(), budgetRules(), []rule{operatorWebhooks, downtime, lastWebhookBackends},
		workRules(), roomRules(), gapRules())
}

// apply runs the rules, and marks the findings that are accepted.
func (s *simulation) apply(rules ...rule) {
	for _, check := range rules {
		check(s)
	}
	for i, finding := range s.findings {
		s.findings[i] = s.options.Accept.Apply(finding)
		for j := range finding.Fixes {
			if s.FromManifests {
				finding.Fixes[j].Command = nil
			}
		}
	}
}

// draft is the latest finding of a simulation, which its rule may add to until it finds the next.
type draft struct{ *report.Finding }

// find records a finding about some pods and their workloads, with the usual severity for its reason.
func (s *simulation) find(about pods, reason report.Reason, format string, arguments ...any) draft {
	finding := report.NewFinding(reason, fmt.Sprintf(format, arguments...))
	for _, pod := range about {
		finding = finding.OnPod(pod.Pod, pod.Workload)
	}
	s.findings = append(s.findings, finding)
	return draft{&s.findings[len(s.findings)-1]}
}

// say continues the message.
func (d draft) say(format string, arguments ...any) draft {
	d.Message += fmt.Sprintf(format, arguments...)
	return d
}

// fix adds fixes, the best first.
func (d draft) fix(fixes ...report.Fix) draft {
	d.Fixes = append(d.Fixes, fixes...)
	return d
}

// advise adds a fix for a person to carry out, or to type these flags for.
func (d draft) advise(description string, flags ...string) draft {
	return d.fix(report.Do(description).Pass(flags...))
}

// orAccept adds the fix that accepts the finding for the workload of its first pod.
func (d draft) orAccept() draft { return d.fix(report.Accept(d.Reason, d.Objects[0])) }

// The fixes that several rules offer.
const (
	addNode       = "add a node that can take them"
	addReplica    = "add a replica on another node"
	drainLater    = "drain once they have finished"
	lowerBudget   = "lower the budget"
	repairNode    = "repair the node"
	repairUnready = "repair the pods that are not ready"
)

func repairPod(pod *cluster.Pod) report.Fix {
	return report.Explain("repair that pod").KubectlOn("describe", pod.Ref())
}
