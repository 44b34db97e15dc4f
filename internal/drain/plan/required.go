package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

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
