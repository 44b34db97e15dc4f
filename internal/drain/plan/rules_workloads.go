package plan

import (
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/room"
)

func downtime(d *departure) {
	serving := d.pods.leaving().where(func(pod *judgedPod) bool { return pod.Serves() })
	for workload, leaving := range serving.byWorkload() {
		if ready, known := d.readyPods(workload); !known || ready > len(leaving) {
			continue
		}
		if d.options.ZeroDowntime {
			d.unavoidableDowntime(workload, leaving)
		} else if leaving[0].Replaced() && !d.budgetKeepsOne(leaving) {
			fix := "add a replica on another node, or pass "
			if workload.Is(model.KindDeployment) || len(leaving) > 1 {
				fix = "pass --zero-downtime, or "
			}
			d.find(model.Downtime, leaving, downtimeMessage(workload, leaving), fix+model.AcceptFlag(model.Downtime, workload))
		}
	}
}

// budgetKeepsOne reports whether the server itself will refuse to take the last of these pods.
func (d *departure) budgetKeepsOne(leaving pods) bool {
	if leaving[0].Action == model.Surge {
		return true
	}
	budgets := leaving[0].budgets
	return !d.options.DisableEviction && len(budgets) > 0 && d.standingOf(budgets[0]).Allowed < len(leaving)
}

func (d *departure) unavoidableDowntime(workload model.Ref, leaving pods) {
	cause := surgeNote(leaving)
	if first := leaving[0]; !first.Replaced() {
		cause = "; nothing will replace it"
	} else if len(leaving) > 1 {
		// All but one can go first, and the last waits for one of their replacements.
		if len(leaving.where((*judgedPod).stranded)) < len(leaving) {
			return
		}
		cause = "; no replacement would find room (" + first.placement.Why + ")"
	}
	if cause != "" {
		d.find(model.Downtime, leaving, downtimeMessage(workload, leaving)+cause, "pass "+model.AcceptFlag(model.Downtime, workload)).Severity = model.Blocker
		d.unprotected = append(d.unprotected, workload)
	}
}

func downtimeMessage(workload model.Ref, leaving pods) string {
	if len(leaving) == 1 {
		return fmt.Sprintf("%s would lose its only ready pod", workload)
	}
	return fmt.Sprintf("%s would lose all %d of its ready pods", workload, len(leaving))
}

func surgeNote(list pods) string {
	for _, pod := range list {
		if pod.noSurge != "" {
			return "; it cannot be surged, because " + pod.noSurge
		}
	}
	return ""
}

func missingRoom(d *departure) {
	type outlook struct {
		workload model.Ref
		fate     room.Fate
	}
	for key, group := range groupBy(d.pods, func(pod *judgedPod) outlook { return outlook{pod.Workload, pod.placement.Fate} }) {
		why := group[0].placement.Why
		switch key.fate {
		case room.NoRoom:
			d.find(model.NoRoom, group,
				fmt.Sprintf("%s would find no room for %s, by an estimate over the existing nodes: %s", key.workload, countOf(len(group), "replacement"), why),
				"add a node that can take them, or pass "+model.AcceptFlag(model.NoRoom, key.workload))
		case room.Preempts:
			d.find(model.NoRoom, group,
				fmt.Sprintf("%s would find room for %s only by preempting pods of lower priority, such as those of %s", key.workload, countOf(len(group), "replacement"), why),
				"add a node that can take them, or pass "+model.AcceptFlag(model.NoRoom, key.workload))
		case room.Pinned:
			d.find(model.PinnedToNode, group,
				fmt.Sprintf("%s can run nowhere else, and stays Pending until the uncordon: %s", key.workload, why),
				"pass "+model.AcceptFlag(model.PinnedToNode, key.workload))
		case room.Unknown:
			d.find(model.NotChecked, group,
				fmt.Sprintf("Did not check room for %s: %s", key.workload, why),
				"pass "+model.AcceptFlag(model.NotChecked, key.workload))
		case room.Fits, room.Returns:
		}
	}
}

func returningPods(d *departure) {
	returning := d.pods.leaving().where(func(pod *judgedPod) bool { return pod.Replaced() && d.MayReturn(pod.Pod) })
	for _, pod := range returning {
		cause := "tolerates the cordon, so its pods may come back"
		if owner := d.OwnerOf(pod.Pod); owner != nil && owner.TemplateNode != "" {
			cause = "names the node in its template, so its pods will come back"
		} else if pod.placement.Fate == room.Returns {
			cause = "tolerates the cordon and fits nowhere else, so its pods will come back"
		}
		d.find(model.ReturnsToNode, pods{pod}, fmt.Sprintf("%s %s", pod.Workload, cause),
			fmt.Sprintf("kubectl edit %s, or pass %s", pod.Workload.Arguments(), model.AcceptFlag(model.ReturnsToNode, pod.Workload)))
	}
}
