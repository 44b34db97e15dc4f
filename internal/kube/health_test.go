package kube

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

func TestCredentialsThatHaveWorkedAreRetriedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		client, _ := serve(t, rest.Config{}, func(_ int, w http.ResponseWriter, _ *http.Request) {
			if age := time.Since(start); age%time.Minute < 10*time.Second && age > 0 || age > time.Hour {
				fail(w, http.StatusUnauthorized)
			} else {
				send(w, node("a", "1"))
			}
		})
		for range 3 {
			must(t, getNode(t.Context(), client))
			time.Sleep(time.Minute - time.Since(start)%time.Minute)
		}
		time.Sleep(2 * time.Hour)
		for _, want := range []time.Duration{credentialPatience, 0} {
			started := time.Now()
			if err := getNode(context.Background(), client); err == nil || time.Since(started).Truncate(5*time.Second) != want {
				t.Errorf("after %s: %v; want a failure after %s", time.Since(started), err, want)
			}
		}
	})
}

func TestRotatedTokenFileIsReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "token")
		must(t, os.WriteFile(file, []byte("old"), 0o600))
		client, _ := serve(t, rest.Config{Host: "http://cluster.invalid", BearerToken: "old", BearerTokenFile: file}, func(n int, w http.ResponseWriter, r *http.Request) {
			switch {
			case n == 1: // even this answer shows that the token worked
				fail(w, http.StatusConflict)
			case r.Header.Get("Authorization") == "Bearer new":
				send(w, node("a", "1"))
			default:
				fail(w, http.StatusUnauthorized)
			}
		})
		_ = getNode(t.Context(), client)
		must(t, os.WriteFile(file, []byte("new"), 0o600))
		time.Sleep(time.Second)
		must(t, getNode(t.Context(), client))
	})
}
