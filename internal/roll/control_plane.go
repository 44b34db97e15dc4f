package roll

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// troubles says why nodes count as down or as unavailable, in the words that follow each one's name.
type troubles map[string]string

const inUnfinishedRoll = "is in an unfinished roll"

func notReady(why string) string { return "is not Ready" + report.Optional(" (%s)", why) }

func (t troubles) names() []string { return slices.Sorted(maps.Keys(t)) }

func (t troubles) sentences() []string {
	return lists.Map(t.names(), func(name string) string { return name + " " + t[name] })
}

// wait is for the nodes to recover.
func (t troubles) wait(reason report.WaitReason) *report.Wait {
	return reason.For(lists.Map(t.names(), cluster.NodeRef)...).WithDetails(t.sentences()...)
}

func (r *run) isControlPlane(node *cluster.Node) bool {
	replacesEtcd := node.Mark.Roll != nil && r.etcd.Has(node.Mark.Roll.Replaces)
	return node.ControlPlane() || r.etcd.Has(node.Name) || replacesEtcd
}

// addNotReady adds the control-plane nodes that are not Ready, in place of any other trouble that they have.
func (r *run) addNotReady(down troubles, nodes nodeMap) {
	for name, node := range nodes {
		if r.isControlPlane(node) && !node.Ready() {
			down[name] = notReady(node.Trouble)
		}
	}
}

// controlPlanesDown returns those that are unhealthy or that a roll has in progress, selected or not.
func (p *pool) controlPlanesDown() troubles {
	down := troubles{}
	for _, m := range p.queue {
		if m.controlPlane && !p.needsDrain(m) {
			down[m.name] = inUnfinishedRoll
		}
	}
	for name, node := range p.nodes {
		// A holder under our own Lease is dead, and someone has uncordoned its node if it is open.
		holder := node.Mark.Holder
		held := holder != nil && !holder.Waiting && (node.Cordoned || holder.LeaseName() != p.request.Lease)
		// An interrupted roll lets go of a node that may be about to go down.
		goingDown := node.Cordoned && node.Mark.Roll != nil && commandInEffect(*node.Mark.Roll)
		if (held || goingDown) && p.run.isControlPlane(node) {
			down[name] = inUnfinishedRoll
		}
	}
	maps.Copy(down, p.unreadyMirrorPods)
	p.run.addNotReady(down, p.nodes)
	return down
}

// nextControlPlane returns a queued control-plane node whose turn cannot cost etcd its quorum:
// the node is lost to it already, or no other is down.
func (p *pool) nextControlPlane() (member, bool) {
	down := p.controlPlanesDown()
	allowed := lists.Filter(p.candidates(), func(m member) bool {
		return m.controlPlane &&
			(!p.needsDrain(m) || !p.nodes[m.name].Ready() || len(sets.KeySet(down).Delete(m.name)) == 0)
	})
	if allowed == nil {
		return member{}, false
	}
	return allowed[max(0, slices.IndexFunc(allowed, p.isOut))], true
}

// controlPlanesInTheWay returns those that are down, if that keeps every queued one from its turn.
func (p *pool) controlPlanesInTheWay() troubles {
	if _, found := p.nextControlPlane(); found || !p.controlPlaneQueued() {
		return nil
	}
	return p.controlPlanesDown()
}

// readControlPlanes tells the pool of unready mirror pods, while a control-plane node is queued.
func (r *roller) readControlPlanes() (err error) {
	if len(r.pool.inProgress) == 0 && r.pool.controlPlaneQueued() {
		r.pool.unreadyMirrorPods, err = r.unreadyMirrorPods(r.startCtx, r.pool.nodes)
	}
	return err
}

// unreadyMirrorPods finds the control-plane nodes on which etcd, for one, is down.
func (s *shared) unreadyMirrorPods(ctx context.Context, nodes nodeMap) (troubles, error) {
	found := troubles{}
	for name, node := range nodes {
		if !s.WaitForDaemons || !s.run.isControlPlane(node) || !node.Ready() {
			continue
		}
		pods, err := s.daemonsOn(ctx, name)
		if err != nil {
			return nil, err
		}
		if pod := lists.Find(pods, isUnreadyMirrorPod).Pod; pod != nil {
			found[name] = "has the unready pod " + pod.Path() + report.Optional(" (%s)", pod.Trouble)
		}
	}
	return found, nil
}

// isUnreadyMirrorPod passes over a static pod that has done its work, unless that is etcd.
func isUnreadyMirrorPod(d cluster.DaemonPod) bool {
	return d.Daemon.Mirror && !d.Pod.Serving() && (d.Pod.Phase != corev1.PodSucceeded || d.Daemon.IsEtcd())
}

// awaitControlPlanes comes before a control-plane node's COMMAND, since another may have gone
// down during its drain. A node that is down itself costs the quorum nothing more.
func (t *turn) awaitControlPlanes() error {
	ctx, cancel := t.until(t.leaseCtx)
	defer cancel()
	for {
		view, err := t.nodeCache.Sync(ctx)
		if node := view.Nodes[t.name]; err != nil || node == nil || !node.Ready() {
			return err
		}
		down, err := t.unreadyMirrorPods(ctx, view.Nodes)
		if err != nil {
			return err
		}
		t.run.addNotReady(down, view.Nodes)
		delete(down, t.name)
		if len(down) == 0 {
			return nil
		}
		t.announceWait(down.wait(report.WaitControlPlane))
		if err := kube.Sleep(ctx, recheckInterval); err != nil {
			return t.endedWhileWaiting(err)
		}
	}
}
