package roll

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// pool decides whose turn it is. It does no I/O.
type pool struct {
	request Request
	limit   int
	// nodes holds all nodes of the cluster, as last seen.
	nodes map[string]*cluster.Node
	run   *run
	// selected names those that count against the limit, even if COMMAND has changed their labels.
	// deselected names those whose labels were changed before their turn.
	selected, deselected sets.Set[string]
	// etcd names the nodes that have a mirror pod of etcd.
	etcd sets.Set[string]
	// unreadyMirrorPods holds the control-plane nodes that have one, as last read.
	unreadyMirrorPods map[string]report.NodeTrouble

	// queue holds the nodes whose turn has not come, in order.
	queue              []member
	inProgress, failed map[string]member
	// refused names the queued nodes that are passed over for now, because of their plans.
	refused sets.Set[string]
}

// member is a node to be rolled. It holds what must be known even when the node is gone.
type member struct {
	name, zone   string
	controlPlane bool
	pods         podCounts
	// deleted is set if an earlier run's COMMAND has had the node deleted, and its successor is awaited.
	deleted bool
}

func (m member) isControlPlane() bool { return m.controlPlane }

// newPool queues the nodes that the run has not finished, and has not brought about.
func newPool(
	request Request, run *run, selected []*cluster.Node, all map[string]*cluster.Node, etcd sets.Set[string],
) *pool {
	p := &pool{
		request: request, run: run, nodes: all, etcd: etcd, inProgress: map[string]member{}, failed: map[string]member{},
		selected: sets.New[string](), deselected: sets.New[string](), refused: sets.New[string](),
	}
	for _, node := range selected {
		p.nodes[node.Name] = node
		p.selected.Insert(node.Name)
		if !run.finished(node) && !run.isNew(node) && !run.hasGone(node.Name, all) {
			p.queue = append(p.queue, member{name: node.Name, zone: zoneOf(node), controlPlane: p.isControlPlane(node)})
		}
	}
	for _, old := range run.snapshot().Replacing {
		if run.isGone(old, all) {
			controlPlane := old.ControlPlane || slices.ContainsFunc(old.Daemons, marks.Daemon.IsEtcd)
			p.selected.Insert(old.Name)
			p.queue = append(p.queue, member{name: old.Name, zone: old.Zone, controlPlane: controlPlane, deleted: true})
		}
	}
	p.limit = request.MaxUnavailable.Of(len(p.selected))
	return p
}

func (p *pool) isControlPlane(node *cluster.Node) bool {
	replacesEtcd := node.Mark.Roll != nil && p.etcd.Has(node.Mark.Roll.Replaces)
	return node.ControlPlane() || p.etcd.Has(node.Name) || replacesEtcd
}

