package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// How long a last pod is kept, in case another gets ready, if its workload may go down.
const (
	patienceIfAccepted = time.Minute
	patienceIfForetold = 2 * time.Minute
)

// Method is a way of keeping a workload up. Each includes the one before.
type Method int

const (
	// None evicts a pod whether or not it is the last.
	None Method = iota
	// Await keeps the last ready pod until another covers for it.
	Await
	// Surge also starts that other pod, where none would come otherwise.
	Surge
)

// Protection is what a drain does to keep one workload up.
type Protection struct {
	Method Method
	// Patience is how long the last pod is kept before it goes all the same, and 0 if it never does.
	Patience time.Duration
	// Required fails the node if the Method turns out not to be possible. Otherwise that is a Risk.
	Required bool
}

// Protections holds the workloads for which a plan departs from the options.
type Protections map[cluster.Ref]Protection

// Of returns the protection of a pod's workload, also for a pod that the plan has not seen.
func (p Protections) Of(verdict Verdict, options *Options) Protection {
	if planned, found := p[verdict.Workload]; found {
		return planned
	}
	// Removing a pod that nothing replaces has taken consent already.
	mayEnd := !options.ZeroDowntime && !verdict.restarts()
	if mayEnd || verdict.Class == report.ClassJob || verdict.LeftToOperator {
		return Protection{}
	}
	if options.Accept.Cover(report.Downtime, verdict.Workload) {
		return Protection{Method: options.Method(), Patience: patienceIfAccepted}
	}
	return Protection{Method: options.Method(), Required: options.ZeroDowntime || options.FailOn == report.Risk}
}

// Method is the most that the command does for any workload.
func (o Options) Method() Method {
	if o.ZeroDowntime {
		return Surge
	}
	return o.AvoidDowntime
}

// DecideSurge is the cluster's decision, within what the method allows.
func (m Method) DecideSurge(index *cluster.Index, pod *cluster.Pod, covering int) cluster.SurgeDecision {
	decision := index.DecideSurge(pod, covering)
	if decision.Surges() && m != Surge {
		decision.Obstacle.Kind = cluster.SurgesTurnedOff
	}
	return decision
}

// cannotSurge joins a sentence about a workload to an obstacle.
const cannotSurge = "; it cannot be surged, because "

// LateDowntime is the finding for a last pod whose surge has met an obstacle that the plan did not see.
func LateDowntime(verdict Verdict, obstacle cluster.SurgeObstacle) report.Finding {
	message := verdict.Workload.String() + wouldLose(1, "pod") + cannotSurge + obstacle.String()
	return report.NewFinding(report.Downtime, message, report.Do(addReplica)).OnPod(verdict.Pod, verdict.Workload)
}

func wouldLose(count int, noun string) string {
	if count == 1 {
		return " would lose its only ready " + noun
	}
	return fmt.Sprintf(" would lose all %d of its ready %ss", count, noun)
}

func (s *simulation) protectionOf(pod *simulatedPod) Protection {
	return s.protections.Of(pod.Verdict, &s.options)
}

// covered reports whether a workload has a pod that stays, besides its ready ones that leave. It
// is taken to have one if that cannot be told.
func (s *simulation) covered(leaving pods) bool {
	workload := leaving[0].Workload
	if s.options.Method() == None || !s.HasPodsOf(workload) {
		ready, known := s.ReadyPods(workload)
		return !known || ready > len(leaving)
	}
	return s.CoveringPods(workload) > lists.Count(leaving, func(pod *simulatedPod) bool { return s.Covers(pod.Pod) })
}

// protect picks the pods that are surged, and those that wait for the replacements of their siblings.
func (s *simulation) protect() {
	for _, leaving := range s.leaving.serving().byWorkload() {
		method := s.protectionOf(leaving[0]).Method
		if method == None {
			continue
		}
		covering := len(leaving) - 1
		if s.covered(leaving) {
			covering++
		} else if len(leaving) > 1 {
			leaving = lists.SortedBy(leaving, func(pod *simulatedPod) int { return s.options.Rank(s.Index, pod.Pod) })
			leaving[len(leaving)-1].last = true
		}
		for _, pod := range leaving {
			if pod.Surge == nil {
				pod.surgeIfNeeded(method.DecideSurge(s.Index, pod.Pod, covering))
			}
		}
	}
}

func (p *simulatedPod) surgeIfNeeded(decision cluster.SurgeDecision) {
	p.obstacle = decision.Obstacle
	reason := report.ActionReason("the last ready pod of its " + p.Workload.Kind)
	if decision.Need == cluster.SurgeForBudget {
		reason = report.ActionReason("budget " + p.budgets[0].Name + " would never release it")
	}
	if decision.Surges() && p.Action == report.ActionEvict {
		p.Action, p.ActionReason = report.ActionSurge, reason
	}
}

