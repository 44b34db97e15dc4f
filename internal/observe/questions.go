package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// This file has the questions that a plan puts only to a server. Each is optional, so a failure means no.

const (
	// recentFor is how long the nodes of a roll share an answer.
	recentFor = time.Minute
	// trialTimeout keeps a webhook that hangs from holding up a drain.
	trialTimeout = 5 * time.Second
	// autoscalerFreshFor is how long after the last write to its status the cluster autoscaler counts as running.
	autoscalerFreshFor = 10 * time.Minute
	// nodeSample is how many nodes NowhereToGo reads for a node selector, besides those that leave.
	nodeSample = 20
)

// recent holds answers by a key, for recentFor.
type recent[T any] struct {
	lock    sync.Mutex
	answers map[string]func() T
	since   time.Time
}

// get asks only if there is no answer, and none on its way.
func (r *recent[T]) get(key string, ask func() T) T {
	r.lock.Lock()
	if time.Since(r.since) > recentFor {
		r.answers, r.since = map[string]func() T{}, time.Now()
	}
	if r.answers[key] == nil {
		r.answers[key] = sync.OnceValue(ask)
	}
	answer := r.answers[key]
	r.lock.Unlock()
	return answer()
}

// Denies is the client's Denies for an object, a namespace or, with a zero Ref, all. It keeps the answers for a minute.
func (r *Reader) Denies(ctx context.Context, right report.Right, on cluster.Ref) bool {
	return r.denied.get(fmt.Sprint(right, on), func() bool {
		return r.Client.Denies(ctx, authorizationv1.ResourceAttributes{
			Verb: right.Verb, Resource: right.Resource, Subresource: right.Subresource,
			Namespace: on.Namespace, Name: on.Name,
		})
	})
}

// mayCreatePods reports whether the user may do so in a namespace or, without one, in all.
func (r *Reader) mayCreatePods(ctx context.Context, namespace string) bool {
	return !r.Denies(ctx, report.Right{Verb: "create", Resource: "pods"}, cluster.Ref{Namespace: namespace})
}

// TryReplacements creates the replacement of each pod as a dry run, where the user may, and returns
// the server's message for each controller whose pod it refuses.
func (r *Reader) TryReplacements(
	ctx context.Context, snapshot *cluster.Snapshot, pods []*cluster.Pod,
) map[cluster.Ref]string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var lock sync.Mutex
	refused := map[cluster.Ref]string{}
	each(slices.Values(pods), func(pod *cluster.Pod) {
		if !r.mayCreatePods(ctx, "") && !r.mayCreatePods(ctx, pod.Namespace) {
			return
		}
		owner := snapshot.OwnerOf(pod)
		err := r.trials.get(string(owner.UID), func() error { return r.tryReplacement(ctx, owner, pod) })
		if isRefusal(err) {
			lock.Lock()
			defer lock.Unlock()
			refused[owner.Ref] = withoutPodName(err)
		} else if errors.Is(err, context.DeadlineExceeded) {
			// The first trial that times out ends the others, and nothing is said of those.
			cancel()
		}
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
	return regexp.MustCompile(`^.*?" is (forbidden|invalid): `).ReplaceAllString(err.Error(), "")
}

// HasClusterAutoscaler reports whether the cluster autoscaler has written its status lately.
func (r *Reader) HasClusterAutoscaler(ctx context.Context) bool {
	return r.autoscaler.get("", func() bool {
		configMaps := r.Client.Core.ConfigMaps(metav1.NamespaceSystem)
		status, err := kube.Call(ctx, r.Client, configMaps.Get, "cluster-autoscaler-status")
		return err == nil && r.Client.Now().Sub(lastWritten(status)) < autoscalerFreshFor
	})
}

// lastWritten trusts the autoscaler's own timestamp first, since a restore from a backup renews the server's.
func lastWritten(status *corev1.ConfigMap) time.Time {
	const key, layout = "cluster-autoscaler.kubernetes.io/last-updated", "2006-01-02 15:04:05.999999999 -0700 MST"
	if written, err := time.Parse(layout, status.Annotations[key]); err == nil {
		return written
	}
	written := status.CreationTimestamp
	for _, entry := range status.ManagedFields {
		if written.Before(entry.Time) {
			written = *entry.Time
		}
	}
	return written.Time
}

// NowhereToGo reports whether one of the pods is known to have no open node that it selects and
// whose taints it tolerates. Its cost does not grow with the cluster.
func (r *Reader) NowhereToGo(ctx context.Context, pods []*cluster.Pod, leaving []string) bool {
	selectorOf := func(pod *cluster.Pod) string { return labels.Set(pod.NodeSelector).String() }
	var nowhere atomic.Bool
	each(maps.Values(maps.Collect(lists.GroupBy(pods, selectorOf))), func(alike []*cluster.Pod) {
		if nowhere.Load() {
			return
		}
		open, err := r.Client.Core.Nodes().List(ctx, metav1.ListOptions{
			LabelSelector: selectorOf(alike[0]), FieldSelector: "spec.unschedulable=false",
			Limit: int64(len(leaving) + nodeSample),
		})
		if err != nil || open.Continue != "" {
			return
		}
		staying := lists.Reject(open.Items, func(node corev1.Node) bool { return slices.Contains(leaving, node.Name) })
		for _, pod := range alike {
			if !slices.ContainsFunc(staying, pod.Allow) {
				nowhere.Store(true)
			}
		}
	})
	return nowhere.Load()
}
