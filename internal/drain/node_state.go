package drain

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// NodeState is all that we ever write to a node. The taints, labels and annotations follow from
// Mark.Added, so none is ever written without its record.
type NodeState struct {
	Cordoned bool
	Mark     marks.Node
	// Node is the one that the state was read from, and that the write is conditional on.
	Node *cluster.Node
}

// StateOf returns the state that a node is in.
func StateOf(node *cluster.Node) NodeState {
	state := NodeState{Cordoned: node.Cordoned, Mark: node.Mark, Node: node}
	state.Mark.Added = node.Added()
	return state
}

// Add puts on the node those of the taints, labels and annotations that it lacks.
func (s *NodeState) Add(keys ...marks.Key) {
	for _, key := range keys {
		theirs := s.Node.Has(key) && !slices.Contains(s.Node.Mark.Added, key)
		if !theirs && !slices.Contains(s.Mark.Added, key) {
			s.Mark.Added = append(slices.Clip(s.Mark.Added), key)
		}
	}
}

// Remove takes off the node those of them that we put there.
func (s *NodeState) Remove(keys ...marks.Key) {
	s.Mark.Added = slices.DeleteFunc(slices.Clone(s.Mark.Added), func(key marks.Key) bool { return slices.Contains(keys, key) })
}

// Hold cordons the node for a holder. It reports false if an earlier hold does that job: one that
// covers it or, for a roll, that of an earlier roll, which it takes over.
func (s *NodeState) Hold(hold marks.Hold) (added bool) {
	mark := ptr.Deref(s.Mark.Drain, marks.Drain{})
	holds := mark.Holds()
	if !s.Cordoned {
		s.Cordoned, mark.OwnCordon, holds = true, true, nil
	}
	i := slices.IndexFunc(holds, func(earlier marks.Hold) bool {
		return earlier.Equal(hold) || earlier.ForRoll && hold.ForRoll || !hold.ForRoll && earlier.Covers(hold)
	})
	switch {
	case i < 0:
		holds = append(holds, hold)
	case hold.ForRoll:
		holds[i].By, holds[i].Reason = hold.By, cmp.Or(hold.Reason, holds[i].Reason)
	}
	s.Mark.Drain = mark.WithHolds(holds).OrNil()
	return i < 0 || holds[i].Equal(hold)
}

// Release removes the holds that match, and uncordons the node if that leaves none.
func (s *NodeState) Release(matches func(marks.Hold) bool) {
	if mark := s.Mark.Drain; mark != nil {
		holds := slices.DeleteFunc(mark.Holds(), matches)
		s.Cordoned = s.Cordoned && (len(holds) > 0 || !mark.OwnCordon)
		s.Mark.Drain = mark.WithHolds(holds).OrNil()
	}
}

// SetWaits records what is still to be awaited, in place of what was.
func (s *NodeState) SetWaits(waits cluster.PostDrainWaits) {
	mark := ptr.Deref(s.Mark.Drain, marks.Drain{})
	waits.Record(&mark)
	s.Mark.Drain = mark.OrNil()
}

// newKeys lists what a write of the state would add to the node.
func (s *NodeState) newKeys() []marks.Key {
	return slices.DeleteFunc(slices.Clone(s.Mark.Added), s.Node.Has)
}

// droppedKeys lists what a write of the state would remove from the node.
func (s *NodeState) droppedKeys() []marks.Key {
	return slices.DeleteFunc(s.Node.Added(), func(key marks.Key) bool { return slices.Contains(s.Mark.Added, key) })
}
