package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	firstRetry = 100 * time.Millisecond
	// slowRetry is the least pause between evictions of one pod that we expect to be refused. They are still made,
	// because some operators release a pod only when they see one.
	slowRetry = 5 * time.Second
)

type surgeStage int

const (
	notSurged surgeStage = iota
	surged
	// surgeFailed follows a surge that was refused, or undone because no replacement could come.
	surgeFailed
)

// podState is the progress of one pod's removal.
type podState struct {
	// verdict holds the latest copy of the pod that was seen.
	verdict      plan.Verdict
	plannedSurge bool
	started      time.Time
	// outcome is empty while the node waits for the pod.
	outcome report.PodOutcome
	ended   time.Time
	wait    *report.Wait

	inFlight bool
	attempts int
	// last is the answer to the latest attempt at removal.
	last     Result
	answered time.Time
	retryAt  time.Time
	// awaitsTurn is set if only the retries of other pods hold this one back.
	awaitsTurn bool
	// overlaps counts the answers in a row that found more than one budget.
	overlaps int
	// overdue is set once --delete-after has turned its eviction into a delete.
	overdue bool
	// uncounted is set from the first attempt until the pod is counted among its workload's evictions.
	uncounted bool
	movedTo   string
	// These say since when its workload has wanted no pods, and since when it has had no other.
	unwantedSince, aloneSince time.Time

	surge surgeStage
	// surgeReady is how many ready pods the workload had when the surge began.
	surgeReady int
	// surgeObstacle says why the surge is being, or was, given up.
	surgeObstacle cluster.SurgeObstacle
	surgeBegan    time.Time
	// marked is set once the pod may carry a surge mark.
	marked bool
	// markSeen is set while the snapshot shows that mark.
	markSeen bool
	// events are emitted in the next step.
	events []report.EventKind

	// failure says why the pod will not leave. fatal is set if no other pod will either.
	failure *report.Wait
	fatal   bool
}

func (s *podState) pending() bool { return s.outcome == "" }

func (s *podState) surging() bool { return s.surge == surged || s.marked && s.inFlight }

func (s *podState) removalAccepted() bool {
	return !s.answered.IsZero() && (s.last.Answer == Accepted || s.last.Answer == NamespaceTerminating)
}

// responseWait keeps the last refusal during a retry, so that it is announced only once.
func (s *podState) responseWait() *report.Wait {
	if s.wait != nil && !s.wait.Routine {
		return s.wait
	}
	return report.NewWait(report.WaitResponse).RoutineIf(true)
}

func (s *podState) record(result Result, now time.Time) {
	if s.overdue && result.Action.Verb == Evict {
		return
	}
	s.inFlight = false
	if verb := result.Action.Verb; verb == Surge || verb == Restore {
		s.recordSurge(result, now)
		return
	}
	s.last, s.answered = result, now
	backoff := firstRetry << min(s.attempts-1, 10)
	if s.overlaps++; result.Answer != BudgetsOverlap {
		s.overlaps = 0
	}
	switch result.Answer {
	// The gates pace the attempts under a budget.
	case Accepted, NamespaceTerminating, OverBudget:
	case Fatal:
		s.failure, s.fatal = report.NewWait(report.WaitCannotRemove).WithDetails(result.Message), true
	case Denied, BudgetsOverlap:
		s.retryAt = now.Add(max(min(10*backoff, slowRetry), result.RetryAfter))
	case Outdated, Unanswered:
		s.retryAt = now.Add(max(min(backoff, slowRetry), result.RetryAfter))
	}
}

func (s *podState) recordSurge(result Result, now time.Time) {
	switch verb := result.Action.Verb; {
	case result.Answer == Accepted && verb == Surge:
		s.surge, s.surgeReady = surged, result.Action.Ready
		s.events = append(s.events, report.PodSurging)
	case result.Answer == Accepted:
		s.surge = surgeFailed
		if s.surgeObstacle.None() {
			s.surge = notSurged
		}
		s.events = append(s.events, report.PodRestored)
	case result.Answer == Outdated || result.Answer == Unanswered:
		s.retryAt = now.Add(firstRetry)
	case verb == Surge:
		s.surge, s.surgeObstacle = surgeFailed, cluster.SurgeObstacle{Kind: cluster.SurgePatchRefused, Detail: result.Message}
	default:
		s.failure = report.NewWait(report.WaitCannotRestore).WithDetails(result.Message)
	}
}

// observeMark takes in the surges and restores that no answer told us of: those of another
// command, and those of ours whose reply was lost.
func (s *podState) observeMark() {
	mark := s.verdict.Pod.Surge
	switch {
	case mark != nil && !s.markSeen:
		s.surge, s.surgeReady, s.marked = surged, mark.Ready, true
	case mark == nil && s.markSeen && s.surge == surged && !s.surgeObstacle.None():
		s.surge = surgeFailed
	case mark == nil && s.markSeen && s.surge == surged:
		s.surge = notSurged
	}
	s.markSeen = mark != nil
}

func (s *podState) report() report.PodReport {
	result := s.verdict.Report()
	result.MovedTo = s.movedTo
	switch {
	case s.outcome == report.PodUntouched:
	case !s.pending():
		result.Outcome, result.Seconds = s.outcome, report.SecondsOf(s.ended.Sub(s.started))
	case s.verdict.Action == report.ActionRefuse:
		result.Wait = s.wait
	case !s.verdict.Pod.Terminating() && (s.inFlight || s.removalAccepted() || !s.answered.IsZero() && s.last.Answer == Unanswered):
		result.Outcome, result.Wait = report.PodUnconfirmed, s.wait
	default:
		result.Outcome, result.Wait = report.PodRemaining, s.wait
	}
	return result
}
