package observe_test

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func TestTrialOfAReplacementOutlastsAnOutageButNoBrokenWebhook(t *testing.T) {
	for firstAnswer, wantRefused := range map[string]int{
		"etcdserver: request timed out":   1,
		`failed calling webhook "policy"`: 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			server := twoNodes(t, "web")
			snapshot := readNodeA(t, server, plan.Options{}, observe.Nearby).Snapshot
			var trials atomic.Int32
			server.Intercept(func(request fakeapi.Request) error {
				switch {
				case !request.Is("create", "pods"):
					return nil
				case trials.Add(1) == 1:
					return apierrors.NewInternalError(errors.New(firstAnswer))
				}
				return apierrors.NewForbidden(corev1.Resource("pods"), "web", errors.New("violates PodSecurity"))
			})
			reader := &observe.Reader{Client: server.Client}
			refused := reader.TryReplacements(t.Context(), snapshot, slices.Collect(maps.Values(snapshot.Pods)))
			if len(refused) != wantRefused {
				t.Errorf("after %q, got the refusals %v", firstAnswer, refused)
			}
		})
	}
}
