package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// leaveToOperator rewrites a budget's stall if that is an operator's doing, and so the operator's to end.
func (h heldPods) leaveToOperator(stall draft) {
	first, budget := h.pods[0], h.budget
	operator := budget.Operator()
	if !operator.Known() {
		operator = cluster.OperatorOf(first.Pod)
	}
	neverAllows := stall.Reason == report.BudgetNeverAllows && h.NeverAllows(budget)
	guardsOne := neverAllows && len(h.MembersOf(budget)) == 1
	deliberate := true
	switch operator.Release {
	case cluster.ByUnknownMeans:
		// A budget that singles out one pod of several is taken to guard a primary.
		deliberate = guardsOne && budget.Manager.Owner.Custom() && len(h.PodsOf(first.Workload)) > 1
		operator.Name = "the operator of " + budget.Manager.Owner.String()
	case cluster.BySwitchover:
		deliberate = guardsOne
	case cluster.ByRestart:
		deliberate = neverAllows
	case cluster.ByMigration:
		deliberate = first.LeftToOperator
	case cluster.ByRecovery, cluster.ByVolumesLeaving:
	}
	if deliberate {
		stall.Message, stall.Fixes = "", nil
		stall.say("The budget %s allows no eviction of %s now", budget.Path(), first.Workload)
		h.judgeOperator(stall, operator, h.pods)
	}
}

// operatorWebhooks covers the pods that an operator's webhook holds back, with no budget's help.
func operatorWebhooks(s *simulation) {
	free := s.budgeted().where(func(pod *simulatedPod) bool { return !pod.stalled && pod.Owner != nil })
	for workload, held := range free.byWorkload() {
		operator := cluster.OperatorOf(held[0].Pod)
		if operator.Release.NeedsWebhook() && s.intercepts(operator, held[0]) &&
			(operator.Release != cluster.ByMigration || held[0].LeftToOperator) {
			stall := s.find(held, report.EvictionDenied, "A webhook denies evictions of %s", workload)
			s.judgeOperator(stall, operator, held)
		}
	}
}

func (s *simulation) intercepts(operator cluster.Operator, pod *simulatedPod) bool {
	return slices.ContainsFunc(s.EvictionWebhooks(pod.Pod), operator.MayServe)
}

// judgeOperator turns a Stall into OperatorManaged if the operator will release the pods, and else says why not.
func (s *simulation) judgeOperator(stall draft, operator cluster.Operator, held pods) {
	if why, fixes := s.unmetNeed(operator, held); why != "" {
		stall.say(", and %s cannot change that: %s", operator.Name, why)
		for _, fix := range fixes {
			stall.advise(fix)
		}
		return
	}
	release := cmp.Or(operator.Release,
		"owns it, and is expected to switch over to a ready standby; the drain waits until it does")
	if s.restartedByOperator(held[0]) {
		release = "deletes its only instance once the node is cordoned"
	}
	stall.Reason, stall.Severity = report.OperatorManaged, report.Risk
	stall.say(", but %s %s", operator.Name, release).advise("leave it to the operator").orAccept()
}

const tooFewReady = "too few of its instances are ready"

func needsRoom(pod *simulatedPod) (why string, fixes []string) {
	return fmt.Sprintf("a pod that it must start first would find no room (%s)", pod.placement), []string{addNode}
}

// unmetNeed says what keeps an operator from releasing its pods, and is zero if nothing does.
func (s *simulation) unmetNeed(operator cluster.Operator, held pods) (why string, fixes []string) {
	first, stranded := held[0], held.stranded()
	migration := s.Workload(first.Workload).Spec().Migration
	unready := func(pod *cluster.Pod) bool { return !pod.Serving() && !pod.Finished() }
	switch release := operator.Release; {
	case release.NeedsWebhook() && s.Webhooks != nil && !s.intercepts(operator, first):
		return "no webhook on pods/eviction tells it of the drain",
			[]string{"install the operator's webhook on evictions, or have its custom resource allow a disruption"}
	case s.needsLiveNode(release, held):
		return "the node is not Ready", []string{repairNode}
	case release == cluster.ByRestart && slices.ContainsFunc(s.PodsOf(first.Workload), unready):
		return tooFewReady, []string{repairUnready}
	case migration == cluster.LeavesExternally:
		return "the machine's evictionStrategy is External, so it only tells another controller",
			[]string{"stop the machine", "accept this finding if a controller such as Cluster API's will do that"}
	case migration == cluster.CannotMigrate:
		return "the machine is not live-migratable", []string{"stop the machine, or make it migratable"}
	case release == cluster.ByMigration && len(stranded) > 0, release == cluster.ByRestart && len(stranded) > 1:
		// A machine leaves only once its copy runs, and a broker once the one before it is back.
		return needsRoom(stranded[0])
	case release == cluster.ByRecovery && s.secondFailureDomain(held):
		return "it releases a second host only when the OSDs of the first are back",
			[]string{"drain one host at a time, and uncordon it before the next"}
	case release == cluster.BySwitchover && !s.restartedByOperator(first), release == cluster.ByUnknownMeans:
		return s.unmetForSwitchover(operator, first)
	default:
		return "", nil
	}
}

