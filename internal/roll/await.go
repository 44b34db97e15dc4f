package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// daemonSetLag is how long a DaemonSet's controller gets to notice that a node lacks its pod.
	daemonSetLag = 10 * time.Second
	// daemonsHeadStart is how long daemons may hold up an uncordon that other pods await. They may
	// need one of those pods, such as a webhook's.
	daemonsHeadStart = 15 * time.Second
)

// pendingFunc returns what is still awaited, or nil.
type pendingFunc func() (*report.Wait, error)

// awaitReturn waits until nothing more is to come of COMMAND, and the node is fit to be uncordoned.
func (t *turn) awaitReturn() error {
	t.evidence.renewalAfter = time.Now()
	if !t.WaitForDaemons {
		t.progress.Daemons = nil
	}
	var readySince time.Time
	err := t.awaitConfirmed(func() (*report.Wait, error) {
		missing := t.missing()
		if !t.node.Ready() || readySince.IsZero() {
			readySince = time.Now()
		}
		// What lifts a taint, or what a daemon needs, may be a pod that awaits the uncordon.
		daemonsLate := missing.Is(report.WaitDaemon, report.WaitDaemonPod, report.WaitDaemonRestart) &&
			min(time.Since(readySince), time.Since(t.evidence.bootSeen)) > daemonsHeadStart
		if missing.Is(report.WaitTaint) || daemonsLate && t.hasDeferredWorkloads() {
			missing = nil
		}
		return t.evidence.awaitedEffect(t.Request, t.progress, missing)
	})
	// A node that is still up has not had what COMMAND was for.
	stillUp := t.node != nil && t.node.Ready() && !t.node.Terminating
	timedOut := err != nil && drain.FailureOutcome(t.ctx) == report.TimedOut
	if timedOut && stillUp && t.wait.Is(report.WaitReboot, report.WaitNodeDeletion) {
		return noEffectError{err}
	}
	return err
}

// awaitService keeps the node's place taken until it is in service.
func (t *turn) awaitService() error {
	return t.awaitNode(nil, func() (*report.Wait, error) { return t.missing(), nil })
}

// awaitSoak keeps the node in progress for --soak, and fails if it or its daemons go unready meanwhile.
func (t *turn) awaitSoak() error {
	if err := t.look(); err != nil {
		return err
	}
	t.progress.Daemons = withReadyDaemons(t.progress.Daemons, t.evidence.health.Daemons)
	// From here on, a status from before the boot is the one that has just been accepted.
	t.progress.NodeInfo = t.node.NodeInfo
	t.evidence.bootSeen = time.Time{}
	readySince, started := t.node.ReadySince, time.Now()
	return t.awaitConfirmed(func() (*report.Wait, error) {
		// This may give up on a daemon, and so comes first.
		missing := t.missing()
		awaited := t.progress.Daemons
		if !t.node.Ready() {
			return nil, fmt.Errorf("it went unready during --soak (%s)", t.node.Trouble)
		}
		if !t.node.ReadySince.Equal(readySince) || rebooted(t.node, t.progress.Baseline) {
			return nil, errors.New("it was down for a moment during --soak")
		}
		for _, d := range t.evidence.health.Daemons {
			changed := slices.ContainsFunc(awaited, d.Daemon.Is) && !slices.ContainsFunc(awaited, d.Daemon.Equal)
			if changed && d.Pod.Live() {
				return nil, fmt.Errorf("it failed --soak, because its daemon %s went unready or was restarted",
					d.Pod.Path())
			}
		}
		if missing == nil && time.Since(started) < t.Soak {
			missing = t.evidence.wait(report.WaitSoak)
			missing.Duration = t.Soak
		}
		return missing, nil
	})
}

// missing is the evidence's, once the DaemonSets that no longer want a pod on the node are set aside.
func (t *turn) missing() *report.Wait {
	wait := t.evidence.missing()
	// A new taint may be why a DaemonSet wants no pod here.
	if wait == nil || wait.Object().Kind != cluster.KindDaemonSet || t.evidence.taintWait() != nil {
		t.podMissingSince = time.Time{}
		return wait
	}
	t.podMissingSince = cmp.Or(t.podMissingSince, time.Now())
	if time.Since(t.podMissingSince) < daemonSetLag {
		return wait
	}
	set := wait.Object()
	daemon := marks.Daemon{Namespace: set.Namespace, Name: set.Name}
	switch lacksPods, err := t.Reader.DaemonSetLacksPods(t.ctx, daemon); {
	case lacksPods || t.ctx.Err() != nil || t.Client.Transient(err):
		t.podMissingSince = time.Now()
		return wait
	case err != nil:
		t.Warn(t.name, "not waiting for %s, which has no pod on node %s and cannot be read: %v", set, t.name, err)
	default:
		t.Warn(t.name, "not waiting for %s, which no longer wants a pod on node %s", set, t.name)
	}
	t.progress.Daemons = lists.Reject(t.progress.Daemons, daemon.Is)
	t.evidence.before = t.progress.Baseline
	return t.missing()
}

