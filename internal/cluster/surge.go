package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// SurgeNeed is the reason for which a pod's replacement must be started before it is evicted.
type SurgeNeed int

const (
	// NoSurgeNeeded is a pod that can be evicted, now or once its budget allows.
	NoSurgeNeeded SurgeNeed = iota
	// SurgeForLastPod is the only ready pod of its workload.
	SurgeForLastPod
	// SurgeForBudget is a pod whose budget allows an eviction only if there is an extra pod.
	SurgeForBudget
)

// SurgeDecision says whether a pod is surged. Room for the second copy is a
// separate question.
type SurgeDecision struct {
	Need SurgeNeed
	// Obstacle is set if the pod needs a surge and cannot have one.
	Obstacle SurgeObstacle
}

// Surges reports whether a surge is both needed and possible.
func (d SurgeDecision) Surges() bool { return d.Need != NoSurgeNeeded && d.Obstacle.None() }

// DecideSurge decides for a ready pod, given how many other pods of its workload count as ready.
func (x *Index) DecideSurge(pod *Pod, othersReady int) SurgeDecision {
	workload := x.Workload(x.WorkloadOf(pod))
	if workload.LeftToOperator() {
		return SurgeDecision{}
	}
	if othersReady == 0 {
		return SurgeDecision{SurgeForLastPod, x.SurgeObstacle(pod)}
	}
	if budgets := x.BudgetsOf(pod); len(budgets) == 1 && x.NeverAllows(budgets[0]) {
		// A status can show a budget as tight while a replacement has yet to be created.
		desired := x.StatusOf(budgets[0]).Desired
		if workload.Wanted(desired+1) <= desired || !workload.Is(KindDeployment) {
			return SurgeDecision{SurgeForBudget, x.SurgeObstacle(pod)}
		}
	}
	return SurgeDecision{}
}

// SurgeObstacle says why a second copy of a pod cannot safely be started first.
type SurgeObstacle struct {
	Kind ObstacleKind
	// Object is the node, claim or selecting object that is in the way.
	Object Ref
	// Detail is a claim's access mode, or a message from the cluster.
	Detail string
}

// None reports whether nothing is in the way.
func (o SurgeObstacle) None() bool { return o.Kind == NoObstacle }

// String completes "it cannot be surged, because".
func (o SurgeObstacle) String() string {
	fields := strings.NewReplacer("OBJECT", o.Object.String(), "NAME", o.Object.Name, "DETAIL", o.Detail)
	return fields.Replace(string(o.Kind))
}

// ObstacleKind is the wording of a SurgeObstacle, with a word in capitals for each of its fields.
type ObstacleKind string

// The obstacles. The last four show only once a surge has been tried.
const (
	NoObstacle       ObstacleKind = ""
	NotADeployment   ObstacleKind = "only a Deployment can run a second copy first"
	OwnersUnreadable ObstacleKind = "its Deployment or ReplicaSet could not be read"
	NoTemplateHash   ObstacleKind = "it has no pod-template-hash label to tell its ReplicaSet by"
	RecreateStrategy ObstacleKind = "its strategy is Recreate"
	ZeroMaxSurge     ObstacleKind = "its maxSurge is 0"
	RolloutUnderWay  ObstacleKind = "a rollout is under way"
	NodeInTemplate   ObstacleKind = "its template names the node NAME"
	ReplicaFailure   ObstacleKind = "it cannot create pods: DETAIL"
	ClaimUnreadable  ObstacleKind = "its claim NAME is missing or could not be read"
	ExclusiveClaim   ObstacleKind = "its claim NAME is DETAIL"
	SelectsOnHash    ObstacleKind = "OBJECT selects on pod-template-hash"
	SurgesTurnedOff  ObstacleKind = "--zero-downtime=false or --disable-eviction rules that out"
	NoRoomForCopy    ObstacleKind = "there is no room for a second copy (DETAIL)"
	SurgeForbidden   ObstacleKind = "you may not patch its pods"

	SurgePatchRefused       ObstacleKind = "the patch that starts its surge was refused: DETAIL"
	ReplacementNotCreated   ObstacleKind = "its replacement cannot be created: DETAIL"
	ReplacementNotScheduled ObstacleKind = "no node takes its replacement: DETAIL"
	ReplacementNotReady     ObstacleKind = "its replacement was not ready within " +
		"the Deployment's progress deadline of DETAIL"
)

// SurgeObstacle finds what rules out a surge of the pod, whether or not it needs one.
func (x *Index) SurgeObstacle(pod *Pod) SurgeObstacle {
	workload := x.Workload(x.WorkloadOf(pod))
	if !workload.Is(KindDeployment) || !pod.Owner.Is(KindReplicaSet) {
		return SurgeObstacle{Kind: NotADeployment}
	}
	switch deployment, set := workload.Controller(), x.OwnerOf(pod); {
	case deployment == nil || set == nil:
		return SurgeObstacle{Kind: OwnersUnreadable}
	case pod.Labels[TemplateHashLabel] == "" && pod.Surge == nil:
		return SurgeObstacle{Kind: NoTemplateHash}
	case deployment.NoOverlap != NoObstacle:
		return SurgeObstacle{Kind: deployment.NoOverlap}
	case deployment.RollingOut:
		return SurgeObstacle{Kind: RolloutUnderWay}
	case set.TemplateNode != "":
		return SurgeObstacle{Kind: NodeInTemplate, Object: NodeRef(set.TemplateNode)}
	case set.Failure != "":
		return SurgeObstacle{Kind: ReplicaFailure, Detail: set.Failure}
	}
	obstacle := cmp.Or(x.ClaimObstacle(pod), x.hashObstacle(pod))
	if obstacle.None() && x.Unpatchable.Has(pod.Namespace) {
		obstacle.Kind = SurgeForbidden
	}
	return obstacle
}

// ClaimObstacle finds a claim that a copy of the pod on another node could not use.
func (x *Index) ClaimObstacle(pod *Pod) SurgeObstacle {
	for _, use := range pod.Claims {
		ref := KindClaim.Named(pod.Namespace, use.Name)
		switch claim := x.Claims[ref].Object; {
		case use.Ephemeral:
		case claim == nil:
			return SurgeObstacle{Kind: ClaimUnreadable, Object: ref}
		case claim.Exclusive != "":
			return SurgeObstacle{ExclusiveClaim, ref, string(claim.Exclusive)}
		}
	}
	return SurgeObstacle{}
}

// hashObstacle finds whatever would stop selecting the pod when a surge removes its hash label.
func (x *Index) hashObstacle(pod *Pod) SurgeObstacle {
	selectors := slices.Clip(x.HashSelectors)
	for _, budget := range x.BudgetsOf(pod) {
		selectors = append(selectors, PodSelector{budget.Ref, budget.Selector})
	}
	unhashed := maps.Clone(pod.Labels)
	delete(unhashed, TemplateHashLabel)
	for _, user := range selectors {
		if user.Namespace == pod.Namespace && user.Selector.Matches(pod.Labels) != user.Selector.Matches(unhashed) {
			return SurgeObstacle{Kind: SelectsOnHash, Object: user.Ref}
		}
	}
	return SurgeObstacle{}
}
