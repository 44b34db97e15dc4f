package plan

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Refusals returns the findings for pods that were refused after the plan was made.
func Refusals(verdicts []Verdict) report.Findings {
	var findings report.Findings
	for _, verdict := range verdicts {
		for _, reason := range verdict.Refusals {
			findings = append(findings, refusal(reason, verdict))
		}
	}
	return findings
}

func refusedPods(s *simulation) {
	for _, pod := range s.pods {
		for _, reason := range pod.Refusals {
			// lostWork has a better fix for that one.
			if reason != report.WorkLost {
				s.findings = append(s.findings, refusal(reason, pod.Verdict))
			}
		}
	}
}

func refusal(reason report.Reason, verdict Verdict) report.Finding {
	pod, workload := verdict.Pod, verdict.Workload
	var message string
	fix := "remove such pods for good"
	switch {
	case reason == report.SelfEviction:
		return OwnPod(pod, "would end halfway").OnPod(pod, workload)
	case reason == report.WorkLost:
		finding := report.NewFinding(reason, runsOnce(workload), drainLater(), report.Accept(reason, workload))
		finding.Severity = report.Blocker
		return finding.OnPod(pod, workload)
	case reason == report.DaemonSet:
		message = fmt.Sprintf("%s would restart its pod at once", workload)
		fix = "leave the pods of DaemonSets running"
	case reason == report.LocalStorage:
		message = fmt.Sprintf("%s would lose the data in its emptyDir volumes", workload)
		fix = "remove such pods, and lose the data in their emptyDir volumes"
	case reason == report.Unmanaged:
		message = fmt.Sprintf("%s has no controller, so nothing would replace it", pod.Ref())
	case pod.MarkErr != nil:
		message = fmt.Sprintf("%s was taken from its ReplicaSet, and %v", pod.Ref(), pod.MarkErr)
	default:
		message = fmt.Sprintf("%s is gone or was recreated, so nothing would replace its pods", pod.Owner.Ref)
	}
	return report.NewFinding(reason, message, report.Do(fix).Pass(flagFor(reason))).OnPod(pod, workload)
}

// OwnPod is the finding for the pod that runs this command. The fate completes "this command, which".
func OwnPod(pod *cluster.Pod, fate string) report.Finding {
	message := fmt.Sprintf("%s runs this command, which %s", pod.Ref(), fate)
	return report.NewFinding(report.SelfEviction, message,
		report.Do("run this command from another node"), report.Exclude(pod.Node))
}

func unreadyNodes(s *simulation) {
	running := s.pods.where(func(pod *simulatedPod) bool {
		return (pod.leaves() || pod.Action == report.ActionWait) && !pod.Pod.Finished()
	})
	for name, held := range groupBy(running, func(pod *simulatedPod) string { return pod.Pod.Node }) {
		node, repair := s.Nodes[name], report.Do("repair the node")
		if !needsKubelet(node, s.options) {
			continue
		}
		if s.options.SkipWaitForDelete == 0 {
			message := fmt.Sprintf("Node %s is not Ready (%s), so no kubelet will confirm that its pods have stopped",
				name, node.Trouble)
			skip := report.Explain("leave its pods terminating").Pass("--skip-wait-for-delete-timeout=1")
			s.find(held, report.NodeNotReady, message, repair, skip).About(node.Ref())
		}
		stateful := held.where(func(pod *simulatedPod) bool { return pod.Class == report.ClassStatefulSet })
		for workload, stay := range stateful.byWorkload() {
			message := fmt.Sprintf("%s cannot replace its pods while they stay Terminating on node %s, which is not Ready",
				workload, name)
			taint := report.Explain("only if the machine is known to be off, have its pods deleted and its volumes "+
				"detached (remove the taint once it is back)").
				Kubectl("taint", "node", name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
			s.find(stay, report.NodeNotReady, message, repair, taint).About(node.Ref()).Severity = report.Risk
		}
	}
}

func finalizers(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if holders := pod.Pod.HeldBy(); len(holders) > 0 && s.options.SkipWaitForDelete == 0 {
			message := fmt.Sprintf("%s has pods that stay until their finalizer is removed: %s",
				pod.Workload, strings.Join(holders, ", "))
			s.find(pods{pod}, report.Finalizer, message, report.Do("check that the finalizer's controller is running"),
				report.Accept(report.Finalizer, pod.Workload).Afterwards())
		}
	}
}

func protectedPods(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if !pod.Pod.Protected(s.Taken) || !pod.Pod.Live() {
			continue
		}
		message := fmt.Sprintf("%s asks not to be disrupted (%s)", pod.Workload, pod.Pod.DoNotDisrupt)
		wait := report.Do("wait until the pods have finished, or their protection has ended")
		if until := pod.Pod.ProtectedUntil; !until.IsZero() {
			message += " until " + until.UTC().Format(time.RFC3339)
		} else if !pod.Pod.RunsOnce {
			wait = report.Explain("wait until someone removes the annotation")
		}
		s.find(pods{pod}, report.DoNotDisrupt, message,
			wait.Pass("--wait-for-do-not-disrupt"), report.Accept(report.DoNotDisrupt, pod.Workload))
	}
}

func leftoverSurges(s *simulation) {
	for _, pod := range s.pods {
		if pod.Pod.Surge != nil && pod.Pod.Live() {
			message := fmt.Sprintf("%s is still outside ReplicaSet %s, where an earlier drain left it in mid-move",
				pod.Pod.Ref(), pod.Pod.Surge.ReplicaSet)
			s.find(pods{pod}, report.LeftoverSurge, message, report.Do("drain the node again"), UndoSurge(pod.Pod))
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
