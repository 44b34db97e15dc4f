package printers

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// describeFixes words a finding's fixes as one sentence of alternatives.
func describeFixes(fixes []report.Fix) string {
	var sentence strings.Builder
	for i, fix := range fixes {
		text := describeFix(fix)
		switch {
		case i == 0:
		case fixes[i-1].Remedy == report.CheckFinalizerController:
			text = ", then " + text
		case fixes[i-1].Flags != nil && fix.Flags != nil:
			text = ", or " + strings.TrimPrefix(text, "pass ")
		case text == shellWords(fix.Command):
			text = ", or: " + text
		default:
			text = ", or " + text
		}
		sentence.WriteString(text)
	}
	return sentence.String()
}

// fixDocument is a fix in JSON.
type fixDocument struct {
	Description string   `json:"description"`
	Flags       []string `json:"flags,omitempty"`
	Command     []string `json:"command,omitempty"`
}

func wordFixes(fixes []report.Fix) []fixDocument {
	worded := make([]fixDocument, len(fixes))
	for i, fix := range fixes {
		worded[i] = fixDocument{describeRemedy(fix), fix.Flags, fix.Command}
	}
	return worded
}

// describeFix gives what to type, or else what to do. What to type comes last, after any harm.
func describeFix(fix report.Fix) string {
	introduced := []report.Remedy{
		report.LeavePodsTerminating, report.WaitForAnnotation,
		report.DeleteBudget, report.UseIntegerMinAvailable, report.RepairUnreadyPods, report.RepairPod, report.TaintOutOfService,
	}
	switch explain := slices.Contains(introduced, fix.Remedy) || fix.First != 0 || fix.Leaves.Of > 0; {
	case fix.Flags != nil:
		return "pass " + shellWords(fix.Flags) + textIf(explain, " to "+describeRemedy(fix))
	case fix.Command == nil:
		return describeRemedy(fix)
	default:
		return textIf(explain, describeRemedy(fix)+": ") + shellWords(fix.Command)
	}
}

// describeRemedy says what a fix does, where, and at what cost.
func describeRemedy(fix report.Fix) string {
	if fix.Remedy == report.GrantRights {
		return "grant " + describeRights(fix.Rights...)
	}
	text := textIf(fix.First != 0, remedyText(fix.First)+", then ") + remedyText(fix.Remedy) + textIf(fix.Setting != "" && fix.Command == nil, " ("+fix.Setting+")")
	if fix.Manager.Tool != "" {
		text += " in the source that " + fix.Manager.Tool + " applies, which would undo a change by hand"
	} else if !fix.Manager.None() {
		text += " through its owner, " + fix.Manager.Owner.String()
	}
	switch leaves := fix.Leaves; {
	case leaves.Of == 0:
		return text
	case leaves == report.ReadyPods{Of: 1}:
		return text + ", which lets its only ready pod go"
	default:
		return text + fmt.Sprintf(", which leaves %d of its %d ready pods", leaves.Ready, leaves.Of)
	}
}

func remedyText(remedy report.Remedy) string {
	return map[report.Remedy]string{
		report.AcceptFinding:        "accept the finding, and what it foretells",
		report.LeaveDaemonSetPods:   "leave the pods of DaemonSets running",
		report.DeleteEmptyDirData:   "remove such pods, and lose the data in their emptyDir volumes",
		report.RemoveUnreplacedPods: "remove such pods for good",
		report.RunElsewhere:         "run this command from another node",
		report.ExcludeNode:          "leave the node out",
		report.TryAgain:             "try again",
		report.AddToInput:           "add them to the input",
		report.SkipVolumeWait:       "do not wait for volumes to be detached",
		report.RemoveCause:          "remove the cause",

		report.NarrowSelectors:        "narrow their selectors",
		report.DeleteBudget:           "keep only one, and lose what the rest protect",
		report.EditBudget:             "correct the selector",
		report.UseIntegerMinAvailable: "use an integer minAvailable",
		report.LowerBudget:            "lower the budget",
		report.AllowOneDisruption:     "allow one eviction at a time",
		report.AllowUnreadyEvictions:  "allow evictions of pods that are not ready",
		report.RepairUnreadyPods:      "repair the pods that are not ready",
		report.RepairPod:              "repair that pod",

		report.LetOperatorAct:   "leave it to the operator",
		report.AddInstance:      "give its custom resource a second instance",
		report.MoveInstance:     "move another instance, by draining its node",
		report.TurnBudgetOff:    "let it go down, by turning the budget off in its custom resource",
		report.InstallWebhook:   "install the operator's webhook on evictions, or have its custom resource allow a disruption",
		report.OneHostAtATime:   "drain one host at a time, and uncordon it before the next",
		report.AdmitReplacement: "change its pod template, or the policy that refuses it",
		report.LeaveToFinish:    "let it finish",
		report.MoveData:         "move its data off the node",
		report.StopMachine:      "stop the machine, or make it migratable",

		report.RemoveMark:               "remove the annotation",
		report.UseLaterRelease:          "use the release of kubectl ops that wrote it",
		report.RepairNode:               "repair the node",
		report.LeavePodsTerminating:     "leave its pods terminating",
		report.TaintOutOfService:        "only if the machine is known to be off, have its pods deleted and its volumes detached (remove the taint once it is back)",
		report.CheckFinalizerController: "check that the finalizer's controller is running",
		report.WaitForJobs:              "let the pods of Jobs finish",
		report.WaitForPods:              "let these pods finish",
		report.LetPodsFinish:            "drain once they have finished",
		report.NarrowWait:               "leave these pods out of the selector",
		report.WaitForProtectedPods:     "wait until the pods have finished, or their protection has ended",
		report.WaitForAnnotation:        "wait until someone removes the annotation",
		report.DrainAgain:               "drain the node again",
		report.DrainAgainOnceReplaced:   "once its Deployment has a ready replacement, drain the node again",
		report.UndoSurge:                "uncordon the node, and give the pod back to its ReplicaSet",

		report.UseZeroDowntime:   "start a replacement before the last ready pod goes, and let any workload that is accepted here go down",
		report.AddReplica:        "add a replica on another node",
		report.AllowSurge:        "let a second copy start first (strategy RollingUpdate, with a maxSurge of 1) and drain with --zero-downtime",
		report.ExemptFromWebhook: "exempt the backends from their own webhook",
		report.AddNode:           "add a node that can take them",
		report.EditWorkload:      "change its pod template",
	}[remedy]
}

// describeRights words rights on one resource, as in "get and list on nodes".
func describeRights(rights ...report.Right) string {
	verbs := make([]string, len(rights))
	for i, right := range rights {
		verbs[i] = right.Verb
	}
	return fmt.Sprintf("%s on %s", strings.Join(verbs, " and "), path.Join(rights[0].Resource, rights[0].Subresource))
}
