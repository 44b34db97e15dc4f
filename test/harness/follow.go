package harness

import (
	"context"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// ListWatcher is a typed client of one resource.
type ListWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Follow calls first for each object that is there, and from then on changed, in another goroutine.
// It returns what waits until every change so far has been delivered. It never lists again, which
// could skip a change, so a watch that cannot resume never catches up.
func Follow[List runtime.Object, Item metav1.Object](
	e *Env, client ListWatcher[List], selector string, first func(Item), changed func(item Item, deleted bool),
) (catchUp func()) {
	e.T.Helper()
	list := func(each func(Item)) (versions map[types.UID]string, listVersion string) {
		items, err := client.List(e.T.Context(), metav1.ListOptions{LabelSelector: selector})
		e.Check(err)
		versions = map[types.UID]string{}
		e.Check(meta.EachListItem(items, func(object runtime.Object) error {
			item := object.(Item)
			versions[item.GetUID()] = item.GetResourceVersion()
			each(item)
			return nil
		}))
		return versions, runtime.Object(items).(metav1.ListInterface).GetResourceVersion()
	}
	var mutex sync.Mutex
	seen, from := list(first)
	watcher, err := watchtools.NewRetryWatcherWithContext(e.T.Context(), from, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	})
	e.Check(err)
	go func() {
		for event := range watcher.ResultChan() {
			item, ok := event.Object.(Item)
			if !ok {
				continue
			}
			changed(item, event.Type == watch.Deleted)
			mutex.Lock()
			seen[item.GetUID()] = item.GetResourceVersion()
			if event.Type == watch.Deleted {
				delete(seen, item.GetUID())
			}
			mutex.Unlock()
		}
	}()
	return func() {
		e.T.Helper()
		e.Eventually("the test's own watch to catch up", func() bool {
			current, _ := list(func(Item) {})
			mutex.Lock()
			defer mutex.Unlock()
			return maps.Equal(seen, current)
		})
	}
}
