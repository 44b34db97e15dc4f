// Package lists has the operations on slices that the standard library lacks. None changes its argument.
package lists

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
)

// Map returns what convert makes of each item. It is never nil, which JSON would print as null.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// MapInParallel is Map with up to limit calls at once. It does not stop early, so each item has a result.
func MapInParallel[From, To any](limit int, items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	workqueue.ParallelizeUntil(context.Background(), limit, len(items), func(i int) {
		converted[i] = convert(items[i])
	})
	return converted
}

// Strings converts words of a named type.
func Strings[Word ~string](words []Word) []string {
	return Map(words, func(word Word) string { return string(word) })
}

// Join joins the word for each item.
func Join[Item any](items []Item, separator string, word func(Item) string) string {
	return strings.Join(Map(items, word), separator)
}

// Set returns the keys of the items.
func Set[Item any, Key comparable](items []Item, keyOf func(Item) Key) sets.Set[Key] {
	return sets.New(Map(items, keyOf)...)
}

// Filter returns the items that pass the test, or nil if none does.
func Filter[Items ~[]Item, Item any](items Items, test func(Item) bool) (kept Items) {
	for _, item := range items {
		if test(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Reject returns the items that fail the test. It is nil only if the items are.
func Reject[Items ~[]Item, Item any](items Items, test func(Item) bool) Items {
	return slices.DeleteFunc(slices.Clone(items), test)
}

// Count counts the items that pass the test.
func Count[Item any](items []Item, test func(Item) bool) (count int) {
	for _, item := range items {
		if test(item) {
			count++
		}
	}
	return count
}

// Find returns the first item that passes the test, or the zero value.
func Find[Item any](items []Item, test func(Item) bool) (found Item) {
	if i := slices.IndexFunc(items, test); i >= 0 {
		return items[i]
	}
	return found
}

// SortedBy returns the items in the order of their keys. Those with equal keys keep their order.
func SortedBy[Items ~[]Item, Item any, Key cmp.Ordered](items Items, keyOf func(Item) Key) Items {
	return slices.SortedStableFunc(slices.Values(items), func(a, b Item) int { return cmp.Compare(keyOf(a), keyOf(b)) })
}

// GroupBy yields the items that have the same key, in the order of the first of each.
func GroupBy[Key comparable, Items ~[]Item, Item any](items Items, keyOf func(Item) Key) iter.Seq2[Key, Items] {
	var order []Key
	groups := map[Key]Items{}
	for _, item := range items {
		key := keyOf(item)
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], item)
	}
	return func(yield func(Key, Items) bool) {
		for _, key := range order {
			if !yield(key, groups[key]) {
				return
			}
		}
	}
}
