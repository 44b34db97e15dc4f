package observe

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// storage reads the pods' claims and their volumes, where room, a surge or a wait depends on them.
func (r *collector) storage(ctx context.Context, nodes []*cluster.Node, pods []*cluster.Pod) error {
	if !r.Whole && !r.Options.ZeroDowntime && !r.Options.Wait.Volumes {
		return nil
	}
	claims := sets.New[cluster.Ref]()
	for _, node := range nodes {
		claims = claims.Union(node.PostDrainWaits().Claims)
	}
	for _, pod := range pods {
		claims.Insert(pod.ClaimRefs()...)
	}
	if err := readMissing(ctx, getterOf(r.Reader, cluster.NewClaim), claims, r.Claims); err != nil {
		return err
	}

	volumes := sets.New[cluster.Ref]()
	for _, claim := range r.Claims {
		if claim.Object != nil && claim.Object.Volume != "" {
			volumes.Insert(cluster.KindVolume.Named("", claim.Object.Volume))
		}
	}
	return readMissing(ctx, getterOf(r.Reader, cluster.NewVolume), volumes, r.Volumes)
}

func readMissing[T any](ctx context.Context, from getter[T], wanted sets.Set[cluster.Ref], into map[cluster.Ref]cluster.Reading[T]) error {
	readings, err := from.read(ctx, wanted.Difference(sets.KeySet(into)))
	maps.Copy(into, readings)
	return err
}
