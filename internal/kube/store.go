package kube

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
)

// Apply brings a set of objects up to date. The set stays nil until the first list.
func Apply[Set ~map[Key]T, Key comparable, T any](set *Set, update Update[T], keyOf func(T) Key) {
	if update.Change == Replaced {
		*set = make(Set, len(update.Items))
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

// Store holds the objects of a followed Query, for any number of readers and followers.
type Store[Key comparable, T any] struct {
	keyOf func(T) Key

	lock      sync.Mutex
	view      View[Key, T]
	followers map[*func(Update[T])]struct{}
	ended     chan struct{}
}

// View is a Store at one moment. Its Objects may be used only during the call that it is passed to.
type View[Key comparable, T any] struct {
	Objects map[Key]T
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
func NewStore[Key comparable, T any](keyOf func(T) Key) *Store[Key, T] {
	return &Store[Key, T]{
		keyOf: keyOf, view: View[Key, T]{Changed: make(chan struct{})},
		followers: map[*func(Update[T])]struct{}{}, ended: make(chan struct{}),
	}
}

// Apply takes in an update, and passes it on to the followers.
func (s *Store[Key, T]) Apply(update Update[T]) {
	s.ApplyFunc(func(View[Key, T]) Update[T] { return update })
}

// ApplyFunc is Apply for an update that depends on what the store holds.
func (s *Store[Key, T]) ApplyFunc(next func(View[Key, T]) Update[T]) {
	s.lock.Lock()
	defer s.lock.Unlock()
	update := next(s.view)
	for follower := range s.followers {
		(*follower)(update)
	}
	Apply(&s.view.Objects, update, s.keyOf)
	s.announce(update.Change != Interrupted)
}

// End says that no update will follow.
func (s *Store[Key, T]) End(err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.view.Err = err
	s.announce(false)
	close(s.ended)
}

func (s *Store[Key, T]) announce(current bool) {
	close(s.view.Changed)
	s.view.Answered, s.view.Current, s.view.Changed = true, current, make(chan struct{})
}

// Read calls use with the present view.
func (s *Store[Key, T]) Read(use func(View[Key, T])) {
	s.lock.Lock()
	defer s.lock.Unlock()
	use(s.view)
}

// Await calls done now and after each change, until that returns true, or ctx or the store ends.
func (s *Store[Key, T]) Await(ctx context.Context, done func(View[Key, T]) bool) error {
	for {
		var last View[Key, T]
		var finished bool
		s.Read(func(view View[Key, T]) { last, finished = view, view.Err != nil || done(view) })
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
func (s *Store[Key, T]) Follow(ctx context.Context, matches func(T) bool, report func(Update[T])) error {
	follower := func(update Update[T]) {
		if update.Change == Replaced || update.Change == Interrupted {
			update.Items = matching(slices.Values(update.Items), matches)
			report(update)
		} else if item := update.Items[0]; matches(item) {
			report(update)
		} else if earlier, known := s.view.Objects[s.keyOf(item)]; known && matches(earlier) {
			report(Update[T]{Change: Removed, Items: []T{earlier}})
		}
	}
	defer s.Read(func(View[Key, T]) { delete(s.followers, &follower) })
	// If this ends without a current view, so has ctx or the store.
	_ = s.Await(ctx, func(view View[Key, T]) bool {
		if view.Current {
			s.followers[&follower] = struct{}{}
			report(Update[T]{Change: Replaced, Items: view.Matching(matches)})
		}
		return view.Current
	})
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ended:
		return s.view.Err
	}
}

// Matching lists the objects that match.
func (v View[Key, T]) Matching(matches func(T) bool) []T {
	return matching(maps.Values(v.Objects), matches)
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
