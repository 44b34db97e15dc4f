package observe

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
)

func (r *Reader) controllerSources() map[model.Kind]source[model.Controller] {
	c, apps := r.Client, r.Client.Apps
	return map[model.Kind]source[model.Controller]{
		model.KindDeployment:  newSource(c, model.KindDeployment, apps.Deployments, model.FromDeployment),
		model.KindReplicaSet:  newSource(c, model.KindReplicaSet, apps.ReplicaSets, model.FromReplicaSet),
		model.KindStatefulSet: newSource(c, model.KindStatefulSet, apps.StatefulSets, model.FromStatefulSet),
		model.KindDaemonSet:   newSource(c, model.KindDaemonSet, apps.DaemonSets, model.FromDaemonSet),
		model.KindJob:         newSource(c, model.KindJob, c.Batch.Jobs, model.FromJob),
		model.KindReplicationController: newSource(c, model.KindReplicationController,
			c.Core.ReplicationControllers, model.FromReplicationController),
	}
}

// owners reads the controllers of the nodes' pods, of the pods that share a budget with them,
// and of the pods that an earlier drain evicted.
func (r *reading) owners(ctx context.Context, nodes []*model.Node, residents []*model.Pod) error {
	index := model.NewIndex(r.Snapshot)
	pods := slices.Clone(residents)
	for budget := range leavingByBudget(index, residents) {
		if r.HasPodsOf(budget.Ref) {
			pods = append(pods, index.MembersOf(budget)...)
		}
	}
	var awaited []model.Ref
	for _, node := range nodes {
		if r.Options.Wait.Ready {
			awaited = slices.AppendSeq(awaited, maps.Keys(node.Owed().Ready))
		}
	}
	return r.ownersOf(ctx, pods, awaited)
}

func (r *reading) ownersOf(ctx context.Context, pods []*model.Pod, others []model.Ref) error {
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

func (r *reading) controllers(ctx context.Context, refs sets.Set[model.Ref]) error {
	sources := r.controllerSources()
	wanted := map[model.Kind]sets.Set[model.Ref]{}
	for ref := range refs {
		if ref.Readable() && !r.Controllers[ref].Tried() {
			if wanted[ref.Kind] == nil {
				wanted[ref.Kind] = sets.New[model.Ref]()
			}
			wanted[ref.Kind].Insert(ref)
		}
	}
	return each(ctx, slices.Collect(maps.Keys(wanted)), func(ctx context.Context, kind model.Kind) error {
		readings, err := sources[kind].read(ctx, wanted[kind], r.PageSize)
		r.update(func() { maps.Copy(r.Controllers, readings) })
		return err
	})
}
