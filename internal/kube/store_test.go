package kube

import (
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
)

// paint is a letter for its name and then one for its colour.
type paint string

func (p paint) Path() string { return string(p[:1]) }

// The follower of a drain waits for room in the queue of a loop, which may itself be about to read.
func TestAFollowerThatWaitsHoldsUpNoReader(t *testing.T) {
	store, queue := NewStore[paint](), make(chan Update[paint])
	store.Apply(Update[paint]{Change: Replaced})
	reporting := make(chan struct{})
	go store.Follow(t.Context(), func(paint) bool { return true }, func(update Update[paint]) { //nolint:errcheck // it ends with the test
		reporting <- struct{}{}
		queue <- update
	})
	for want := range 2 {
		<-reporting
		store.Read(func(view View[paint]) {
			if len(view.Objects) != want {
				t.Errorf("got %v, want %d objects", view.Objects, want)
			}
		})
		if update := <-queue; update.Change == Replaced {
			go store.Apply(Update[paint]{Change: Changed, Items: []paint{"ar"}})
		}
	}
}

func TestStorePassesEachFollowerItsPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewStore[paint]()
		var got []Update[paint]
		ended := make(chan error)
		go func() {
			ended <- store.Follow(t.Context(), func(item paint) bool { return item[1] == 'r' }, func(update Update[paint]) {
				got = append(got, update)
			})
		}()
		for _, update := range []Update[paint]{
			{Change: Interrupted}, // before the first list, there is nothing to be stale
			{Change: Replaced, Items: []paint{"ar", "bg"}},
			{Change: Changed, Items: []paint{"br"}},
			{Change: Changed, Items: []paint{"ag"}},
			{Change: Removed, Items: []paint{"ag"}},
			{Change: Interrupted},
		} {
			synctest.Wait()
			store.Apply(update)
		}
		store.Read(func(view View[paint]) {
			if view.Current || len(view.Objects) != 1 {
				t.Errorf("got %+v", view)
			}
		})
		cause := errors.New("forbidden")
		store.End(cause)
		if err := <-ended; !errors.Is(err, cause) {
			t.Errorf("Follow ended with %v", err)
		}
		want := []Update[paint]{{Replaced, []paint{"ar"}, nil}, {Changed, []paint{"br"}, nil}, {Removed, []paint{"ar"}, nil}, {Change: Interrupted}}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
