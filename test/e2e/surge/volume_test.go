package surge

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func (s *scene) attach(volume string) { s.Attach(volume, csiDriver, s.old) }

func (s *scene) drainUntilDetached(flags ...string) *harness.Process {
	s.T.Helper()
	return s.Start(slices.Concat([]string{"drain", s.old, "--wait-for-volumes", "-o", "json"}, flags)...)
}

// withVolume gives web the claim "data", and stores the name of its volume.
func withVolume(volume *string) option {
	return func(s *scene) {
		*volume = s.CSIClaim("data", csiDriver, corev1.ReadWriteOnce)
		s.web.Claim("data")
	}
}

func TestWaitForVolumesNamesTheAttachersErrorAndResumes(t *testing.T) {
	var volume string
	s := newScene(t, 1, withVolume(&volume))
	s.attach(volume)
	s.drainUntilDetached().WaitFor("volume "+volume, s.Namespace+"/data", "detached").Kill()
	harness.Equal(t, "pods on the node", len(s.Pods().On(s.old)), 0)

	s.PatchAttachment(volume, `{"status":{"detachError":{"message":"the disk is busy"}}}`)
	waitingFor(t, s.drainUntilDetached(), volume, "the disk is busy")

	drain := s.drainUntilDetached().WaitFor("volume "+volume, "detached")
	s.Detach(volume)
	drain.Wait().WantExit(0)
}

func TestWaitForVolumesReadsTheNodesStatus(t *testing.T) {
	var volume string
	s := newScene(t, 1, withVolume(&volume))
	s.PatchNode(s.old, fmt.Sprintf(`{"status":{"volumesAttached":[{"name":"kubernetes.io/csi/%s^%s","devicePath":""}]}}`, csiDriver, volume), "status")
	drain := s.drainUntilDetached().WaitFor("volume "+volume, "detached")
	s.PatchNode(s.old, `{"status":{"volumesAttached":null}}`, "status")
	drain.Wait().WantExit(0)
}

func TestWaitForVolumesIgnoresThoseOfPodsThatStay(t *testing.T) {
	var volume string
	s := newScene(t, 1, withVolume(&volume), func(s *scene) {
		s.attach(s.CSIClaim("logs", csiDriver, corev1.ReadWriteMany))
		s.attach(s.CSIClaim("shared", csiDriver, corev1.ReadWriteMany))
		s.web.Claim("shared")
		s.DaemonSet("agent").Claim("logs").Claim("shared").Create()
	})
	s.attach(volume)
	drain := s.drainUntilDetached("--ignore-daemonsets").WaitFor("volume "+volume, "detached")
	s.Detach(volume)
	drain.Wait().WantExit(0).WantNo(s.Namespace+"/logs", s.Namespace+"/shared")
}
