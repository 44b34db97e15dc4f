package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// operatorHold is a workload's pods that an operator holds back: by a budget or, where that is nil,
// by its webhook alone.
type operatorHold struct {
	pods
	operator cluster.Operator
	budget   *cluster.Budget
	// stall is the reason that the hold has if the operator does nothing.
	stall report.Reason
}

// operatorHold reports whether a budget's stall is an operator's doing, and so the operator's to end.
func (s *simulation) operatorHold(held heldPods, stall report.Reason) (operatorHold, bool) {
	first, budget := held.pods[0], held.budget
	hold := operatorHold{held.pods, budget.Operator(), budget, stall}
	if !hold.operator.Known() {
		hold.operator = cluster.OperatorOf(first.Pod)
	}
	neverAllows := stall == report.BudgetNeverAllows && s.NeverAllows(budget)
	guardsOne := neverAllows && len(s.MembersOf(budget)) == 1
	switch hold.operator.Release {
	case cluster.ByUnknownMeans:
		// A budget that singles out one pod of several is taken to guard a primary.
		return hold, guardsOne && budget.Manager.Owner.Custom() && len(s.PodsOf(first.Workload)) > 1
	case cluster.BySwitchover:
		return hold, guardsOne
	case cluster.ByRestart:
		return hold, neverAllows
	case cluster.ByMigration:
		return hold, first.LeftToOperator
	default:
		return hold, true
	}
}

// operatorWebhooks covers the pods that an operator's webhook holds back, with no budget's help.
func operatorWebhooks(s *simulation) {
	free := s.budgeted().where(func(pod *simulatedPod) bool { return !pod.stalled && pod.Pod.Owner != nil })
	for _, held := range free.byWorkload() {
		operator := cluster.OperatorOf(held[0].Pod)
		if operator.Release.NeedsWebhook() && s.intercepts(operator, held[0]) &&
			(operator.Release != cluster.ByMigration || held[0].LeftToOperator) {
			finding := s.judgeHold(operatorHold{pods: held, operator: operator, stall: report.EvictionDenied})
			s.find(held, finding.Reason, finding.Message, finding.Fixes...)
		}
	}
}

func (s *simulation) intercepts(operator cluster.Operator, pod *simulatedPod) bool {
	return slices.ContainsFunc(s.EvictionWebhooks(pod.Pod), operator.MayServe)
}

// judgeHold gives OperatorManaged if the operator will release the pods, and otherwise the Stall.
func (s *simulation) judgeHold(hold operatorHold) report.Finding {
	workload, name := hold.pods[0].Workload, hold.operator.Name
	message := fmt.Sprintf("A webhook denies evictions of %s", workload)
	if hold.budget != nil {
		message = fmt.Sprintf("The budget %s allows no eviction of %s now", hold.budget.Path(), workload)
		name = cmp.Or(name, "the operator of "+hold.budget.Manager.Owner.String())
	}
	if need := s.unmetNeed(hold); need.why != "" {
		message = fmt.Sprintf("%s, and %s cannot change that: %s", message, name, need.why)
		return report.NewFinding(hold.stall, message, need.fixes...)
	}
	release := cmp.Or(hold.operator.Release,
		"owns it, and is expected to switch over to a ready standby; the drain waits until it does")
	if s.restartedByOperator(hold.pods[0]) {
		release = "deletes its only instance once the node is cordoned"
	}
	return report.NewFinding(report.OperatorManaged, fmt.Sprintf("%s, but %s %s", message, name, release),
		report.Do("leave it to the operator"), report.Accept(report.OperatorManaged, workload))
}

// need is what keeps an operator from releasing its pods, and is zero if nothing does.
type need struct {
	why   string
	fixes []report.Fix
}

func needs(why, fix string) need { return need{why, []report.Fix{report.Do(fix)}} }

func needsReadyInstances() need { return needs("too few of its instances are ready", repairUnready) }

func needsRoom(pod *simulatedPod) need {
	return needs(fmt.Sprintf("a pod that it must start first would find no room (%s)", pod.placement), addNode)
}

