package fakeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// RoundTrip serves a request.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	request := parse(r)
	s.lock.Lock()
	s.requests = append(s.requests, request)
	intercept := s.intercept
	s.lock.Unlock()

	var body any
	var err error
	if intercept != nil {
		err = intercept(request)
	}
	if err == nil && request.Verb == "watch" {
		return respond(r, http.StatusOK, s.watch(r.Context(), request)), nil
	} else if err == nil {
		body, err = s.serve(request)
	}
	code := http.StatusOK
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		code, body = int(status.Code), status
	} else if err != nil {
		return nil, err
	}
	text, err := json.Marshal(body)
	return respond(r, code, io.NopCloser(bytes.NewReader(text))), err
}

func respond(r *http.Request, code int, body io.ReadCloser) *http.Response {
	return &http.Response{Request: r, StatusCode: code, Body: body, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}}
}

func (s *Server) serve(request Request) (any, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	k, resource := request.key(), schema.GroupResource{Resource: request.Resource}
	stored := s.objects[k]
	var next *unstructured.Unstructured
	kind := watch.Modified
	switch {
	case request.Verb == "list":
		return map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history))}, "items": s.matching(request)}, nil
	case request.Resource == "selfsubjectaccessreviews":
		return authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, nil
	case strings.HasSuffix(request.Resource, "reviews"):
		return request.Object, nil
	case request.Verb == "create" && request.Name == "":
		_, next = s.convert(request.Object)
		next.SetNamespace(request.Namespace)
		if k.name = next.GetName(); s.objects[k] != nil {
			return nil, apierrors.NewAlreadyExists(resource, k.name)
		}
	case stored == nil:
		return nil, apierrors.NewNotFound(resource, request.Name)
	case request.Verb == "get":
		return stored, nil
	case request.Verb == "update":
		_, next = s.convert(request.Object)
		next.SetNamespace(request.Namespace)
	case request.Verb == "patch":
		var patch map[string]any
		s.check(json.Unmarshal(request.Body, &patch))
		next = stored.DeepCopy()
		merge(next.Object, patch)
	default:
		next, kind = stored.DeepCopy(), watch.Deleted
	}
	if version := next.GetResourceVersion(); stored != nil && version != "" && version != stored.GetResourceVersion() {
		return nil, apierrors.NewConflict(resource, request.Name, errors.New("the object has been modified"))
	}
	if !request.DryRun() {
		s.write(k, kind, next)
	}
	return next, nil
}

// merge applies a JSON merge patch.
func merge(object, patch map[string]any) {
	for name, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(object, name)
		case map[string]any:
			inner, ok := object[name].(map[string]any)
			if !ok {
				inner = map[string]any{}
			}
			merge(inner, value)
			object[name] = inner
		default:
			object[name] = value
		}
	}
}

// watch streams the changes after the request's resource version. An object that stops matching
// the selectors gets no event.
func (s *Server) watch(ctx context.Context, request Request) io.ReadCloser {
	reader, writer := io.Pipe()
	position, _ := strconv.Atoi(request.Query.Get("resourceVersion"))
	s.countWatch(1)
	context.AfterFunc(ctx, func() {
		_ = writer.Close()
		s.countWatch(-1)
	})
	go func() {
		for ctx.Err() == nil {
			s.lock.Lock()
			changes, changed := s.history[position:], s.changed
			s.lock.Unlock()
			for _, c := range changes {
				if request.selects(c.key, c.object) {
					_ = json.NewEncoder(writer).Encode(map[string]any{"type": c.kind, "object": c.object}) // the client may have gone
				}
			}
			position += len(changes)
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return reader
}

func (s *Server) countWatch(delta int) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.watches += delta
}
