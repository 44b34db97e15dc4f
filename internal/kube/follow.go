package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// PollInterval is how often objects are read again where they may not be watched.
	PollInterval    = 500 * time.Millisecond
	maxPollInterval = 10 * time.Second
	// watchLifetime bounds how long a watch that a proxy has silently dropped goes unnoticed.
	watchLifetime = 2 * time.Minute
)

// Change says how an Update is to be read.
type Change int

const (
	// Replaced means that Items is the whole set; whatever it lacks is gone.
	Replaced Change = iota
	// Changed means that the one item is new or modified.
	Changed
	// Removed means that the one item was deleted or no longer matches the selection.
	Removed
	// Interrupted means that the view is stale because of Err, until the next Replaced.
	Interrupted
)

// Update is one change to the objects of a followed Query.
type Update[T any] struct {
	Change Change
	Items  []T
	Err    error
}

// Follow lists the objects and then reports each change, until ctx ends or a list fails for
// good. It lists again after any break in the watch, and polls where watching is forbidden.
// A caller that has just listed passes that resource version to skip the first list.
//
// Informers are of no use here: they back off for up to a minute, retry a 403 for ever, and
// stream their lists, which lags over older etcd and hangs behind some proxies.
func (q Query[T]) Follow(ctx context.Context, resourceVersion string, report func(Update[T])) error {
	backoff := newBackoff()
	polling := false
	for ; ; resourceVersion = "" {
		// A list that is slow is a large one, and must not keep the server busy.
		pause := PollInterval
		if resourceVersion == "" {
			started := time.Now()
			listing, err := q.listThroughOutages(ctx, report)
			if err != nil {
				return err
			}
			resourceVersion, pause = listing.ResourceVersion, min(max(pause, 4*time.Since(started)), maxPollInterval)
			report(Update[T]{Change: Replaced, Items: listing.Items})
		}

		if !polling {
			started := time.Now()
			err := q.watchFrom(ctx, resourceVersion, report)
			if time.Since(started) > time.Second {
				backoff = newBackoff()
			}
			transient := q.client.Transient(err)
			if transient && ctx.Err() == nil {
				report(Update[T]{Change: Interrupted, Err: q.client.Explain(err)})
			}
			polling = !transient && (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err))
			if polling && q.NoPolling {
				return err
			}
			pause = retryDelay(err, &backoff)
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// listThroughOutages waits out an outage of any length, once the server has been seen at all.
func (q Query[T]) listThroughOutages(ctx context.Context, report func(Update[T])) (listing Listing[T], err error) {
	// Each failed list is reported: a watch on a dying server just ends, so there may be no other sign of an outage.
	list := q.list
	q.list = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if ctx.Err() == nil && q.client.Transient(err) {
			report(Update[T]{Change: Interrupted, Err: q.client.Explain(err)})
		}
		return page, err
	}
	err = q.client.RetryThroughOutages(ctx, func() error {
		listing, err = q.List(ctx)
		return err
	})
	return listing, err
}

// watchFrom reports events until the watch breaks. It resumes one that merely ended.
func (q Query[T]) watchFrom(ctx context.Context, resourceVersion string, report func(Update[T])) error {
	options := q.options()
	options.ResourceVersion = resourceVersion
	options.AllowWatchBookmarks = true
	for {
		started, lifetime := time.Now(), watchLifetime
		if q.client.health.http1.Load() {
			lifetime = http1WatchLifetime
		}
		options.TimeoutSeconds = new(int64(lifetime.Seconds()))
		silences := q.client.health.silences.Load()
		watcher, err := q.watch(ctx, options)
		if err == nil {
			err = q.reportEvents(watcher, &options.ResourceVersion, report)
		}
		// client-go takes a connection that we have closed for a watch's end, or repeats its request.
		if err == nil && q.client.health.silences.Load() != silences {
			err = silenceError{}
		}
		if err != nil || time.Since(started) < lifetime/2 {
			return err
		}
	}
}

func (q Query[T]) reportEvents(watcher watch.Interface, resourceVersion *string, report func(Update[T])) error {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		header, err := meta.Accessor(event.Object)
		if err != nil {
			return err
		}
		*resourceVersion = header.GetResourceVersion()
		if event.Type == watch.Bookmark {
			continue
		}
		item, err := q.reduce(event.Object)
		if err != nil {
			return err
		}
		change := Changed
		if event.Type == watch.Deleted {
			change = Removed
		}
		report(Update[T]{Change: change, Items: []T{item}})
	}
	return nil
}
