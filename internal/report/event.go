package report

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// EventKind says what an Event reports. It is the type of a line of --events.
type EventKind string

// The kinds of events.
const (
	// FindingsAdded carries Findings that have not been told yet.
	FindingsAdded         EventKind = "FindingsAdded"
	NodeCordoned          EventKind = "NodeCordoned"
	NodeAlreadyCordoned   EventKind = "NodeAlreadyCordoned"
	NodeUncordoned        EventKind = "NodeUncordoned"
	NodeAlreadyUncordoned EventKind = "NodeAlreadyUncordoned"
	NodeDrained           EventKind = "NodeDrained"
	NodeGone              EventKind = "NodeGone"
	// NodeTakenOver says in Text what an uncordon has taken from other people, or from a roll.
	NodeTakenOver EventKind = "NodeTakenOver"
	// NodeStopped carries the Report of a node that was not drained.
	NodeStopped EventKind = "NodeStopped"
	// PodEvicting is sent once for a pod, however often its eviction is attempted.
	PodEvicting EventKind = "PodEvicting"
	PodEvicted  EventKind = "PodEvicted"
	PodDeleted  EventKind = "PodDeleted"
	PodSurging  EventKind = "PodSurging"
	PodRestored EventKind = "PodRestored"
	// PodLeft, PodOverdue and WaitSkipped are warnings, with a Text. The first is a pod that was to go, and stays.
	PodLeft EventKind = "PodLeft"
	// PodOverdue is a pod that --delete-after is about to delete.
	PodOverdue EventKind = "PodOverdue"
	// WaitSkipped says in Wait what is not awaited after all, and why.
	WaitSkipped EventKind = "WaitSkipped"
	// Waiting says in Wait what the Pods, or else the Node, or else the roll, have begun to wait for.
	Waiting EventKind = "Waiting"
	// Progressed counts a node's pods in Done and Total. Wait and Pods are as in the first of the
	// node's Waiting events that still holds.
	Progressed EventKind = "Progressed"
	// Warned carries a Text that changes no outcome.
	Warned EventKind = "Warned"
	// PlanWarned is Warned from a plan, with a Topic.
	PlanWarned EventKind = "PlanWarned"

	// RollPlanned carries the Nodes of a roll in their order, its limit in Total, and its Moves.
	RollPlanned EventKind = "RollPlanned"
	// RollResumed names in Text the unfinished run that a roll without a --run-id goes on with.
	RollResumed EventKind = "RollResumed"
	// RollProgressed carries the Counts, whenever a node starts or ends.
	RollProgressed EventKind = "RollProgressed"
	// PhaseStarted carries a node's next Phase.
	PhaseStarted EventKind = "PhaseStarted"
	// RollStopping says in Text why a roll starts no more nodes.
	RollStopping EventKind = "RollStopping"
	// NodeFinished carries the Report of a node whose part in a roll is over, and the Counts.
	NodeFinished EventKind = "NodeFinished"
)

// Event is news of a drain under way.
type Event struct {
	Kind EventKind
	Time time.Time
	Node string
	Pods []cluster.Ref
	Text string
	// Topic is the same for warnings that differ only in their objects and numbers.
	Topic       string
	Wait        *Wait
	Findings    Findings
	Report      NodeReport
	Done, Total int
	Phase       marks.Phase
	Nodes       []NodeReport
	Counts      NodeCounts
	Moves       Moves
}

// Pod returns the first of the Pods, or the zero Ref.
func (e Event) Pod() cluster.Ref { return refAt(e.Pods, 0) }

// PodEvent is an event about one pod.
func PodEvent(kind EventKind, pod *cluster.Pod) Event {
	return Event{Kind: kind, Node: pod.Node, Pods: []cluster.Ref{pod.Ref()}}
}

// Listener receives events, from several goroutines.
type Listener func(Event)

// Announce tells of an event that names no more than a node.
func (listen Listener) Announce(kind EventKind, node string) { listen(Event{Kind: kind, Node: node}) }

// AnnounceFindings tells of findings that have not been told yet.
func (listen Listener) AnnounceFindings(findings ...Finding) {
	listen(Event{Kind: FindingsAdded, Findings: findings})
}

// Broadcast returns a Listener that sets each event's Time, and passes it to all of the listeners, one
// event at a time. They must not wait for anything. Since a roll plans for each node, only the first
// warning on each Topic is passed on.
func Broadcast(listeners ...Listener) Listener {
	var lock sync.Mutex
	topics := sets.New[string]()
	return func(event Event) {
		lock.Lock()
		defer lock.Unlock()
		if event.Kind == PlanWarned && topics.Has(event.Topic) {
			return
		}
		topics.Insert(event.Topic)
		event.Time = time.Now()
		for _, listen := range listeners {
			listen(event)
		}
	}
}
