package plan

import (
	"iter"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// simulation is a drain of some nodes at once, to which the rules add findings.
type simulation struct {
	*planner
	nodes       []string
	pods        pods
	findings    report.Findings
	protections Protections
	// zeroDowntime is the same drain with that flag, once a fix has asked what it would do.
	zeroDowntime *simulation
}

// simulatedPod is a verdict with what the rules need beside it.
type simulatedPod struct {
	Verdict
	budgets []*cluster.Budget
	// placement says Fits where room was not checked.
	placement scheduling.Placement
	// obstacle, or else noRoomToSurge, says why it cannot have a surge that it needs.
	obstacle      cluster.SurgeObstacle
	noRoomToSurge report.Scheduling
	// stalled is set once a finding says that its budget holds it back.
	stalled bool
	// last is set if it is kept until another pod of its workload has been replaced.
	last bool
}

// leaves includes refused pods, so that one run shows what lies behind the missing flag too.
func (p *simulatedPod) leaves() bool {
	return p.Action.Removes() || p.Action == report.ActionRefuse && p.Class != report.ClassDaemonSet
}

// unschedulable reports whether no node that stays would take the pod's replacement.
func (p *simulatedPod) unschedulable() bool {
	return slices.Contains([]report.SchedulingOutcome{report.Unschedulable, report.Pinned, report.Returns},
		p.placement.Outcome)
}

func (p *simulatedPod) ready() bool { return p.Pod.Ready() }

type pods []*simulatedPod

func (list pods) where(test func(*simulatedPod) bool) pods {
	var kept pods
	for _, pod := range list {
		if test(pod) {
			kept = append(kept, pod)
		}
	}
	return kept
}

func (list pods) leaving() pods { return list.where((*simulatedPod).leaves) }

func (list pods) serving() pods { return list.where((*simulatedPod).Serves) }

func (list pods) byWorkload() iter.Seq2[cluster.Ref, pods] {
	return groupBy(list, func(pod *simulatedPod) cluster.Ref { return pod.Workload })
}

// noSurge continues a sentence with why one of the pods cannot be surged, and is empty if all can.
func (list pods) noSurge() string {
	for _, pod := range list {
		if pod.noRoomToSurge.Outcome != report.Fits {
			return cannotSurge + "there is no room for a second copy (" + pod.noRoomToSurge.String() + ")"
		}
		if !pod.obstacle.None() {
			return cannotSurge + pod.obstacle.String()
		}
	}
	return ""
}

// groupBy yields the groups in the order of their first pods.
func groupBy[Key comparable](list pods, keyOf func(*simulatedPod) Key) iter.Seq2[Key, pods] {
	var order []Key
	groups := map[Key]pods{}
	for _, pod := range list {
		key := keyOf(pod)
		if groups[key] == nil {
			order = append(order, key)
		}
		groups[key] = append(groups[key], pod)
	}
	return func(yield func(Key, pods) bool) {
		for _, key := range order {
			if !yield(key, groups[key]) {
				return
			}
		}
	}
}

func (p *planner) simulate(nodes []string) *simulation {
	s := &simulation{planner: p, nodes: nodes, protections: Protections{}}
	for _, node := range nodes {
		for _, pod := range p.PodsOn(node) {
			verdict := classify(p.Snapshot, pod, s.othersOfJob(pod), p.options, p.Taken)
			s.pods = append(s.pods, &simulatedPod{Verdict: verdict, budgets: p.BudgetsOf(pod)})
		}
	}
	s.protect()
	if p.estimator != nil {
		s.placeReplacements(false)
	}
	return s
}

// placeReplacements estimates the room. With yield set, surges and budgets get it first.
func (s *simulation) placeReplacements(yield bool) {
	moving := s.pods.leaving().where(func(pod *simulatedPod) bool { return pod.Pod.Live() })
	moves, allowed := make([]scheduling.Move, len(moving)), scheduling.Allowances{}
	for i, pod := range moving {
		// A pod that was surged earlier has its replacement already.
		replaced := pod.Replaced() && !pod.RunsOnce && pod.Pod.Surge == nil
		surged, migrates := replaced && pod.Action == report.ActionSurge, pod.removal == migratedByOperator
		moves[i] = scheduling.Move{
			Pod: pod.Pod, Replaced: replaced || migrates, Overlap: surged || migrates, Surged: surged,
		}
		moves[i].Rank, moves[i].Last = s.options.Rank(s.Index, pod.Pod), pod.last && !surged
		moves[i].ScalesUp = s.options.ScalesUp(s.Nodes[pod.Pod.Node])
		if budget := s.budgetOver(pod); budget != nil {
			if _, known := allowed[budget]; !known {
				allowed[budget] = s.allowance(budget)
			}
			moves[i].Budget = budget
		}
		moves[i].Yields = yield && !surged && moves[i].Budget == nil
	}
	gaveUpSurge := false
	for i, placement := range s.estimator.Place(s.nodes, moves, allowed) {
		pod := moving[i]
		pod.placement = placement
		if pod.Action == report.ActionSurge && pod.unschedulable() {
			// In a roll, other pods can wait for the uncordon.
			if s.options.Uncordons && !yield {
				s.placeReplacements(true)
				return
			}
			pod.Verdict = pod.removedBy(report.ActionEvict)
			pod.noRoomToSurge, gaveUpSurge = placement.Scheduling, true
		}
	}
	// A plain eviction may find the room that a second copy did not.
	if gaveUpSurge {
		s.placeReplacements(yield)
	}
}

// apply runs the rules, and marks the findings that are accepted.
func (s *simulation) apply(rules ...rule) {
	for _, check := range rules {
		check(s)
	}
	for i, finding := range s.findings {
		s.findings[i] = s.options.Accept.Apply(finding)
		for j := range finding.Fixes {
			if s.FromManifests {
				finding.Fixes[j].Command = nil
			}
		}
	}
}

// find records a finding about some pods and their workloads. The result is valid until the next.
func (s *simulation) find(about pods, reason report.Reason, message string, fixes ...report.Fix) *report.Finding {
	finding := report.NewFinding(reason, message, fixes...)
	for _, pod := range about {
		finding = finding.OnPod(pod.Pod, pod.Workload)
	}
	s.findings = append(s.findings, finding)
	return &s.findings[len(s.findings)-1]
}
