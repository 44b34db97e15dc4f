package observe

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	get   func(context.Context, cluster.Ref) (*T, error)
	query func(namespace string, pageSize int64) kube.Query[named[T]]
	cache *cache[named[T]]
}

type named[T any] struct {
	cluster.Ref
	object *T
}

type apiObject interface {
	runtime.Object
	metav1.Object
}

type typedClient[Object apiObject, List runtime.Object] interface {
	kube.Resource[List]
	Get(context.Context, string, metav1.GetOptions) (Object, error)
}

func newGetter[Typed typedClient[Object, List], Object apiObject, List runtime.Object, T any](
	client *kube.Client, kind cluster.Kind, in func(namespace string) Typed, reduce func(Object) *T,
) getter[T] {
	return getter[T]{
		get: func(ctx context.Context, ref cluster.Ref) (*T, error) {
			object, err := kube.Fetch(ctx, client, func() (Object, error) {
				return in(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			})
			if err != nil {
				return nil, err
			}
			return reduce(object), nil
		},
		query: func(namespace string, pageSize int64) kube.Query[named[T]] {
			return kube.NewQuery[List](client, in(namespace), kube.Selection{PageSize: pageSize}, func(object Object) named[T] {
				return named[T]{kind.Named(object.GetNamespace(), object.GetName()), reduce(object)}
			})
		},
	}
}

func (g getter[T]) newCache(ctx context.Context, pageSize int64, wanted bool) *cache[named[T]] {
	return newCache(ctx, g.query("", pageSize), func(item named[T]) cluster.Ref { return item.Ref }, wanted)
}

func (g getter[T]) cachedIn(c *cache[named[T]]) getter[T] {
	g.cache = c
	return g
}

// in selects the objects of a namespace, or of all if that is empty.
func (g getter[T]) in(namespace string, pageSize int64) query[named[T]] {
	if namespace == "" {
		return g.cache.all(g.query("", pageSize))
	}
	return g.cache.some(g.query(namespace, pageSize), func(item named[T]) bool { return item.Namespace == namespace })
}

// read returns a Reading for each ref, with as few requests as it can.
func (g getter[T]) read(ctx context.Context, wanted sets.Set[cluster.Ref], pageSize int64) (map[cluster.Ref]cluster.Reading[T], error) {
	readings := g.readByListing(ctx, wanted, pageSize)
	missing := slices.DeleteFunc(slices.Collect(maps.Keys(wanted)), func(ref cluster.Ref) bool { return readings[ref].Tried() })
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
func (g getter[T]) readByListing(ctx context.Context, wanted sets.Set[cluster.Ref], pageSize int64) map[cluster.Ref]cluster.Reading[T] {
	readings := make(map[cluster.Ref]cluster.Reading[T], len(wanted))
	if len(wanted) == 0 {
		return readings
	}
	cached, served := g.cache.lookUp(ctx, maps.Keys(wanted))
	for _, item := range cached {
		readings[item.Ref] = cluster.Reading[T]{Object: item.object}
	}
	if served || len(wanted) <= fewObjects {
		return readings
	}
	list := g.query(sharedNamespace(wanted), probePage).FirstPage
	if len(wanted) > manyObjects {
		list = g.query(sharedNamespace(wanted), pageSize).List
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
