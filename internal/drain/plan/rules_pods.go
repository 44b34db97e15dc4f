package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Refusals returns the findings for pods that were refused after the plan was made.
func Refusals(verdicts []Verdict) report.Findings {
	var findings report.Findings
	for _, verdict := range verdicts {
		for _, reason := range verdict.ActionReason.Refusals {
			findings = append(findings, refusal(reason, verdict).OnPod(verdict.Pod, verdict.Workload))
		}
	}
	return findings
}

func refusedPods(s *simulation) {
	for _, pod := range s.pods {
		for _, reason := range pod.ActionReason.Refusals {
			// lostWork has a better fix for that one.
			if reason != report.WorkLost {
				s.findings = append(s.findings, refusal(reason, pod.Verdict).OnPod(pod.Pod, pod.Workload))
			}
		}
	}
}

func refusal(reason report.Reason, verdict Verdict) report.Finding {
	pod, force := verdict.Pod, report.RemoveUnreplacedPods.Pass(reason.Flag())
	switch {
	case reason == report.DaemonSet:
		return report.NewFinding(report.DaemonSetPod{Workload: verdict.Workload}, report.LeaveDaemonSetPods.Pass(reason.Flag()))
	case reason == report.LocalStorage:
		return report.NewFinding(report.EmptyDirData{Workload: verdict.Workload}, report.DeleteEmptyDirData.Pass(reason.Flag()))
	case reason == report.SelfEviction:
		return report.NewFinding(report.OwnPod{Pod: pod.Ref()}, report.OwnPodFixes(pod.Node)...)
	case reason == report.WorkLost:
		finding := report.NewFinding(report.RunsOnlyOnce{Workload: verdict.Workload}, report.LetPodsFinish.Do(), report.Accept(reason, verdict.Workload))
		finding.Severity = report.Blocker
		return finding
	case reason == report.Unmanaged:
		return report.NewFinding(report.NoController{Pod: pod.Ref()}, force)
	case pod.MarkErr != nil:
		return report.NewFinding(report.InvalidSurgeMark{Pod: pod.Ref(), Err: pod.MarkErr}, force)
	default:
		return report.NewFinding(report.ControllerGone{Owner: pod.Owner.Ref}, force)
	}
}

func unreadyNodes(s *simulation) {
	running := s.pods.where(func(pod *simulatedPod) bool {
		return (pod.leaves() || pod.Action == report.ActionWait) && !pod.Pod.Finished()
	})
	for name, held := range groupBy(running, func(pod *simulatedPod) string { return pod.Pod.Node }) {
		node := s.Nodes[name]
		if !needsKubelet(node, s.options) {
			continue
		}
		if s.options.SkipWaitForDelete == 0 {
			s.findOn(node.Ref(), held, report.KubeletUnreachable{Node: name, Trouble: node.Trouble},
				report.RepairNode.Do(), report.LeavePodsTerminating.Pass("--skip-wait-for-delete-timeout=1"))
		}
		for workload, stay := range held.where(func(pod *simulatedPod) bool { return pod.Class == report.ClassStatefulSet }).byWorkload() {
			taint := report.TaintOutOfService.Kubectl("taint", "node", name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
			s.findOn(node.Ref(), stay, report.StatefulPodsStay{Workload: workload, Node: name}, report.RepairNode.Do(), taint).Severity = report.Risk
		}
	}
}

func finalizers(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if holders := pod.Pod.HeldBy(); len(holders) > 0 && s.options.SkipWaitForDelete == 0 {
			s.find(pods{pod}, report.PodFinalizers{Workload: pod.Workload, Finalizers: holders},
				report.CheckFinalizerController.Do(), report.Accept(report.Finalizer, pod.Workload))
		}
	}
}

func protectedPods(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if pod.Pod.Protected(s.Taken) && pod.Pod.Live() {
			wait := report.WaitForProtectedPods
			if !pod.Pod.RunsOnce && pod.Pod.ProtectedUntil.IsZero() {
				wait = report.WaitForAnnotation
			}
			s.find(pods{pod}, report.DisruptionAnnotation{Workload: pod.Workload, Annotation: pod.Pod.DoNotDisrupt, Until: pod.Pod.ProtectedUntil},
				wait.Pass("--wait-for-do-not-disrupt"), report.Accept(report.DoNotDisrupt, pod.Workload))
		}
	}
}

func leftoverSurges(s *simulation) {
	for _, pod := range s.pods {
		if pod.Pod.Surge != nil && pod.Pod.Live() {
			s.find(pods{pod}, report.LeftoverSurgedPod{Pod: pod.Pod.Ref(), ReplicaSet: pod.Pod.Surge.ReplicaSet},
				report.DrainAgain.Do(), report.UndoSurge.Kubectl("ops", "uncordon", pod.Pod.Node))
		}
	}
}
