package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Report lists every node and pod as planned, with nothing done yet.
func (p Plan) Report(failOn report.Severity) report.Report {
	result := report.Report{Outcome: report.Planned, Nodes: []report.NodeReport{}, Findings: p.Findings}
	failing := p.Findings.Failing(failOn)
	if len(failing) > 0 {
		result.Outcome, result.Message = report.Refused, failing.Summary()
	}
	refused := failing.Nodes()
	for _, name := range slices.Sorted(maps.Keys(p.Verdicts)) {
		node := report.NodeReport{Name: name, Outcome: report.Planned}
		if refused.Has(name) {
			node.Outcome = report.Refused
		}
		node.Pods = lists.Map(p.Verdicts[name], Verdict.Report)
		result.Nodes = append(result.Nodes, node)
	}
	return result
}

// only returns the plan with no findings, and with only some of its pods.
func (p Plan) only(keep func(Verdict) bool) Plan {
	p.Verdicts, p.Findings = maps.Clone(p.Verdicts), report.Findings{}
	for node, verdicts := range p.Verdicts {
		p.Verdicts[node] = lists.Filter(verdicts, keep)
	}
	return p
}

// InNamespaces keeps the pods and findings of these namespaces, or all if none is given. What
// could not be checked in the whole cluster stays, since it was not checked for them either.
func (p Plan) InNamespaces(namespaces []string) Plan {
	if len(namespaces) == 0 {
		return p
	}
	wanted, nodeOf := sets.New(namespaces...), map[string]string{}
	kept := p.only(func(v Verdict) bool {
		if wanted.Has(v.Namespace) {
			nodeOf[v.Path()] = v.Node
		}
		return wanted.Has(v.Namespace)
	})
	ours := func(object cluster.Ref) bool { return wanted.Has(object.Namespace) }
	for _, finding := range p.Findings {
		clusterWide := len(finding.Pods)+len(finding.Objects) == 0
		finding.Objects = lists.Filter(finding.Objects, func(object cluster.Ref) bool {
			return object.Namespace == "" || ours(object)
		})
		finding.Pods = lists.Filter(finding.Pods, func(path string) bool { return nodeOf[path] != "" })
		if len(finding.Pods) > 0 {
			finding.Nodes = lists.Map(finding.Pods, func(path string) string { return nodeOf[path] })
		}
		// A finding about a pod names its workload too.
		if slices.ContainsFunc(finding.Objects, ours) || clusterWide && finding.Reason == report.NotChecked {
			kept.Findings = append(kept.Findings, finding)
		}
	}
	kept.Findings = kept.Findings.Merged()
	return kept
}

// Required lists only the pods that a fresh node would also run, and the critical ones, with
// their requests. It is an inventory, so it has no findings.
func (p Plan) Required() report.Report {
	required := p.only(func(v Verdict) bool {
		return !v.Finished() && (v.Class == report.ClassDaemonSet || v.Mirror || v.Critical())
	})
	result := required.Report(report.Blocker)
	for i, node := range result.Nodes {
		sum := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
		for j, verdict := range required.Verdicts[node.Name] {
			node.Pods[j].Requests = corev1.ResourceList{}
			verdict.Requests.AddTo(node.Pods[j].Requests)
			verdict.Requests.AddTo(sum)
		}
		result.Nodes[i].Requests = sum
	}
	return result
}
