package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// InNamespaces keeps the pods and findings of these namespaces, or all if none is given. What
// could not be checked in the whole cluster stays, since it was not checked for them either.
func (p Plan) InNamespaces(namespaces []string) Plan {
	if len(namespaces) == 0 {
		return p
	}
	wanted, nodeOf := sets.New(namespaces...), map[string]string{}
	verdicts := make(map[string][]Verdict, len(p.Verdicts))
	for node, all := range p.Verdicts {
		verdicts[node] = slices.DeleteFunc(slices.Clone(all), func(v Verdict) bool {
			return !wanted.Has(v.Pod.Namespace)
		})
		for _, verdict := range verdicts[node] {
			nodeOf[verdict.Pod.Path()] = node
		}
	}
	var findings report.Findings
	for _, finding := range p.Findings {
		clusterWide := len(finding.Pods)+len(finding.Objects) == 0
		finding.Objects = slices.DeleteFunc(slices.Clone(finding.Objects), func(o cluster.Ref) bool {
			return o.Namespace != "" && !wanted.Has(o.Namespace)
		})
		finding.Pods = slices.DeleteFunc(slices.Clone(finding.Pods), func(path string) bool {
			namespace, _, _ := strings.Cut(path, "/")
			return !wanted.Has(namespace)
		})
		if len(finding.Pods) > 0 {
			finding.Nodes = nil
			for _, pod := range finding.Pods {
				finding.Nodes = append(finding.Nodes, nodeOf[pod])
			}
		}
		ours := len(finding.Pods) > 0 || slices.ContainsFunc(finding.Objects, func(o cluster.Ref) bool {
			return o.Namespace != ""
		})
		if ours || clusterWide && finding.Reason == report.NotChecked {
			findings = append(findings, finding)
		}
	}
	p.Verdicts, p.Findings = verdicts, findings.Merged()
	return p
}

// Required lists only the pods that a fresh node would also run, and the critical ones, with
// their requests. It is an inventory, so it has no findings.
func (p Plan) Required() report.Report {
	required := Plan{Verdicts: map[string][]Verdict{}, Findings: report.Findings{}}
	for node, verdicts := range p.Verdicts {
		required.Verdicts[node] = slices.DeleteFunc(slices.Clone(verdicts), func(v Verdict) bool {
			return v.Pod.Finished() ||
				v.Class != report.ClassDaemonSet && v.Class != report.ClassMirror && !v.Pod.Critical()
		})
	}
	result := required.Report(report.Blocker)
	for i := range result.Nodes {
		node := &result.Nodes[i]
		node.Requests = corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
		for j, verdict := range required.Verdicts[node.Name] {
			node.Pods[j].Requests = corev1.ResourceList{}
			verdict.Pod.Requirements.Requests.AddTo(node.Pods[j].Requests)
			verdict.Pod.Requirements.Requests.AddTo(node.Requests)
		}
	}
	return result
}
