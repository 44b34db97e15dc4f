package roll

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// rebootWindow is how long a node to which nothing happens stays cordoned. It covers shutdown -r +1.
	rebootWindow = 90 * time.Second
	// rebootWindowWithoutLease adds the time that the node controller takes to notice a silent node.
	rebootWindowWithoutLease = 2 * time.Minute
	// shortestOutage tells a node that went down from a kubelet that was restarted. That is not Ready
	// for a moment, and a reboot may still follow.
	shortestOutage = 2 * time.Second
	// podStatusLag is the longest that a kubelet takes, after a boot, to correct the status of its pods.
	podStatusLag = 20 * time.Second
)

// evidence is what the cluster has shown of a node since COMMAND began. It does no I/O.
type evidence struct {
	now    time.Time
	node   *cluster.Node
	health observe.NodeHealth
	before marks.Baseline

	// renewalAfter is when a renewal of the node's Lease begins to prove anything.
	renewalAfter time.Time
	// bootSeen is when a new boot ID was last seen to appear, and beforeBoot has the daemons as they were until then.
	bootSeen   time.Time
	beforeBoot []marks.Daemon
	// earlierBoot is the ID of a boot that an earlier run's COMMAND may have caused.
	earlierBoot string

	// steadySince is when the node was last seen out of service, and downSince when it went unready.
	steadySince, downSince time.Time
	// settled is set once nothing more is to come of COMMAND.
	settled bool
}

// observe takes in the node's present state.
func (e *evidence) observe(node *cluster.Node, health observe.NodeHealth, before marks.Baseline) {
	e.now = time.Now()
	if e.node == nil {
		// A resumed run cannot know what came before the boot, and so doubts the first status that it sees.
		e.health = health
	}
	if rebooted(node, before) && (e.node == nil || node.BootID != e.node.BootID) {
		e.bootSeen, e.beforeBoot = e.now, withReadyDaemons(nil, e.health.Daemons)
	}
	e.node, e.health, e.before = node, health, before
}

func (e *evidence) wait(reason report.WaitReason) *report.Wait {
	return reason.For(e.node.Ref())
}

// missing returns what keeps the node from being in service, or nil. This one test serves a node that
// has rebooted, one that has not, and a successor.
func (e *evidence) missing() *report.Wait {
	node, lease := e.node, e.health.Lease
	hasLease := lease.Duration > 0
	switch {
	case node.Terminating:
		return e.wait(report.WaitNodeDeletion)
	case !node.Ready():
		return e.wait(report.WaitKubelet).WithDetails(node.Trouble)
	case node.NetworkUnavailable:
		return e.wait(report.WaitNetwork)
	case hasLease && lease.Silent(e.now):
		return e.wait(report.WaitNodeLease)
	}
	for _, daemon := range e.before.Daemons {
		if wait := e.daemonWait(daemon); wait != nil {
			return wait
		}
	}
	if hasLease && !e.leaseRenewed() {
		return e.wait(report.WaitNodeLease).RoutineIf(true)
	}
	return e.taintWait()
}

// leaseRenewed reports whether the kubelet has shown that it lives. After a boot it renews its Lease
// some seconds before it posts the new boot ID.
func (e *evidence) leaseRenewed() bool {
	lease := e.health.Lease
	backFromBoot := !e.bootSeen.IsZero() && lease.AfterSilence
	return lease.Renewed && (backFromBoot || lease.Seen.After(cmp.Or(e.bootSeen, e.renewalAfter)))
}

// daemonWait returns what keeps a daemon from counting as ready, or nil.
func (e *evidence) daemonWait(daemon marks.Daemon) *report.Wait {
	wait := report.WaitDaemonPod.For(cluster.KindDaemonSet.Named(daemon.Namespace, daemon.Name))
	if daemon.Mirror {
		wait.Objects[0] = cluster.KindPod.Named(daemon.Namespace, daemon.Name+"-"+e.node.Name)
	}
	for _, pod := range e.health.Daemons {
		switch {
		case !pod.Daemon.Is(daemon) || pod.Pod.Terminating():
		case !pod.Pod.Serving():
			wait = report.WaitDaemon.For(pod.Pod.Ref()).WithDetails(pod.Pod.Trouble)
		case e.predatesBoot(pod.Daemon):
			wait = report.WaitDaemonRestart.For(pod.Pod.Ref())
		default:
			return nil
		}
	}
	return wait
}

