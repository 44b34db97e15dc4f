package kube

import (
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
)

func TestStorePassesEachFollowerItsPart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// An item is a name and then a colour.
		store := NewStore(func(item string) byte { return item[0] })
		var got []Update[string]
		ended := make(chan error)
		go func() {
			ended <- store.Follow(t.Context(), func(item string) bool { return item[1] == 'r' }, func(update Update[string]) {
				got = append(got, update)
			})
		}()
		for _, update := range []Update[string]{
			{Change: Interrupted}, // before the first list, there is nothing to be stale
			{Change: Replaced, Items: []string{"ar", "bg"}},
			{Change: Changed, Items: []string{"br"}},
			{Change: Changed, Items: []string{"ag"}},
			{Change: Removed, Items: []string{"ag"}},
			{Change: Interrupted},
		} {
			synctest.Wait()
			store.Apply(update)
		}
		store.Read(func(view View[byte, string]) {
			if view.Current || len(view.Objects) != 1 {
				t.Errorf("got %+v", view)
			}
		})
		cause := errors.New("forbidden")
		store.End(cause)
		if err := <-ended; !errors.Is(err, cause) {
			t.Errorf("Follow ended with %v", err)
		}
		want := []Update[string]{{Replaced, []string{"ar"}, nil}, {Changed, []string{"br"}, nil}, {Removed, []string{"ar"}, nil}, {Change: Interrupted}}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
