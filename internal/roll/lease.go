package roll

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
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
	api    coordinationclient.LeaseInterface
	name   types.NamespacedName
	// mark is asked at each write, and stop is called if the reply shows that someone has asked the roll to stop.
	mark func() marks.Run
	stop context.CancelCauseFunc
	// claim is the spec that we wrote, whose holder and time of acquisition no other roll shares.
	claim coordinationv1.LeaseSpec
	// holder is how nodes name the roll.
	holder marks.Holder

	// lock can be waited for under a deadline, since whoever has it may be waiting out an outage.
	lock *semaphore.Weighted
	// seen is empty if there is no Lease.
	seen *coordinationv1.Lease
	// renewed is when the last write that succeeded was sent.
	renewed time.Time
}

func newLease(client *kube.Client, name types.NamespacedName) *lease {
	return &lease{
		client: client, api: client.Coordination.Leases(name.Namespace), name: name,
		lock: semaphore.NewWeighted(1), seen: &coordinationv1.Lease{},
	}
}

// heldError is a Lease that another roll holds.
type heldError struct{ lease *coordinationv1.Lease }

func (e heldError) Error() string {
	text := fmt.Sprintf("Lease %s/%s is held by %s", e.lease.Namespace, e.lease.Name, marks.HolderOf(e.lease))
	if acquired := e.lease.Spec.AcquireTime; acquired != nil {
		text += " since " + acquired.UTC().Format(time.RFC3339)
	}
	return text
}

// lostError is a Lease that was ours.
type lostError struct{ cause error }

func (e lostError) Error() string { return "the roll lost its Lease: " + e.cause.Error() }

// runOn returns the mark of the last roll that left one on a Lease, or an empty one.
func runOn(lease *coordinationv1.Lease) *marks.Run {
	run, _ := marks.ReadRun(lease.Annotations)
	return cmp.Or(run, &marks.Run{})
}

// wait names some objects, and then the Lease and its holder.
func (l *lease) wait(reason report.WaitReason, objects ...cluster.Ref) *report.Wait {
	objects = append(objects, cluster.KindLease.Named(l.name.Namespace, l.name.Name))
	return reason.For(objects...).WithDetails(marks.HolderOf(l.seen))
}

func (l *lease) acquiredAt(when time.Time) bool {
	return l.seen.Spec.AcquireTime.Equal(&metav1.MicroTime{Time: when})
}

func (l *lease) ours() bool {
	return marks.HolderOf(l.seen) == *l.claim.HolderIdentity && l.acquiredAt(l.holder.AcquireTime)
}

// remaining is how long the Lease still keeps others out, by the server's clock.
func (l *lease) remaining() time.Duration { return marks.ExpiryOf(l.seen).Sub(l.client.Now()) }

// send makes a request, and keeps the Lease that it returns.
func (l *lease) send(ctx context.Context, verb string, request func() (*coordinationv1.Lease, error)) error {
	found, err := kube.Fetch(ctx, l.client, request)
	if err == nil {
		l.seen = found
		return nil
	}
	advice := report.TextIf(apierrors.IsForbidden(err) || apierrors.IsNotFound(err),
		"; a roll needs get, create and update on it, or pass --lease NAMESPACE/NAME")
	return fmt.Errorf("cannot %s Lease %s: %w%s", verb, l.name, err, advice)
}

func (l *lease) read(ctx context.Context) error {
	return l.send(ctx, "read", func() (*coordinationv1.Lease, error) {
		found, err := l.api.Get(ctx, l.name.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return &coordinationv1.Lease{}, nil
		}
		return found, err
	})
}

func (l *lease) write(ctx context.Context, verb string, spec coordinationv1.LeaseSpec, dryRun kube.DryRun) error {
	object, run := l.seen.DeepCopy(), l.mark()
	object.Name, object.Spec = l.name.Name, spec
	run.AcquireTime = l.holder.AcquireTime
	metav1.SetMetaDataLabel(&object.ObjectMeta, marks.LeaseLabel, "true")
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, marks.RunKey, run.Annotation())
	var sent time.Time
	err := l.send(ctx, verb, func() (*coordinationv1.Lease, error) {
		sent = time.Now()
		object.Spec.RenewTime = &metav1.MicroTime{Time: l.client.Now()}
		if object.ResourceVersion == "" {
			return l.api.Create(ctx, object, metav1.CreateOptions{DryRun: dryRun.Options()})
		}
		return l.api.Update(ctx, object, metav1.UpdateOptions{DryRun: dryRun.Options()})
	})
	if err != nil {
		return err
	}
	l.renewed = sent
	if by, asked := l.seen.Annotations[marks.StopKey]; asked {
		l.stop(stoppedError{"at the request of " + by})
	}
	return nil
}

