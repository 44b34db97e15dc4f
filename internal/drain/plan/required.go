package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
)

// Required lists only the pods that a fresh node would also run, and the critical ones, with
// their requests. It is an inventory, so it has no findings.
func (p Plan) Required() model.Report {
	required := Plan{Verdicts: map[string][]model.Verdict{}, Findings: model.Findings{}}
	for node, verdicts := range p.Verdicts {
		required.Verdicts[node] = slices.DeleteFunc(slices.Clone(verdicts), func(v model.Verdict) bool {
			return v.Pod.Finished() || v.Class != model.ClassDaemonSet && v.Class != model.ClassMirror && !v.Pod.Critical()
		})
	}
	report := required.Report(model.Blocker)
	for i := range report.Nodes {
		node := &report.Nodes[i]
		node.Requests = corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
		for j, verdict := range required.Verdicts[node.Name] {
			node.Pods[j].Requests = corev1.ResourceList{}
			addRequests(node.Pods[j].Requests, verdict.Pod.Needs.Requests)
			addRequests(node.Requests, verdict.Pod.Needs.Requests)
		}
	}
	return report
}

func addRequests(sum corev1.ResourceList, requests model.Resources) {
	for _, amount := range requests {
		quantity := amount.Quantity()
		quantity.Add(sum[amount.Name])
		sum[amount.Name] = *quantity
	}
}
