package roll

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// run is what the commands that share a run ID know together. The part that cannot be kept on nodes, since
// COMMAND may delete them, goes onto the Lease with each renewal. It does no I/O.
type run struct {
	id        string
	selection drain.Selection
	// derived is set without a --run-id, and resumed if such a run was found unfinished.
	derived, resumed bool
	// etcd names the nodes that have a mirror pod of etcd, and so need no label to be control-plane nodes.
	etcd sets.Set[string]

	// lock is for changes to the rest. The mark can be read without it.
	lock   sync.Mutex
	latest atomic.Pointer[marks.Run]
	// known holds, as last seen, the nodes that would need a successor if they were lost.
	known   nodeMap
	claimed sets.Set[types.UID]
}

// newRun goes on from the Lease and from the nodes, if they are of the same run.
func newRun(request Request, lease *coordinationv1.Lease, nodes nodeMap, now time.Time) *run {
	r := &run{
		id: request.RunID, selection: request.Nodes, derived: request.RunID == "",
		etcd: sets.New[string](), known: nodeMap{}, claimed: sets.New[types.UID](),
	}
	if r.derived {
		r.id, r.resumed = deriveRunID(request.digest(), lease, nodes, now)
	}
	mark := runOn(lease)
	if mark.RunID != r.id {
		mark = &marks.Run{RunID: r.id}
	}
	r.latest.Store(mark)
	mark.Replacing = lists.Filter(mark.Replacing, func(old marks.ReplacedNode) bool {
		phase := r.progressOf(nodes[old.Name]).Phase
		return !slices.Contains(request.Nodes.Exclude, old.Name) &&
			phase != marks.PhaseDone && (phase != "" || r.isGone(old, nodes))
	})
	// A node that is about to go must stay cordoned, also if the flag is left out this time.
	stillExpected := mark.Replacing != nil && request.ExpectReplacement == Unstated && request.ExpectReboot != Yes
	switch {
	case request.ExpectReplacement == Yes:
		mark.Replacement = marks.ReplacementExpected
	case mark.Replacement == marks.ReplacementExpected && !stillExpected:
		mark.Replacement = marks.ReplacementSeen
	case mark.Replacement == "":
		mark.Replacement = marks.ReplacementNotSeen
	}
	// Nodes that have joined since are rolled like the others, unless the run has brought them about.
	// A successor may come before the old node goes.
	mayGo := func(old marks.ReplacedNode) bool { return commandInEffect(r.progressOf(nodes[old.Name])) }
	noneAreNew := mark.NewestNode.IsZero() || !r.replacesNodes(nodes) && !slices.ContainsFunc(mark.Replacing, mayGo)
	for name, node := range nodes {
		if noneAreNew && node.Created.After(mark.NewestNode) {
			mark.NewestNode = node.Created.UTC()
		}
		if r.inPool(node) && (!r.isNew(node) || r.progressOf(node).Replaces != "") {
			r.known[name] = node
		}
	}
	return r
}

// mark returns what goes onto the Lease. Only update may change it.
func (r *run) mark() *marks.Run { return r.latest.Load() }

// update changes a copy of the mark. Its lists are shared, and so must be replaced and not changed in place.
func (r *run) update(change func(*marks.Run)) {
	r.lock.Lock()
	defer r.lock.Unlock()
	mark := *r.mark()
	change(&mark)
	r.latest.Store(&mark)
}

// progressOf returns how far the run has taken a node, which may be nil.
func (r *run) progressOf(node *cluster.Node) marks.Roll {
	if node != nil && node.Mark.Roll != nil && node.Mark.Roll.RunID == r.id {
		return *node.Mark.Roll
	}
	return marks.Roll{RunID: r.id}
}

func (r *run) inProgress(node *cluster.Node) bool {
	phase := r.progressOf(node).Phase
	return phase != "" && phase != marks.PhaseDone
}

// isNew reports whether the node has joined since the run began, and has had no turn of its own.
func (r *run) isNew(node *cluster.Node) bool {
	progress := r.progressOf(node)
	hadTurn := progress.Phase != "" && progress.Replaces == ""
	return node.Created.After(r.mark().NewestNode) && !hadTurn
}

// inPool reports whether a node could stand in for one of the run's. Where those are named, any can.
func (r *run) inPool(node *cluster.Node) bool {
	return r.selection.Selector == nil || r.selection.Selector.Matches(node.Labels)
}

// isGone reports whether a node has been deleted or replaced. Its successor may have the same name.
func (r *run) isGone(old marks.ReplacedNode, nodes nodeMap) bool {
	node := nodes[old.Name]
	if node != nil && old.UID == "" {
		return r.isNew(node)
	}
	return node == nil || old.UID != node.UID || machineReplaced(node, old.Baseline)
}

// hasGone is isGone for a node for which COMMAND may have run, and false for any other.
func (r *run) hasGone(name string, nodes nodeMap) bool {
	old := r.awaited(name)
	return old != nil && r.isGone(*old, nodes)
}

// replacesNodes reports whether COMMAND is known to replace nodes, or one has just gone after it.
func (r *run) replacesNodes(nodes nodeMap) bool {
	mark := r.mark()
	return mark.Replacement != marks.ReplacementNotSeen ||
		slices.ContainsFunc(mark.Replacing, func(old marks.ReplacedNode) bool { return r.isGone(old, nodes) })
}

// awaited returns the record of a node for which COMMAND may have run and that is not back, or nil.
func (r *run) awaited(name string) *marks.ReplacedNode {
	for _, old := range r.mark().Replacing {
		if old.Name == name {
			return new(old)
		}
	}
	return nil
}

func (r *run) awaitedBesides(name string) []marks.ReplacedNode {
	return lists.Filter(r.mark().Replacing, func(old marks.ReplacedNode) bool { return old.Name != name })
}

// expectBack notes a node whose COMMAND is about to run.
func (r *run) expectBack(node *cluster.Node, before marks.Baseline) {
	r.update(func(mark *marks.Run) {
		mark.Replacing = append(r.awaitedBesides(node.Name), marks.ReplacedNode{
			Name: node.Name, UID: node.UID, Zone: zoneOf(node), Baseline: before,
			ControlPlane: node.ControlPlane(), Karpenter: node.OfKarpenter(),
		})
	})
}

// settle notes that a node is back as itself or as a successor, or else that none is awaited.
func (r *run) settle(name string, back *cluster.Node) {
	r.update(func(mark *marks.Run) {
		if r.awaited(name) != nil {
			delete(r.known, name)
		}
		mark.Replacing = r.awaitedBesides(name)
		if back != nil {
			r.known[back.Name] = back
		}
		if (back == nil || back.Name != name) && slices.Contains(r.selection.Names, name) {
			mark.Gone = append(slices.Clip(mark.Gone), name)
		}
	})
}
