package drain

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
)

// postDrainWaits says what each node must wait for once its pods are gone. A workload that is
// short because of another node in progress must get back what it had before that one.
func (o *Operation) postDrainWaits(planned PlanResult) map[string]cluster.PostDrainWaits {
	index := cluster.NewIndex(planned.Observation.Snapshot)
	o.lock.Lock()
	defer o.lock.Unlock()
	byNode := map[string]cluster.PostDrainWaits{}
	for _, node := range planned.Nodes {
		waits := plan.PostDrainWaits(index, node, planned.Verdicts[node.Name], planned.options.Wait)
		for workload := range waits.Ready {
			for _, other := range o.cordons {
				waits.Ready[workload] = max(waits.Ready[workload], other.waits.Ready[workload])
			}
		}
		byNode[node.Name] = waits
	}
	return byNode
}
