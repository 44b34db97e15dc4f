package observe

import (
	"context"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// Objects answers the reads of a plan, as an API server does. Server is one, and package offline has the other.
type Objects interface {
	Get(ctx context.Context, in Collection, name string) (runtime.Object, error)
	// List returns one page.
	List(ctx context.Context, in Collection, options metav1.ListOptions) (runtime.Object, error)
	// Document returns the JSON at a path of an API group that is not built in.
	Document(ctx context.Context, path string) ([]byte, error)
}

// Collection is the objects of a built-in kind in one namespace or, without one, in all.
type Collection struct {
	schema.GroupVersionKind
	Namespace string
}

// Resource is the plural by which the server and RBAC know the kind.
func (c Collection) Resource() string {
	plural, _ := meta.UnsafeGuessKindToResource(c.GroupVersionKind) // it is right for all that we read
	return plural.Resource
}

// Server reads Objects from a cluster.
type Server struct{ Client *kube.Client }

func (s Server) request(in Collection) *rest.Request {
	prefix := path.Join("/apis", in.Group, in.Version)
	if in.Group == "" {
		prefix = "/api/v1"
	}
	request := s.Client.Core.RESTClient().Get().AbsPath(prefix)
	return request.NamespaceIfScoped(in.Namespace, in.Namespace != "").Resource(in.Resource())
}

// Get implements Objects.
func (s Server) Get(ctx context.Context, in Collection, name string) (runtime.Object, error) {
	object, _ := scheme.Scheme.New(in.GroupVersionKind)
	return object, s.request(in).Name(name).Do(ctx).Into(object)
}

// List implements Objects.
func (s Server) List(ctx context.Context, in Collection, options metav1.ListOptions) (runtime.Object, error) {
	list, _ := scheme.Scheme.New(in.GroupVersion().WithKind(in.Kind + "List"))
	return list, s.request(in).VersionedParams(&options, scheme.ParameterCodec).Do(ctx).Into(list)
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

func (r *Reader) objects() Objects {
	if r.Objects != nil {
		return r.Objects
	}
	return Server{r.Client}
}

// endpoint is a Collection as a kube.Resource. Only a server is watched.
type endpoint struct {
	reader *Reader
	in     Collection
}

func (e endpoint) List(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	return e.reader.objects().List(ctx, e.in, options)
}

func (e endpoint) Watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	options.Watch = true
	return Server{e.reader.Client}.request(e.in).VersionedParams(&options, scheme.ParameterCodec).Watch(ctx)
}

// apiObject is a pointer to a built-in type, such as *corev1.Pod.
type apiObject[Type any] interface {
	*Type
	runtime.Object
	metav1.Object
}

func collectionOf[Type any, Object apiObject[Type]](namespace string) Collection {
	kinds, _, _ := scheme.Scheme.ObjectKinds(Object(new(Type)))
	return Collection{kinds[0], namespace}
}

// queryOf selects objects of the kind that reduce takes, in pages.
func queryOf[Type, T any, Object apiObject[Type]](
	r *Reader, namespace string, selection kube.Selection, reduce func(Object) T,
) kube.Query[T] {
	if selection.PageSize == 0 {
		selection.PageSize = r.PageSize
	}
	return kube.NewQuery(r.Client, endpoint{r, collectionOf[Type, Object](namespace)}, selection, reduce)
}
