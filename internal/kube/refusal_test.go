package kube

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// answer is a failure with a Status that names an object, or with plain text if it has no message.
type answer struct {
	code          int
	name, message string
	audited       bool
}

func (a answer) write(w http.ResponseWriter) {
	if a.audited {
		w.Header().Set("Audit-Id", "1")
	}
	if a.message == "" {
		http.Error(w, "404 page not found", a.code)
		return
	}
	body := status(a.code)
	body.Message, body.Details = a.message, &metav1.StatusDetails{Name: a.name}
	w.WriteHeader(a.code)
	send(w, body)
}

func TestOnlyTheServersOwnNotFoundMeansGone(t *testing.T) {
	const pod = "/api/v1/namespaces/shop/pods/a"
	for name, c := range map[string]struct {
		method, path string
		answer
		believed bool
	}{
		"the object":             {"GET", pod, answer{name: "a", message: "no pod"}, true},
		"its namespace":          {"PATCH", pod, answer{name: "shop", message: "no namespace"}, true},
		"a namespace":            {"GET", "/api/v1/namespaces/shop", answer{name: "shop", message: "no namespace"}, true},
		"below a gateway's path": {"GET", "/k8s/clusters/c" + pod, answer{name: "a", message: "no pod"}, true},
		"a group":                {"GET", "/apis/example.com/v1", answer{audited: true}, true},
		"what a create refers to": {"POST", "/api/v1/namespaces/shop/serviceaccounts/a/token",
			answer{name: "b", message: "no Secret", audited: true}, true},
		"no object at all":      {"GET", "/openid/v1/jwks", answer{}, true},
		"a proxy, to a get":     {"GET", pod, answer{}, false},
		"a proxy, to a list":    {"GET", "/api/v1/nodes", answer{}, false},
		"a proxy, to a delete":  {"DELETE", pod, answer{}, false},
		"a proxy, to a create":  {"POST", pod + "/eviction", answer{}, false},
		"a proxy, of a group":   {"GET", "/apis/example.com/v1", answer{}, false},
		"a gateway's cluster":   {"GET", "/k8s/clusters/c" + pod, answer{name: "c", message: "no cluster"}, false},
		"a path that is astray": {"GET", pod, answer{message: "no such resource", audited: true}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.code = http.StatusNotFound
			client, _ := serve(t, rest.Config{}, func(_ int, w http.ResponseWriter, _ *http.Request) { c.write(w) })
			err := client.Core.RESTClient().Verb(c.method).AbsPath(c.path).Do(t.Context()).Error()
			if apierrors.IsNotFound(err) != c.believed || client.Transient(err) == c.believed {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func TestWrongPathFailsSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, rest.Config{}, func(_ int, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) })
		started := time.Now()
		err := getNode(t.Context(), client)
		if err == nil || !strings.Contains(err.Error(), "answers 404 Not Found") || time.Since(started) > time.Second {
			t.Errorf("after %s: %v", time.Since(started), err)
		}
	})
}

func TestShortRunOfRefusalsIsAnOutage(t *testing.T) {
	for _, code := range []int{http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden} {
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			client, _ := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, _ *http.Request) {
				if n > 1 && time.Since(started) < 15*time.Second {
					answer{code: code}.write(w)
				} else {
					send(w, node("a", "1"))
				}
			})
			must(t, getNode(t.Context(), client))
			must(t, getNode(t.Context(), client))
		})
	}
}

func TestForbiddenIsBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		node string
		answer
		after time.Duration
	}{
		"for another object": {"b", answer{message: `User "ann" cannot update`, audited: true}, 0},
		"from admission":     {"a", answer{message: "denied by a policy", audited: true}, 0},
		"once it has lasted": {"a", answer{message: `User "ann" cannot update`, audited: true}, credentialPatience},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.code = http.StatusForbidden
			client, _ := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, _ *http.Request) {
				if n == 1 {
					send(w, node("a", "1"))
				} else {
					c.write(w)
				}
			})
			update := func(name string) error {
				_, err := Fetch(t.Context(), client, func() (*corev1.Node, error) {
					return client.Core.Nodes().Update(t.Context(), new(node(name, "1")), metav1.UpdateOptions{})
				})
				return err
			}
			must(t, update("a"))
			started := time.Now()
			if err := update(c.node); !apierrors.IsForbidden(err) || time.Since(started).Round(5*time.Second) != c.after {
				t.Errorf("%s: after %s: %v", name, time.Since(started), err)
			}
		})
	}
}
