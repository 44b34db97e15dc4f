package fakeapi

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// Request is a request as RBAC sees it, with its body.
type Request struct {
	// Resource includes any subresource, as in "pods/eviction".
	Verb, Resource, Namespace, Name string
	Query                           url.Values
	// Object is the decoded body, unless the request is a patch or has none.
	Object runtime.Object
	Time   time.Time

	Body []byte
}

// Is reports whether the request has this verb and resource.
func (r Request) Is(verb, resource string) bool { return r.Verb == verb && r.Resource == resource }

// DryRun reports whether the request's URL asks for a dry run.
func (r Request) DryRun() bool { return r.Query.Has("dryRun") }

func parse(r *http.Request) Request {
	request := Request{Query: r.URL.Query(), Time: time.Now()}
	parts := strings.Split(r.URL.Path, "/")
	if parts[1] == "apis" {
		parts = parts[1:]
	}
	if parts = parts[min(3, len(parts)):]; len(parts) > 2 && parts[0] == "namespaces" {
		request.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "", "")
	request.Resource, request.Name = strings.TrimSuffix(parts[0]+"/"+parts[2], "/"), parts[1]
	request.Verb = map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}[r.Method]
	if request.Query.Get("watch") == "true" {
		request.Verb = "watch"
	} else if request.Verb == "get" && request.Name == "" {
		request.Verb = "list"
	}
	if r.Body != nil {
		request.Body, _ = io.ReadAll(r.Body) // it is in memory
		request.Object, _, _ = scheme.Codecs.UniversalDeserializer().Decode(request.Body, nil, nil)
	}
	return request
}

func (r Request) key() key {
	resource, _, _ := strings.Cut(r.Resource, "/")
	return key{resource, r.Namespace, r.Name}
}

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.namespace, other.namespace), cmp.Compare(k.name, other.name))
}

// selects reports whether a list or watch takes in the object.
func (r Request) selects(k key, object *unstructured.Unstructured) bool {
	byLabels, err := labels.Parse(r.Query.Get("labelSelector"))
	if err != nil || k.resource != r.Resource || r.Namespace != "" && r.Namespace != k.namespace {
		return false
	}
	byFields := fields.ParseSelectorOrDie(r.Query.Get("fieldSelector"))
	values := fields.Set{}
	for _, requirement := range byFields.Requirements() {
		if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(requirement.Field, ".")...); found {
			values[requirement.Field] = fmt.Sprint(value)
		}
	}
	return byLabels.Matches(labels.Set(object.GetLabels())) && byFields.Matches(values)
}
