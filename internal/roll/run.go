package roll

import (
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// run is what the commands that share a run ID know together. The part that cannot be kept on nodes, since
// COMMAND may delete them, goes onto the Lease with each renewal. It does no I/O.
type run struct {
	id        string
	selection drain.Selection
	// derived is set without a --run-id, and resumed if such a run was found unfinished.
	derived, resumed bool

	lock sync.Mutex
	mark marks.Run
	// known holds, as last seen, the nodes that would need a successor if they were lost.
	known   map[string]*cluster.Node
	claimed sets.Set[types.UID]
}

// newRun goes on from the Lease, which may be nil, and from the nodes, if they are of the same run.
func newRun(request Request, lease *coordinationv1.Lease, nodes map[string]*cluster.Node, now time.Time) *run {
	r := &run{
		id: request.RunID, selection: request.Nodes, derived: request.RunID == "",
		known: map[string]*cluster.Node{}, claimed: sets.New[types.UID](),
	}
	if r.derived {
		r.id, r.resumed = deriveRunID(request.digest(), tracesOfRuns(lease, nodes), now)
	}
	r.mark.RunID = r.id
	if last := runOn(lease); last.RunID == r.id {
		r.mark = last
	}
	r.mark.Replacing = slices.DeleteFunc(r.mark.Replacing, func(old marks.ReplacedNode) bool {
		return slices.Contains(request.Nodes.Exclude, old.Name) ||
			!r.isGone(old, nodes) && r.progressOf(nodes[old.Name]).Phase == "" ||
			nodes[old.Name] != nil && r.progressOf(nodes[old.Name]).Phase == marks.PhaseDone
	})
	switch {
	case request.ExpectReplacement == Yes:
		r.mark.Replacement = marks.ReplacementExpected
	// A node that is about to go must stay cordoned, also if the flag is left out this time.
	case r.mark.Replacement == marks.ReplacementExpected && len(r.mark.Replacing) > 0 &&
		request.ExpectReplacement == Unstated && request.ExpectReboot != Yes:
	case r.mark.Replacement == marks.ReplacementExpected:
		r.mark.Replacement = marks.ReplacementSeen
	case r.mark.Replacement == "":
		r.mark.Replacement = marks.ReplacementNotSeen
	}
	// Nodes that have joined since are rolled like the others, unless the run has brought them about.
	// A successor may come before the old node goes.
	mayGo := func(old marks.ReplacedNode) bool { return commandInEffect(r.progressOf(nodes[old.Name])) }
	if r.mark.NewestNode.IsZero() || !r.replacesNodes(nodes) && !slices.ContainsFunc(r.mark.Replacing, mayGo) {
		for _, node := range nodes {
			if node.Created.After(r.mark.NewestNode) {
				r.mark.NewestNode = node.Created.UTC()
			}
		}
	}
	for name, node := range nodes {
		if r.inPool(node) && (!r.isNew(node) || r.progressOf(node).Replaces != "") {
			r.known[name] = node
		}
	}
	return r
}

// progressOf returns how far the run has taken a node.
func (r *run) progressOf(node *cluster.Node) marks.Roll {
	if mark := node.Mark.Roll; mark != nil && mark.RunID == r.id {
		return *mark
	}
	return marks.Roll{RunID: r.id}
}

func (r *run) finished(node *cluster.Node) bool {
	return r.progressOf(node).Phase == marks.PhaseDone || r.snapshot().Finished
}

func (r *run) inProgress(node *cluster.Node) bool {
	phase := r.progressOf(node).Phase
	return phase != "" && phase != marks.PhaseDone
}

// isNew reports whether the node has joined since the run began, and has had no turn of its own.
func (r *run) isNew(node *cluster.Node) bool {
	progress := r.progressOf(node)
	hadTurn := progress.Phase != "" && progress.Replaces == ""
	return node.Created.After(r.mark.NewestNode) && !hadTurn
}

// inPool reports whether a node could stand in for one of the run's. Where those are named, any can.
func (r *run) inPool(node *cluster.Node) bool {
	return r.selection.Selector == nil || r.selection.Selector.Matches(node.Labels)
}

// isGone reports whether a node has been deleted or replaced. Its successor may have the same name.
func (r *run) isGone(old marks.ReplacedNode, nodes map[string]*cluster.Node) bool {
	node := nodes[old.Name]
	if node != nil && old.UID == "" {
		return r.isNew(node)
	}
	return node == nil || old.UID != node.UID || machineReplaced(node, old.Baseline)
}

// hasGone is isGone for a node for which COMMAND may have run, and false for any other.
func (r *run) hasGone(name string, nodes map[string]*cluster.Node) bool {
	old, awaited := r.awaited(name)
	return awaited && r.isGone(old, nodes)
}

// replacesNodes reports whether COMMAND is known to replace nodes, or one has just gone after it.
func (r *run) replacesNodes(nodes map[string]*cluster.Node) bool {
	mark := r.snapshot()
	return mark.Replacement != marks.ReplacementNotSeen ||
		slices.ContainsFunc(mark.Replacing, func(old marks.ReplacedNode) bool { return r.isGone(old, nodes) })
}

func (r *run) snapshot() marks.Run {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.mark
}

// update changes the mark. Its lists are replaced, and never changed in place, since snapshots share them.
func (r *run) update(change func(*marks.Run)) {
	r.lock.Lock()
	defer r.lock.Unlock()
	change(&r.mark)
}

func (r *run) awaited(name string) (marks.ReplacedNode, bool) {
	for _, old := range r.snapshot().Replacing {
		if old.Name == name {
			return old, true
		}
	}
	return marks.ReplacedNode{}, false
}

func without(nodes []marks.ReplacedNode, name string) []marks.ReplacedNode {
	return slices.DeleteFunc(slices.Clone(nodes), func(old marks.ReplacedNode) bool { return old.Name == name })
}

// expectBack notes a node whose COMMAND is about to run.
func (r *run) expectBack(node *cluster.Node, before marks.Baseline) {
	r.update(func(mark *marks.Run) {
		mark.Replacing = append(without(mark.Replacing, node.Name), marks.ReplacedNode{
			Name: node.Name, UID: node.UID, Zone: zoneOf(node), Baseline: before,
			ControlPlane: node.ControlPlane(), Karpenter: node.OfKarpenter(),
		})
	})
}

// settle notes that a node is back as itself or as a successor, or else that none is awaited.
func (r *run) settle(name string, back *cluster.Node) {
	r.update(func(mark *marks.Run) {
		if r.isAwaited(name) {
			delete(r.known, name)
		}
		mark.Replacing = without(mark.Replacing, name)
		if back != nil {
			r.known[back.Name] = back
		}
		if (back == nil || back.Name != name) && slices.Contains(r.selection.Names, name) {
			mark.Gone = append(slices.Clip(mark.Gone), name)
		}
	})
}
