package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func podRules() []rule {
	return []rule{refusedPods, unreadyNodes, finalizers, protectedPods, leftoverSurges, unreadableMarks}
}

// Refusals returns the findings for pods that were refused after the plan was made.
func Refusals(verdicts []Verdict) report.Findings {
	var s simulation
	for _, verdict := range verdicts {
		pod := &simulatedPod{Verdict: verdict}
		s.refuse(pod)
		if slices.Contains(pod.Refusals, report.WorkLost) {
			s.findRunsOnce(pods{pod}, report.Do(drainLater)).Severity = report.Blocker
		}
	}
	return s.findings
}

func refusedPods(s *simulation) {
	for _, pod := range s.pods {
		s.refuse(pod)
	}
}

// refuse words the pod's refusals, but for WorkLost, which has a rule of its own.
func (s *simulation) refuse(pod *simulatedPod) {
	for _, reason := range pod.Refusals {
		subject, fix := pod.Workload, "remove such pods for good"
		var harm string
		switch {
		case reason == report.WorkLost:
			continue
		case reason == report.SelfEviction:
			s.findings = append(s.findings, OwnPod(pod.Pod, "would end halfway").OnPod(pod.Pod, pod.Workload))
			continue
		case reason == report.DaemonSet:
			harm, fix = "would restart its pod at once", "leave the pods of DaemonSets running"
		case reason == report.LocalStorage:
			harm = "would lose the data in its emptyDir volumes"
			fix = "remove such pods, and lose the data in their emptyDir volumes"
		case reason == report.Unmanaged:
			subject, harm = pod.Ref(), "has no controller, so nothing would replace it"
		case pod.MarkErr != nil:
			subject, harm = pod.Ref(), "was taken from its ReplicaSet, and "+pod.MarkErr.Error()
		default:
			subject, harm = pod.Owner.Ref, "is gone or was recreated, so nothing would replace its pods"
		}
		s.find(pods{pod}, reason, "%s %s", subject, harm).advise(fix, flagFor(reason))
	}
}

// OwnPod is the finding for the pod that runs this command. The fate completes "this command, which".
func OwnPod(pod *cluster.Pod, fate string) report.Finding {
	return report.NewFinding(report.SelfEviction, pod.Ref().String()+" runs this command, which "+fate,
		report.Do("run this command from another node"), report.Exclude(pod.Node))
}

func unreadyNodes(s *simulation) {
	stuck := s.pods.where(func(pod *simulatedPod) bool {
		return (pod.leaves() || pod.Action == report.ActionWait) && !pod.Finished() &&
			needsKubelet(s.Nodes[pod.Node], s.options)
	})
	for node, held := range lists.GroupBy(stuck, func(pod *simulatedPod) *cluster.Node { return s.Nodes[pod.Node] }) {
		if s.options.SkipWaitForDelete == 0 {
			skip := report.Explain("leave its pods terminating").Pass("--skip-wait-for-delete-timeout=1")
			s.find(held, report.NodeNotReady,
				"Node %s is not Ready (%s), so no kubelet will confirm that its pods have stopped",
				node.Name, node.Trouble).
				advise(repairNode).fix(skip).About(node.Ref())
		}
		taint := report.Explain("only if the machine is known to be off, have its pods deleted and its volumes "+
			"detached (remove the taint once it is back)").
			Kubectl("taint", "node", node.Name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
		stateful := held.where(func(pod *simulatedPod) bool { return pod.Class == report.ClassStatefulSet })
		for workload, stay := range stateful.byWorkload() {
			s.find(stay, report.NodeNotReady,
				"%s cannot replace its pods while they stay Terminating on node %s, which is not Ready",
				workload, node.Name).
				advise(repairNode).fix(taint).About(node.Ref()).Severity = report.Risk
		}
	}
}

func finalizers(s *simulation) {
	for _, pod := range s.leaving {
		if holders := pod.HeldBy(); len(holders) > 0 && s.options.SkipWaitForDelete == 0 {
			s.find(pods{pod}, report.Finalizer, "%s has pods that stay until their finalizer is removed: %s",
				pod.Workload, strings.Join(holders, ", ")).
				advise("check that the finalizer's controller is running").
				fix(report.Accept(report.Finalizer, pod.Workload).Afterwards())
		}
	}
}

func protectedPods(s *simulation) {
	for _, pod := range s.leaving {
		if !pod.Protected(s.Taken) || !pod.Live() {
			continue
		}
		finding := s.find(pods{pod}, report.DoNotDisrupt,
			"%s asks not to be disrupted (%s)", pod.Workload, pod.DoNotDisrupt)
		wait := report.Do("wait until the pods have finished, or their protection has ended")
		if !pod.ProtectedUntil.IsZero() {
			finding.say(" until %s", pod.ProtectedUntil.UTC().Format(time.RFC3339))
		} else if !pod.Finishes {
			wait = report.Explain("wait until someone removes the annotation")
		}
		finding.fix(wait.Pass("--wait-for-do-not-disrupt")).orAccept()
	}
}

func leftoverSurges(s *simulation) {
	for _, pod := range s.pods {
		if pod.Surge != nil && pod.Live() {
			s.find(pods{pod}, report.LeftoverSurge,
				"%s is still outside ReplicaSet %s, where an earlier drain left it in mid-move",
				pod.Ref(), pod.Surge.ReplicaSet).
				advise("drain the node again").fix(UndoSurge(pod.Pod))
		}
	}
}

// UndoSurge is the fix for a pod that was left outside its ReplicaSet.
func UndoSurge(pod *cluster.Pod) report.Fix {
	return report.Do("uncordon the node, and give the pod back to its ReplicaSet").Kubectl("ops", "uncordon", pod.Node)
}

func unreadableMarks(s *simulation) {
	for _, name := range s.nodes {
		if node := s.Nodes[name]; node != nil && node.MarkErr != nil {
			finding := UnreadableMark(node)
			// A roll cannot do without its record.
			if marks.IsLaterVersion(node.MarkErr) && (s.options.Uncordons || s.options.ReplacesNodes) {
				finding.Severity = report.Blocker
			}
			s.findings = append(s.findings, finding)
		}
	}
}

// UnreadableMark is the finding for a node that has a MarkErr.
func UnreadableMark(node *cluster.Node) report.Finding {
	outcome := "what it recorded is lost, and the next write replaces it"
	fix := report.Do("remove the annotation").Kubectl("annotate", "node", node.Name, marks.NodeKey+"-")
	if marks.IsLaterVersion(node.MarkErr) {
		outcome = "it is left as it is, so no hold or progress is recorded on this node"
		fix = report.Do("use the release of kubectl ops that wrote it")
	}
	message := fmt.Sprintf("On node %s, %v; %s", node.Name, node.MarkErr, outcome)
	return report.NewFinding(report.UnreadableMark, message, fix).OnNodes(node.Name)
}
