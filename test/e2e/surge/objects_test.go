package surge

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const csiDriver = "disks.example.com"

// addClaim creates a claim and its CSI volume, and returns the volume's name once they are bound.
func addClaim(e *harness.Env, name string, mode corev1.PersistentVolumeAccessMode) string {
	e.T.Helper()
	volume := e.Namespace + "-" + name
	e.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec: {volumeName: %[2]s, storageClassName: "", accessModes: [%[3]s], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[2]s}
spec:
  accessModes: [%[3]s]
  capacity: {storage: 1Gi}
  claimRef: {namespace: %[4]s, name: %[1]s}
  csi: {driver: %[5]s, volumeHandle: %[2]s}
`, name, volume, mode, e.Namespace, csiDriver))
	nudges := 0
	e.Eventually("claim "+name+" to be bound", func() bool {
		claims := e.Client.CoreV1().PersistentVolumeClaims(e.Namespace)
		// The controller looks again at a claim whose volume it had not seen only when that changes.
		nudges++
		patch := fmt.Sprintf(`{"metadata":{"labels":{"nudges":"%d"}}}`, nudges)
		claim, err := claims.Patch(e.T.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		e.Check(err)
		return claim.Status.Phase == corev1.ClaimBound
	})
	return volume
}

// limitPods puts a quota on the namespace's pods, and returns once the server enforces it.
func limitPods(e *harness.Env, limit int64) {
	e.T.Helper()
	e.Add(&corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "tight"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(limit, resource.DecimalSI)}},
	})
	e.Eventually("the quota to be counted", func() bool {
		quota, err := e.Client.CoreV1().ResourceQuotas(e.Namespace).Get(e.T.Context(), "tight", metav1.GetOptions{})
		e.Check(err)
		return len(quota.Status.Used) > 0
	})
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/probe"}}},
	}
	full := int64(len(e.Pods())) >= limit
	e.Eventually("the quota to be enforced", func() bool {
		_, err := e.Client.CoreV1().Pods(e.Namespace).Create(e.T.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return full == (err != nil && strings.Contains(err.Error(), "exceeded quota"))
	})
}

// apart keeps the workload's pods out of each other's zone.
func apart(w *harness.Workload) *harness.Workload {
	return w.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: w.Selector(), TopologyKey: corev1.LabelTopologyZone}},
		}}
	})
}

// oneZone puts both of the scene's nodes in a zone of their own.
func oneZone(s *scene) {
	for _, node := range []string{s.old, s.spare} {
		s.PatchNode(node, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, corev1.LabelTopologyZone, s.Namespace))
	}
}
