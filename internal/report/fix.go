package report

import (
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Fix is one way of dealing with a finding. Package printers words it.
type Fix struct {
	Remedy Remedy
	// Flags are added to the same command, and Command is run before it. With neither, the fix
	// is for a person to carry out.
	Flags, Command []string
	// Rights are set for GrantRights.
	Rights []Right
	// First, unless zero, must be done before the fix can help.
	First Remedy
	// Setting is a field and its value, for a person to set where there is no Command. Manager is
	// set if that cannot be done on the object itself.
	Setting string
	Manager cluster.Manager
	// Leaves is what a weaker budget still keeps up, and zero for other fixes.
	Leaves ReadyPods
}

// ReadyPods says how many pods stay Ready, Of those that are now.
type ReadyPods struct{ Ready, Of int }

// Remedy says what a Fix does.
type Remedy int

// The remedies.
const (
	AcceptFinding Remedy = iota + 1
	LeaveDaemonSetPods
	DeleteEmptyDirData
	RemoveUnreplacedPods
	RunElsewhere
	ExcludeNode
	GrantRights
	TryAgain
	AddToInput
	SkipVolumeWait
	RemoveCause

	NarrowSelectors
	DeleteBudget
	EditBudget
	UseIntegerMinAvailable
	LowerBudget
	AllowOneDisruption
	AllowUnreadyEvictions
	RepairUnreadyPods
	RepairPod

	LetOperatorAct
	AddInstance
	MoveInstance
	TurnBudgetOff
	InstallWebhook
	StopMachine
	OneHostAtATime
	AdmitReplacement
	LeaveToFinish
	MoveData

	RemoveMark
	UseLaterRelease
	RepairNode
	LeavePodsTerminating
	TaintOutOfService
	WaitForJobs
	WaitForPods
	LetPodsFinish
	NarrowWait
	WaitForAnnotation
	CheckFinalizerController
	WaitForProtectedPods
	DrainAgain
	DrainAgainOnceReplaced
	UndoSurge

	UseZeroDowntime
	AddReplica
	AllowSurge
	ExemptFromWebhook
	AddNode
	EditWorkload
)

// Do is a fix for a person to carry out.
func (r Remedy) Do() Fix { return Fix{Remedy: r} }

// Pass is a fix that adds flags to the command.
func (r Remedy) Pass(flags ...string) Fix { return Fix{Remedy: r, Flags: flags} }

// Kubectl is a fix that runs kubectl with these arguments.
func (r Remedy) Kubectl(arguments ...string) Fix {
	return Fix{Remedy: r, Command: append([]string{"kubectl"}, arguments...)}
}

// KubectlOn is a fix that runs a verb of kubectl on one object in a namespace.
func (r Remedy) KubectlOn(verb string, object cluster.Ref, flags ...string) Fix {
	return r.KubectlOnAll(verb, []cluster.Ref{object}, flags...)
}

// KubectlOnAll is KubectlOn for several objects of one kind and namespace.
func (r Remedy) KubectlOnAll(verb string, objects []cluster.Ref, flags ...string) Fix {
	first := objects[0]
	kind := strings.ToLower(string(first.Kind))
	if first.Custom() {
		kind += "." + first.Group
	}
	// A budget may have any name, and one such as --all must not be taken for a flag.
	arguments, prefix := []string{verb}, kind+"/"
	if first.Is(cluster.KindBudget) && !slices.ContainsFunc(objects, func(object cluster.Ref) bool { return strings.HasPrefix(object.Name, "-") }) {
		arguments, prefix = append(arguments, "pdb"), ""
	}
	for _, object := range objects {
		arguments = append(arguments, prefix+object.Name)
	}
	return r.Kubectl(slices.Concat(arguments, []string{"-n", first.Namespace}, flags)...)
}

// Edit is a fix that opens an object in an editor, unless its manager would undo that.
func (r Remedy) Edit(object cluster.Ref, manager cluster.Manager) Fix {
	if !manager.None() {
		return Fix{Remedy: r, Manager: manager}
	}
	return r.KubectlOn("edit", object)
}

// Accept is the fix that accepts a reason for one workload or budget or, with a zero Ref, for all.
func Accept(reason Reason, object cluster.Ref) Fix {
	return AcceptFinding.Pass("--accept", Acceptance{reason, object.Namespace, object.Name}.String())
}

// Grant is the fix for missing rights on one resource.
func Grant(rights ...Right) Fix { return Fix{Remedy: GrantRights, Rights: rights} }

// OwnPodFixes are the fixes for a command that runs on a node that it is to empty.
func OwnPodFixes(node string) []Fix {
	return []Fix{RunElsewhere.Do(), ExcludeNode.Pass("--exclude", node)}
}

// ReturnFixes are the fixes for a workload whose pods come back to a cordoned node.
func ReturnFixes(workload cluster.Workload) []Fix {
	var manager cluster.Manager
	if controller := workload.Controller(); controller != nil {
		manager = controller.Manager
	}
	return []Fix{EditWorkload.Edit(workload.Ref, manager), Accept(ReturnsToNode, workload.Ref)}
}
