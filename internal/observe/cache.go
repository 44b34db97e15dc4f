package observe

import (
	"context"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

const (
	// largeRoll is the share of a cluster's nodes, as one in this many, from which one list of all pods
	// and owners is cheaper than reading each node's own.
	largeRoll = 10
	// fewObjects are cheaper to get one by one than to look for in a page.
	fewObjects = 3
	// manyObjects are cheaper to list in full, however large the cluster.
	manyObjects = 200
	// probePage is the size of the one page that is tried in between.
	probePage = 250
)

// cache holds what the nodes of a roll would each read again.
type cache struct {
	// ctx ends the watches.
	ctx context.Context
	// large is set if a read of only some objects is worth a store of all.
	large bool
	// stores has a *kube.Store for each kind, from the first read that is worth it.
	stores sync.Map
}

// namedPointer is a *T that a store can file.
type namedPointer[T any] interface {
	*T
	kube.Named
}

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

// storeOf is nil if the kind has no store, and a read of the whole kind or of a part of it is not worth one.
func storeOf[Object runtime.Object, T kube.Named](
	r *Reader, kind cluster.Kind, whole bool, reduce func(Object) T,
) *kube.Store[T] {
	if r.cache == nil {
		return nil
	}
	if whole || r.cache.large {
		store := kube.NewStore[T]()
		if _, started := r.cache.stores.LoadOrStore(kind, store); !started {
			all := newQuery(r, kind.All(), reduce)
			all.NoPolling = true
			go func() { store.End(all.Follow(r.cache.ctx, "", store.Apply)) }()
		}
	}
	stored, _ := r.cache.stores.Load(kind)
	store, _ := stored.(*kube.Store[T])
	return store
}

// fromStore calls use, or reports false if the server must be asked instead. Whatever has stopped a store
// then shows in the server's answer.
func fromStore[T kube.Named](ctx context.Context, store *kube.Store[T], use func(kube.View[T])) (served bool) {
	if store != nil {
		_ = store.Await(ctx, func(view kube.View[T]) bool {
			served = view.Current
			if served {
				use(view)
			}
			return view.Answered
		})
	}
	return served
}

// cachedQuery is a Query that a store answers while it is current.
type cachedQuery[T kube.Named] struct {
	kube.Query[T]
	store *kube.Store[T]
	// matches picks the Query's objects from the store.
	matches func(T) bool
}

// newCachedQuery is newQuery through the cache. An object that is named is always read afresh.
func newCachedQuery[Object runtime.Object, T kube.Named](
	r *Reader, in cluster.Ref, reduce func(Object) T,
) cachedQuery[T] {
	q := cachedQuery[T]{Query: newQuery(r, in, reduce)}
	if in.Name == "" {
		q.store = storeOf(r, in.Kind, in.Namespace == "", reduce)
		q.matches = func(item T) bool { return in.Namespace == "" || strings.HasPrefix(item.Path(), in.Namespace+"/") }
	}
	return q
}

func (q cachedQuery[T]) List(ctx context.Context) (listing kube.Listing[T], err error) {
	if fromStore(ctx, q.store, func(view kube.View[T]) { listing.Items = view.Matching(q.matches) }) {
		return listing, nil
	}
	return q.Query.List(ctx)
}

func (q cachedQuery[T]) Follow(ctx context.Context, resourceVersion string, report func(kube.Update[T])) error {
	if fromStore(ctx, q.store, func(kube.View[T]) {}) {
		if err := q.store.Follow(ctx, q.matches, report); ctx.Err() != nil {
			return err
		}
		resourceVersion = ""
	}
	return q.Query.Follow(ctx, resourceVersion, report)
}

// readByName returns a Reading for each of some objects of one kind, with as few requests as it can.
func readByName[Object runtime.Object, T any, Item namedPointer[T]](
	ctx context.Context, r *Reader, refs []cluster.Ref, reduce func(Object) Item,
) map[cluster.Ref]cluster.Reading[T] {
	if len(refs) == 0 {
		return nil
	}
	readings, missing := make(map[cluster.Ref]cluster.Reading[T], len(refs)), refs
	take := func(found map[string]Item, complete bool) {
		missing = nil
		for _, ref := range refs {
			if item := found[ref.Path()]; item != nil || complete {
				readings[ref] = cluster.Reading[T]{Object: item, Absent: item == nil}
			} else {
				missing = append(missing, ref)
			}
		}
	}

	// An object that the store lacks may have been created a moment ago.
	store := storeOf(r, refs[0].Kind, false, reduce)
	served := fromStore(ctx, store, func(view kube.View[Item]) { take(view.Objects, false) })
	if !served && len(refs) > fewObjects {
		query := newQuery(r, refs[0].Kind.Named(sharedNamespace(refs), ""), reduce)
		list := query.List
		if len(refs) <= manyObjects {
			query.PageSize = probePage
			list = query.FirstPage
		}
		// A failure is ignored, since a role may allow only get.
		if listing, err := list(ctx); err == nil {
			take(kube.ByKey(listing.Items, Item.Path), listing.Complete())
		}
	}

	read := func(ref cluster.Ref) cluster.Reading[T] { return get(ctx, r, ref, reduce) }
	for i, reading := range lists.MapInParallel(concurrentReads, missing, read) {
		readings[missing[i]] = reading
	}
	return readings
}

// sharedNamespace is empty, for all namespaces, unless the refs have just one.
func sharedNamespace(refs []cluster.Ref) string {
	for _, ref := range refs {
		if ref.Namespace != refs[0].Namespace {
			return ""
		}
	}
	return refs[0].Namespace
}
