package report

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Tracker is the state of a drain or a roll, as its events have told it. Lock it to read its fields.
type Tracker struct {
	sync.Mutex
	IsRoll bool
	// Started is when the work on the first node began.
	Started time.Time
	// Total and Finished count nodes, and BusyTime is what the finished ones took together.
	Total, Finished int
	BusyTime        time.Duration
	Evictions       int
	InProgress      []*NodeProgress
	Cordoned        sets.Set[string]
	// Counts are the roll's own, which include the nodes that an earlier run has finished.
	Counts NodeCounts
	// Wait is what holds up the next node of a roll, or nil.
	Wait *Wait
	// Stopping is set once a roll starts no more nodes.
	Stopping bool
}

// NodeProgress is how far the work on a node has come.
type NodeProgress struct {
	Name           string
	Phase          marks.Phase
	Started        time.Time
	PodsDone, Pods int
	// Wait is what holds up the WaitingPods, or else the node itself. It may be nil.
	Wait        *Wait
	WaitingPods []cluster.Ref
	// Leaving are the pods whose eviction has begun and that are not gone yet.
	Leaving []cluster.Ref
}

// NewTracker returns a Tracker that has had no event.
func NewTracker() *Tracker { return &Tracker{Cordoned: sets.New[string]()} }

// Listen is a Listener.
func (t *Tracker) Listen(event Event) {
	t.Lock()
	defer t.Unlock()
	node := t.find(event.Node)
	if event.Kind == RollStopping || event.Counts.Stopping {
		t.Stopping = true
		t.forgetNextNode()
	}
	switch event.Kind {
	case RollPlanned:
		t.IsRoll, t.Total = true, len(event.Nodes)
	case RollProgressed:
		t.Counts = event.Counts
		// A node that was put off until later is no longer in progress. One at the gate is not counted yet.
		t.remove(func(n *NodeProgress) bool {
			return n.Phase != marks.PhaseGate && !slices.Contains(t.Counts.InProgress, n.Name)
		})
	case NodeCordoned, NodeAlreadyCordoned:
		t.Cordoned.Insert(event.Node)
		if !t.IsRoll {
			t.Total++
		}
	case NodeUncordoned:
		t.Cordoned.Delete(event.Node)
	case PhaseStarted:
		if node == nil {
			t.forgetNextNode()
		}
		node = t.begin(event)
		*node = NodeProgress{Name: node.Name, Phase: event.Phase, Started: node.Started}
	case Progressed:
		node = t.begin(event)
		node.PodsDone, node.Pods = event.Done, event.Total
		node.Wait, node.WaitingPods = event.Wait, event.Pods
	case Waiting:
		if event.Node == "" {
			t.Wait = event.Wait
		} else {
			node = t.begin(event)
			node.Wait, node.WaitingPods = event.Wait, event.Pods
		}
	case PodEvicting:
		node = t.begin(event)
		node.Leaving = append(node.Leaving, event.Pods...)
	case PodEvicted, PodDeleted:
		t.Evictions++
		if node != nil {
			node.Leaving = slices.DeleteFunc(node.Leaving, func(pod cluster.Ref) bool { return pod == event.Pod() })
		}
	case NodeGone:
		t.Cordoned.Delete(event.Node)
		fallthrough
	case NodeDrained, NodeStopped:
		if !t.IsRoll {
			t.finish(t.begin(event), event.Time)
		}
	case NodeFinished:
		if node != nil {
			t.finish(node, event.Time)
		} else if event.Report.Order > 0 {
			t.Total-- // it went away before its turn
		}
	}
}

// forgetNextNode drops what kept the next node of a roll from starting: a wait, or --gate.
func (t *Tracker) forgetNextNode() {
	t.Wait = nil
	t.remove(func(n *NodeProgress) bool { return n.Phase == marks.PhaseGate })
}

func (t *Tracker) remove(matches func(*NodeProgress) bool) {
	t.InProgress = slices.DeleteFunc(t.InProgress, matches)
}

func (t *Tracker) find(name string) *NodeProgress {
	return lists.Find(t.InProgress, func(node *NodeProgress) bool { return node.Name == name })
}

// begin returns the event's node, which is in progress from now on.
func (t *Tracker) begin(event Event) *NodeProgress {
	node := t.find(event.Node)
	if node == nil {
		node = &NodeProgress{Name: event.Node, Phase: marks.PhaseDrain, Started: event.Time}
		t.InProgress = append(t.InProgress, node)
	}
	if t.Started.IsZero() {
		t.Started = event.Time
	}
	return node
}

func (t *Tracker) finish(node *NodeProgress, now time.Time) {
	t.Finished++
	t.BusyTime += now.Sub(node.Started)
	t.remove(func(n *NodeProgress) bool { return n == node })
}