// awaitConfirmed is awaitNode, but ends only if a fresh read agrees. The watches may lag, or be broken.
func (t *turn) awaitConfirmed(pending pendingFunc) error {
	return t.awaitNode(nil, func() (*report.Wait, error) {
		wait, err := pending()
		if wait != nil || err != nil {
			return wait, err
		}
		health := t.evidence.health
		if len(t.progress.Daemons) > 0 {
			if health.Daemons, err = t.daemonsOn(t.ctx, t.name); err != nil {
				return nil, err
			}
		}
		if _, err = t.nodeCache.Sync(t.ctx); err == nil {
			err = t.readNode()
		}
		if err != nil {
			return nil, err
		}
		t.evidence.observe(t.node, health, t.progress.Baseline)
		return pending()
	})
}

// awaitNode is await with the evidence kept up to date. It ends if the node is gone. While the node may go
// down at any moment, it is cordoned again if someone uncordons it, and fails if a pod has landed on it.
func (t *turn) awaitNode(wake <-chan struct{}, pending pendingFunc) error {
	return t.await(wake, func() (*report.Wait, error) {
		if err := t.readNode(); err != nil {
			return nil, err
		}
		health, err := t.watch.Get()
		if err != nil || !health.Listed() {
			return report.WaitPodList.Routine(t.node.Ref()), err
		}
		if health.LeaseErr != nil {
			t.warnOfNodeLeases.Do(func() {
				t.Warn("", "a node that has gone silent counts as in service until it is NotReady: %v", health.LeaseErr)
			})
		}
		landed, err := t.keepCordoned()
		if err != nil {
			return nil, err
		}
		t.evidence.observe(t.node, health, t.progress.Baseline)
		wait, err := pending()
		if wait != nil && landed != nil {
			err = fmt.Errorf("someone uncordoned it during its maintenance, and pod %s landed on it", landed.Path())
		}
		return wait, err
	})
}

// look brings the evidence up to date.
func (t *turn) look() error {
	return t.awaitNode(nil, func() (*report.Wait, error) { return nil, nil })
}

// readNode takes the node that now has the name from the cache.
func (t *turn) readNode() error {
	node, _, _ := t.nodeCache.Get(t.name)
	if t.node == nil || node == nil || node.UID != t.node.UID {
		t.node = nil
		return errGone
	}
	t.node = node
	if t.admitted && t.progress.Phase != marks.PhaseDrain && machineReplaced(node, t.progress.Baseline) {
		return errGone
	}
	return nil
}

// keepCordoned returns a pod that has landed on the node since it was drained, if there is one.
func (t *turn) keepCordoned() (*cluster.Pod, error) {
	if t.node.Cordoned || !awaitsReturn(t.progress.Phase) {
		return nil, nil
	}
	if err := t.edit(t.ctx, t.hold); err != nil {
		return nil, fmt.Errorf("someone uncordoned it during its maintenance: %w", err)
	}
	t.Warn(t.name, "someone uncordoned node %s during its maintenance; it is cordoned again", t.name)
	if err := kube.Sleep(t.ctx, drain.BindWindow); err != nil {
		return nil, err
	}
	pods, err := t.Reader.PodsOn(t.ctx, t.name)
	for _, pod := range pods {
		if pod.Live() && !pod.Mirror && !pod.ToleratesCordon() && !t.report.HasPod(pod.UID) {
			return pod, nil
		}
	}
	return nil, err
}

// await calls pending after each change to a node or its health, once a second, and when wake fires.
func (t *turn) await(wake <-chan struct{}, pending pendingFunc) error {
	for tick := time.Tick(time.Second); ; {
		_, nodesChanged, err := t.nodeCache.Get(t.name)
		if err != nil {
			return err
		}
		wait, err := pending()
		if wait == nil || err != nil {
			return err
		}
		t.announceWait(wait)
		select {
		case <-nodesChanged:
		case <-t.watch.Changed:
		case <-tick:
		case <-wake:
		case <-t.ctx.Done():
			return t.endedWhileWaiting(context.Cause(t.ctx))
		}
	}
}

// announceWait says what the node waits for, unless that is the same as before.
func (t *turn) announceWait(wait *report.Wait) {
	if wait.Same(t.wait) && wait.Routine == t.wait.Routine {
		return
	}
	wait.Since = time.Now()
	if t.wait.Is(wait.Reason) {
		wait.Since = t.wait.Since
	}
	t.wait = wait
	if !wait.Routine {
		t.Listen(report.Event{Kind: report.Waiting, Node: t.member.name, Wait: wait})
	}
}

func (t *turn) endedWhileWaiting(cause error) error {
	t.report.Waits = []*report.Wait{t.wait}
	return whileWaiting(cause, t.wait)
}

func (s *shared) daemonsOn(ctx context.Context, node string) (pods []cluster.DaemonPod, err error) {
	err = s.Client.RetryThroughOutages(ctx, func() error {
		pods, err = s.Reader.DaemonsOn(ctx, node)
		return err
	})
	return pods, err
}
