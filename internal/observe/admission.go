package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// trialTimeout keeps a webhook that hangs from holding up a drain.
const trialTimeout = 5 * time.Second

// Denies is the client's Denies, whose answers it keeps for a minute.
func (r *Reader) Denies(ctx context.Context, right authorizationv1.ResourceAttributes) bool {
	return r.memory.denied.get(right.String(), func() bool { return r.Client.Denies(ctx, right) })
}

// mayCreatePods reports whether the user may do so in a namespace or, without one, in all.
func (r *Reader) mayCreatePods(ctx context.Context, namespace string) bool {
	return !r.Denies(ctx, authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Namespace: namespace})
}

// TryReplacements creates the replacement of each pod as a dry run, where the user may, and returns
// the server's message for each controller whose pod it refuses.
func (r *Reader) TryReplacements(
	ctx context.Context, snapshot *cluster.Snapshot, pods []*cluster.Pod,
) map[cluster.Ref]string {
	var lock sync.Mutex
	refused := map[cluster.Ref]string{}
	// The first trial that times out ends the others, and nothing is said of those.
	_ = each(ctx, pods, func(ctx context.Context, pod *cluster.Pod) error {
		owner := snapshot.OwnerOf(pod)
		if !r.mayCreatePods(ctx, "") && !r.mayCreatePods(ctx, pod.Namespace) {
			return nil
		}
		err := r.memory.trials.get(string(owner.UID), func() error { return r.tryReplacement(ctx, owner, pod) })
		if isRefusal(err) {
			lock.Lock()
			defer lock.Unlock()
			refused[owner.Ref] = withoutPodName(err)
		} else if errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return nil
	})
	return refused
}

func (r *Reader) tryReplacement(ctx context.Context, owner *cluster.Controller, old *cluster.Pod) error {
	pod, err := owner.NextPod(old)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	var answer error
	err = r.Client.Retry(ctx, func() error {
		answer = r.Client.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").
			Param("dryRun", metav1.DryRunAll).
			WarningHandlerWithContext(rest.NoWarnings{}).MaxRetries(0).Body(pod).Do(ctx).Error()
		// A webhook that is down gives a 500, as an outage does, but is not worth the wait.
		if answer == nil || isRefusal(answer) || strings.Contains(answer.Error(), "failed calling webhook") {
			return nil
		}
		return answer
	})
	return cmp.Or(err, answer)
}

// isRefusal leaves out a quota that the eviction frees, and the answers that are only about the trial.
func isRefusal(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || apierrors.IsUnexpectedServerError(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return false
	}
	says := func(text string) bool { return strings.Contains(status.Error(), text) }
	passing := []string{
		"exceeded quota", "status unknown for quota", "does not support dry run", `cannot create resource "pods"`,
	}
	denied := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || says("denied the request")
	return denied && !slices.ContainsFunc(passing, says)
}

// withoutPodName drops the name that the server made up for the trial, which differs each time.
func withoutPodName(err error) string {
	for _, verdict := range []string{`" is forbidden: `, `" is invalid: `} {
		if _, cause, found := strings.Cut(err.Error(), verdict); found {
			return cause
		}
	}
	return err.Error()
}
