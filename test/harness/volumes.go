package harness

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ClaimTiedTo creates a claim whose volume only nodes with this label can reach, waits until
// it is bound, and returns the volume's name.
func (e *Env) ClaimTiedTo(claim, label, value string) string {
	e.T.Helper()
	return e.bind(claim, corev1.ReadWriteMany, corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/data"}},
		NodeAffinity:           &corev1.VolumeNodeAffinity{Required: NodesWith(label, value)},
	})
}

// CSIClaim is ClaimTiedTo for a volume of a CSI driver, which every node can reach.
func (e *Env) CSIClaim(claim, driver string, mode corev1.PersistentVolumeAccessMode) string {
	e.T.Helper()
	return e.bind(claim, mode, corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{
		CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: e.Namespace + "-" + claim},
	}})
}

func (e *Env) bind(claim string, mode corev1.PersistentVolumeAccessMode, spec corev1.PersistentVolumeSpec) string {
	e.T.Helper()
	volume := e.Namespace + "-" + claim
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{mode}
	spec.Capacity, spec.AccessModes = size, modes
	e.Add(&corev1.PersistentVolume{ObjectMeta: named(volume), Spec: spec})
	claims := e.Client.CoreV1().PersistentVolumeClaims(e.Namespace)
	// The binder looks again only at its next sync at a claim that came before it knew the volume.
	e.Eventually("volume "+volume+" to be available", func() bool {
		current, err := e.Client.CoreV1().PersistentVolumes().Get(e.T.Context(), volume, metav1.GetOptions{})
		e.Check(err)
		return current.Status.Phase == corev1.VolumeAvailable
	})
	e.Add(&corev1.PersistentVolumeClaim{ObjectMeta: named(claim), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, VolumeName: volume, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}})
	e.Eventually("claim "+claim+" to be bound", func() bool {
		current, err := claims.Get(e.T.Context(), claim, metav1.GetOptions{})
		e.Check(err)
		return current.Status.Phase == corev1.ClaimBound
	})
	return volume
}

// NodesWith selects the nodes that have a label.
func NodesWith(label, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}
}

// Attach plays a CSI attacher. The sandbox's nodes do not ask the controller manager to attach
// their volumes, so the attachment stays until Detach.
func (e *Env) Attach(volume, driver, node string) {
	e.T.Helper()
	e.Add(&storagev1.VolumeAttachment{ObjectMeta: named(volume), Spec: storagev1.VolumeAttachmentSpec{
		Attacher: driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
	}})
}

// PatchAttachment applies a merge patch to the status of what Attach created.
func (e *Env) PatchAttachment(volume, patch string) {
	e.T.Helper()
	_, err := e.Client.StorageV1().VolumeAttachments().
		Patch(e.T.Context(), volume, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	e.Check(err)
}

// Detach undoes Attach.
func (e *Env) Detach(volume string) {
	e.T.Helper()
	e.Check(e.Client.StorageV1().VolumeAttachments().Delete(e.T.Context(), volume, metav1.DeleteOptions{}))
}
