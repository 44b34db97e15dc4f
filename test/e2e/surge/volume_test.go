package surge

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// attach plays a CSI attacher. The sandbox's nodes do not ask the controller manager to attach
// their volumes, so the attachment stays until detach.
func (s *scene) attach(volume string) {
	s.T.Helper()
	s.Add(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: csiDriver, NodeName: s.old, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
		},
	})
}

func (s *scene) detach(volume string) {
	s.T.Helper()
	s.Check(s.Client.StorageV1().VolumeAttachments().Delete(s.T.Context(), volume, metav1.DeleteOptions{}))
}

func (s *scene) drainUntilDetached(flags ...string) *harness.Process {
	s.T.Helper()
	return s.Start(slices.Concat([]string{"drain", s.old, "--wait-for-volumes", "-o", "json"}, flags)...)
}

// withVolume gives web the claim "data", and stores the name of its volume.
func withVolume(volume *string) option {
	return func(s *scene) {
		*volume = addClaim(s.Env, "data", corev1.ReadWriteOnce)
		s.web.Claim("data")
	}
}

func TestWaitForVolumesNamesTheAttachersErrorAndResumes(t *testing.T) {
	var volume string
	s := newScene(t, 1, withVolume(&volume))
	s.attach(volume)
	s.drainUntilDetached().WaitFor("volume "+volume, s.Namespace+"/data", "detached").Kill()
	harness.Equal(t, "pods on the node", len(s.Pods().On(s.old)), 0)

	_, err := s.Client.StorageV1().VolumeAttachments().Patch(t.Context(), volume, types.MergePatchType,
		[]byte(`{"status":{"detachError":{"message":"the disk is busy"}}}`), metav1.PatchOptions{}, "status")
	s.Check(err)
	waitingFor(t, s.drainUntilDetached(), volume, "the disk is busy")

	drain := s.drainUntilDetached().WaitFor("volume "+volume, "detached")
	s.detach(volume)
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
		s.attach(addClaim(s.Env, "logs", corev1.ReadWriteMany))
		s.attach(addClaim(s.Env, "shared", corev1.ReadWriteMany))
		s.web.Claim("shared")
		s.DaemonSet("agent").Claim("logs").Claim("shared").Create()
	})
	s.attach(volume)
	drain := s.drainUntilDetached("--ignore-daemonsets").WaitFor("volume "+volume, "detached")
	s.detach(volume)
	drain.Wait().WantExit(0).WantNo(s.Namespace+"/logs", s.Namespace+"/shared")
}