// predatesBoot reports whether a daemon's status may be from before the reboot. One that came after COMMAND
// began, and before the boot ID, may also be from the new boot. It is, if the kubelet lets it stand.
func (e *evidence) predatesBoot(status marks.Daemon) bool {
	return !e.bootSeen.IsZero() && (slices.ContainsFunc(e.before.Daemons, status.Equal) ||
		slices.ContainsFunc(e.beforeBoot, status.Equal) && e.now.Sub(e.bootSeen) < podStatusLag)
}

// taintWait names a taint that keeps pods off the node, and that it lacked before.
func (e *evidence) taintWait() *report.Wait {
	// The node controller takes these off a moment after their cause has gone.
	lagging := []string{
		corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady,
		corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable,
	}
	for _, taint := range e.node.Taints {
		if taint.Effect == corev1.TaintEffectPreferNoSchedule ||
			taint.Key == corev1.TaintNodeUnschedulable && e.node.Cordoned {
			continue
		}
		isNew := e.before.Taints != nil && !slices.Contains(e.before.Taints, taintName(taint))
		if lags := slices.Contains(lagging, taint.Key); lags || isNew {
			return e.wait(report.WaitTaint).WithDetails(taint.Key).RoutineIf(lags)
		}
	}
	return nil
}

// awaitedEffect returns what may still come of COMMAND, or nil once nothing will. The caller has set aside
// whatever need not hold up the uncordon, and passes what else is missing.
func (e *evidence) awaitedEffect(request Request, progress marks.Roll, missing *report.Wait) (*report.Wait, error) {
	node := e.node
	outOfService := missing != nil && !missing.Routine
	if e.steadySince.IsZero() || outOfService {
		e.steadySince = e.now
	}
	wasDown := !e.downSince.IsZero() && e.now.Sub(e.downSince) >= shortestOutage
	e.downSince = cmp.Or(e.downSince, e.now)
	if node.Ready() {
		e.downSince = time.Time{}
	}
	window := rebootWindow
	if e.health.LeaseErr != nil {
		window = rebootWindowWithoutLease
	}
	windowEnd := e.steadySince.Add(window)
	// Only a renewal after the window shows that the node did not go down at the end of it.
	lease := e.health.Lease
	windowPassed := e.now.After(windowEnd) && (lease.Duration == 0 || lease.Seen.After(windowEnd))
	hasRebooted := rebooted(node, e.before)
	unexplained := progress.ConnectionLost && !hasRebooted
	noRebootToCome := windowPassed || request.ExpectReboot == No

	switch {
	case e.settled || progress.Replaces != "" || progress.Phase == marks.PhaseVerify:
	case unexplained && request.ExpectReboot != Yes && noRebootToCome:
		return nil, commandFailedError{errors.New("COMMAND failed: exit status 255, and the node has not rebooted")}
	case request.ExpectReplacement == Yes:
		return e.wait(report.WaitNodeDeletion), nil
	case hasRebooted && node.BootID != e.earlierBoot:
	case request.ExpectReboot == Yes && !hasRebooted:
		return e.wait(report.WaitReboot).WithDetails(node.Trouble), nil
	case noRebootToCome || wasDown && node.Ready() && !unexplained && e.earlierBoot == "":
	case outOfService:
		return missing, nil
	default:
		wait := e.wait(report.WaitPossibleReboot)
		wait.Duration = window
		return wait, nil
	}
	e.settled = true
	return missing, nil
}

func rebooted(node *cluster.Node, before marks.Baseline) bool {
	return node.BootID != "" && node.BootID != before.BootID
}

// machineReplaced reports whether another machine has taken over the Node.
func machineReplaced(node *cluster.Node, before marks.Baseline) bool {
	return node.MachineID != "" && before.MachineID != "" && node.MachineID != before.MachineID
}

// updatedBaseline takes in the node as it is now, but keeps the daemons and taints from before an earlier COMMAND,
// which may have broken the node.
func updatedBaseline(node *cluster.Node, baseline marks.Baseline) marks.Baseline {
	baseline.NodeInfo, baseline.MachineID = node.NodeInfo, node.MachineID
	if baseline.Taints == nil {
		baseline.Taints = lists.Map(node.Taints, taintName)
	}
	return baseline
}

func taintName(taint corev1.Taint) string { return taint.Key + ":" + string(taint.Effect) }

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
