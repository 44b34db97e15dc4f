package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Claim is a PersistentVolumeClaim.
type Claim struct {
	Ref
	// Volume is empty until the claim is bound.
	Volume string
	// Exclusive is the access mode, if any, that keeps a pod on another node from sharing it.
	Exclusive corev1.PersistentVolumeAccessMode
}

// NewClaim reduces a PersistentVolumeClaim.
func NewClaim(pvc *corev1.PersistentVolumeClaim) *Claim {
	claim := &Claim{Ref: KindClaim.Named(pvc.Namespace, pvc.Name), Volume: pvc.Spec.VolumeName}
	modes := pvc.Spec.AccessModes
	if len(modes) > 0 && !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
		claim.Exclusive = modes[0]
	}
	return claim
}

// Volume is a PersistentVolume.
type Volume struct {
	Ref
	// Labels may tie the volume to a zone, as older provisioners did in place of NodeAffinity.
	Labels       labels.Set
	NodeAffinity *corev1.NodeSelector
	// AttachedName is how a node's status lists a CSI volume.
	AttachedName string
}

// NewVolume reduces a PersistentVolume.
func NewVolume(pv *corev1.PersistentVolume) *Volume {
	volume := &Volume{Ref: KindVolume.Named("", pv.Name), Labels: pv.Labels}
	if pv.Spec.NodeAffinity != nil {
		volume.NodeAffinity = pv.Spec.NodeAffinity.Required
	}
	if csi := pv.Spec.CSI; csi != nil {
		volume.AttachedName = "kubernetes.io/csi/" + csi.Driver + "^" + csi.VolumeHandle
	}
	return volume
}

// Attachment is a VolumeAttachment.
type Attachment struct {
	Name, Node, Volume string
	// Trouble is the attacher's last failure to detach.
	Trouble string
	// Failed is set if the attacher could not attach the volume.
	Failed bool
}

// Path is the attachment's name, as for any object outside namespaces.
func (a *Attachment) Path() string { return a.Name }

// NewAttachment reduces a VolumeAttachment.
func NewAttachment(va *storagev1.VolumeAttachment) *Attachment {
	return &Attachment{
		Name:    va.Name,
		Node:    va.Spec.NodeName,
		Volume:  ptr.Deref(va.Spec.Source.PersistentVolumeName, ""),
		Trouble: ptr.Deref(va.Status.DetachError, storagev1.VolumeError{}).Message,
		Failed:  !va.Status.Attached && va.Status.AttachError != nil,
	}
}
