package plan

import (
	"slices"
	"strings"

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
