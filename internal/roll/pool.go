package roll

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodeMap holds nodes by name.
type nodeMap = map[string]*cluster.Node

// pool decides whose turn it is. It does no I/O.
type pool struct {
	request Request
	limit   int
	// nodes holds all nodes of the cluster, as last seen.
	nodes nodeMap
	run   *run
	// selected names those that count against the limit, even if COMMAND has changed their labels.
	selected sets.Set[string]
	// unreadyMirrorPods holds the control-plane nodes that have one, as last read.
	unreadyMirrorPods troubles
	// withoutTurn holds the results of the selected nodes that were never queued, or that --if has taken out.
	withoutTurn []report.NodeReport

	// queue holds the nodes whose turn has not come, in order.
	queue, inProgress []member
	// refused names the queued nodes that are passed over for now, because of their plans.
	refused, failed sets.Set[string]
}

// member is a node to be rolled. It holds what must be known even when the node is gone.
type member struct {
	name, zone   string
	controlPlane bool
	// deleted is set if an earlier run's COMMAND has had the node deleted, and its successor is awaited.
	deleted bool
}

func (m member) isControlPlane() bool { return m.controlPlane }

func namesOf(members []member) []string {
	return lists.Map(members, func(m member) string { return m.name })
}

func without(members []member, name string) []member {
	return lists.Filter(members, func(m member) bool { return m.name != name })
}

// newPool queues the nodes that the run has not finished, and has not brought about.
func newPool(request Request, run *run, selected []*cluster.Node, all nodeMap) *pool {
	p := &pool{request: request, run: run, nodes: all}
	p.selected, p.refused, p.failed = sets.New[string](), sets.New[string](), sets.New[string]()
	for _, node := range selected {
		name := node.Name
		all[name] = node
		p.selected.Insert(name)
		switch {
		case run.hasGone(name, all):
			// It has the name of the node that it replaces, which still has a turn.
		case run.progressOf(node).Phase == marks.PhaseDone || run.mark().Finished:
			result := skipped(name, "already rolled by run "+run.id)
			result.AlreadyRolled = true
			p.withoutTurn = append(p.withoutTurn, result)
		case run.isNew(node):
			p.withoutTurn = append(p.withoutTurn, skipped(name, "it joined after the start of run "+run.id))
		default:
			p.queue = append(p.queue, member{name: name, zone: zoneOf(node), controlPlane: run.isControlPlane(node)})
		}
	}
	for _, old := range run.mark().Replacing {
		if run.isGone(old, all) {
			controlPlane := old.ControlPlane || slices.ContainsFunc(old.Daemons, marks.Daemon.IsEtcd)
			p.selected.Insert(old.Name)
			p.queue = append(p.queue, member{name: old.Name, zone: old.Zone, controlPlane: controlPlane, deleted: true})
		}
	}
	p.limit = request.MaxUnavailable.Of(len(p.selected))
	return p
}

func zoneOf(node *cluster.Node) string {
	return cmp.Or(node.Labels[corev1.LabelTopologyZone], node.Labels[corev1.LabelFailureDomainBetaZone])
}

// update takes in the nodes. Those that have joined the selection count against the limit, but are not
// rolled. It dequeues and returns those that are gone, or have left the selection.
func (p *pool) update(nodes nodeMap) (dropped []string) {
	p.nodes = nodes
	for name, node := range nodes {
		if p.request.Nodes.Matches(node) {
			p.selected.Insert(name)
		}
	}
	var kept []member
	for _, m := range p.queue {
		m.deleted = m.deleted || p.run.hasGone(m.name, nodes)
		if node := nodes[m.name]; m.deleted || node != nil && (p.request.Nodes.Matches(node) || p.halfDone(m)) {
			kept = append(kept, m)
		} else {
			dropped = append(dropped, m.name)
		}
	}
	p.queue = kept
	p.selected.Delete(dropped...)
	p.refused.Delete(dropped...)
	return dropped
}

// resumeAt returns the phase at which a queued node's turn begins.
func (p *pool) resumeAt(m member) marks.Phase {
	if m.deleted {
		return marks.PhaseReplace
	}
	node := p.nodes[m.name]
	return resumeAt(p.run.progressOf(node), node, p.request.ExpectReboot)
}

// needsDrain is false if COMMAND has succeeded, and all that is left of a queued node's turn is to see it back.
func (p *pool) needsDrain(m member) bool { return p.resumeAt(m) == marks.PhaseDrain }

// halfDone reports whether an earlier run has begun a queued node's turn.
func (p *pool) halfDone(m member) bool { return !p.needsDrain(m) || heldForRoll(p.nodes[m.name]) }

