package observe

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// NodeHealth is what shows, beside the Node itself, whether a node can run pods.
type NodeHealth struct {
	Daemons []cluster.DaemonPod
	Lease   cluster.NodeLease
	// LeaseErr says why the Lease cannot be read. A roll can do without it.
	LeaseErr error

	daemonsListed, leaseListed bool
}

// Listed reports whether the first reads have ended.
func (h NodeHealth) Listed() bool { return h.daemonsListed && h.leaseListed }

// HealthWatch follows the NodeHealth of one node.
type HealthWatch struct {
	// Changed has a value after each change.
	Changed chan struct{}
	Stop    context.CancelFunc

	lock   sync.Mutex
	health NodeHealth
	err    error
}

// WatchHealth starts a watch that ends with ctx, or when it is stopped.
func (r *Reader) WatchHealth(ctx context.Context, node string) *HealthWatch {
	ctx, stop := context.WithCancel(ctx)
	w := &HealthWatch{Changed: make(chan struct{}, 1), Stop: stop}
	go w.followDaemons(ctx, r, node)
	go w.followLease(ctx, r, node)
	return w
}

// Get returns what the watch has seen so far.
func (w *HealthWatch) Get() (NodeHealth, error) {
	w.lock.Lock()
	defer w.lock.Unlock()
	return w.health, w.err
}

func (w *HealthWatch) update(ctx context.Context, change func()) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if ctx.Err() == nil {
		change()
	}
	select {
	case w.Changed <- struct{}{}:
	default:
	}
}

func (w *HealthWatch) followDaemons(ctx context.Context, r *Reader, node string) {
	var pods map[types.UID]cluster.DaemonPod
	err := r.daemonQuery(node).Follow(ctx, "", func(update kube.Update[cluster.DaemonPod]) {
		kube.Apply(&pods, update, func(pod cluster.DaemonPod) types.UID { return pod.Pod.UID })
		daemons := sortedDaemons(slices.Collect(maps.Values(pods)))
		w.update(ctx, func() { w.health.Daemons, w.health.daemonsListed = daemons, pods != nil })
	})
	w.update(ctx, func() { w.err = scope{node: node}.failure("follow", err) })
}

func (w *HealthWatch) followLease(ctx context.Context, r *Reader, node string) {
	h := &w.health
	query := newQuery(r, cluster.KindLease.Named(corev1.NamespaceNodeLease, node), newNodeLease)
	err := query.Follow(ctx, "", statesTo(func(lease cluster.NodeLease) {
		w.update(ctx, func() {
			if h.leaseListed && !lease.Seen.IsZero() {
				lease = h.Lease.Update(lease)
			}
			h.Lease, h.leaseListed = lease, true
		})
	}))
	w.update(ctx, func() { h.Lease, h.LeaseErr, h.leaseListed = cluster.NodeLease{}, err, true })
}

func newNodeLease(lease *coordinationv1.Lease) cluster.NodeLease {
	return cluster.NodeLease{
		RenewTime: ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time,
		Duration:  time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
		Seen:      time.Now(),
	}
}

// DaemonsOn reads a node's DaemonSet and mirror pods afresh.
func (r *Reader) DaemonsOn(ctx context.Context, node string) ([]cluster.DaemonPod, error) {
	listing, err := r.daemonQuery(node).List(ctx)
	return sortedDaemons(listing.Items), scope{node: node}.failure("list", err)
}

func (r *Reader) daemonQuery(node string) kube.Query[cluster.DaemonPod] {
	query := newQuery(r, cluster.KindPod.All(), cluster.NewDaemonPod)
	query.Fields = kube.FieldIs("spec.nodeName", node)
	return query
}

// sortedDaemons drops the other pods.
func sortedDaemons(pods []cluster.DaemonPod) []cluster.DaemonPod {
	pods = slices.DeleteFunc(pods, func(pod cluster.DaemonPod) bool { return pod.Daemon.Name == "" })
	slices.SortFunc(pods, func(a, b cluster.DaemonPod) int { return a.Pod.Compare(b.Pod) })
	return pods
}

// DaemonSetLacksPods reports whether the DaemonSet exists, and has yet to start a pod on some node.
func (r *Reader) DaemonSetLacksPods(ctx context.Context, daemon marks.Daemon) (bool, error) {
	lacks := get(ctx, r, cluster.KindDaemonSet.Named(daemon.Namespace, daemon.Name), func(set *appsv1.DaemonSet) *bool {
		status := set.Status
		behind := status.ObservedGeneration < set.Generation ||
			status.CurrentNumberScheduled < status.DesiredNumberScheduled
		return new(behind && set.DeletionTimestamp == nil)
	})
	return ptr.Deref(lacks.Object, false), lacks.Err
}
