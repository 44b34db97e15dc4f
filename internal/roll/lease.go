package roll

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	leaseDuration = 15 * time.Second
	// renewInterval is also how long it takes to tell a live holder from a dead one.
	renewInterval = 2 * time.Second
	leaseRecheck  = 250 * time.Millisecond
)

// lease keeps other rolls out. Every write to it is conditional on the version last seen, so it
// stays ours through an outage of any length unless another roll has really taken it.
//
// client-go's leader election would wait for its turn, and give up its own during such an outage.
type lease struct {
	client *kube.Client
	name   types.NamespacedName

	// lock can be waited for under a deadline, since its holder may be waiting out an outage.
	lock *semaphore.Weighted
	// seen is nil if there is no Lease.
	seen *coordinationv1.Lease
	// claim is the spec that we wrote, whose holder and time of acquisition no other roll shares.
	claim coordinationv1.LeaseSpec
	// mark is asked at each write.
	mark func() marks.Run
	// renewed is when the last write that succeeded was sent.
	renewed time.Time
	// stopBy is nil until someone has asked the roll to stop.
	stopBy atomic.Pointer[string]
}

func newLease(client *kube.Client, name types.NamespacedName) *lease {
	return &lease{client: client, name: name, lock: semaphore.NewWeighted(1)}
}

// heldError is a Lease that another roll holds.
type heldError struct{ lease *coordinationv1.Lease }

func (e heldError) Error() string {
	since := ""
	if acquired := e.lease.Spec.AcquireTime; acquired != nil {
		since = " since " + acquired.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("Lease %s/%s is held by %s%s", e.lease.Namespace, e.lease.Name, holderOf(e.lease), since)
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func acquireTimeOf(lease *coordinationv1.Lease) time.Time {
	return ptr.Deref(lease.Spec.AcquireTime, metav1.MicroTime{}).UTC()
}

func (l *lease) ref() cluster.Ref {
	return cluster.Ref{Kind: "Lease", Namespace: l.name.Namespace, Name: l.name.Name}
}

// holder is how nodes name the roll that has taken the Lease.
func (l *lease) holder() marks.Holder {
	return marks.Holder{Lease: l.name.String(), AcquireTime: ptr.Deref(l.claim.AcquireTime, metav1.MicroTime{}).UTC()}
}

// runOn returns the mark of the last roll that left one on a Lease, which may be nil.
func runOn(lease *coordinationv1.Lease) marks.Run {
	if lease == nil {
		return marks.Run{}
	}
	run, _ := marks.ReadRun(lease.Annotations)
	return ptr.Deref(run, marks.Run{})
}

// stopRequest says who has asked the roll to stop, as of the last renewal.
func (l *lease) stopRequest() (by string, asked bool) {
	stopBy := l.stopBy.Load()
	return ptr.Deref(stopBy, ""), stopBy != nil
}

func (l *lease) read(ctx context.Context) error {
	found, err := kube.Fetch(ctx, l.client, func() (*coordinationv1.Lease, error) {
		return l.client.Coordination.Leases(l.name.Namespace).Get(ctx, l.name.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		found, err = nil, nil
	}
	if err == nil {
		l.seen = found
	}
	return l.explain("read", err)
}

func (l *lease) explain(verb string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		return fmt.Errorf("cannot %s Lease %s: %w; a roll needs get, create and update on it, or pass --lease NAMESPACE/NAME", verb, l.name, err)
	default:
		return fmt.Errorf("cannot %s Lease %s: %w", verb, l.name, err)
	}
}

// remaining is how long the Lease still keeps others out, by the server's clock.
func (l *lease) remaining() time.Duration {
	if holderOf(l.seen) == "" || l.seen.Spec.RenewTime == nil {
		return 0
	}
	duration := time.Duration(ptr.Deref(l.seen.Spec.LeaseDurationSeconds, 0)) * time.Second
	return l.seen.Spec.RenewTime.Add(duration).Sub(l.client.Now())
}

// waitUntilFree returns once the Lease is free, and changes nothing. A holder that renews it is alive,
// which is a heldError; one that does not has crashed, and is outwaited.
func (l *lease) waitUntilFree(ctx context.Context, announce func(*report.Wait)) error {
	if err := l.read(ctx); err != nil {
		return err
	}
	first := l.seen
	for announced := false; l.remaining() > 0; {
		if l.seen.ResourceVersion != first.ResourceVersion || l.remaining() > 2*leaseDuration {
			return heldError{l.seen}
		}
		if overdue := leaseDuration - l.remaining(); !announced && overdue > 2*renewInterval {
			announced = true
			wait := report.NewWait(report.WaitLease, l.ref()).WithDetails(holderOf(l.seen))
			wait.Duration = l.remaining().Round(time.Second)
			announce(wait)
		}
		if err := kube.Sleep(ctx, leaseRecheck); err != nil {
			return fmt.Errorf("%w, while %w", err, heldError{l.seen})
		}
		if err := l.read(ctx); err != nil {
			return err
		}
	}
	return nil
}

// take claims the Lease as waitUntilFree left it, and fails if another roll has come in between.
func (l *lease) take(ctx context.Context, holder string, dryRun kube.DryRun) error {
	if l.seen != nil {
		delete(l.seen.Annotations, marks.StopKey)
	}
	l.claim = coordinationv1.LeaseSpec{
		HolderIdentity:       &holder,
		LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
		AcquireTime:          &metav1.MicroTime{Time: l.client.Now().Truncate(time.Microsecond)},
	}
	err := l.write(ctx, l.claim, dryRun)
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return l.explain("take", err)
	}
	switch err := l.read(ctx); {
	case err != nil || l.ours():
		return err
	case holderOf(l.seen) == "":
		return fmt.Errorf("another roll had Lease %s while this one was planning; run it again", l.name)
	default:
		return heldError{l.seen}
	}
}

func (l *lease) ours() bool {
	return holderOf(l.seen) == *l.claim.HolderIdentity && l.seen.Spec.AcquireTime.Equal(l.claim.AcquireTime)
}

func (l *lease) write(ctx context.Context, spec coordinationv1.LeaseSpec, dryRun kube.DryRun) error {
	leases := l.client.Coordination.Leases(l.name.Namespace)
	object := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name.Name}, Spec: spec}
	if l.seen != nil {
		l.seen.ObjectMeta.DeepCopyInto(&object.ObjectMeta)
	}
	run := l.mark()
	run.AcquireTime = l.holder().AcquireTime
	metav1.SetMetaDataLabel(&object.ObjectMeta, marks.LeaseLabel, "true")
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, marks.RunKey, run.Annotation())
	var sent time.Time
	written, err := kube.Fetch(ctx, l.client, func() (*coordinationv1.Lease, error) {
		sent, object.Spec.RenewTime = time.Now(), &metav1.MicroTime{Time: l.client.Now()}
		if l.seen == nil {
			return leases.Create(ctx, object, metav1.CreateOptions{DryRun: dryRun.Options()})
		}
		return leases.Update(ctx, object, metav1.UpdateOptions{DryRun: dryRun.Options()})
	})
	if err != nil {
		return err
	}
	l.seen, l.renewed = written, sent
	if by, asked := written.Annotations[marks.StopKey]; asked {
		l.stopBy.Store(&by)
	}
	return nil
}