func (s *simulation) unmetNeed(hold operatorHold) need {
	first, stranded := hold.pods[0], hold.where((*simulatedPod).unschedulable)
	owner := s.Workload(first.Workload).Controller()
	unready := func(pod *cluster.Pod) bool { return !pod.Serving() && !pod.Finished() }
	switch release := hold.operator.Release; {
	case release.NeedsWebhook() && s.Webhooks != nil && !s.intercepts(hold.operator, first):
		return needs("no webhook on pods/eviction tells it of the drain",
			"install the operator's webhook on evictions, or have its custom resource allow a disruption")
	case s.needsLiveNode(release, hold.pods):
		return needs("the node is not Ready", "repair the node")
	case release == cluster.ByRestart && slices.ContainsFunc(s.PodsOf(first.Workload), unready):
		return needsReadyInstances()
	case release == cluster.ByMigration && owner != nil && owner.Migration == cluster.CannotMigrate:
		return needs("the machine is not live-migratable", "stop the machine, or make it migratable")
	case release == cluster.ByMigration && len(stranded) > 0, release == cluster.ByRestart && len(stranded) > 1:
		// A machine leaves only once its copy runs, and a broker once the one before it is back.
		return needsRoom(stranded[0])
	case release == cluster.ByRecovery && s.secondFailureDomain(hold.pods):
		return needs("it releases a second host only when the OSDs of the first are back",
			"drain one host at a time, and uncordon it before the next")
	case release == cluster.BySwitchover && !s.restartedByOperator(first), release == cluster.ByUnknownMeans:
		return s.unmetForSwitchover(hold.operator, first)
	default:
		return need{}
	}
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
		hasVolumes := slices.ContainsFunc(s.PodsOn(pod.Pod.Node), func(other *cluster.Pod) bool {
			return len(other.Claims) > 0 && !other.Finished()
		})
		return needsKubelet(s.Nodes[pod.Pod.Node], Options{}) &&
			(release.NeedsWebhook() || release == cluster.ByVolumesLeaving && hasVolumes)
	})
}

// unmetForSwitchover looks for the instances that will be ready on nodes that stay.
func (s *simulation) unmetForSwitchover(operator cluster.Operator, primary *simulatedPod) need {
	others := slices.DeleteFunc(slices.Clone(s.PodsOf(primary.Workload)), func(pod *cluster.Pod) bool {
		return pod == primary.Pod || pod.Finished()
	})
	replicas, _ := s.Workload(primary.Workload).Replicas()
	if len(others) == 0 && replicas < 2 {
		single := needs("there is no other instance to switch over to",
			"give its custom resource a second instance"+report.TextIf(operator.SecondInstance != "", " ("+operator.SecondInstance+")"))
		if operator.NoBudget != "" {
			off := "let it go down, by turning the budget off in its custom resource (" + operator.NoBudget + ")"
			single.fixes = append(single.fixes, report.Do(off))
		}
		return single
	}
	stranded := s.pods.where(func(pod *simulatedPod) bool {
		return pod.Workload == primary.Workload && pod != primary && pod.unschedulable()
	})
	ready, needed := cluster.Count(others, (*cluster.Pod).Serving), 1
	if operator.NeedsAllInstances {
		needed = max(len(others), replicas-1)
	}
	switch {
	case ready < needed:
		return needsReadyInstances()
	case ready-len(stranded) < needed:
		return needsRoom(stranded[0])
	case operator.SkipsCordonedNodes && cluster.Count(others, s.staysOnCordonedNode) == len(others):
		return needs("every other instance is on a cordoned node", "move another instance, by draining its node")
	default:
		return need{}
	}
}

// staysOnCordonedNode reports whether a pod is behind a cordon that neither this drain nor a roll will move it from.
func (s *simulation) staysOnCordonedNode(pod *cluster.Pod) bool {
	node := s.Nodes[pod.Node]
	return node != nil && node.HeldApartFromRolls() && !slices.Contains(s.nodes, pod.Node)
}
