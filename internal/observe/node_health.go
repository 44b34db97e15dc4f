package observe

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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
	go func() {
		err := r.daemonQuery(node).Follow(ctx, "", func(update kube.Update[cluster.DaemonPod]) {
			w.update(ctx, func() { w.health.applyToDaemons(update) })
		})
		w.update(ctx, func() { w.err = fmt.Errorf("cannot follow the pods on node %s: %w", node, err) })
	}()
	go func() {
		named := kube.Selection{Fields: fields.OneTermEqualSelector("metadata.name", node).String()}
		leases := kube.NewQuery(r.Client, r.Client.Coordination.Leases(corev1.NamespaceNodeLease), named, newNodeLease)
		err := leases.Follow(ctx, "", func(update kube.Update[cluster.NodeLease]) {
			w.update(ctx, func() { w.health.applyToLease(update) })
		})
		w.update(ctx, func() {
			w.health.Lease, w.health.LeaseErr, w.health.leaseListed = cluster.NodeLease{}, err, true
		})
	}()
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

func (h *NodeHealth) applyToDaemons(update kube.Update[cluster.DaemonPod]) {
	switch update.Change {
	case kube.Replaced:
		h.Daemons, h.daemonsListed = sortedDaemons(update.Items), true
	case kube.Changed, kube.Removed:
		pod := update.Items[0]
		isSame := func(other cluster.DaemonPod) bool { return other.Pod.UID == pod.Pod.UID }
		h.Daemons = slices.DeleteFunc(slices.Clone(h.Daemons), isSame)
		if update.Change == kube.Changed {
			h.Daemons = sortedDaemons(append(h.Daemons, pod))
		}
	case kube.Interrupted:
	}
}

func (h *NodeHealth) applyToLease(update kube.Update[cluster.NodeLease]) {
	switch {
	case update.Change == kube.Interrupted:
		return
	case update.Change == kube.Removed || len(update.Items) == 0:
		h.Lease = cluster.NodeLease{}
	case h.leaseListed:
		h.Lease = h.Lease.Update(update.Items[0])
	default:
		h.Lease = update.Items[0]
	}
	h.leaseListed = true
}

func newNodeLease(lease *coordinationv1.Lease) cluster.NodeLease {
	return cluster.NodeLease{
		RenewTime: ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time,
		Duration:  time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
		Seen:      time.Now(),
	}
}
