package standin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// Driver is the CSI driver whose volumes an Attacher attaches. Pass it to Env.CSIClaim.
const Driver = "csi.standin.example.com"

// Attacher plays the attach/detach controller and a CSI driver's attacher. A volume is attached,
// in a VolumeAttachment and in the node's status, wherever a pod uses it. Once no pod does, the
// attachment is deleted, but its finalizer goes only while the driver's controller has a ready pod.
// A node that is not Ready keeps its volumes, unless it has the out-of-service taint.
type Attacher struct {
	// Controller runs the driver's controller.
	Controller *harness.Workload
	// Delay is how long a detach takes.
	Delay time.Duration
}

// Start returns once the volumes of the pods that exist are attached.
func (a Attacher) Start(e *harness.Env) {
	e.T.Helper()
	var s state
	e.Check(s.read(e.T.Context(), e))
	e.Check(a.attach(e.T.Context(), e, &s))
	e.Check(a.updateNodes(e.T.Context(), e, &s))
	startLoop(e, func(ctx context.Context, s *state) error {
		return errors.Join(a.attach(ctx, e, s), a.detach(ctx, e, s), a.updateNodes(ctx, e, s))
	})
}

// Attachments lists the VolumeAttachments on the test's nodes.
func (Attacher) Attachments(e *harness.Env) []storagev1.VolumeAttachment {
	e.T.Helper()
	attachments, err := listAttachments(e.T.Context(), e)
	e.Check(err)
	return attachments
}

func listAttachments(ctx context.Context, e *harness.Env) ([]storagev1.VolumeAttachment, error) {
	list, err := e.Client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{LabelSelector: "standin/namespace=" + e.Namespace})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func claimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}

// volumesInUse returns the volumes of a node's pods. Env.CSIClaim names a volume, and its handle, after its claim.
func volumesInUse(e *harness.Env, s *state, node string) []string {
	var volumes []string
	for _, pod := range s.pods.On(node).Where(isUnfinished) {
		for _, claim := range claimsOf(&pod) {
			volumes = append(volumes, e.Namespace+"-"+claim)
		}
	}
	slices.Sort(volumes)
	return slices.Compact(volumes)
}

func (Attacher) attach(ctx context.Context, e *harness.Env, s *state) error {
	existing, err := listAttachments(ctx, e)
	if err != nil {
		return err
	}
	client := e.Client.StorageV1().VolumeAttachments()
	for _, node := range s.nodes {
		for _, name := range volumesInUse(e, s, node.Name) {
			attachment := &storagev1.VolumeAttachment{
				ObjectMeta: metav1.ObjectMeta{
					Name:       fmt.Sprintf("csi-%x", sha256.Sum256([]byte(name+Driver+node.Name))),
					Labels:     map[string]string{"standin/namespace": e.Namespace},
					Finalizers: []string{"external-attacher/csi-standin-example-com"},
				},
				Spec: storagev1.VolumeAttachmentSpec{Attacher: Driver, NodeName: node.Name, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name}},
			}
			if slices.ContainsFunc(existing, func(other storagev1.VolumeAttachment) bool { return other.Name == attachment.Name }) {
				continue
			}
			volume, err := e.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
			if err != nil || volume.Spec.CSI == nil || volume.Spec.CSI.Driver != Driver {
				continue
			}
			if _, err := client.Create(ctx, attachment, metav1.CreateOptions{}); err != nil {
				return err
			}
			if _, err := client.Patch(ctx, attachment.Name, types.MergePatchType, []byte(`{"status":{"attached":true}}`), metav1.PatchOptions{}, "status"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a Attacher) detach(ctx context.Context, e *harness.Env, s *state) error {
	attachments, err := listAttachments(ctx, e)
	client := e.Client.StorageV1().VolumeAttachments()
	for _, attachment := range attachments {
		node := attachment.Spec.NodeName
		if attachment.DeletionTimestamp == nil {
			if canUnmount(s.node(node)) && !slices.Contains(volumesInUse(e, s, node), *attachment.Spec.Source.PersistentVolumeName) {
				err = errors.Join(err, client.Delete(ctx, attachment.Name, metav1.DeleteOptions{}))
				s.wakeIn = 0
			}
		} else if len(s.podsOf(a.Controller.Name).Ready()) > 0 && s.after(attachment.Name, a.Delay) {
			_, patchErr := client.Patch(ctx, attachment.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
			err = errors.Join(err, patchErr)
		}
	}
	return err
}

func canUnmount(node *corev1.Node) bool {
	return node == nil || harness.IsNodeReady(node) || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
}

func (Attacher) updateNodes(ctx context.Context, e *harness.Env, s *state) error {
	attachments, err := listAttachments(ctx, e)
	if err != nil {
		return err
	}
	for _, node := range s.nodes {
		var attached []corev1.AttachedVolume
		for _, attachment := range attachments {
			if attachment.Spec.NodeName == node.Name {
				name := "kubernetes.io/csi/" + Driver + "^" + *attachment.Spec.Source.PersistentVolumeName
				attached = append(attached, corev1.AttachedVolume{Name: corev1.UniqueVolumeName(name)})
			}
		}
		if !slices.Equal(attached, node.Status.VolumesAttached) {
			list, _ := json.Marshal(attached) // strings always encode
			err = errors.Join(err, e.TryPatchNode(ctx, node.Name, fmt.Sprintf(`{"status":{"volumesAttached":%s}}`, list), "status"))
		}
	}
	return err
}
