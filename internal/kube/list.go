package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// listRestarts bounds how often a paged list starts over because its snapshot expired.
const listRestarts = 3

// Resource is the reading half of a typed client, such as client.Core.Pods(namespace).
type Resource[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Selection narrows a Query. A PageSize of 0 reads everything in one response.
type Selection struct {
	Labels   string
	Fields   string
	PageSize int64
}

// FieldIs is the Fields that select on one.
func FieldIs(field, value string) string { return fields.OneTermEqualSelector(field, value).String() }

// Query is a set of objects that can be listed or followed, each reduced to a T.
type Query[T any] struct {
	Selection
	// NoPolling makes Follow fail where watching is forbidden. It is for a set that is too large
	// to list again and again.
	NoPolling bool

	client *Client
	list   func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch  func(context.Context, metav1.ListOptions) (watch.Interface, error)
	reduce func(runtime.Object) (T, error)
}

// NewQuery selects objects of a resource. Only what keep returns outlives a page, so a large
// list costs no more memory than its reduced form.
func NewQuery[List, Object runtime.Object, T any](
	client *Client, resource Resource[List], selection Selection, keep func(Object) T,
) Query[T] {
	return Query[T]{
		Selection: selection,
		client:    client,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, options)
		},
		watch: resource.Watch,
		reduce: func(received runtime.Object) (kept T, err error) {
			object, ok := received.(Object)
			if !ok {
				return kept, fmt.Errorf("the server sent a %T where a %T was expected", received, object)
			}
			return keep(object), nil
		},
	}
}

// Listing is the result of a consistent read.
type Listing[T any] struct {
	Items           []T
	ResourceVersion string
	next            string
}

// Complete reports whether no page is left unread.
func (l Listing[T]) Complete() bool { return l.next == "" }

// List reads every page, retrying after transient faults.
func (q Query[T]) List(ctx context.Context) (Listing[T], error) {
	var listing Listing[T]
	for restarts := 0; ; {
		err := q.readPage(ctx, &listing)
		switch {
		case (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) && restarts < listRestarts:
			listing = Listing[T]{}
			restarts++
		case err != nil:
			return Listing[T]{}, err
		case listing.Complete():
			return listing, nil
		}
	}
}

// FirstPage reads one page only.
func (q Query[T]) FirstPage(ctx context.Context) (listing Listing[T], err error) {
	err = q.readPage(ctx, &listing)
	return listing, err
}

func (q Query[T]) readPage(ctx context.Context, listing *Listing[T]) error {
	options := q.options()
	options.Limit, options.Continue = q.PageSize, listing.next
	page, err := Fetch(ctx, q.client, func() (runtime.Object, error) { return q.list(ctx, options) })
	if err != nil {
		return err
	}
	header, err := meta.ListAccessor(page)
	if err != nil {
		return err
	}
	listing.ResourceVersion, listing.next = header.GetResourceVersion(), header.GetContinue()
	return meta.EachListItem(page, func(object runtime.Object) error {
		item, err := q.reduce(object)
		listing.Items = append(listing.Items, item)
		return err
	})
}

func (q Query[T]) options() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: q.Labels, FieldSelector: q.Fields}
}
