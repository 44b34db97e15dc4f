package observe

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func (r *Reader) controllerGetters() map[cluster.Kind]getter[cluster.Controller] {
	return map[cluster.Kind]getter[cluster.Controller]{
		cluster.KindDeployment:            getterOf(r, cluster.FromDeployment),
		cluster.KindReplicaSet:            getterOf(r, cluster.FromReplicaSet),
		cluster.KindStatefulSet:           getterOf(r, cluster.FromStatefulSet),
		cluster.KindDaemonSet:             getterOf(r, cluster.FromDaemonSet),
		cluster.KindJob:                   getterOf(r, cluster.FromJob),
		cluster.KindReplicationController: getterOf(r, cluster.FromReplicationController),
	}
}

// awaitedWorkloads lists those of the pods that an earlier drain evicted.
func (r *Reader) awaitedWorkloads(nodes []*cluster.Node) []cluster.Ref {
	var awaited []cluster.Ref
	for _, node := range nodes {
		if r.Options.Wait.Ready {
			awaited = slices.AppendSeq(awaited, maps.Keys(node.PostDrainWaits().Ready))
		}
	}
	return awaited
}

// ownersOfMembers reads the controllers of the pods that share a budget with these.
func (r *collector) ownersOfMembers(ctx context.Context, pods []*cluster.Pod) error {
	index := cluster.NewIndex(r.Snapshot)
	var members []*cluster.Pod
	for budget := range leavingByBudget(index, pods) {
		if r.HasPodsOf(budget.Ref) {
			members = append(members, index.MembersOf(budget)...)
		}
	}
	return r.ownersOf(ctx, members, nil)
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
		readings, err := getters[kind].read(ctx, wanted[kind])
		r.update(func() { maps.Copy(r.Controllers, readings) })
		return err
	})
}
