package observe

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// Objects answers the reads of a plan, as an API server does. Server is one, and package offline has the other.
type Objects interface {
	Get(ctx context.Context, ref cluster.Ref) (runtime.Object, error)
	// List returns one page of the objects of a built-in kind. An empty namespace or name stands for all.
	List(ctx context.Context, in cluster.Ref, options metav1.ListOptions) (runtime.Object, error)
	// Document returns the JSON at a path of an API group that is not built in.
	Document(ctx context.Context, path string) ([]byte, error)
}

// Server reads Objects from a cluster.
type Server struct{ Client *kube.Client }

// Get implements Objects.
func (s Server) Get(ctx context.Context, ref cluster.Ref) (runtime.Object, error) {
	object, _ := scheme.Scheme.New(ref.Kind.GroupVersionKind()) // the kind is built in
	return object, s.request(ref).Name(ref.Name).Do(ctx).Into(object)
}

// List implements Objects.
func (s Server) List(ctx context.Context, in cluster.Ref, options metav1.ListOptions) (runtime.Object, error) {
	kind := in.Kind.GroupVersionKind()
	kind.Kind += "List"
	list, _ := scheme.Scheme.New(kind)
	return list, s.selecting(in, options).Do(ctx).Into(list)
}

// Document gives up within a second: an aggregated API that is down answers 503 for as long as it
// is, and a drain can do without it.
func (s Server) Document(ctx context.Context, path string) (body []byte, err error) {
	backoff := wait.Backoff{Steps: 5, Duration: 50 * time.Millisecond, Factor: 2}
	err = retry.OnError(backoff, s.Client.Transient, func() (err error) {
		request := s.Client.Core.RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
		body, err = request.MaxRetries(0).Do(ctx).Raw()
		return err
	})
	return body, err
}

func (s Server) request(in cluster.Ref) *rest.Request {
	request := s.Client.Core.RESTClient().Get()
	if in.Group != "" {
		request.AbsPath("/apis", in.Group, "v1")
	}
	return request.NamespaceIfScoped(in.Namespace, in.Namespace != "").Resource(in.Kind.Resource())
}

func (s Server) selecting(in cluster.Ref, options metav1.ListOptions) *rest.Request {
	if in.Name != "" {
		options.FieldSelector = kube.FieldIs(metav1.ObjectNameField, in.Name)
	}
	return s.request(in).VersionedParams(&options, scheme.ParameterCodec)
}

func (r *Reader) objects() Objects {
	if r.Objects != nil {
		return r.Objects
	}
	return Server{r.Client}
}

// collection is the kube.Resource of some Objects. Only a server is watched.
type collection struct {
	reader *Reader
	in     cluster.Ref
}

func (c collection) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return c.reader.objects().List(ctx, c.in, options)
}

func (c collection) Watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	options.Watch = true
	return Server{c.reader.Client}.selecting(c.in, options).Watch(ctx)
}

// newQuery selects objects as Objects.List does, and never asks the cache.
func newQuery[Object runtime.Object, T any](r *Reader, in cluster.Ref, reduce func(Object) T) kube.Query[T] {
	return kube.NewQuery(r.Client, collection{r, in}, kube.Selection{PageSize: r.PageSize}, reduce)
}

// get reads one object, and never asks the cache.
func get[Object runtime.Object, T any, Item ~*T](
	ctx context.Context, r *Reader, ref cluster.Ref, reduce func(Object) Item,
) (reading cluster.Reading[T]) {
	object, err := kube.Fetch(ctx, r.Client, func() (runtime.Object, error) { return r.objects().Get(ctx, ref) })
	switch {
	case err == nil:
		reading.Object = reduce(object.(Object))
	case apierrors.IsNotFound(err):
		reading.Absent = true
	default:
		reading.Err = err
	}
	return reading
}
