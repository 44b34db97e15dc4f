package roll

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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

func (r *roller) daemonsOn(ctx context.Context, node string) (pods []cluster.DaemonPod, err error) {
	err = retryThroughOutages(ctx, r.drainer.Client, func() error {
		pods, err = r.drainer.DaemonsOn(ctx, node)
		return err
	})
	return pods, err
}

// withReadyDaemons adds the ready pods to a list of daemons, in place of what it says of them.
func withReadyDaemons(daemons []marks.Daemon, pods []cluster.DaemonPod) []marks.Daemon {
	daemons = slices.Clone(daemons)
	for _, pod := range pods {
		if pod.Pod.Serving() {
			daemons = append(slices.DeleteFunc(daemons, pod.Daemon.Is), pod.Daemon)
		}
	}
	return daemons
}

// recordDaemons notes which daemons are ready before COMMAND.
func (n *nodeRun) recordDaemons() error {
	if !n.roller.request.WaitForDaemons {
		return nil
	}
	pods, err := n.roller.daemonsOn(n.ctx, n.name)
	if err != nil {
		return err
	}
	n.progress.Daemons = withReadyDaemons(n.progress.Daemons, pods)
	var latest time.Time
	for _, daemon := range n.progress.Daemons {
		if daemon.ReadySince.After(latest) {
			latest = daemon.ReadySince
		}
	}
	return waitOutSecond(n.ctx, n.roller.drainer.Client, latest)
}

// waitOutSecond returns once a new timestamp would differ from this one, since the server keeps
// only whole seconds.
func waitOutSecond(ctx context.Context, client *kube.Client, timestamp time.Time) error {
	return kube.Sleep(ctx, min(timestamp.Add(time.Second).Sub(client.Now()), time.Second))
}

// daemonWait returns what keeps a daemon from counting as ready, or nil. After a reboot the pod's
// status stays as it was until the kubelet has caught up, and proves nothing.
func daemonWait(daemon marks.Daemon, node string, pods []cluster.DaemonPod, rebooted bool) *report.Wait {
	wait := report.NewWait(report.WaitDaemonPod, cluster.KindDaemonSet.Named(daemon.Namespace, daemon.Name))
	if daemon.Mirror {
		wait.Objects[0] = cluster.KindPod.Named(daemon.Namespace, daemon.Name+"-"+node)
	}
	for _, pod := range pods {
		switch {
		case !pod.Daemon.Is(daemon):
		case !pod.Pod.Serving():
			wait = report.NewWait(report.WaitDaemon, pod.Pod.Ref()).WithDetails(pod.Pod.Trouble)
		case rebooted && pod.Daemon.ReadySince.Equal(daemon.ReadySince):
			wait = report.NewWait(report.WaitDaemonRestart, pod.Pod.Ref())
		default:
			return nil
		}
	}
	return wait
}

// waitForDaemons waits for the daemons that were ready before COMMAND. While pods await the
// uncordon it gives up after a time, and is called again once they are ready.
func (n *nodeRun) waitForDaemons() error {
	if !n.roller.request.WaitForDaemons || len(n.progress.Daemons) == 0 {
		return nil
	}
	started, nextLook := time.Now(), time.Now().Add(daemonSetLag)
	return n.awaitDaemons(func(pods []cluster.DaemonPod) (*report.Wait, error) {
		if len(n.deferred.Ready) > 0 && time.Since(started) > daemonsHeadStart {
			return nil, nil
		}
		if time.Now().After(nextLook) {
			nextLook = time.Now().Add(daemonSetLag)
			n.dropUnwantedDaemons(pods)
		}
		for _, daemon := range n.progress.Daemons {
			if wait := daemonWait(daemon, n.name, pods, rebooted(n.node, n.progress)); wait != nil {
				return wait, nil
			}
		}
		return nil, nil
	})
}

// dropUnwantedDaemons gives up on the DaemonSets that are gone, or no longer select the node.
func (n *nodeRun) dropUnwantedDaemons(pods []cluster.DaemonPod) {
	d := n.roller.drainer
	n.progress.Daemons = slices.DeleteFunc(slices.Clone(n.progress.Daemons), func(daemon marks.Daemon) bool {
		if daemon.Mirror || slices.ContainsFunc(pods, func(pod cluster.DaemonPod) bool { return pod.Daemon.Is(daemon) }) {
			return false
		}
		lacksPods, err := d.DaemonSetLacksPods(n.ctx, daemon)
		switch set := cluster.KindDaemonSet.Named(daemon.Namespace, daemon.Name); {
		case lacksPods || n.ctx.Err() != nil || d.Client.Transient(err):
			return false
		case err != nil:
			d.Warn(n.name, "not waiting for %s, which has no pod on node %s and cannot be read: %v", set, n.name, err)
		default:
			d.Warn(n.name, "not waiting for %s, which no longer wants a pod on node %s", set, n.name)
		}
		return true
	})
}

// awaitDaemons is awaitNode for a wait on the node's daemons. It also calls pending once a second.
func (n *nodeRun) awaitDaemons(pending func([]cluster.DaemonPod) (*report.Wait, error)) error {
	ctx, cancel := context.WithCancel(n.ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()

	var lock sync.Mutex
	var pods []cluster.DaemonPod
	var listed bool
	var followErr error
	wake := make(chan struct{}, 1)
	update := func(change func()) {
		lock.Lock()
		defer lock.Unlock()
		change()
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	following.Go(func() {
		err := n.roller.drainer.FollowDaemons(ctx, n.name, func(now []cluster.DaemonPod) { update(func() { pods, listed = now, true }) })
		if ctx.Err() == nil {
			update(func() { followErr = err })
		}
	})
	following.Go(func() {
		for kube.Sleep(ctx, time.Second) == nil {
			update(func() {})
		}
	})
	return n.awaitNode(wake, func() (*report.Wait, error) {
		lock.Lock()
		pods, listed, err := pods, listed, followErr
		lock.Unlock()
		if !listed || err != nil {
			return report.NewWait(report.WaitPodList, n.node.Ref()).RoutineIf(true), err
		}
		return pending(pods)
	})
}
