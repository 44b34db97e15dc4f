package observe

import (
	"context"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Surges returns the live pods on a node that carry a surge mark, and a snapshot of their workloads.
func (r *Reader) Surges(ctx context.Context, node string) (*cluster.Snapshot, []*cluster.Pod, error) {
	pods, err := r.PodsOn(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	surged := slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return pod.Surge == nil && pod.MarkErr == nil || !pod.Live() })
	read := r.uncached().newCollector()
	if err := read.ownersOf(ctx, surged, nil); err != nil {
		return nil, nil, err
	}
	return read.Snapshot, surged, read.workloadPods(ctx, surged)
}
