package observe

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// query is a set of objects on the server, or the same set in a cache.
type query[T any] interface {
	List(context.Context) (kube.Listing[T], error)
	Follow(ctx context.Context, resourceVersion string, report func(kube.Update[T])) error
}

// cache holds all objects of one kind, from one list and one watch. It starts with the first read
// that it can serve. A nil cache serves none.
type cache[T any] struct {
	// start begins the list and the watch, and answered is closed once they have had an answer.
	start    func()
	answered chan struct{}
	// stopped is closed when the kind can no longer be watched.
	stopped chan struct{}
	refOf   func(T) cluster.Ref

	lock sync.Mutex
	// wanted is set once reads of only some objects are worth the whole list.
	wanted  bool
	objects map[cluster.Ref]T
	// current is false until the first list, and while the watch is broken.
	current   bool
	followers map[*follower[T]]struct{}
}

type follower[T any] struct {
	matches func(T) bool
	report  func(kube.Update[T])
}

func newCache[T any](ctx context.Context, all kube.Query[T], refOf func(T) cluster.Ref, wanted bool) *cache[T] {
	c := &cache[T]{answered: make(chan struct{}), stopped: make(chan struct{}), refOf: refOf, wanted: wanted, followers: map[*follower[T]]struct{}{}}
	answer := sync.OnceFunc(func() { close(c.answered) })
	c.start = sync.OnceFunc(func() {
		go func() {
			// Readers meet the same error when they turn to the server.
			_ = all.WithoutPolling().Follow(ctx, "", func(update kube.Update[T]) {
				c.apply(update)
				answer()
			})
			c.lock.Lock()
			defer c.lock.Unlock()
			c.current, c.objects = false, nil
			close(c.stopped)
			answer()
		}()
	})
	return c
}

func (c *cache[T]) apply(update kube.Update[T]) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.current = update.Change != kube.Interrupted
	for f := range c.followers {
		c.pass(update, f)
	}
	apply(&c.objects, update, c.refOf)
}

// pass gives a follower its part of an update. As in a watch, an object that ceases to match is removed.
func (c *cache[T]) pass(update kube.Update[T], f *follower[T]) {
	if update.Change == kube.Replaced || update.Change == kube.Interrupted {
		update.Items = matching(slices.Values(update.Items), f.matches)
		f.report(update)
	} else if item := update.Items[0]; f.matches(item) {
		f.report(update)
	} else if earlier, known := c.objects[c.refOf(item)]; known && f.matches(earlier) {
		f.report(kube.Update[T]{Change: kube.Removed, Items: []T{earlier}})
	}
}

func matching[T any](items iter.Seq[T], matches func(T) bool) []T {
	var kept []T
	for item := range items {
		if matches(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// read calls use, under the lock, and reports false if the server must be asked instead.
func (c *cache[T]) read(ctx context.Context, all bool, use func()) bool {
	if c == nil {
		return false
	}
	c.lock.Lock()
	c.wanted = c.wanted || all
	wanted := c.wanted
	c.lock.Unlock()
	if !wanted {
		return false
	}
	c.start()
	select {
	case <-c.answered:
	case <-ctx.Done():
		return false
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.current {
		use()
	}
	return c.current
}

// lookUp returns those of the objects that it has. One that it lacks may have been created a moment ago.
func (c *cache[T]) lookUp(ctx context.Context, refs iter.Seq[cluster.Ref]) (found []T, served bool) {
	served = c.read(ctx, false, func() {
		for ref := range refs {
			if object, known := c.objects[ref]; known {
				found = append(found, object)
			}
		}
	})
	return found, served
}

// all serves a query for every object of the kind.
func (c *cache[T]) all(server kube.Query[T]) query[T] {
	return cachedQuery[T]{c, server, true, func(T) bool { return true }}
}

// some serves a query for the objects that match.
func (c *cache[T]) some(server kube.Query[T], matches func(T) bool) query[T] {
	return cachedQuery[T]{c, server, false, matches}
}

// cachedQuery turns to the server whenever its cache is not current.
type cachedQuery[T any] struct {
	cache   *cache[T]
	server  kube.Query[T]
	all     bool
	matches func(T) bool
}

func (q cachedQuery[T]) List(ctx context.Context) (listing kube.Listing[T], err error) {
	if q.cache.read(ctx, q.all, func() { listing.Items = matching(maps.Values(q.cache.objects), q.matches) }) {
		return listing, nil
	}
	return q.server.List(ctx)
}

func (q cachedQuery[T]) Follow(ctx context.Context, resourceVersion string, report func(kube.Update[T])) error {
	c, f := q.cache, &follower[T]{q.matches, report}
	if !c.read(ctx, q.all, func() {
		c.followers[f] = struct{}{}
		report(kube.Update[T]{Change: kube.Replaced, Items: matching(maps.Values(c.objects), q.matches)})
	}) {
		return q.server.Follow(ctx, resourceVersion, report)
	}
	select {
	case <-ctx.Done():
	case <-c.stopped:
	}
	c.lock.Lock()
	delete(c.followers, f)
	c.lock.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return q.server.Follow(ctx, "", report)
}