// waitUntilFree returns once the Lease is free, and changes nothing. A holder that renews it is alive,
// which is a heldError; one that does not has crashed, and is outwaited.
func (l *lease) waitUntilFree(ctx context.Context, announce func(*report.Wait)) error {
	err := l.read(ctx)
	version, announced := l.seen.ResourceVersion, false
	for ; err == nil && l.remaining() > 0; err = l.read(ctx) {
		left := l.remaining()
		if l.seen.ResourceVersion != version || left > 2*leaseDuration {
			return heldError{l.seen}
		}
		if !announced && leaseDuration-left > 2*renewInterval {
			announced = true
			wait := l.wait(report.WaitLease)
			wait.Duration = left.Round(time.Second)
			announce(wait)
		}
		if err := kube.Sleep(ctx, leaseRecheck); err != nil {
			return fmt.Errorf("%w, while %w", err, heldError{l.seen})
		}
	}
	return err
}

// take claims the Lease as waitUntilFree left it, and fails if another roll has come in between.
func (l *lease) take(ctx context.Context, identity string, dryRun kube.DryRun) error {
	delete(l.seen.Annotations, marks.StopKey)
	now := l.client.Now().Truncate(time.Microsecond).UTC()
	l.holder = marks.Holder{Lease: l.name.String(), AcquireTime: now}
	l.claim = coordinationv1.LeaseSpec{
		HolderIdentity:       &identity,
		LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
		AcquireTime:          &metav1.MicroTime{Time: now},
	}
	if err := l.write(ctx, "take", l.claim, dryRun); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := l.read(ctx); err != nil || l.ours() {
		return err
	}
	if marks.HolderOf(l.seen) == "" {
		return fmt.Errorf("another roll had Lease %s while this one was planning; run it again", l.name)
	}
	return heldError{l.seen}
}

// rewrite changes a Lease that is still ours, through any outage, unless the last write is younger than maxAge.
func (l *lease) rewrite(ctx context.Context, spec coordinationv1.LeaseSpec, maxAge time.Duration) error {
	return l.client.RetryThroughOutages(ctx, func() error {
		if l.lock.Acquire(ctx, 1) != nil {
			return fmt.Errorf("cannot update Lease %s: %w", l.name, context.Cause(ctx))
		}
		defer l.lock.Release(1)
		for l.ours() {
			// By the wall clock, since the monotonic one stops while a laptop sleeps.
			if time.Since(l.renewed.Round(0)).Abs() < maxAge {
				return nil
			}
			err := l.write(ctx, "update", spec, kube.DryRunNone)
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				return err
			}
			// A conflict may be no more than a lost reply.
			if err := l.read(ctx); err != nil {
				return err
			}
		}
		if marks.HolderOf(l.seen) == "" {
			return lostError{fmt.Errorf("someone deleted or released Lease %s", l.name)}
		}
		return lostError{heldError{l.seen}}
	})
}

// renew proves that the Lease is ours, and waits out any outage to do so. It also bears refusals for as long
// as the Lease lasts: behind a load balancer, nothing else shows that an API server has only just started.
func (l *lease) renew(ctx context.Context) error {
	for refusedFor := time.Duration(0); ; refusedFor += renewInterval {
		err := l.rewrite(ctx, l.claim, 0)
		if err == nil || is[lostError](err) || refusedFor > leaseDuration || kube.Sleep(ctx, renewInterval) != nil {
			return err
		}
	}
}

// keepRenewing renews the Lease until that fails or ctx ends.
func (l *lease) keepRenewing(ctx context.Context) (err error) {
	for err == nil {
		err = cmp.Or(kube.Sleep(ctx, renewInterval), l.renew(ctx))
	}
	return err
}

// Stop asks the roll that holds a Lease to start no more nodes, and returns who runs that roll.
// It returns once the roll has shown that it is alive, and so has seen the request.
func Stop(ctx context.Context, drainer *drain.Drainer, name types.NamespacedName) (holder string, err error) {
	l := newLease(drainer.Client, name)
	if err := l.requestStop(ctx, marks.Truncate(drainer.WhoAmI(ctx))); err != nil {
		return "", err
	}
	holder, asked := marks.HolderOf(l.seen), l.seen.Spec
	for l.seen.Spec.RenewTime.Equal(asked.RenewTime) {
		if l.remaining() <= 0 {
			return "", fmt.Errorf("no roll is running: %s has stopped renewing Lease %s", holder, name)
		}
		if err := cmp.Or(kube.Sleep(ctx, leaseRecheck), l.read(ctx)); err != nil {
			return "", err
		}
	}
	if marks.HolderOf(l.seen) != "" && !l.seen.Spec.AcquireTime.Equal(asked.AcquireTime) {
		return "", fmt.Errorf("another roll has begun in the meantime: %w; run this again to stop that one",
			heldError{l.seen})
	}
	return holder, nil
}

func (l *lease) requestStop(ctx context.Context, by string) error {
	for {
		if err := l.read(ctx); err != nil {
			return err
		}
		if l.remaining() <= 0 {
			return fmt.Errorf("no roll is running: nobody holds Lease %s; "+
				"for a roll with a --lease of its own, pass the same", l.name)
		}
		metav1.SetMetaDataAnnotation(&l.seen.ObjectMeta, marks.StopKey, by)
		err := l.send(ctx, "update", func() (*coordinationv1.Lease, error) {
			return l.api.Update(ctx, l.seen, metav1.UpdateOptions{})
		})
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}
