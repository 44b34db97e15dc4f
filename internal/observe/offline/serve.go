package offline

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// request is a get or a list of a kind that a plan reads.
type request struct {
	kind
	address address
	query   url.Values
	// isList is set for a list, whose address has a name if a field selector asks for one.
	isList bool
	// byOtherFields is set for any other field selector.
	byOtherFields bool
}

// parseRequest reads /api/v1/[namespaces/NAMESPACE/]RESOURCE[/NAME], and the same below /apis/GROUP/VERSION.
func parseRequest(target *url.URL) (request, bool) {
	for _, k := range kinds() {
		prefix := "/apis/" + k.GroupVersion().String() + "/"
		if k.Group == "" {
			prefix = "/api/v1/"
		}
		rest, inGroup := strings.CutPrefix(target.Path, prefix)
		parts, at := strings.Split(rest, "/"), address{resource: k.resource}
		if len(parts) > 2 && parts[0] == "namespaces" {
			at.namespace, parts = parts[1], parts[2:]
		}
		if inGroup && parts[0] == k.resource && len(parts) <= 2 {
			at.name = strings.Join(parts[1:], "")
			return newRequest(k, at, target.Query()), true
		}
	}
	return request{}, false
}

func newRequest(k kind, at address, query url.Values) request {
	asked := request{kind: k, address: at, query: query, isList: at.name == "", byOtherFields: query.Has("fieldSelector")}
	if selector, err := fields.ParseSelector(query.Get("fieldSelector")); err == nil && len(selector.Requirements()) == 1 {
		if name, found := selector.RequiresExactMatch(metav1.ObjectNameField); found {
			asked.address.name, asked.byOtherFields = name, false
		}
	}
	return asked
}

func (r request) answerKind() schema.GroupVersionKind {
	if r.isList {
		return r.GroupVersion().WithKind(r.Kind + "List")
	}
	return r.GroupVersionKind
}

// responder answers a client's reads from a store, in memory. It opens no connection.
type responder struct {
	store *store

	lock sync.Mutex
	// sorted saves sorting a resource again for each page.
	sorted map[string][]address
	// asked holds the resources that were listed, or that a custom owner needed.
	asked sets.Set[string]
}

func newResponder(s *store) *responder {
	return &responder{store: s, sorted: map[string][]address{}, asked: sets.New[string]()}
}

func (r *responder) client() (*kube.Client, error) {
	return kube.NewClient(&rest.Config{Host: "http://files.invalid", WrapTransport: func(http.RoundTripper) http.RoundTripper { return r }})
}

func notInInput() error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: "NotInInput", Message: "not in the input",
	}}
}

func (r *responder) RoundTrip(sent *http.Request) (*http.Response, error) {
	if at, custom := parseCustomPath(sent.URL.Path); custom {
		code, text := r.answerCustom(at)
		return respond(sent, code, runtime.ContentTypeJSON, text), nil
	}
	code := http.StatusOK
	answer, err := r.answer(sent.URL)
	if failure, refused := errors.AsType[*apierrors.StatusError](err); refused {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		code, answer = int(failure.ErrStatus.Code), &failure.ErrStatus
	} else if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	if err := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(answer, &body); err != nil {
		return nil, err
	}
	return respond(sent, code, runtime.ContentTypeProtobuf, body.Bytes()), nil
}

func respond(sent *http.Request, code int, contentType string, body []byte) *http.Response {
	return &http.Response{Request: sent, StatusCode: code, Header: http.Header{"Content-Type": {contentType}, "Audit-Id": {"files"}}, Body: io.NopCloser(bytes.NewReader(body))}
}

func (r *responder) answerCustom(at customPath) (code int, body []byte) {
	if text, present := r.store.custom[at]; string(text) == unreadable {
		return http.StatusInternalServerError, nil
	} else if present {
		return http.StatusOK, text
	}
	if r.store.complete.HasAny(string(at), at.collection()) {
		name := path.Base(strings.TrimSuffix(string(at), "/scale"))
		return http.StatusNotFound, fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":404,"details":{"name":%q}}`, name)
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.asked.Insert(at.resource())
	return http.StatusUnprocessableEntity, nil
}

func (r *responder) answer(target *url.URL) (runtime.Object, error) {
	asked, known := parseRequest(target)
	encoded, present := r.store.objects[asked.resource][asked.address]
	switch {
	case present && !asked.isList:
		return envelope(asked.answerKind(), encoded), nil
	case !known || !present && !r.store.hasAll(asked.address) || asked.byOtherFields:
		return nil, notInInput()
	case !asked.isList:
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: asked.Group, Resource: asked.resource}, asked.address.name)
	default:
		return r.list(asked)
	}
}

func envelope(kind schema.GroupVersionKind, encoded []byte) *runtime.Unknown {
	return &runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}, Raw: encoded}
}

// list returns one page. The token for the next is a position among the resource's objects.
func (r *responder) list(asked request) (runtime.Object, error) {
	selector, err := labels.Parse(asked.query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	all := r.addressesUnder(asked.address)
	position, _ := strconv.Atoi(asked.query.Get("continue"))
	limit, _ := strconv.Atoi(asked.query.Get("limit"))
	var header metav1.ListMeta
	var items []byte
	for count := 0; position < len(all); position++ {
		if limit > 0 && count == limit {
			header.Continue = strconv.Itoa(position)
			break
		}
		if r.selects(asked, selector, all[position]) {
			items, count = appendField(items, listItemsField, r.store.objects[asked.resource][all[position]]), count+1
		}
	}
	encodedHeader, err := header.Marshal()
	return envelope(asked.answerKind(), slices.Concat(appendField(nil, listMetaField, encodedHeader), items)), err
}

// addressesUnder lists the objects that have the address's resource, and any namespace and name in it.
func (r *responder) addressesUnder(at address) []address {
	r.lock.Lock()
	defer r.lock.Unlock()
	if !r.asked.Has(at.resource) {
		r.asked.Insert(at.resource)
		r.sorted[at.resource] = r.store.addresses(at.resource)
	}
	all := r.sorted[at.resource]
	start, _ := slices.BinarySearchFunc(all, at, address.compare)
	count := sort.Search(len(all)-start, func(i int) bool {
		found := all[start+i]
		return at.namespace != "" && found.namespace != at.namespace || at.name != "" && found.name != at.name
	})
	return all[start : start+count]
}

func (r *responder) selects(asked request, selector labels.Selector, at address) bool {
	if selector.Empty() {
		return true
	}
	o, err := r.store.get(asked.kind, at)
	return err == nil && selector.Matches(labels.Set(o.GetLabels()))
}

// The fields of every list in protobuf. Joining encoded items saves decoding each one more time.
const (
	listMetaField  = 1
	listItemsField = 2
)

func appendField(message []byte, number byte, value []byte) []byte {
	const lengthDelimited = 2
	return append(binary.AppendUvarint(append(message, number<<3|lengthDelimited), uint64(len(value))), value...)
}
