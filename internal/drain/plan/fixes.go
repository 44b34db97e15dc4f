package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// acceptsByName is how many workloads a fix names, before it accepts their reason for all.
const acceptsByName = 3

// stayUpFixes are the ways of keeping a workload up whose ready pods are all leaving.
func (s *simulation) stayUpFixes(leaving pods) []report.Fix {
	fixes := s.zeroDowntimeFix(leaving)
	if !s.canAddReplica(leaving[0]) {
		return fixes
	}
	fixes = append(fixes, report.Do(addReplica))
	if s.Workload(leaving[0].Workload).Spec().NoOverlap != cluster.NoObstacle && s.options.onlyEvicts() {
		fixes = append(fixes, report.Do("let a second copy start first (strategy RollingUpdate, with a maxSurge of 1) "+
			"and drain with --zero-downtime"))
	}
	return fixes
}

// canAddReplica is false where a second pod could not run on another node.
func (s *simulation) canAddReplica(pod *simulatedPod) bool {
	shared := pod.Workload.Is(cluster.KindStatefulSet) ||
		!slices.ContainsFunc(pod.Claims, func(use cluster.PodClaim) bool {
			claim := s.Claims[cluster.KindClaim.Named(pod.Namespace, use.Name)].Object
			return !use.Ephemeral && claim != nil && claim.Exclusive != ""
		})
	return pod.restarts() && shared && !pod.stranded() &&
		pod.placement.BeforeLast.Outcome == scheduling.Fits
}

// zeroDowntimeFix offers --zero-downtime if a drain with it would move these pods.
func (s *simulation) zeroDowntimeFix(about pods) []report.Fix {
	if s.options.Method() != Surge && s.options.onlyEvicts() && about[0].Replaced() {
		if fix, stopsAt := s.withZeroDowntime(); !stopsAt.Has(about[0].Workload) {
			return []report.Fix{fix}
		}
	}
	return nil
}

// tryZeroDowntime finds the workloads at which the same drain with --zero-downtime would be refused, or stall.
// Its fix passes that flag, and accepts their findings.
func (s *simulation) tryZeroDowntime() (fix report.Fix, stopsAt sets.Set[cluster.Ref]) {
	options := s.options
	options.ZeroDowntime, options.Wait.Ready = true, true
	trial := simulate(s.Index, s.estimator, s.nodes, options)
	trial.apply(stallingBudgets, downtime, missingRoom, endlessWaits)
	stopsAt, byReason := sets.New[cluster.Ref](), map[report.Reason][]cluster.Ref{}
	for _, finding := range trial.findings.Failing(report.Stall) {
		stopsAt.Insert(finding.Objects...)
		byReason[finding.Reason] = append(byReason[finding.Reason], finding.Objects[0])
	}
	fix = report.Do("start a replacement before the last ready pod goes, " +
		"and let any workload that is accepted here go down").Pass("--zero-downtime")
	for _, reason := range []report.Reason{report.Downtime, report.NoRoom, report.PinnedToNode} {
		workloads := byReason[reason]
		if len(workloads) > acceptsByName {
			workloads = []cluster.Ref{{}}
		}
		for _, workload := range workloads {
			fix = fix.Pass(report.Accept(reason, workload).Flags...)
		}
	}
	return fix, stopsAt
}

func (h heldPods) neverAllowsFixes() []report.Fix {
	fixes := h.zeroDowntimeFix(h.pods)
	unscaled := func(pod *cluster.Pod) bool { return !h.WorkloadOf(pod).Scalable() }
	if slices.ContainsFunc(h.MembersOf(h.budget), unscaled) {
		return append(fixes, h.minAvailableFix(lowerBudget))
	}
	all := intstr.FromInt(h.MostHealthy(h.budget))
	if ptr.Equal(h.budget.MinAvailable, &all) && h.canAddReplica(h.pods[0]) {
		fixes = append(fixes, report.Do(addReplica))
	}
	first := h.beforeOneAtATime()
	allowOne := report.Do("allow one eviction at a time")
	if first != "" || h.Healthy == 1 {
		allowOne = report.Explain(first + allowOne.Description)
	}
	allowOne = h.edit(allowOne, "maxUnavailable: 1", `"minAvailable":null,"maxUnavailable":1`)
	allowOne.Description += report.TextIf(h.Healthy == 1, h.cost(0))
	return append(fixes, allowOne)
}

// beforeOneAtATime says what must be done first, if anything, for a second pod to follow the first.
func (h heldPods) beforeOneAtATime() string {
	if len(h.pods.stranded()) > 1 {
		return addNode + ", then "
	}
	return report.TextIf(h.Healthy < h.MostHealthy(h.budget), repairUnready+", then ")
}

// minAvailableFix lets the pods go one at a time if their replacements will serve, and else all at once.
func (h heldPods) minAvailableFix(description string) report.Fix {
	mayNotServe := func(pod *simulatedPod) bool { return !pod.Serves() || pod.Replacement != cluster.Replaced }
	if slices.ContainsFunc(h.pods, mayNotServe) {
		return h.setMinAvailable(description, h.staying())
	}
	return h.setMinAvailable(h.beforeOneAtATime()+description, h.Healthy-1)
}

func (h heldPods) setMinAvailable(description string, pods int) report.Fix {
	fix := h.edit(report.Explain(description),
		fmt.Sprintf("minAvailable: %d", pods), fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, pods))
	fix.Description += h.cost(pods)
	return fix
}

// edit adds a patch to the budget's spec, unless that would not last. It then says what to set, and where.
func (h heldPods) edit(fix report.Fix, setting, fields string) report.Fix {
	if h.budget.Manager.None() && !h.FromManifests {
		return fix.KubectlOn("patch", h.budget.Ref, "--type=merge", "-p", `{"spec":{`+fields+`}}`)
	}
	fix.Description += " (" + setting + ")"
	return fix.Through(h.budget.Manager)
}

// ready counts the budget's ready pods that leave, and staying those that do not.
func (h heldPods) ready() int { return lists.Count(h.pods, (*simulatedPod).Ready) }

func (h heldPods) staying() int { return max(0, h.Healthy-h.ready()) }

// cost gives that of a weaker budget, which keeps this many pods ready.
func (h heldPods) cost(ready int) string {
	if ready == 0 && h.Healthy == 1 {
		return ", which lets its only ready pod go"
	}
	return report.TextIf(h.Healthy > 0, fmt.Sprintf(", which leaves %d of its %d ready pods", ready, h.Healthy))
}