// locked runs work with the lock held, through any outage.
func (l *lease) locked(ctx context.Context, work func() error) error {
	return retryThroughOutages(ctx, l.client, func() error {
		if l.lock.Acquire(ctx, 1) != nil {
			return l.explain("update", context.Cause(ctx))
		}
		defer l.lock.Release(1)
		return work()
	})
}

// rewrite changes a Lease that is still ours. A conflict may be no more than a lost reply.
func (l *lease) rewrite(ctx context.Context, spec coordinationv1.LeaseSpec) error {
	for l.ours() {
		err := l.write(ctx, spec, kube.DryRunNone)
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return l.explain("update", err)
		}
		if err := l.read(ctx); err != nil {
			return err
		}
	}
	if holderOf(l.seen) == "" {
		return lostError{fmt.Errorf("someone deleted or released Lease %s", l.name)}
	}
	return lostError{heldError{l.seen}}
}

// lostError is a Lease that was ours.
type lostError struct{ cause error }

func (e lostError) Error() string { return "the roll lost its Lease: " + e.cause.Error() }

// renew proves that the Lease is ours, and waits out any outage to do so.
func (l *lease) renew(ctx context.Context) error {
	return l.locked(ctx, func() error { return l.rewrite(ctx, l.claim) })
}

// confirm is renew, unless the last renewal is so recent that the Lease cannot have expired.
func (l *lease) confirm(ctx context.Context) error {
	return l.locked(ctx, func() error {
		// By the wall clock, since the monotonic one stops while a laptop sleeps.
		if l.ours() && time.Since(l.renewed.Round(0)).Abs() < renewInterval {
			return nil
		}
		return l.rewrite(ctx, l.claim)
	})
}

// keepRenewing renews the Lease until that fails or ctx ends, and passes on a request to stop.
func (l *lease) keepRenewing(ctx context.Context, stop func(by string)) error {
	for {
		if err := kube.Sleep(ctx, renewInterval); err != nil {
			return err
		}
		if err := l.renew(ctx); err != nil {
			return err
		}
		if by, asked := l.stopRequest(); asked {
			stop(by)
		}
	}
}

// release frees the Lease, if it is still ours.
func (l *lease) release(ctx context.Context) error {
	err := l.locked(ctx, func() error { return l.rewrite(ctx, coordinationv1.LeaseSpec{}) })
	if _, lost := errors.AsType[lostError](err); lost {
		return nil
	}
	return err
}