func (p *pool) untouched(m member) bool { return !p.halfDone(m) }

// isOut reports whether a queued node counts against the limit already.
func (p *pool) isOut(m member) bool { return !p.needsDrain(m) || unavailable(p.nodes[m.name]) }

func unavailable(node *cluster.Node) bool {
	return node.Cordoned || !node.Ready() || node.NetworkUnavailable
}

// queuedNodes returns the Nodes of the queued members that match, and that have one.
func (p *pool) queuedNodes(matches func(member) bool) (nodes []*cluster.Node) {
	for _, m := range p.queue {
		if !m.deleted && matches(m) {
			nodes = append(nodes, p.nodes[m.name])
		}
	}
	return nodes
}

func (p *pool) nodesToDrain() []*cluster.Node { return p.queuedNodes(p.needsDrain) }

func (p *pool) controlPlaneQueued() bool { return slices.ContainsFunc(p.queue, member.isControlPlane) }

// candidates lists the queued nodes that have not just been refused.
func (p *pool) candidates() []member {
	return lists.Filter(p.queue, func(m member) bool { return !p.refused.Has(m.name) })
}

// next returns the node that may start now. A node that is out already goes first: it costs
// nothing more, and may be all that stands between the others and their turn.
func (p *pool) next() (member, bool) {
	busy, candidates := p.inProgress, p.candidates()
	if len(candidates) == 0 || len(busy) >= p.limit || slices.ContainsFunc(busy, member.isControlPlane) {
		return member{}, false
	}
	hasRoom := len(p.unavailableNodes()) < p.limit
	if p.controlPlaneQueued() {
		next, found := p.nextControlPlane()
		if !found || hasRoom || p.isOut(next) {
			return next, found && len(busy) == 0
		}
	}
	out := slices.IndexFunc(candidates, func(m member) bool { return !m.controlPlane && p.isOut(m) })
	next := candidates[max(out, 0)]
	return next, (out >= 0 || hasRoom) && (len(busy) == 0 || busy[0].zone == next.zone)
}

func (p *pool) dequeue(name string) { p.queue = without(p.queue, name) }

func (p *pool) take(m member) {
	p.dequeue(m.name)
	p.inProgress = append(p.inProgress, m)
}

// unavailableNodes returns the nodes that count against the limit.
func (p *pool) unavailableNodes() troubles {
	out := troubles{}
	for _, m := range append(lists.Filter(p.queue, p.isOut), p.inProgress...) {
		out[m.name] = inUnfinishedRoll
	}
	for _, node := range p.selectedNodes(unavailable) {
		out[node.Name] = "is cordoned"
		if !node.Cordoned {
			out[node.Name] = notReady(cmp.Or(node.Trouble, "NetworkUnavailable"))
		}
	}
	for name := range p.failed {
		out[name] = "has failed"
	}
	return out
}

func (p *pool) selectedNodes(matches func(*cluster.Node) bool) nodeMap {
	nodes := nodeMap{}
	for name := range p.selected {
		if node := p.nodes[name]; node != nil && matches(node) {
			nodes[name] = node
		}
	}
	return nodes
}

// heldNodes names the selected nodes whose cordons outlast the roll.
func (p *pool) heldNodes() sets.Set[string] {
	return sets.KeySet(p.selectedNodes((*cluster.Node).HeldApartFromRolls))
}

// checkEarlierCordons finds cordons that the roll would keep, and that leave no room for its other nodes.
func (p *pool) checkEarlierCordons() error {
	held := sets.List(p.heldNodes())
	if len(held) < p.limit || lists.Count(p.queue, p.isOut) == len(p.queue) {
		return nil
	}
	return fmt.Errorf("the earlier cordon on %s uses up --max-unavailable=%d, so no other node could have its turn; "+
		"lift it, or pass --exclude %s, or --max-unavailable %d",
		strings.Join(held, ", "), p.limit, strings.Join(held, ","), len(held)+1)
}

// blockedByFailures reports whether failed nodes leave no room, so that waiting would be in vain.
func (p *pool) blockedByFailures() bool {
	return len(p.failed) > 0 && len(p.failed.Union(p.heldNodes())) >= p.limit
}

// wait says why no node can start while none is in progress.
func (p *pool) wait() *report.Wait {
	if down := p.controlPlanesInTheWay(); len(down) > 0 {
		return down.wait(report.WaitControlPlane)
	}
	out := p.unavailableNodes()
	return out.wait(report.WaitMaxUnavailable).WithCounts(len(out), p.limit)
}
