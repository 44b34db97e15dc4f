package observe

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

const (
	// fewObjects are cheaper to get one by one than to look for in a page.
	fewObjects = 3
	// manyObjects are cheaper to list in full, however large the cluster.
	manyObjects = 200
	// probePage is the size of the one page that is tried in between.
	probePage = 250
)

// getter reads objects of one kind by name.
type getter[T any] struct {
	resource[named[T]]
	get func(context.Context, cluster.Ref) (*T, error)
}

type named[T any] struct {
	cluster.Ref
	object *T
}

func getterOf[Type, T any, Object apiObject[Type]](r *Reader, reduce func(Object) *T) getter[T] {
	kind := cluster.Kind(collectionOf[Type, Object]("").Kind)
	withName := func(object Object) named[T] {
		return named[T]{kind.Named(object.GetNamespace(), object.GetName()), reduce(object)}
	}
	get := func(ctx context.Context, ref cluster.Ref) (*T, error) {
		object, err := kube.Fetch(ctx, r.Client, func() (runtime.Object, error) {
			return r.objects().Get(ctx, collectionOf[Type, Object](ref.Namespace), ref.Name)
		})
		if err != nil {
			return nil, err
		}
		return reduce(object.(Object)), nil
	}
	return getter[T]{resourceOf(r, withName, func(item named[T]) cluster.Ref { return item.Ref }), get}
}

// read returns a Reading for each ref, with as few requests as it can.
func (g getter[T]) read(ctx context.Context, wanted sets.Set[cluster.Ref]) (map[cluster.Ref]cluster.Reading[T], error) {
	readings := g.readByListing(ctx, wanted)
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(wanted)), func(ref cluster.Ref) bool {
		return readings[ref].Tried()
	})
	var lock sync.Mutex
	return readings, each(ctx, missing, func(ctx context.Context, ref cluster.Ref) error {
		object, err := g.get(ctx, ref)
		reading := cluster.Reading[T]{Object: object, Err: err}
		if apierrors.IsNotFound(err) {
			reading = cluster.Reading[T]{Absent: true}
		}
		lock.Lock()
		defer lock.Unlock()
		readings[ref] = reading
		return context.Cause(ctx)
	})
}

// readByListing finds what a list can. It ignores failure, since a role may allow only get.
func (g getter[T]) readByListing(ctx context.Context, wanted sets.Set[cluster.Ref]) map[cluster.Ref]cluster.Reading[T] {
	readings := make(map[cluster.Ref]cluster.Reading[T], len(wanted))
	if len(wanted) == 0 {
		return readings
	}
	// An object that the store lacks may have been created a moment ago.
	served := g.cached(ctx, false, func(view kube.View[cluster.Ref, named[T]]) {
		for ref := range wanted {
			readings[ref] = cluster.Reading[T]{Object: view.Objects[ref].object}
		}
	})
	if served || len(wanted) <= fewObjects {
		return readings
	}
	list := g.query(sharedNamespace(wanted), kube.Selection{PageSize: probePage}).FirstPage
	if len(wanted) > manyObjects {
		list = g.query(sharedNamespace(wanted), kube.Selection{}).List
	}
	listing, err := list(ctx)
	if err != nil {
		return readings
	}
	if listing.Complete() {
		for ref := range wanted {
			readings[ref] = cluster.Reading[T]{Absent: true}
		}
	}
	for _, item := range listing.Items {
		if wanted.Has(item.Ref) {
			readings[item.Ref] = cluster.Reading[T]{Object: item.object}
		}
	}
	return readings
}

// sharedNamespace is empty, for all namespaces, unless the refs have just one.
func sharedNamespace(refs sets.Set[cluster.Ref]) string {
	namespaces := sets.New[string]()
	for ref := range refs {
		namespaces.Insert(ref.Namespace)
	}
	if len(namespaces) != 1 {
		return ""
	}
	return namespaces.UnsortedList()[0]
}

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

func readMissing[T any](
	ctx context.Context, from getter[T], wanted sets.Set[cluster.Ref], into map[cluster.Ref]cluster.Reading[T],
) error {
	readings, err := from.read(ctx, wanted.Difference(sets.KeySet(into)))
	maps.Copy(into, readings)
	return err
}
