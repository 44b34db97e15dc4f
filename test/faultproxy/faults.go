package faultproxy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Fault is what happens to one request.
type Fault string

const (
	// None forwards the request.
	None Fault = ""
	// Drop closes the connection without forwarding the request.
	Drop Fault = "drop"
	// Throttle answers 429 with Retry-After, as an overloaded server does.
	Throttle Fault = "429"
	// InternalError answers 500, as the server does when etcd times out.
	InternalError Fault = "500"
	// Unavailable answers 503 in plain text, as a load balancer does.
	Unavailable Fault = "503"
	// NoRoute answers 404 in plain text, as a proxy does while it reloads its routes.
	NoRoute Fault = "404"
	// LoseReply lets a write take effect, and closes the connection instead of answering.
	LoseReply Fault = "lose reply"
	// CutWatch forwards a watch for a moment, and then closes its connection.
	CutWatch Fault = "cut watch"
	// ExpireWatch tells a watch that its resource version is too old.
	ExpireWatch Fault = "expire watch"
	// Unauthorized answers 401, as for a token that has expired. It is not among All, because
	// it rightly ends a command whose credentials have not worked yet.
	Unauthorized Fault = "401"
)

const cutWatchAfter = 200 * time.Millisecond

func (p *Proxy) inject(fault Fault, w http.ResponseWriter, r *http.Request) {
	switch fault {
	case Throttle:
		w.Header().Set("Retry-After", "1")
		writeJSON(w, http.StatusTooManyRequests, statusJSON(apierrors.NewTooManyRequests("Too many requests, please try again later.", 1)))
	case InternalError:
		writeJSON(w, http.StatusInternalServerError, statusJSON(apierrors.NewInternalError(errors.New("etcdserver: request timed out"))))
	case Unauthorized:
		writeJSON(w, http.StatusUnauthorized, statusJSON(apierrors.NewUnauthorized("Unauthorized")))
	case Unavailable:
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	case NoRoute:
		http.NotFound(w, r)
	case ExpireWatch:
		expired := runtime.RawExtension{Raw: statusJSON(apierrors.NewResourceExpired("too old resource version"))}
		event, _ := json.Marshal(metav1.WatchEvent{Type: string(watch.Error), Object: expired})
		writeJSON(w, http.StatusOK, event)
	case CutWatch:
		ctx, cancel := context.WithTimeout(r.Context(), cutWatchAfter)
		defer cancel()
		p.forward.ServeHTTP(w, r.WithContext(ctx))
		panic(http.ErrAbortHandler)
	case LoseReply:
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	default:
		panic(http.ErrAbortHandler)
	}
}

func statusJSON(err *apierrors.StatusError) []byte {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, _ := json.Marshal(status) // a Status always encodes
	return body
}

func writeJSON(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_, _ = w.Write(body) // the client may have gone
}
