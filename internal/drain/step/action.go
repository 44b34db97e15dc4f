package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// unansweredFor is how long a pod counts as evicted after an eviction that got no answer.
const unansweredFor = 2 * time.Second

// Verb is what an Action asks of the server.
type Verb int

const (
	// Evict posts an eviction.
	Evict Verb = iota
	// Delete deletes the pod, past any budget.
	Delete
	// Surge takes the pod from its ReplicaSet.
	Surge
	// Restore gives a surged pod back.
	Restore
	// Confirm reads the node and its pods afresh.
	Confirm
)

// Action is one request that a Step wants made. Its Result goes to Record.
type Action struct {
	Verb Verb
	Node string
	Pod  *cluster.Pod
	// Recheck, if set, is read once more before the eviction. It is a pod that covers for Pod and must
	// still do so, or else Pod itself, which is left alone if it has become ready.
	Recheck *cluster.Pod
	// RequireOpen has the node of a pod that covers read as well, which must not be closed.
	RequireOpen bool
	// NotAfter, if set, is the last moment at which the eviction may be sent.
	NotAfter time.Time
	// GracePeriod, if set, takes the place of the pod's own and of --grace-period.
	GracePeriod *int64
	// Workload and Ready go into a surge's owner reference and mark.
	Workload *cluster.Controller
	Ready    int

	// budget is the one that the eviction counts against, as it was seen then.
	budget *cluster.Budget
	// disrupts and sent are the eviction's entry in lastDisrupted.
	disrupts cluster.Ref
	sent     time.Time
}

// StillValid reports whether the eviction may go ahead, given a fresh read of Recheck.
func (a Action) StillValid(fresh *cluster.Pod) bool {
	if a.Recheck == a.Pod {
		return !fresh.Serving()
	}
	// A replacement that has been unready in between starts its minReadySeconds anew.
	return fresh.CoverOn(nil) == cluster.Covers && fresh.ReadySince.Equal(a.Recheck.ReadySince)
}

// Answer sorts the server's responses by what follows from them.
type Answer int

const (
	// Accepted means that it was done.
	Accepted Answer = iota
	// Outdated means that nothing was done, because the pod or its replacement had changed.
	Outdated
	// OverBudget means that a budget refused the eviction.
	OverBudget
	// BudgetsOverlap means that the pod has more than one budget, which the server does not support.
	BudgetsOverlap
	// Denied means that a webhook or a policy refused, and may not next time.
	Denied
	// Unanswered means that the request may or may not have been carried out.
	Unanswered
	// NamespaceTerminating means that the pod's namespace is being deleted, which will remove it.
	NamespaceTerminating
	// Fatal means that no retry can help, as when we lack the right or the credentials.
	Fatal
)

// Removes reports whether the pod is going after this answer to its eviction.
func (a Answer) Removes() bool { return a == Accepted || a == NamespaceTerminating }

// Result is what came of an Action.
type Result struct {
	Action     Action
	Answer     Answer
	Message    string
	RetryAfter time.Duration
	// RefusedBy is the name of the budget or the webhook, if the answer gives one.
	RefusedBy string
	// Unreached is set if the request met a network or a proxy fault, and no verdict.
	Unreached bool
	// FreshNode, which is nil if it is gone, and FreshPods answer a Confirm. An eviction that is
	// Outdated has FreshNode if that is because its replacement's node is closed.
	FreshNode *cluster.Node
	FreshPods []*cluster.Pod

	// at is when it was recorded. The zero Result stands for no answer yet.
	at time.Time
}

// refuser identifies the budget or the webhook that refused an eviction.
func (r Result) refuser() cluster.Ref {
	switch {
	case r.Answer == Denied:
		return cluster.Ref{Kind: "Webhook", Name: r.RefusedBy}
	case r.Answer != OverBudget:
		return cluster.Ref{}
	case r.Action.budget != nil:
		return r.Action.budget.Ref
	default:
		return cluster.KindBudget.Named(r.Action.Pod.Namespace, r.RefusedBy)
	}
}

// Record takes in the result of an action.
func (s *State) Record(result Result, now time.Time) {
	action := result.Action
	result.at = now
	if action.Verb == Evict || action.Verb == Delete {
		s.recordRemoval(result)
	}
	node := s.task(action.Node)
	switch {
	case node == nil:
	case action.Verb == Confirm:
		node.confirming, node.confirmation = false, result
	case node.pods[action.Pod.UID] != nil:
		p := node.pods[action.Pod.UID]
		earlier := p.last.refuser()
		p.record(result)
		if p.removalAccepted() {
			delete(s.refusals, earlier)
		}
	}
}

// recordRemoval notes what an eviction or a delete means for the pods of all nodes.
func (s *State) recordRemoval(a Result) {
	action := a.Action
	switch a.Answer {
	case Accepted, NamespaceTerminating:
	case Unanswered:
		s.evictedUntil[action.Pod.UID] = a.at.Add(unansweredFor)
	case OverBudget, Denied:
		s.refusals[a.refuser()] = refusals{s.refusals[a.refuser()].count + 1, a.at}
		fallthrough
	default:
		delete(s.evictedUntil, action.Pod.UID)
	}
	if a.FreshNode != nil {
		s.closed[a.FreshNode.Name] = a
	}
	// No replacement follows an eviction that was refused or called off, and none must be awaited.
	if a.Answer != OverBudget && a.FreshNode == nil {
		s.recordDisruption(action.disrupts, action.sent)
	} else if s.lastDisrupted[action.disrupts].Equal(action.sent) {
		s.lastDisrupted[action.disrupts] = s.lastAnswered[action.disrupts]
	}
	if action.budget != nil {
		s.usage[action.budget.UID].record(a)
	}
}

func (s *State) recordDisruption(workload cluster.Ref, at time.Time) {
	for _, last := range []map[cluster.Ref]time.Time{s.lastDisrupted, s.lastAnswered} {
		if at.After(last[workload]) {
			last[workload] = at
		}
	}
}

// evicted reports whether the pod must be taken as evicted, whatever the snapshot says.
func (r *reconciler) evicted(pod *cluster.Pod) bool {
	until, listed := r.evictedUntil[pod.UID]
	return listed && (until.IsZero() || r.before(until))
}