func zoneOf(node *cluster.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// update takes in the nodes. Those that have joined the selection count against the limit, but are not
// rolled. It dequeues and returns those that are gone, or have left the selection.
func (p *pool) update(nodes map[string]*cluster.Node) (dropped []string) {
	p.nodes = nodes
	for name, node := range nodes {
		if p.request.Nodes.Matches(node) {
			p.selected.Insert(name)
		}
	}
	for i, queued := range p.queue {
		switch node := nodes[queued.name]; {
		case queued.deleted || p.run.hasGone(queued.name, nodes):
			p.queue[i].deleted = true
		case node == nil || !p.request.Nodes.Matches(node) && !p.halfDone(queued):
			dropped = append(dropped, queued.name)
		}
	}
	p.dequeue(dropped...)
	p.selected.Delete(dropped...)
	p.deselected.Insert(dropped...)
	return dropped
}

func unavailable(node *cluster.Node) bool {
	return node != nil && (node.Cordoned || !node.Ready() || node.NetworkUnavailable)
}

// isOut reports whether a queued node counts against the limit already.
func (p *pool) isOut(m member) bool { return p.commandHasSucceeded(m) || unavailable(p.nodes[m.name]) }

// resumeAt returns the phase at which a queued node's turn begins.
func (p *pool) resumeAt(m member) marks.Phase {
	if m.deleted {
		return marks.PhaseReplace
	}
	node := p.nodes[m.name]
	return resumeAt(p.run.progressOf(node), node, p.request.ExpectReboot)
}

// commandHasSucceeded reports whether all that is left of a queued node's turn is to see it back.
func (p *pool) commandHasSucceeded(m member) bool { return p.resumeAt(m) != marks.PhaseDrain }

// halfDone reports whether an earlier run has begun a queued node's turn.
func (p *pool) halfDone(m member) bool {
	return p.commandHasSucceeded(m) || slices.ContainsFunc(p.nodes[m.name].Holds(), isRollHold)
}

// refuse sends a node to the back of the queue.
func (p *pool) refuse(m member) {
	p.dequeue(m.name)
	p.queue = append(p.queue, m)
	p.refused.Insert(m.name)
}

// candidates lists the queued nodes that have not just been refused.
func (p *pool) candidates() []member {
	return slices.DeleteFunc(slices.Clone(p.queue), func(m member) bool { return p.refused.Has(m.name) })
}

// next returns the node that may start now. A node that is out already goes first: it costs
// nothing more, and may be all that stands between the others and their turn.
func (p *pool) next() (member, bool) {
	busy, candidates := slices.Collect(maps.Values(p.inProgress)), p.candidates()
	if len(candidates) == 0 || len(busy) >= p.limit || slices.ContainsFunc(busy, member.isControlPlane) {
		return member{}, false
	}
	hasRoom := len(p.unavailableNodes()) < p.limit
	if slices.ContainsFunc(p.queue, member.isControlPlane) {
		next, found := p.nextControlPlane()
		if !found || hasRoom || p.isOut(next) {
			return next, found && len(busy) == 0
		}
	}
	i := slices.IndexFunc(candidates, func(m member) bool { return !m.controlPlane && p.isOut(m) })
	if i < 0 && !hasRoom {
		return member{}, false
	}
	next := candidates[max(i, 0)]
	return next, !slices.ContainsFunc(busy, func(m member) bool { return m.zone != next.zone })
}

// unavailableNodes names the nodes that count against the limit.
func (p *pool) unavailableNodes() sets.Set[string] {
	names := sets.KeySet(p.inProgress).Union(sets.KeySet(p.failed))
	for name := range p.selected {
		if unavailable(p.nodes[name]) {
			names.Insert(name)
		}
	}
	for _, queued := range p.queue {
		if p.commandHasSucceeded(queued) {
			names.Insert(queued.name)
		}
	}
	return names
}

func (p *pool) dequeue(names ...string) {
	p.queue = slices.DeleteFunc(p.queue, func(queued member) bool { return slices.Contains(names, queued.name) })
}

func (p *pool) take(m member) {
	p.dequeue(m.name)
	p.inProgress[m.name] = m
}

// heldNodes names the selected nodes whose cordons outlast the roll.
func (p *pool) heldNodes() sets.Set[string] {
	held := sets.New[string]()
	for name := range p.selected {
		if node := p.nodes[name]; node != nil && node.HeldApartFromRolls() {
			held.Insert(name)
		}
	}
	return held
}

// checkEarlierCordons finds cordons that the roll would keep, and that leave no room for its other nodes.
func (p *pool) checkEarlierCordons() error {
	held := sets.List(p.heldNodes())
	if len(held) < p.limit || !slices.ContainsFunc(p.queue, func(m member) bool { return !p.isOut(m) }) {
		return nil
	}
	return fmt.Errorf("the earlier cordon on %s uses up --max-unavailable=%d, so no other node could have its turn; "+
		"lift it, or pass --exclude %s, or --max-unavailable %d",
		strings.Join(held, ", "), p.limit, strings.Join(held, ","), len(held)+1)
}

// blockedByFailures reports whether failed nodes leave no room, so that waiting would be in vain.
func (p *pool) blockedByFailures() bool {
	return len(p.failed) > 0 && len(sets.KeySet(p.failed).Union(p.heldNodes())) >= p.limit
}

// wait says why no node can start while none is in progress.
func (p *pool) wait() *report.Wait {
	if _, found := p.nextControlPlane(); !found && slices.ContainsFunc(p.queue, member.isControlPlane) {
		return report.NewTroubleWait(report.WaitControlPlane, p.controlPlanesDown())
	}
	var troubles []report.NodeTrouble
	for _, name := range sets.List(p.unavailableNodes()) {
		trouble := report.NodeTrouble{Node: name, Kind: report.TroubleCordoned}
		if _, failed := p.failed[name]; failed {
			trouble.Kind = report.TroubleFailed
		} else if node := p.nodes[name]; !unavailable(node) {
			trouble.Kind = report.TroubleInProgress
		} else if !node.Cordoned {
			trouble.Kind, trouble.Details = report.TroubleNotReady, cmp.Or(node.Trouble, "NetworkUnavailable")
		}
		troubles = append(troubles, trouble)
	}
	return report.NewTroubleWait(report.WaitMaxUnavailable, troubles).WithCounts(len(troubles), p.limit)
}
