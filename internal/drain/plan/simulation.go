package plan

import (
	"iter"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// simulation is a drain of some nodes at once, to which the rules add findings.
type simulation struct {
	*cluster.Index
	options Options
	// estimator is nil unless the whole cluster was read.
	estimator *scheduling.Estimator
	nodes     []string
	drains    sets.Set[string]
	// pods are all those on the nodes.
	pods, leaving pods
	// unready holds the leaving pods that are not ready, under their only budget.
	unready     map[*cluster.Budget]pods
	findings    report.Findings
	protections Protections
	// withZeroDowntime is tryZeroDowntime, run at most once.
	withZeroDowntime func() (report.Fix, sets.Set[cluster.Ref])
}

// simulatedPod is a verdict with what the rules need beside it.
type simulatedPod struct {
	Verdict
	budgets []*cluster.Budget
	// placement says Fits where room was not checked.
	placement scheduling.Placement
	// obstacle says why it cannot have a surge that it needs.
	obstacle cluster.SurgeObstacle
	// stalled is set once a finding says that its budget holds it back.
	stalled bool
	// last is set if it is kept until another pod of its workload has been replaced.
	last bool
}

// leaves reports whether the pod is simulated as removed. A refused pod is, unless it is a DaemonSet's, so that one
// run also shows what lies behind the missing flag.
func (v Verdict) leaves() bool {
	return v.Action.Removes() || v.Action == report.ActionRefuse && v.Class != report.ClassDaemonSet
}

// restarts reports whether another pod takes up its work.
func (v Verdict) restarts() bool { return v.Replaced() && !v.RunsOnce }

// stranded reports whether no node that stays would take the pod's replacement.
func (p *simulatedPod) stranded() bool {
	outcome := p.placement.Outcome
	return outcome == scheduling.Unschedulable || outcome == scheduling.Pinned || outcome == scheduling.Returns
}

type pods []*simulatedPod

func (list pods) where(test func(*simulatedPod) bool) pods { return lists.Filter(list, test) }

func (list pods) serving() pods { return list.where((*simulatedPod).Serves) }

func (list pods) stranded() pods { return list.where((*simulatedPod).stranded) }

func (list pods) byWorkload() iter.Seq2[cluster.Ref, pods] {
	return lists.GroupBy(list, func(pod *simulatedPod) cluster.Ref { return pod.Workload })
}

// noSurge continues a sentence with why one of the pods cannot be surged, and is empty if all can.
func (list pods) noSurge() string {
	for _, pod := range list {
		if !pod.obstacle.None() {
			return cannotSurge + pod.obstacle.String()
		}
	}
	return ""
}

func simulate(index *cluster.Index, estimator *scheduling.Estimator, nodes []string, options Options) *simulation {
	s := &simulation{
		Index: index, estimator: estimator, options: options, nodes: nodes, drains: sets.New(nodes...),
		unready: map[*cluster.Budget]pods{}, protections: Protections{},
	}
	s.withZeroDowntime = sync.OnceValues(s.tryZeroDowntime)
	for _, node := range nodes {
		for _, pod := range s.PodsOn(node) {
			verdict := classify(s.Snapshot, pod, s.othersOfJob(pod), options, s.Taken)
			s.pods = append(s.pods, &simulatedPod{Verdict: verdict, budgets: s.BudgetsOf(pod)})
		}
	}
	s.leaving = s.pods.where((*simulatedPod).leaves)
	for _, pod := range s.leaving {
		if !pod.Ready() && len(pod.budgets) == 1 {
			s.unready[pod.budgets[0]] = append(s.unready[pod.budgets[0]], pod)
		}
	}
	s.protect()
	if estimator != nil {
		s.placeReplacements(false)
	}
	return s
}

// placeReplacements estimates the room. With yield set, surges and budgets get it first.
func (s *simulation) placeReplacements(yield bool) {
	moving := s.leaving.where((*simulatedPod).Live)
	moves, allowed := make([]scheduling.Move, len(moving)), scheduling.Allowances{}
	for i, pod := range moving {
		// A pod that was surged earlier has its replacement already.
		replaced := pod.restarts() && pod.Surge == nil
		surged := replaced && pod.Action == report.ActionSurge
		migrates := pod.removal == migratedByOperator
		budget := s.budgetOver(pod)
		moves[i] = scheduling.Move{
			Pod:            pod.Pod,
			Replaced:       replaced || migrates,
			Overlap:        surged || migrates,
			Surged:         surged,
			Budget:         budget,
			Rank:           s.options.Rank(s.Index, pod.Pod),
			Last:           pod.last && !surged,
			ExpectsScaleUp: s.options.ExpectsScaleUpFor(s.Nodes[pod.Node]),
		}
		if _, known := allowed[budget]; budget != nil && !known {
			allowed[budget] = s.allowance(budget)
		}
		if yield && !surged && budget == nil {
			moves[i].Turn = 1
		}
	}
	gaveUpSurge := false
	for i, placement := range s.estimator.Place(s.nodes, moves, allowed) {
		pod := moving[i]
		pod.placement = placement
		if pod.Action == report.ActionSurge && pod.stranded() {
			// In a roll, other pods can wait for the uncordon.
			if s.options.Uncordons && !yield {
				s.placeReplacements(true)
				return
			}
			gaveUpSurge = true
			pod.Action, pod.ActionReason = report.ActionEvict, pod.removal
			pod.obstacle = cluster.SurgeObstacle{Kind: cluster.NoRoomForCopy, Detail: placement.String()}
		}
	}
	// A plain eviction may find the room that a second copy did not.
	if gaveUpSurge {
		s.placeReplacements(yield)
	}
}
