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
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// State is what one command remembers between steps. All nodes share it, so that what one node's
// evictions take from a budget or a workload is known to the others, before a watch shows it.
type State struct {
	// Evictions says how many pods each watched workload has lost to the tasks that have ended.
	Evictions map[cluster.Ref]int

	options plan.Options
	tasks   []*nodeState
	// evictedUntil holds the pods that we are removing or have removed. The time is zero, or when
	// one whose eviction got no answer counts as staying again.
	evictedUntil map[types.UID]time.Time
	// lastDisrupted is when we last evicted or surged a pod of each workload. lastAnswered leaves
	// out the evictions in flight.
	lastDisrupted, lastAnswered map[cluster.Ref]time.Time
	// lastDeparture is when a pod of each namespace was last seen to go.
	lastDeparture map[string]time.Time
	usage         map[types.UID]*budgetUsage
	refusals      map[cluster.Ref]refusals
	// closed holds the nodes that were found closed when a pod on them was about to be relied on.
	closed map[string]Result
	// readiness follows the ready pods of workloads and budgets, for the proxies' sake.
	readiness map[cluster.Ref]readiness
	// drained holds the nodes whose tasks have succeeded.
	drained map[types.UID]bool
	// matched holds the new pods that are some pod's movedTo.
	matched map[types.UID]bool
	// skipped holds the waits that were given up, each of which is announced once.
	skipped map[skippedWaitKey]bool
}

// New returns the state of a command that has drained nothing yet.
func New(options plan.Options) *State {
	return &State{
		Evictions:     map[cluster.Ref]int{},
		options:       options,
		evictedUntil:  map[types.UID]time.Time{},
		lastDisrupted: map[cluster.Ref]time.Time{},
		lastAnswered:  map[cluster.Ref]time.Time{},
		lastDeparture: map[string]time.Time{},
		usage:         map[types.UID]*budgetUsage{},
		refusals:      map[cluster.Ref]refusals{},
		closed:        map[string]Result{},
		readiness:     map[cluster.Ref]readiness{},
		drained:       map[types.UID]bool{},
		matched:       map[types.UID]bool{},
		skipped:       map[skippedWaitKey]bool{},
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
	NoRoom sets.Set[cluster.Ref]
	cluster.PostDrainWaits
	// ExpectsScaleUp is set if an autoscaler is expected to add nodes for Pending replacements.
	ExpectsScaleUp bool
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
	// Surged is set if a pod on the node may still carry a surge mark.
	Surged bool
	// Deferred holds the workloads that were not awaited, because they cannot be ready without the node.
	Deferred cluster.PostDrainWaits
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
	*State
	*cluster.Index
	now time.Time
	Decision
}

// Begin adds a task. A node can have only one at a time.
func (s *State) Begin(task Task, now time.Time) {
	node := &nodeState{
		Task:         task,
		started:      now,
		pods:         map[types.UID]*podState{},
		returns:      map[cluster.Ref]*returnCount{},
		replacements: map[cluster.Ref]*replacements{},
		watched:      sets.Set[cluster.Ref]{},
		confirmation: Result{Answer: Outdated},
	}
	for _, verdict := range task.Planned {
		node.addPod(verdict, now)
	}
	delete(s.drained, task.UID)
	s.tasks = append(s.tasks, node)
}

// Step brings every task up to date with the snapshot and decides what to do. The time is by our
// own clock, and the snapshot's Taken is the same moment by the server's.
func (s *State) Step(snapshot *cluster.Snapshot, now time.Time) Decision {
	r := &reconciler{State: s, Index: cluster.NewIndex(snapshot), now: now}
	for _, node := range s.tasks {
		r.observeReplacements(node)
		r.watchScaleUps(node)
	}
	for _, node := range slices.Clone(s.tasks) {
		if outcome, message := r.reconcileNode(node); outcome != "" {
			r.Endings = append(r.Endings, s.End(node.Node, outcome, message, now))
		}
	}
	requests := &r.WatchRequests
	for _, node := range s.tasks {
		requests.Workloads = append(requests.Workloads, node.watched.UnsortedList()...)
		requests.Budgets = requests.Budgets || node.watchesBudgets
		requests.Attachments = requests.Attachments || node.watchesAttachments
	}
	return r.Decision
}

// End ends the task that a node has in progress, where it stands.
func (s *State) End(name string, outcome report.Outcome, message string, now time.Time) Ending {
	node := s.task(name)
	s.tasks = slices.DeleteFunc(s.tasks, func(other *nodeState) bool { return other == node })
	if outcome == report.Drained && !node.OnlyWait {
		s.drained[node.UID] = true
	}
	ending := Ending{Findings: node.findings, Deferred: cluster.NewPostDrainWaits()}
	ending.Report = report.NodeReport{
		Name: name, Outcome: outcome, Message: message,
		Seconds: report.SecondsOf(now.Sub(node.started)), Pods: []report.PodReport{},
	}
	for _, p := range node.sortedPods() {
		ending.Report.Pods = append(ending.Report.Pods, p.report(outcome))
		ending.Surged = ending.Surged || p.surge.marked && p.outcome != report.PodGone
		if p.counts && (p.removalAccepted() || p.outcome == report.PodGone) {
			s.Evictions[p.Workload]++
		}
	}
	if outcome == report.Gone {
		ending.Deferred = node.PostDrainWaits
	} else if node.NodeReturns {
		for _, workload := range node.deferred {
			ending.Deferred.Ready[workload] = node.Ready[workload]
		}
	}
	if outcome.Unsuccessful() {
		ending.Report.Waits = node.waits
	}
	return ending
}

// task returns nil for a node that is not in progress.
func (s *State) task(name string) *nodeState {
	return lists.Find(s.tasks, func(node *nodeState) bool { return node.Node == name })
}

// before reports whether it is still before the moment, and if so asks to be woken then.
func (r *reconciler) before(moment time.Time) bool {
	if r.now.Before(moment) && (r.Wake.IsZero() || moment.Before(r.Wake)) {
		r.Wake = moment
	}
	return r.now.Before(moment)
}

// beforeOnServer is before for a time that comes from the cluster.
func (r *reconciler) beforeOnServer(moment time.Time) bool {
	skew := r.Taken.Sub(r.now)
	if skew < -time.Second {
		// The server's clock is known only from Date headers, which are in whole seconds.
		skew -= time.Second
	}
	return r.before(moment.Add(-skew))
}

// passed reports whether a length of time has gone by since a moment, and else asks to be woken when it has.
func (r *reconciler) passed(since time.Time, duration time.Duration) bool {
	return !r.before(since.Add(duration))
}

// lasted reports whether a condition has been true for a length of time. It keeps in since when that began.
func (r *reconciler) lasted(since *time.Time, condition bool, duration time.Duration) bool {
	if !condition {
		*since = time.Time{}
		return false
	}
	*since = cmp.Or(*since, r.now)
	return r.passed(*since, duration)
}
