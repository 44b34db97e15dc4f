// Package step decides what a drain does next. It does no I/O and reads no clock: snapshots,
// the time and the server's answers go in, and actions, events and a wake-up time come out.
package step

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// State is what one command remembers between steps. All nodes share it, so that what one node's
// evictions take from a budget or a workload is known to the others.
type State struct {
	options     plan.Options
	nodes       []*nodeState
	disruptions disruptions
	// readiness follows the ready pods of workloads and budgets, for the proxies' sake.
	readiness map[cluster.Ref]readiness
	// drained holds the nodes whose tasks have succeeded.
	drained sets.Set[types.UID]
	// matched holds the new pods that are some pod's movedTo.
	matched sets.Set[types.UID]
	// skipped holds the waits that were given up, each of which is announced once.
	skipped sets.Set[skippedWait]
}

// New returns the state of a command that has drained nothing yet.
func New(options plan.Options) *State {
	return &State{
		options: options, disruptions: newDisruptions(), readiness: map[cluster.Ref]readiness{},
		drained: sets.New[types.UID](), matched: sets.New[types.UID](), skipped: sets.New[skippedWait](),
	}
}

// Task is a node to empty.
type Task struct {
	Node string
	UID  types.UID
	// Together holds the nodes that the command has cordoned to empty them, whenever their turn comes.
	Together []string
	// Planned holds the plan's verdicts on the node's pods.
	Planned     []plan.Verdict
	Protections plan.Protections
	// NoRoom holds the workloads for whose replacements the plan saw no room.
	NoRoom         sets.Set[cluster.Ref]
	PostDrainWaits cluster.PostDrainWaits
	// ScalesUp is set if an autoscaler is expected to add nodes for Pending replacements.
	ScalesUp bool
	// NotBefore is the earliest time at which the task may succeed.
	NotBefore time.Time
	// Deadline is when the task is cut short, and zero for never.
	Deadline time.Time
	// NodeReturns is set if the node will be uncordoned, so that workloads which cannot be
	// scheduled without it are not awaited now.
	NodeReturns bool
	// OnlyWait leaves the node and its pods alone, and awaits the workloads in PostDrainWaits.
	OnlyWait bool
}

// Ending is how a Task ended.
type Ending struct {
	Report   report.NodeReport
	Findings report.Findings
	// Failure, if set, is the wait that cannot end. Its text completes the report's Message.
	Failure *report.Wait
	// Surged is set if a pod on the node may still carry a surge mark.
	Surged bool
	// Deferred holds the workloads that were not awaited, because they cannot be ready without the node.
	Deferred []cluster.Ref
}

// Decision is the result of a Step.
type Decision struct {
	Actions       []Action
	Events        []report.Event
	Endings       []Ending
	WatchRequests cluster.WatchRequests
	// Wake is when to step again even if nothing has changed; zero for never.
	Wake time.Time
}

// reconciler holds the inputs and the growing result of one Step.
type reconciler struct {
	state    *State
	options  *plan.Options
	index    *cluster.Index
	now      time.Time
	decision Decision
}

func (s *State) newReconciler(snapshot *cluster.Snapshot, now time.Time) *reconciler {
	return &reconciler{state: s, options: &s.options, index: cluster.NewIndex(snapshot), now: now}
}

// Begin adds a task. A node can have only one at a time.
func (s *State) Begin(task Task, now time.Time) {
	s.drained.Delete(task.UID)
	s.nodes = append(s.nodes, newNodeState(task, now))
}

// Step brings every task up to date with the snapshot and decides what to do. The time is by our
// own clock, and the snapshot's Taken is the same moment by the server's.
func (s *State) Step(snapshot *cluster.Snapshot, now time.Time) Decision {
	r := s.newReconciler(snapshot, now)
	for _, node := range s.nodes {
		r.observeReplacements(node)
		r.watchScaleUps(node)
	}
	for _, node := range slices.Clone(s.nodes) {
		if outcome, message := r.reconcileNode(node); outcome != "" {
			ending, _ := s.End(node.task.Node, outcome, message, now)
			r.decision.Endings = append(r.decision.Endings, ending)
		}
	}
	for _, node := range s.nodes {
		node.watches.addTo(&r.decision.WatchRequests)
	}
	return r.decision
}

// End ends a node's task where it stands, if it has not ended yet.
func (s *State) End(name string, outcome report.Outcome, message string, now time.Time) (Ending, bool) {
	node := s.node(name)
	if node == nil {
		return Ending{}, false
	}
	s.nodes = slices.DeleteFunc(s.nodes, func(other *nodeState) bool { return other == node })
	if outcome == report.Drained && !node.task.OnlyWait {
		s.drained.Insert(node.task.UID)
	}
	return node.ending(outcome, message, now), true
}

// Evictions says how many pods each watched workload has lost to this command.
func (s *State) Evictions() map[cluster.Ref]int { return s.disruptions.evictions }

func (s *State) node(name string) *nodeState {
	if i := slices.IndexFunc(s.nodes, func(node *nodeState) bool { return node.task.Node == name }); i >= 0 {
		return s.nodes[i]
	}
	return nil
}

// before reports whether it is still before the moment, and if so asks to be woken then.
func (r *reconciler) before(moment time.Time) bool {
	if !r.now.Before(moment) {
		return false
	}
	if r.decision.Wake.IsZero() || moment.Before(r.decision.Wake) {
		r.decision.Wake = moment
	}
	return true
}

// heldFor reports whether a condition has held for a length of time. It keeps in since when that began.
func (r *reconciler) heldFor(since *time.Time, holds bool, duration time.Duration) bool {
	if !holds {
		*since = time.Time{}
		return false
	}
	*since = cmp.Or(*since, r.now)
	return !r.before(since.Add(duration))
}

// beforeOnServer is before for a time that comes from the cluster.
func (r *reconciler) beforeOnServer(moment time.Time) bool {
	skew := r.index.Taken.Sub(r.now)
	if skew < -time.Second {
		// The server's clock is known only from Date headers, which are in whole seconds.
		skew -= time.Second
	}
	return r.before(moment.Add(-skew))
}

func (r *reconciler) emit(event report.Event) { r.decision.Events = append(r.decision.Events, event) }

func (r *reconciler) emitVerdict(kind report.EventKind, verdict plan.Verdict) {
	event := report.PodEvent(kind, verdict.Pod)
	event.ActionReason = verdict.ActionReason
	r.emit(event)
}