// secondFailureDomain reports whether some of Rook's OSDs must wait for others that cannot come back
// before an uncordon. The failure domain of Ceph's pools cannot be seen, so each node counts as one.
func (s *simulation) secondFailureDomain(held pods) bool {
	stranded := held.stranded()
	elsewhere := func(pod *simulatedPod) bool { return pod.Node != stranded[0].Node }
	pending := func(pod *cluster.Pod) bool { return pod.Unschedulable && pod.Labels["app"] == "rook-ceph-osd" }
	return len(stranded) > 0 && slices.ContainsFunc(held, elsewhere) ||
		slices.ContainsFunc(s.PodsIn(held[0].Namespace), pending)
}

// restartedByOperator reports whether the pod is a single instance that its operator deletes after the cordon.
func (s *simulation) restartedByOperator(pod *simulatedPod) bool {
	replicas, _ := s.Workload(pod.Workload).Replicas()
	return replicas == 1 && cluster.OperatorOf(pod.Pod).RestartsSingle
}

// needsLiveNode reports whether a release depends on a kubelet that is down. A primary can fail over without it.
func (s *simulation) needsLiveNode(release cluster.Release, held pods) bool {
	return slices.ContainsFunc(held, func(pod *simulatedPod) bool {
		hasVolumes := slices.ContainsFunc(s.PodsOn(pod.Node), func(other *cluster.Pod) bool {
			return len(other.Claims) > 0 && !other.Finished()
		})
		return needsKubelet(s.Nodes[pod.Node], Options{}) &&
			(release.NeedsWebhook() || release == cluster.ByVolumesLeaving && hasVolumes)
	})
}

// unmetForSwitchover looks for the instances that will be ready on nodes that stay.
func (s *simulation) unmetForSwitchover(operator cluster.Operator, primary *simulatedPod) (why string, fixes []string) {
	others := lists.Filter(s.PodsOf(primary.Workload), func(pod *cluster.Pod) bool {
		return pod != primary.Pod && !pod.Finished()
	})
	replicas, _ := s.Workload(primary.Workload).Replicas()
	stranded := s.leaving.where(func(pod *simulatedPod) bool {
		return pod.stranded() && pod.Workload == primary.Workload && pod != primary
	})
	ready, needed := lists.Count(others, (*cluster.Pod).Serving), 1
	if operator.NeedsAllInstances {
		needed = max(len(others), replicas-1)
	}
	switch {
	case len(others) == 0 && replicas < 2:
		fixes = operator.SingleInstanceFixes
		if fixes == nil {
			fixes = []string{"give its custom resource a second instance"}
		}
		return "there is no other instance to switch over to", fixes
	case ready < needed:
		return tooFewReady, []string{repairUnready}
	case ready-len(stranded) < needed:
		return needsRoom(stranded[0])
	case operator.SkipsCordonedNodes && lists.Count(others, s.staysOnCordonedNode) == len(others):
		return "every other instance is on a cordoned node", []string{"move another instance, by draining its node"}
	default:
		return "", nil
	}
}

// staysOnCordonedNode reports whether a pod is behind a cordon that neither this drain nor a roll will move it from.
func (s *simulation) staysOnCordonedNode(pod *cluster.Pod) bool {
	node := s.Nodes[pod.Node]
	return node != nil && node.HeldApartFromRolls() && !s.drains.Has(pod.Node)
}