// downtime finds the workloads that the command does not keep up, and lowers their protection.
func downtime(s *simulation) {
	for workload, leaving := range s.leaving.serving().byWorkload() {
		why, goesDown := s.whyDown(leaving)
		if !goesDown {
			continue
		}
		finding := s.find(leaving, report.Downtime, "%s%s", workload, wouldLose(len(leaving), "pod"))
		if ready, _ := s.ReadyPods(workload); ready > len(leaving) {
			finding.say(", apart from %d that may go at any moment, "+
				"as on a node that is cordoned or marked for removal", ready-len(leaving))
		}
		finding.Message += why
		if leaving[0].obstacle.Kind == cluster.SurgeForbidden {
			finding.fix(report.Grant(report.Right{Verb: "patch", Resource: "pods"}))
		}
		finding.fix(s.stayUpFixes(leaving)...).orAccept()
		protection := s.protectionOf(leaving[0])
		switch {
		case s.options.ZeroDowntime:
			finding.Severity, protection = report.Blocker, Protection{}
		case !s.expectsAnotherPod(leaving):
			protection = Protection{}
		case protection.Patience == 0:
			protection.Patience = patienceIfForetold
		}
		s.protections[workload] = protection
	}
}

// whyDown says whether a workload goes down when these, its ready pods, leave, and why neither a
// wait nor a surge can help.
func (s *simulation) whyDown(leaving pods) (why string, goesDown bool) {
	const noRoom = "; no replacement would find room (%s)"
	first := leaving[0]
	switch {
	case s.covered(leaving), !s.options.ZeroDowntime && (!first.restarts() || s.budgetKeepsOne(leaving)):
		return "", false
	case s.options.Method() == None:
		return "", true
	case !first.Replaced():
		return "; nothing will replace it", true
	case first.placement.BeforeLast.Outcome != scheduling.Fits:
		return fmt.Sprintf(noRoom, first.placement.BeforeLast), true
	case len(leaving) == 1:
		return leaving.noSurge(), leaving.noSurge() != ""
	case !s.sharedClaim(first).None():
		return cannotSurge + s.sharedClaim(first).String(), true
	default:
		// All but one can go first, and the last waits for one of their replacements.
		return fmt.Sprintf(noRoom, first.placement), len(leaving.stranded()) == len(leaving)
	}
}

// sharedClaim finds a claim that ties all pods of a workload to one node.
func (s *simulation) sharedClaim(pod *simulatedPod) cluster.SurgeObstacle {
	obstacle := s.ClaimObstacle(pod.Pod)
	lacksIt := func(other *cluster.Pod) bool { return !slices.Contains(other.ClaimRefs(), obstacle.Object) }
	if obstacle.Kind != cluster.ExclusiveClaim || slices.ContainsFunc(s.PodsOf(pod.Workload), lacksIt) {
		return cluster.SurgeObstacle{}
	}
	return obstacle
}

// expectsAnotherPod reports whether a workload that cannot be surged has a pod that may yet get ready.
func (s *simulation) expectsAnotherPod(leaving pods) bool {
	workload := leaving[0].Workload
	wanted, scaled := s.Workload(workload).Replicas()
	if !scaled {
		wanted = lists.Count(s.PodsOf(workload), (*cluster.Pod).Live)
	}
	ready, _ := s.ReadyPods(workload)
	return len(leaving) == 1 && (wanted > ready || leaving[0].obstacle.Kind == cluster.RolloutUnderWay)
}

// budgetKeepsOne reports whether the server itself will refuse to take the last of these pods.
func (s *simulation) budgetKeepsOne(leaving pods) bool {
	first, operator := leaving[0], cluster.OperatorOf(leaving[0].Pod)
	switch {
	case s.restartedByOperator(first):
		return false
	case first.Action == report.ActionSurge:
		return true
	case !s.options.onlyEvicts():
		return false
	case operator.Release == cluster.ByRestart && s.intercepts(operator, first):
		// An operator that restarts its pods goes past their budget, but takes them one at a time.
		return len(leaving) > 1
	case len(first.budgets) == 0:
		return false
	case len(leaving) == 1 && first.budgets[0].Operator().Known() && s.options.Method() != None:
		// An operator opens its own budget for a workload's only pod, as Rook does for each disk.
		return false
	}
	budget := first.budgets[0]
	status := s.StatusOf(budget)
	// A shared budget may open because another workload recovers.
	ofAnother := func(pod *cluster.Pod) bool { return s.WorkloadOf(pod) != first.Workload && !pod.Serving() }
	if status.Computable() && slices.ContainsFunc(s.MembersOf(budget), ofAnother) {
		status.Allowed = s.MostHealthy(budget) - status.Desired
	}
	return status.Allowed < len(leaving)
}
