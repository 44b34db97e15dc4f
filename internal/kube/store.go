package kube

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Apply brings a set of objects up to date. The set stays nil until the first list.
func Apply[Key comparable, T any](set *map[Key]T, update Update[T], keyOf func(T) Key) {
	if update.Change == Replaced {
		*set = make(map[Key]T, len(update.Items))
	}
	for _, item := range update.Items {
		if update.Change == Removed {
			delete(*set, keyOf(item))
		} else {
			(*set)[keyOf(item)] = item
		}
	}
}

// ByKey files each item under its key.
func ByKey[Key comparable, T any](items []T, keyOf func(T) Key) (set map[Key]T) {
	Apply(&set, Update[T]{Change: Replaced, Items: items}, keyOf)
	return set
}

// Named is an object that a Store can file.
type Named interface{ Path() string }

// Store holds the objects of a followed Query by their paths, for any number of readers and followers.
type Store[T Named] struct {
	lock  sync.Mutex
	view  View[T]
	ended chan struct{}

	// reporting guards the followers, and keeps their updates in order. It is taken before lock. A
	// follower is never called under lock, since it may wait for a goroutine that is about to Read.
	reporting sync.Mutex
	followers sets.Set[*follower[T]]
}

// follower takes an update, and the stored copies of the objects that it has changed or removed.
type follower[T any] func(update Update[T], earlier []T)

// View is a Store at one moment. Its Objects may be used only during the call that it is passed to.
type View[T any] struct {
	Objects map[string]T
	// Answered is set once the first list has succeeded or failed.
	Answered bool
	// Current is false until the first list, while the watch is broken, and after the end.
	Current bool
	// Err is why the objects are no longer followed.
	Err error
	// Changed is closed when the view is out of date.
	Changed chan struct{}
}

// NewStore returns an empty store. Pass its Apply to Follow, and Follow's error to its End.
func NewStore[T Named]() *Store[T] {
	view := View[T]{Changed: make(chan struct{})}
	return &Store[T]{view: view, ended: make(chan struct{}), followers: sets.New[*follower[T]]()}
}

// Apply takes in an update, and passes it on to the followers.
func (s *Store[T]) Apply(update Update[T]) {
	s.ApplyFunc(func(View[T]) Update[T] { return update })
}

// ApplyFunc is Apply for an update that depends on what the store holds.
func (s *Store[T]) ApplyFunc(next func(View[T]) Update[T]) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	s.lock.Lock()
	update := next(s.view)
	var earlier []T
	if update.Change == Changed || update.Change == Removed {
		if stored, known := s.view.Objects[update.Items[0].Path()]; known {
			earlier = []T{stored}
		}
	}
	Apply(&s.view.Objects, update, T.Path)
	s.announce(update.Change != Interrupted)
	s.lock.Unlock()
	for follow := range s.followers {
		(*follow)(update, earlier)
	}
}

// End says that no update will follow.
func (s *Store[T]) End(err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.view.Err = err
	s.announce(false)
	close(s.ended)
}

func (s *Store[T]) announce(current bool) {
	close(s.view.Changed)
	s.view.Answered, s.view.Current, s.view.Changed = true, current, make(chan struct{})
}

// Read calls use with the present view.
func (s *Store[T]) Read(use func(View[T])) {
	s.lock.Lock()
	defer s.lock.Unlock()
	use(s.view)
}

// Await calls done now and after each change, until that returns true, or ctx or the store ends.
func (s *Store[T]) Await(ctx context.Context, done func(View[T]) bool) error {
	for {
		var last View[T]
		var finished bool
		s.Read(func(view View[T]) { last, finished = view, view.Err != nil || done(view) })
		if finished {
			return last.Err
		}
		select {
		case <-last.Changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Follow is Query.Follow for the objects that match. As in a watch, one that ceases to match is removed.
func (s *Store[T]) Follow(ctx context.Context, matches func(T) bool, report func(Update[T])) error {
	if err := s.Await(ctx, func(view View[T]) bool { return view.Current }); err != nil {
		return err
	}
	var follow follower[T] = func(update Update[T], earlier []T) {
		update.Items = lists.Filter(update.Items, matches)
		if update.Change == Replaced || update.Change == Interrupted || update.Items != nil {
			report(update)
		} else if gone := lists.Filter(earlier, matches); gone != nil {
			report(Update[T]{Change: Removed, Items: gone})
		}
	}
	s.reporting.Lock()
	first := Update[T]{Change: Replaced}
	s.Read(func(view View[T]) { first.Items = view.Matching(matches) })
	report(first)
	s.followers.Insert(&follow)
	s.reporting.Unlock()
	defer func() {
		s.reporting.Lock()
		defer s.reporting.Unlock()
		delete(s.followers, &follow)
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ended:
		return s.view.Err
	}
}

// Matching lists the objects that match.
func (v View[T]) Matching(matches func(T) bool) (kept []T) {
	for _, item := range v.Objects {
		if matches(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
