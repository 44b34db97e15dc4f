package roll

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nextControlPlane returns a queued control-plane node whose turn cannot cost etcd its quorum:
// the node is lost to it already, or no other is down.
func (p *pool) nextControlPlane() (member, bool) {
	down := p.controlPlanesDown()
	var allowed []member
	for _, queued := range p.candidates() {
		if queued.controlPlane && (p.lostToQuorum(queued) || len(otherThan(queued.name, down)) == 0) {
			allowed = append(allowed, queued)
		}
	}
	if len(allowed) == 0 {
		return member{}, false
	}
	return allowed[max(0, slices.IndexFunc(allowed, p.isOut))], true
}

func (p *pool) lostToQuorum(m member) bool {
	return p.commandHasSucceeded(m) || !p.nodes[m.name].Ready()
}

// controlPlanesDown lists those that are unhealthy or that a roll has in progress, selected or not.
func (p *pool) controlPlanesDown() []report.NodeTrouble {
	down := p.unhealthyControlPlanes(p.nodes, p.unreadyMirrorPods)
	addInProgress := func(name string) {
		if !slices.ContainsFunc(down, func(trouble report.NodeTrouble) bool { return trouble.Node == name }) {
			down = append(down, report.NodeTrouble{Node: name, Kind: report.TroubleInProgress})
		}
	}
	for _, queued := range p.queue {
		if queued.controlPlane && p.commandHasSucceeded(queued) {
			addInProgress(queued.name)
		}
	}
	for name, node := range p.nodes {
		// A holder under our own Lease is dead, and someone has uncordoned its node if it is open.
		holder := node.Mark.Holder
		held := holder != nil && !holder.Waiting && (node.Cordoned || holder.LeaseName() != p.request.Lease)
		// An interrupted roll lets go of a node that may be about to go down.
		goingDown := node.Cordoned && node.Mark.Roll != nil && commandInEffect(*node.Mark.Roll)
		if (held || goingDown) && p.isControlPlane(node) {
			addInProgress(name)
		}
	}
	return sortedByNode(down)
}

func (p *pool) unhealthyControlPlanes(
	nodes map[string]*cluster.Node, unreadyMirrorPods map[string]report.NodeTrouble,
) (down []report.NodeTrouble) {
	for name, node := range nodes {
		if trouble, unready := unreadyMirrorPods[name]; p.isControlPlane(node) && !node.Ready() {
			down = append(down, report.NodeTrouble{Node: name, Kind: report.TroubleNotReady, Details: node.Trouble})
		} else if unready {
			down = append(down, trouble)
		}
	}
	return sortedByNode(down)
}

func sortedByNode(troubles []report.NodeTrouble) []report.NodeTrouble {
	slices.SortFunc(troubles, func(a, b report.NodeTrouble) int { return strings.Compare(a.Node, b.Node) })
	return troubles
}

func otherThan(node string, troubles []report.NodeTrouble) []report.NodeTrouble {
	return slices.DeleteFunc(slices.Clone(troubles), func(trouble report.NodeTrouble) bool {
		return trouble.Node == node
	})
}

// stalledControlPlanes returns the queued control-plane nodes that would never have their turn,
// even if each turn healed its node, and the nodes that they would wait for.
func (p *pool) stalledControlPlanes() (waiting []string, down []report.NodeTrouble) {
	_, left := p.simulate()
	if _, found := left.nextControlPlane(); found {
		return nil, nil
	}
	for _, queued := range left.queue {
		if queued.controlPlane {
			waiting, down = append(waiting, queued.name), left.controlPlanesDown()
		}
	}
	return waiting, down
}

// readControlPlanes tells the pool of unready mirror pods, while a control-plane node is queued.
func (r *roller) readControlPlanes(ctx context.Context) (err error) {
	if len(r.pool.inProgress) == 0 && slices.ContainsFunc(r.pool.queue, member.isControlPlane) {
		r.pool.unreadyMirrorPods, err = r.unreadyMirrorPods(ctx, r.pool.nodes)
	}
	return err
}

// unreadyMirrorPods finds the control-plane nodes on which etcd, for one, is down.
func (r *roller) unreadyMirrorPods(
	ctx context.Context, nodes map[string]*cluster.Node,
) (map[string]report.NodeTrouble, error) {
	found := map[string]report.NodeTrouble{}
	for name, node := range nodes {
		if !r.request.WaitForDaemons || !r.pool.isControlPlane(node) || !node.Ready() {
			continue
		}
		pods, err := r.daemonsOn(ctx, name)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(pods, isUnreadyMirrorPod); i >= 0 {
			pod := pods[i].Pod
			found[name] = report.NodeTrouble{
				Node: name, Kind: report.TroubleMirrorPodNotReady, Pod: pod.Ref(), Details: pod.Trouble,
			}
		}
	}
	return found, nil
}

// isUnreadyMirrorPod passes over a static pod that has done its work, unless that is etcd.
func isUnreadyMirrorPod(d cluster.DaemonPod) bool {
	return d.Daemon.Mirror && !d.Pod.Serving() && (d.Pod.Phase != corev1.PodSucceeded || d.Daemon.IsEtcd())
}

// etcdNodes finds the control-plane nodes that need not have a label to say so.
func (r *roller) etcdNodes(ctx context.Context) (sets.Set[string], error) {
	nodes := sets.New[string]()
	pods, err := r.drainer.Reader.AllPods(ctx)
	for _, pod := range pods {
		if pod.MirrorDaemon().IsEtcd() {
			nodes.Insert(pod.Node)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list pods: %w", err)
	}
	return nodes, nil
}

// awaitControlPlanes comes before a control-plane node's COMMAND, since another may have gone
// down during its drain. A node that is down itself costs the quorum nothing more.
func (t *turn) awaitControlPlanes() error {
	ctx, cancel := t.untilLeaseIsLost()
	defer cancel()
	for {
		view, err := t.roller.nodes.Sync(ctx)
		if node := view.Nodes[t.name]; err != nil || node == nil || !node.Ready() {
			return err
		}
		unready, err := t.roller.unreadyMirrorPods(ctx, view.Nodes)
		down := otherThan(t.name, t.roller.pool.unhealthyControlPlanes(view.Nodes, unready))
		if err != nil || len(down) == 0 {
			return err
		}
		t.announceWait(report.NewTroubleWait(report.WaitControlPlane, down))
		if err := kube.Sleep(ctx, recheckInterval); err != nil {
			return t.endedWhileWaiting(err)
		}
	}
}
