package observe

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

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
	if err := readMissing(ctx, r.claimGetter(), claims, r.Claims, r.PageSize); err != nil {
		return err
	}

	volumes := sets.New[cluster.Ref]()
	for _, claim := range r.Claims {
		if claim.Object != nil && claim.Object.Volume != "" {
			volumes.Insert(cluster.KindVolume.Named("", claim.Object.Volume))
		}
	}
	return readMissing(ctx, r.volumeGetter(), volumes, r.Volumes, r.PageSize)
}

func (r *Reader) claimGetter() getter[cluster.Claim] {
	return newGetter(r.Client, cluster.KindClaim, r.Client.Core.PersistentVolumeClaims, cluster.NewClaim).cachedIn(r.caches.claims)
}

func (r *Reader) volumeGetter() getter[cluster.Volume] {
	anywhere := func(string) corev1client.PersistentVolumeInterface { return r.Client.Core.PersistentVolumes() }
	return newGetter(r.Client, cluster.KindVolume, anywhere, cluster.NewVolume).cachedIn(r.caches.volumes)
}

func readMissing[T any](ctx context.Context, from getter[T], wanted sets.Set[cluster.Ref], into map[cluster.Ref]cluster.Reading[T], pageSize int64) error {
	readings, err := from.read(ctx, wanted.Difference(sets.KeySet(into)), pageSize)
	maps.Copy(into, readings)
	return err
}
