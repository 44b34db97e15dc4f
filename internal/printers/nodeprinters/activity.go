package nodeprinters

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// activity is the state of a drain or a roll, as its events have told it.
type activity struct {
	roll bool
	// started is when the work on the first node began.
	started time.Time
	// total and finished count nodes, and busyTime is what the finished ones took together.
	total, finished int
	busyTime        time.Duration
	evictions       int
	inProgress      []*nodeActivity
	// wait is what holds up the next node of a roll, or nil.
	wait *report.Wait
	// stopping is set once a roll starts no more nodes.
	stopping bool
	cordoned sets.Set[string]
}

type nodeActivity struct {
	name           string
	phase          marks.Phase
	started        time.Time
	podsDone, pods int
	// wait is what holds up the waitingPods, or else the node itself. It may be nil.
	wait        *report.Wait
	waitingPods []cluster.Ref
	// leaving are the pods whose eviction has begun and that are not gone yet.
	leaving []cluster.Ref
}

func (a *activity) apply(event report.Event) {
	node := a.find(event.Node)
	a.noteCordon(event)
	if event.Kind == report.RollStopping || event.Counts.Stopping {
		a.stopping, a.wait = true, nil
		a.leaveGate()
	}
	switch event.Kind {
	case report.RollPlanned:
		a.roll, a.total = true, len(event.Nodes)
	case report.RollProgressed:
		// A node that was put off until later is no longer in progress. One at the gate is not counted yet.
		a.inProgress = slices.DeleteFunc(a.inProgress, func(n *nodeActivity) bool {
			return n.phase != marks.PhaseGate && !slices.Contains(event.Counts.InProgress, n.name)
		})
	case report.NodeCordoned, report.NodeAlreadyCordoned:
		if !a.roll {
			a.total++
		}
	case report.PhaseStarted:
		if node == nil {
			a.wait = nil
			a.leaveGate()
		}
		node = a.begin(event)
		*node = nodeActivity{name: node.name, phase: event.Phase, started: node.started}
	case report.Progressed:
		node = a.begin(event)
		node.podsDone, node.pods, node.wait, node.waitingPods = event.Done, event.Total, event.Wait, event.Pods
	case report.Waiting:
		if event.Node == "" {
			a.wait = event.Wait
		} else {
			node = a.begin(event)
			node.wait, node.waitingPods = event.Wait, event.Pods
		}
	case report.PodEvicting:
		node = a.begin(event)
		node.leaving = append(node.leaving, event.Pods...)
	case report.PodEvicted, report.PodDeleted:
		a.evictions++
		if node != nil {
			node.leaving = slices.DeleteFunc(node.leaving, func(pod cluster.Ref) bool { return pod == event.Pods[0] })
		}
	case report.NodeDrained, report.NodeGone, report.NodeStopped:
		if !a.roll {
			a.finish(a.begin(event), event.Time)
		}
	case report.NodeFinished:
		if node != nil {
			a.finish(node, event.Time)
		} else if event.Report.Order > 0 {
			a.total-- // it went away before its turn
		}
	default:
	}
}

// leaveGate forgets the node that --gate was running for, whose turn has passed.
func (a *activity) leaveGate() {
	a.inProgress = slices.DeleteFunc(a.inProgress, func(n *nodeActivity) bool { return n.phase == marks.PhaseGate })
}

func (a *activity) noteCordon(event report.Event) {
	switch event.Kind {
	case report.NodeCordoned, report.NodeAlreadyCordoned:
		if a.cordoned == nil {
			a.cordoned = sets.New[string]()
		}
		a.cordoned.Insert(event.Node)
	case report.NodeUncordoned, report.NodeGone:
		a.cordoned.Delete(event.Node)
	default:
	}
}

func (a *activity) find(name string) *nodeActivity {
	for _, node := range a.inProgress {
		if node.name == name {
			return node
		}
	}
	return nil
}

// begin returns the event's node, which is in progress from now on.
func (a *activity) begin(event report.Event) *nodeActivity {
	node := a.find(event.Node)
	if node == nil {
		node = &nodeActivity{name: event.Node, phase: marks.PhaseDrain, started: event.Time}
		a.inProgress = append(a.inProgress, node)
	}
	if a.started.IsZero() {
		a.started = event.Time
	}
	return node
}

func (a *activity) finish(node *nodeActivity, now time.Time) {
	a.finished++
	a.busyTime += now.Sub(node.started)
	a.inProgress = slices.DeleteFunc(a.inProgress, func(n *nodeActivity) bool { return n == node })
}

// fractionDone is how much of the work is done. A drain's node counts by its pods, and a roll's
// by how long the nodes before it took.
func (a *activity) fractionDone(now time.Time) float64 {
	const almostDone = 0.9
	nodes := float64(a.finished)
	for _, node := range a.inProgress {
		switch {
		case a.roll && a.busyTime > 0:
			nodes += min(float64(now.Sub(node.started))*float64(a.finished)/float64(a.busyTime), almostDone)
		case !a.roll && node.pods > 0:
			nodes += min(float64(node.podsDone)/float64(node.pods), almostDone)
		}
	}
	return min(nodes/float64(max(a.total, 1)), 1)
}
