package observe

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

// However the cache learns of changes, Sync shows all that came before our own last request.
func TestSyncShowsWhatCameBeforeOurLastWrite(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "nodes"}, "", errors.New("no"))
	for name, intercept := range map[string]func(context.Context, fakeapi.Request) error{
		"a watch": func(context.Context, fakeapi.Request) error { return nil },
		"a watch that lags": func(ctx context.Context, r fakeapi.Request) error {
			if r.Verb == "watch" {
				<-ctx.Done()
			}
			return nil
		},
		"no right to watch": func(_ context.Context, r fakeapi.Request) error { return map[string]error{"watch": forbidden}[r.Verb] },
		"no right to list":  func(_ context.Context, r fakeapi.Request) error { return map[string]error{"list": forbidden}[r.Verb] },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := fakeapi.New(t, fakeapi.Node("a", false), fakeapi.Node("b", false))
				server.Intercept(func(r fakeapi.Request) error {
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					return intercept(ctx, r)
				})
				reader := &Reader{Client: server.Client}
				cache := reader.FollowNodes(t.Context(), []string{"a", "b"})
				if _, err := cache.Sync(t.Context()); err != nil {
					t.Fatal(err)
				}

				server.Put(fakeapi.Node("b", true), fakeapi.Node("a", true))
				written, err := reader.Node(t.Context(), "a")
				if err != nil {
					t.Fatal(err)
				}
				reader.Latest(written)
				view, err := cache.Sync(t.Context())
				if err != nil || !view.Nodes["b"].Cordoned || view.NamedOnly != (name == "no right to list") {
					t.Errorf("got %+v and error %v", view, err)
				}

				server.Delete(fakeapi.Node("b", true))
				for node, changed, _ := cache.Get("b"); node != nil; node, changed, _ = cache.Get("b") {
					<-changed
				}
			})
		})
	}
}

func TestLatestKeepsTheNewerCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := fakeapi.New(t, fakeapi.Node("a", false))
		reader := &Reader{Client: server.Client}
		cache := reader.FollowNodes(t.Context(), nil)
		view, err := cache.Sync(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		server.Put(fakeapi.Node("a", true))
		synctest.Wait()
		if latest := reader.Latest(view.Nodes["a"]); !latest.Cordoned {
			t.Error("an old copy has displaced the new one")
		}
	})
}
