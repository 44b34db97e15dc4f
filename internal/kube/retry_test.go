package kube

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

func TestRetryRepeatsOnlyWhatMayPass(t *testing.T) {
	for code, repeated := range map[int]bool{408: true, 429: true, 500: true, 503: true, 400: false, 401: false, 403: false, 404: true, 409: false} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, _ *http.Request) {
				if n == 1 {
					fail(w, code)
				} else {
					send(w, node("a", "1"))
				}
			})
			if err := getNode(t.Context(), client); (err == nil) != repeated {
				t.Errorf("after a %d: %v", code, err)
			}
		})
	}
}

func TestWrongAddressFailsAtOnceAndHidesItsPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := serve(t, rest.Config{}, nil)
		server.down.Store(true)
		err := getNode(t.Context(), client)
		if server.dials.Load() != 1 || !strings.Contains(err.Error(), "cannot reach the server") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%d attempts, and then: %v", server.dials.Load(), err)
		}
	})
}

func TestRestartIsRiddenOutAndReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			if n == 2 || n >= 4 {
				fail(w, http.StatusForbidden) // at first, because RBAC's rules are not loaded yet
			} else {
				send(w, node("a", "1"))
			}
		})
		must(t, getNode(t.Context(), client))
		server.down.Store(true)
		time.AfterFunc(time.Minute, func() { server.down.Store(false) })
		must(t, getNode(t.Context(), client))
		if outages := server.outages(); len(outages) != 1 {
			t.Errorf("reported %q", outages)
		}
		time.Sleep(warmUp)
		if err := getNode(t.Context(), client); !apierrors.IsForbidden(err) {
			t.Errorf("long after the restart, a 403 gave %v", err)
		}
	})
}

func TestRetryEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, rest.Config{}, func(_ int, w http.ResponseWriter, _ *http.Request) { fail(w, http.StatusServiceUnavailable) })
		started := time.Now()
		if err := getNode(t.Context(), client); err == nil || time.Since(started).Truncate(10*time.Second) != MaxOutage {
			t.Errorf("after %s: %v", time.Since(started), err)
		}

		cause := errors.New("timed out")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		if err := getNode(ctx, client); !errors.Is(err, cause) || !strings.Contains(err.Error(), "Service Unavailable") {
			t.Errorf("got %v, want the deadline and the last failure", err)
		}
	})
}

func TestRetryWaitsAsLongAsTheServerAsks(t *testing.T) {
	if got := retryDelay(apierrors.NewTooManyRequests("", 7), new(newBackoff())); got != 7*time.Second {
		t.Errorf("got %s", got)
	}
}

func TestWithGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause, started := errors.New("timed out"), time.Now()
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		graceful, release := WithGrace(ctx, time.Second)
		defer release()
		if err := Sleep(graceful, time.Hour); !errors.Is(err, cause) || time.Since(started) != time.Minute+time.Second {
			t.Errorf("after %s: %v", time.Since(started), err)
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
