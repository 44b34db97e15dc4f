package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

func TestListStartsOverWhenItsSnapshotExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, r *http.Request) {
			switch query := r.URL.Query(); {
			case query.Get("limit") != "1" || query.Get("labelSelector") != "pool=a":
				fail(w, http.StatusBadRequest)
			case n == 1:
				sendList(w, "1", "old", "deleted-since")
			case query.Get("continue") == "old":
				fail(w, http.StatusGone)
			case query.Get("continue") == "":
				sendList(w, "2", "new", "a")
			default:
				sendList(w, "2", "", "b")
			}
		})
		listing, err := nodeNames(client, Selection{Labels: "pool=a", PageSize: 1}).List(t.Context())
		if err != nil || !slices.Equal(listing.Items, []string{"a", "b"}) || listing.ResourceVersion != "2" {
			t.Errorf("got %+v, %v", listing, err)
		}
	})
}

// follow follows nodes for a while, and returns the updates, with repeats left out.
func follow(t *testing.T, client *Client, resourceVersion string, duration time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), duration)
	defer cancel()
	names := map[Change]string{Replaced: "replaced", Changed: "changed", Removed: "removed", Interrupted: "interrupted"}
	var updates []string
	err := nodeNames(client, Selection{}).Follow(ctx, resourceVersion, func(update Update[string]) {
		updates = append(updates, fmt.Sprint(names[update.Change], update.Items))
	})
	return strings.Join(slices.Compact(updates), " "), err
}

// holdWatch ends a watch at the time that it asked for, as the server does.
func holdWatch(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).Flush()
	lifetime, _ := time.ParseDuration(r.URL.Query().Get("timeoutSeconds") + "s")
	_ = Sleep(r.Context(), lifetime)
}

func TestFollowResumesAWatchThatEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, rest.Config{}, func(_ int, w http.ResponseWriter, r *http.Request) {
			switch r.URL.Query().Get("resourceVersion") {
			case "1":
				sendEvent(w, "ADDED", node("a", "2"))
				sendEvent(w, "BOOKMARK", node("", "3"))
			case "3":
				sendEvent(w, "DELETED", node("a", "4"))
			case "4":
			default:
				t.Errorf("unexpected request %s", r.URL)
			}
			holdWatch(w, r)
		})
		if got, _ := follow(t, client, "1", 10*time.Minute); got != "changed[a] removed[a]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestFollowListsAgainAfterABreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(3 * MaxOutage)
		client, _ := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, r *http.Request) {
			switch {
			case n == 1:
				sendList(w, "1", "", "a")
			case n == 2:
				sendEvent(w, "ERROR", status(http.StatusGone))
			case n == 3:
				sendList(w, "2", "", "b")
			case time.Now().Before(recovery):
				fail(w, http.StatusServiceUnavailable)
			case isWatch(r):
				holdWatch(w, r)
			default:
				sendList(w, "3", "", "c")
			}
		})
		if got, _ := follow(t, client, "", 4*MaxOutage); got != "replaced[a] replaced[b] interrupted[] replaced[c]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestFollowPollsWhereItMayNotWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, rest.Config{}, func(n int, w http.ResponseWriter, r *http.Request) {
			if isWatch(r) || n >= 5 {
				fail(w, http.StatusForbidden)
			} else {
				sendList(w, "1", "", fmt.Sprint(n))
			}
		})
		if got, err := follow(t, client, "", time.Minute); !strings.HasPrefix(got, "replaced[1] replaced[3] replaced[4] interrupted[]") || !apierrors.IsForbidden(err) {
			t.Errorf("got %s, and then %v", got, err)
		}
	})
}
