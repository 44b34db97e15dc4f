package cluster

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// DaemonPod is a DaemonSet's pod or a mirror pod, which stays on its node through a roll.
type DaemonPod struct {
	Pod *Pod
	// Daemon is zero for any other pod. Its ReadySince is zero unless the pod is ready.
	Daemon marks.Daemon
}

// NewDaemonPod reduces a pod.
func NewDaemonPod(pod *corev1.Pod) DaemonPod {
	kept := DaemonPod{Pod: NewPod(pod)}
	switch owner := kept.Pod.Owner; {
	case kept.Pod.Mirror:
		kept.Daemon = kept.Pod.MirrorDaemon()
	case owner != nil && owner.Is(KindDaemonSet):
		kept.Daemon = marks.Daemon{Namespace: pod.Namespace, Name: owner.Name}
	default:
		return kept
	}
	if kept.Pod.Serving() {
		// A quick reboot restarts the containers of a pod that was never reported unready.
		since := kept.Pod.ReadySince
		for _, container := range pod.Status.ContainerStatuses {
			if running := container.State.Running; running != nil && running.StartedAt.After(since) {
				since = running.StartedAt.Time
			}
		}
		kept.Daemon.ReadySince = since.UTC()
	}
	return kept
}

// MirrorDaemon names a mirror pod as a daemon.
func (p *Pod) MirrorDaemon() marks.Daemon {
	return marks.Daemon{Namespace: p.Namespace, Name: strings.TrimSuffix(p.Name, "-"+p.Node), Mirror: p.Mirror}
}
