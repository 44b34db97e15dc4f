package kube

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
)

const (
	// rightsPatience is how long a request that has succeeded may be forbidden before we believe it.
	// With the warmUp that follows, it comes to credentialPatience.
	rightsPatience = credentialPatience - warmUp
	maxStatusSize  = 1 << 20
)

// refusalTransport turns a 404 or a 403 that tells nothing of the object, or of our rights, into a
// failure to reach the server. So it is retried, and no caller takes it for NotFound or Forbidden.
type refusalTransport struct {
	next    http.RoundTripper
	health  *serverHealth
	apiPath *regexp.Regexp
	// allowed has each permission that has worked, with the time since which it has not, or zero.
	allowed sync.Map
}

func newRefusalTransport(next http.RoundTripper, health *serverHealth) *refusalTransport {
	// It captures the namespace and the name. A gateway may serve the cluster below a path of its own.
	const apiPath = `/(?:api|apis/[^/]+)/v\d\w*(?:/namespaces/([^/]+))?(?:/[^/]+)?(?:/([^/]+))?(?:/[^/]+)?$`
	return &refusalTransport{next: next, health: health, apiPath: regexp.MustCompile(apiPath)}
}

func (t *refusalTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	part := t.apiPath.FindStringSubmatch(request.URL.Path)
	if err != nil || part == nil {
		return response, err
	}
	namespace, name := part[1], part[2]
	permission := permissionFor(request, name)
	// The API server gives each of its answers an audit ID. Some gateways drop it, so its absence proves nothing.
	fromServer := response.Header.Get("Audit-Id") != ""

	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated:
		t.allowed.Store(permission, time.Time{})
	case http.StatusNotFound:
		status := peekStatus(response)
		gone := ptr.Deref(status.Details, metav1.StatusDetails{}).Name
		namesIt := gone != "" && (gone == name || gone == namespace)
		// Without an object to be gone, it is the resource that is not served, or what a new object refers to.
		hasNoObject := name == "" || request.Method == http.MethodPost
		if !namesIt && (!fromServer || !hasNoObject) {
			return nil, refusal(response, status)
		}
		t.allowed.Store(permission, time.Time{})
	case http.StatusForbidden:
		status := peekStatus(response)
		byAdmission := fromServer && request.Method != http.MethodGet && !strings.Contains(status.Message, `User "`)
		if !byAdmission && t.mayRecover(permission) {
			// Requests that we have yet to make would be refused as well.
			t.health.lastRefusal.Store(new(time.Now()))
			return nil, refusal(response, status)
		}
	}
	return response, nil
}

func (t *refusalTransport) mayRecover(permission string) bool {
	t.allowed.CompareAndSwap(permission, time.Time{}, time.Now())
	since, worked := t.allowed.Load(permission)
	return worked && time.Since(since.(time.Time)) < rightsPatience
}

// permissionFor spells a request as a role would grant it: a role may name the one object of a list, but names no pods.
func permissionFor(request *http.Request, name string) string {
	_, onlyName, _ := strings.Cut(request.URL.Query().Get("fieldSelector"), "metadata.name=")
	path := strings.Replace(request.URL.Path, "/pods/"+name, "/pods/*", 1)
	return fmt.Sprintln(request.Method, isWatch(request), path, onlyName)
}

// peekStatus returns the Status in a response's body, or an empty one, and leaves the body to be read again.
func peekStatus(response *http.Response) *metav1.Status {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxStatusSize))
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if status, ok := decoded.(*metav1.Status); ok {
		return status
	}
	return &metav1.Status{}
}

func refusal(response *http.Response, status *metav1.Status) error {
	answer := fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode))
	if status.Message != "" {
		answer += " (" + status.Message + ")"
	}
	return fmt.Errorf("it, or a proxy in front of it, answers %s", answer)
}
