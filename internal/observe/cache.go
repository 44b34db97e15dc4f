package observe

import (
	"context"
	"sync"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// largeRoll is the share of a cluster's nodes, as one in this many, from which one list of all pods
// and owners is cheaper than reading each node's own.
const largeRoll = 10

// cache holds what the nodes of a roll would each read again.
type cache struct {
	// ctx ends the watches.
	ctx context.Context
	// large is set if a read of only some objects is worth a store of all.
	large bool
	// stores has a *kube.Store for each storeKey, from the first read that is worth it.
	stores sync.Map
}

type storeKey[T any] struct{ kind cluster.Kind }

// CacheReads has each kind that is read as a whole listed only once, and then watched until ctx ends.
// If the command takes a large share of all nodes, that goes for pods, owners and volumes too. It
// must not be called while the Reader is in use.
func (r *Reader) CacheReads(ctx context.Context, nodes int, all NodeView) {
	r.cache = &cache{ctx: ctx, large: nodes > 1 && nodes*largeRoll >= len(all.Nodes) && !all.NamedOnly}
}

// uncached returns a Reader for what must be read afresh.
func (r *Reader) uncached() *Reader {
	return &Reader{Client: r.Client, Objects: r.Objects, Options: r.Options, PageSize: r.PageSize}
}

// resource is the objects of a kind that a cache may hold, each reduced to a T.
type resource[T any] struct {
	cache *cache
	kind  cluster.Kind
	refOf func(T) cluster.Ref
	query func(namespace string, selection kube.Selection) kube.Query[T]
}

func resourceOf[Type, T any, Object apiObject[Type]](
	r *Reader, reduce func(Object) T, refOf func(T) cluster.Ref,
) resource[T] {
	query := func(namespace string, selection kube.Selection) kube.Query[T] {
		return queryOf(r, namespace, selection, reduce)
	}
	return resource[T]{r.cache, cluster.Kind(collectionOf[Type, Object]("").Kind), refOf, query}
}

// store is nil if there is none, and a read of the whole kind or of a part of it is not worth one.
func (s resource[T]) store(whole bool) *kube.Store[cluster.Ref, T] {
	if s.cache == nil {
		return nil
	}
	stored, started := s.cache.stores.Load(storeKey[T]{s.kind})
	if !started && (whole || s.cache.large) {
		store := kube.NewStore(s.refOf)
		if stored, started = s.cache.stores.LoadOrStore(storeKey[T]{s.kind}, store); !started {
			go func() {
				store.End(s.query("", kube.Selection{}).WithoutPolling().Follow(s.cache.ctx, "", store.Apply))
			}()
		}
	}
	store, _ := stored.(*kube.Store[cluster.Ref, T])
	return store
}

// cached calls use, or reports false if the server must be asked instead. Whatever has stopped a store
// then shows in the server's answer.
func (s resource[T]) cached(ctx context.Context, whole bool, use func(kube.View[cluster.Ref, T])) (served bool) {
	if store := s.store(whole); store != nil {
		_ = store.Await(ctx, func(view kube.View[cluster.Ref, T]) bool {
			served = view.Current
			if served {
				use(view)
			}
			return view.Answered
		})
	}
	return served
}

// query is some objects of a resource, from its store if that is current, and else from the server.
type query[T any] struct {
	resource[T]
	namespace string
	selection kube.Selection
	// matches picks the same objects from the store.
	matches func(T) bool
}

// in selects the objects of a namespace, or of all if that is empty.
func (s resource[T]) in(namespace string) query[T] {
	inNamespace := func(item T) bool { return namespace == "" || s.refOf(item).Namespace == namespace }
	return query[T]{s, namespace, kube.Selection{}, inNamespace}
}

func (q query[T]) whole() bool { return q.namespace == "" && q.selection == kube.Selection{} }

func (q query[T]) List(ctx context.Context) (listing kube.Listing[T], err error) {
	if q.cached(ctx, q.whole(), func(view kube.View[cluster.Ref, T]) { listing.Items = view.Matching(q.matches) }) {
		return listing, nil
	}
	return q.query(q.namespace, q.selection).List(ctx)
}

func (q query[T]) Follow(ctx context.Context, resourceVersion string, report func(kube.Update[T])) error {
	if q.cached(ctx, q.whole(), func(kube.View[cluster.Ref, T]) {}) {
		if err := q.store(false).Follow(ctx, q.matches, report); ctx.Err() != nil {
			return err
		}
		resourceVersion = ""
	}
	return q.query(q.namespace, q.selection).Follow(ctx, resourceVersion, report)
}
