package plan

import (
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// operatorHold reports whether a budget's stall is an operator's doing, and so the operator's to end.
func (s *simulation) operatorHold(budget *cluster.Budget, held pods, stall report.Cause) (report.OperatorHold, bool) {
	hold := report.OperatorHold{
		Operator: budget.Operator(), Workload: held[0].Workload, Budget: budget.Ref, Owner: budget.Manager.Owner, Stall: stall.Reason(),
	}
	if !hold.Operator.Known() {
		hold.Operator = cluster.OperatorOf(held[0].Pod)
	}
	_, neverAllows := stall.(report.BudgetNeedsAllPods)
	guardsOne := neverAllows && len(s.MembersOf(budget)) == 1
	switch hold.Operator.Release {
	case cluster.ByUnknownMeans:
		// A budget that singles out one pod of several is taken to guard a primary.
		return hold, guardsOne && hold.Owner.Custom() && len(s.PodsOf(hold.Workload)) > 1
	case cluster.BySwitchover:
		return hold, guardsOne
	case cluster.ByRestart:
		return hold, neverAllows
	case cluster.ByMigration:
		return hold, held[0].LeftToOperator
	default:
		return hold, true
	}
}

// operatorWebhooks covers the pods that an operator's webhook holds back, with no budget's help.
func operatorWebhooks(s *simulation) {
	free := s.budgeted().where(func(pod *simulatedPod) bool { return !pod.stalled && pod.Pod.Owner != nil })
	for workload, held := range free.byWorkload() {
		operator := cluster.OperatorOf(held[0].Pod)
		if operator.Release.NeedsWebhook() && s.intercepts(operator, held[0]) && (operator.Release != cluster.ByMigration || held[0].LeftToOperator) {
			s.findOperatorHold(report.OperatorHold{Operator: operator, Workload: workload, Stall: report.EvictionDenied}, held)
		}
	}
}

func (s *simulation) intercepts(operator cluster.Operator, pod *simulatedPod) bool {
	return slices.ContainsFunc(s.EvictionWebhooks(pod.Pod), operator.MayServe)
}

func (s *simulation) findOperatorHold(hold report.OperatorHold, held pods) *report.Finding {
	need, scheduling := s.unmetNeed(hold, held)
	if need == 0 {
		return s.find(held, report.OperatorReleases{OperatorHold: hold, Restarts: s.restartedByOperator(held[0])}, report.LetOperatorAct.Do(), report.Accept(report.OperatorManaged, hold.Workload))
	}
	return s.find(held, report.OperatorCannotRelease{OperatorHold: hold, Lacks: need, Scheduling: scheduling}, operatorFixes(hold, need)...)
}

// unmetNeed finds what would keep the operator from releasing the pods, if anything.
func (s *simulation) unmetNeed(hold report.OperatorHold, held pods) (report.OperatorNeed, report.Scheduling) {
	workload, stranded := s.Workload(hold.Workload), held.where((*simulatedPod).unschedulable)
	switch release := hold.Operator.Release; {
	case release.NeedsWebhook() && s.Webhooks != nil && !s.intercepts(hold.Operator, held[0]):
		return report.NeedsWebhook, report.Scheduling{}
	case s.needsLiveNode(release, held):
		return report.NeedsReadyNode, report.Scheduling{}
	case release == cluster.ByRestart && slices.ContainsFunc(s.PodsOf(hold.Workload), func(pod *cluster.Pod) bool { return !pod.Serving() && !pod.Finished() }):
		return report.NeedsReadyInstances, report.Scheduling{}
	case release == cluster.ByMigration && workload.Controller() != nil && workload.Controller().Migration == cluster.CannotMigrate:
		return report.NeedsMigratableMachine, report.Scheduling{}
	case release == cluster.ByMigration && len(stranded) > 0, release == cluster.ByRestart && len(stranded) > 1:
		// A machine leaves only once its copy runs, and a broker once the one before it is back.
		return report.NeedsRoom, stranded[0].placement.Scheduling
	case release == cluster.ByRecovery && s.secondFailureDomain(held):
		return report.NeedsFirstHostBack, report.Scheduling{}
	case release == cluster.BySwitchover && !s.restartedByOperator(held[0]), release == cluster.ByUnknownMeans:
		return s.unmetForSwitchover(hold, held[0])
	}
	return 0, report.Scheduling{}
}

// secondFailureDomain reports whether some of Rook's OSDs must wait for others that cannot come back
// before an uncordon. The failure domain of Ceph's pools cannot be seen, so each node counts as one.
func (s *simulation) secondFailureDomain(held pods) bool {
	stranded := held.where((*simulatedPod).unschedulable)
	elsewhere := func(pod *simulatedPod) bool { return pod.Pod.Node != stranded[0].Pod.Node }
	pending := func(pod *cluster.Pod) bool { return pod.Unschedulable && pod.Labels["app"] == "rook-ceph-osd" }
	return len(stranded) > 0 && slices.ContainsFunc(held, elsewhere) ||
		slices.ContainsFunc(s.PodsIn(held[0].Pod.Namespace), pending)
}

// restartedByOperator reports whether the pod is a single instance that its operator deletes after the cordon.
func (s *simulation) restartedByOperator(pod *simulatedPod) bool {
	replicas, _ := s.Workload(pod.Workload).Replicas()
	return replicas == 1 && cluster.OperatorOf(pod.Pod).RestartsSingle
}

// needsLiveNode reports whether a release depends on a kubelet that is down. A primary can fail over without it.
func (s *simulation) needsLiveNode(release cluster.Release, held pods) bool {
	return slices.ContainsFunc(held, func(pod *simulatedPod) bool {
		hasVolumes := slices.ContainsFunc(s.PodsOn(pod.Pod.Node), func(other *cluster.Pod) bool { return len(other.Claims) > 0 && !other.Finished() })
		return needsKubelet(s.Nodes[pod.Pod.Node], Options{}) && (release.NeedsWebhook() || release == cluster.ByVolumesLeaving && hasVolumes)
	})
}

// unmetForSwitchover looks for the instances that will be ready on nodes that stay.
func (s *simulation) unmetForSwitchover(hold report.OperatorHold, primary *simulatedPod) (report.OperatorNeed, report.Scheduling) {
	others := slices.DeleteFunc(slices.Clone(s.PodsOf(hold.Workload)), func(pod *cluster.Pod) bool { return pod == primary.Pod || pod.Finished() })
	replicas, _ := s.Workload(hold.Workload).Replicas()
	if len(others) == 0 && replicas < 2 {
		return report.NeedsSecondInstance, report.Scheduling{}
	}
	stranded := s.pods.where(func(pod *simulatedPod) bool {
		return pod.Workload == hold.Workload && pod != primary && pod.unschedulable()
	})
	ready, needed := cluster.Count(others, (*cluster.Pod).Serving), 1
	if hold.Operator.NeedsAllInstances {
		needed = max(len(others), replicas-1)
	}
	switch {
	case ready < needed:
		return report.NeedsReadyInstances, report.Scheduling{}
	case ready-len(stranded) < needed:
		return report.NeedsRoom, stranded[0].placement.Scheduling
	case hold.Operator.SkipsCordonedNodes && cluster.Count(others, s.staysOnCordonedNode) == len(others):
		return report.NeedsInstanceOnSchedulableNode, report.Scheduling{}
	default:
		return 0, report.Scheduling{}
	}
}

// staysOnCordonedNode reports whether a pod is behind a cordon that neither this drain nor a roll will move it from.
func (s *simulation) staysOnCordonedNode(pod *cluster.Pod) bool {
	node := s.Nodes[pod.Node]
	return node != nil && node.HeldApartFromRolls() && !slices.Contains(s.nodes, pod.Node)
}

func operatorFixes(hold report.OperatorHold, need report.OperatorNeed) []report.Fix {
	switch need {
	case report.NeedsSecondInstance:
		fixes := []report.Fix{{Remedy: report.AddInstance, Setting: hold.Operator.SecondInstance}}
		if hold.Operator.NoBudget != "" {
			fixes = append(fixes, report.Fix{Remedy: report.TurnBudgetOff, Setting: hold.Operator.NoBudget})
		}
		return fixes
	case report.NeedsReadyInstances:
		return []report.Fix{report.RepairUnreadyPods.Do()}
	case report.NeedsInstanceOnSchedulableNode:
		return []report.Fix{report.MoveInstance.Do()}
	case report.NeedsReadyNode:
		return []report.Fix{report.RepairNode.Do()}
	case report.NeedsWebhook:
		return []report.Fix{report.InstallWebhook.Do()}
	case report.NeedsFirstHostBack:
		return []report.Fix{report.OneHostAtATime.Do()}
	case report.NeedsMigratableMachine:
		return []report.Fix{report.StopMachine.Do()}
	default:
		return []report.Fix{report.AddNode.Do()}
	}
}
