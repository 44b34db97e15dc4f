package observe

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

func (r *Reader) daemonQuery(node string) kube.Query[cluster.DaemonPod] {
	return queryOf(r, "", withField("spec.nodeName", node), cluster.NewDaemonPod)
}

// sortedDaemons drops the other pods.
func sortedDaemons(pods []cluster.DaemonPod) []cluster.DaemonPod {
	pods = slices.DeleteFunc(pods, func(pod cluster.DaemonPod) bool { return pod.Daemon.Name == "" })
	slices.SortFunc(pods, func(a, b cluster.DaemonPod) int { return a.Pod.Compare(b.Pod) })
	return pods
}

// DaemonsOn reads a node's DaemonSet and mirror pods afresh.
func (r *Reader) DaemonsOn(ctx context.Context, node string) ([]cluster.DaemonPod, error) {
	listing, err := r.daemonQuery(node).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods on node %s: %w", node, err)
	}
	return sortedDaemons(listing.Items), nil
}

// DaemonSetLacksPods reports whether the DaemonSet exists, and has yet to start a pod on some node.
func (r *Reader) DaemonSetLacksPods(ctx context.Context, daemon marks.Daemon) (bool, error) {
	set, err := kube.Fetch(ctx, r.Client, func() (*appsv1.DaemonSet, error) {
		return r.Client.Apps.DaemonSets(daemon.Namespace).Get(ctx, daemon.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	status := set.Status
	return set.DeletionTimestamp == nil &&
		(status.ObservedGeneration < set.Generation ||
			status.CurrentNumberScheduled < status.DesiredNumberScheduled), nil
}
