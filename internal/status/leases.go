package status

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// lease is a roll's Lease. The zero value is one that does not exist.
type lease struct {
	report.RollStatus
	expires time.Time
}

func newLease(object *coordinationv1.Lease) lease {
	spec := object.Spec
	_, stopping := object.Annotations[marks.StopKey]
	kept := lease{RollStatus: report.RollStatus{
		Lease:    object.Namespace + "/" + object.Name,
		Holder:   ptr.Deref(spec.HolderIdentity, ""),
		Since:    ptr.Deref(spec.AcquireTime, metav1.MicroTime{}).UTC(),
		Stopping: stopping,
	}}
	kept.expires = ptr.Deref(spec.RenewTime, metav1.MicroTime{}).Add(time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second)
	if run, _ := marks.ReadRun(object.Annotations); run != nil &&
		(kept.Holder == "" || run.AcquireTime.Equal(kept.Since)) {
		kept.RunID, kept.Progress = run.RunID, run.Progress
	}
	return kept
}

func (l lease) held(now time.Time) bool { return l.Holder != "" && l.expires.After(now) }

// readLeases returns the Leases of rolls by NAMESPACE/NAME. One that may not be read has no entry.
func (r *Reader) readLeases(ctx context.Context, nodes []*cluster.Node) (map[string]lease, error) {
	leases := map[string]lease{}
	selection := kube.Selection{Labels: marks.LeaseLabel, PageSize: r.PageSize}
	// A role may allow no more than to get the Lease by name.
	listing, err := kube.NewQuery(r.Client, r.Client.Coordination.Leases(metav1.NamespaceAll), selection, newLease).List(ctx)
	if !apierrors.IsForbidden(err) && err != nil {
		return nil, r.tolerate(err, "leases")
	}
	for _, found := range listing.Items {
		leases[found.Lease] = found
	}
	named := sets.New(r.Lease)
	for _, node := range nodes {
		if holder := node.Mark.Holder; holder != nil {
			named.Insert(holder.LeaseName())
		}
	}
	for name := range named {
		if _, listed := leases[name.String()]; listed {
			continue
		}
		if found, err := r.readLease(ctx, name); err == nil {
			leases[name.String()] = found
		} else if err := r.tolerate(err, "leases"); err != nil {
			return nil, err
		}
	}
	return leases, nil
}

func (r *Reader) readLease(ctx context.Context, name types.NamespacedName) (lease, error) {
	object, err := kube.Fetch(ctx, r.Client, func() (*coordinationv1.Lease, error) {
		return r.Client.Coordination.Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return lease{}, nil
	} else if err != nil {
		return lease{}, err
	}
	return newLease(object), nil
}
