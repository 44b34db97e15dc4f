package observe

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func (r *Reader) controllerGetters() map[cluster.Kind]getter[cluster.Controller] {
	c, apps := r.Client, r.Client.Apps
	getters := map[cluster.Kind]getter[cluster.Controller]{
		cluster.KindDeployment:  newGetter(c, cluster.KindDeployment, apps.Deployments, cluster.FromDeployment),
		cluster.KindReplicaSet:  newGetter(c, cluster.KindReplicaSet, apps.ReplicaSets, cluster.FromReplicaSet),
		cluster.KindStatefulSet: newGetter(c, cluster.KindStatefulSet, apps.StatefulSets, cluster.FromStatefulSet),
		cluster.KindDaemonSet:   newGetter(c, cluster.KindDaemonSet, apps.DaemonSets, cluster.FromDaemonSet),
		cluster.KindJob:         newGetter(c, cluster.KindJob, c.Batch.Jobs, cluster.FromJob),
		cluster.KindReplicationController: newGetter(c, cluster.KindReplicationController,
			c.Core.ReplicationControllers, cluster.FromReplicationController),
	}
	for kind, getter := range getters {
		getters[kind] = getter.cachedIn(r.caches.controllers[kind])
	}
	return getters
}

// owners reads the controllers of the nodes' pods, of the pods that share a budget with them,
// and of the pods that an earlier drain evicted.
func (r *collector) owners(ctx context.Context, nodes []*cluster.Node, onNodes []*cluster.Pod) error {
	index := cluster.NewIndex(r.Snapshot)
	pods := slices.Clone(onNodes)
	for budget := range leavingByBudget(index, onNodes) {
		if r.HasPodsOf(budget.Ref) {
			pods = append(pods, index.MembersOf(budget)...)
		}
	}
	var awaited []cluster.Ref
	for _, node := range nodes {
		if r.Options.Wait.Ready {
			awaited = slices.AppendSeq(awaited, maps.Keys(node.PostDrainWaits().Ready))
		}
	}
	return r.ownersOf(ctx, pods, awaited)
}

func (r *collector) ownersOf(ctx context.Context, pods []*cluster.Pod, others []cluster.Ref) error {
	if err := r.discover(ctx, pods); err != nil {
		return err
	}
	// The first pass guesses each Deployment from its ReplicaSet's name; the second corrects that.
	for range 2 {
		wanted := sets.New(others...)
		for _, pod := range pods {
			if pod.Owner != nil {
				wanted.Insert(pod.Owner.Ref, r.WorkloadOf(pod))
			}
		}
		if err := r.controllers(ctx, wanted); err != nil {
			return err
		}
	}
	return nil
}

func (r *collector) controllers(ctx context.Context, refs sets.Set[cluster.Ref]) error {
	getters := r.controllerGetters()
	wanted := map[cluster.Kind]sets.Set[cluster.Ref]{}
	var custom []cluster.Ref
	for ref := range refs {
		switch {
		case r.Controllers[ref].Tried():
		case ref.Custom():
			custom = append(custom, ref)
		case ref.Readable() && wanted[ref.Kind] == nil:
			wanted[ref.Kind] = sets.New(ref)
		case ref.Readable():
			wanted[ref.Kind].Insert(ref)
		}
	}
	if err := r.customOwners(ctx, custom); err != nil {
		return err
	}
	return each(ctx, slices.Collect(maps.Keys(wanted)), func(ctx context.Context, kind cluster.Kind) error {
		readings, err := getters[kind].read(ctx, wanted[kind], r.PageSize)
		r.update(func() { maps.Copy(r.Controllers, readings) })
		return err
	})
}
