package roll

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Stop asks the roll that holds a Lease to start no more nodes, and returns who runs that roll.
// It returns once the roll has shown that it is alive, and so has seen the request.
func Stop(ctx context.Context, drainer *drain.Drainer, name types.NamespacedName) (holder string, err error) {
	l := newLease(drainer.Client, name)
	if err := l.requestStop(ctx, marks.Truncate(drainer.WhoAmI(ctx))); err != nil {
		return "", err
	}
	asked := l.seen
	for l.seen != nil && l.seen.Spec.RenewTime.Equal(asked.Spec.RenewTime) {
		if l.remaining() <= 0 {
			return "", fmt.Errorf("no roll is running: %s has stopped renewing Lease %s", holderOf(asked), name)
		}
		if err := kube.Sleep(ctx, leaseRecheck); err != nil {
			return "", err
		}
		if err := l.read(ctx); err != nil {
			return "", err
		}
	}
	if holderOf(l.seen) != "" && !acquireTimeOf(l.seen).Equal(acquireTimeOf(asked)) {
		return "", fmt.Errorf("another roll has begun in the meantime: %w; run this again to stop that one",
			heldError{l.seen})
	}
	return holderOf(asked), nil
}

func (l *lease) requestStop(ctx context.Context, by string) error {
	for {
		if err := l.read(ctx); err != nil {
			return err
		}
		if l.remaining() <= 0 {
			return fmt.Errorf("no roll is running: nobody holds Lease %s; for a roll with a --lease of its own, pass the same", l.name)
		}
		asking := l.seen.DeepCopy()
		metav1.SetMetaDataAnnotation(&asking.ObjectMeta, marks.StopKey, by)
		written, err := kube.Fetch(ctx, l.client, func() (*coordinationv1.Lease, error) {
			return l.client.Coordination.Leases(l.name.Namespace).Update(ctx, asking, metav1.UpdateOptions{})
		})
		if !apierrors.IsConflict(err) {
			l.seen = written
			return l.explain("update", err)
		}
	}
}
