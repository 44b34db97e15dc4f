package observe

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// autoscalerFreshFor is how long after the last write to its status the cluster autoscaler counts as running.
const autoscalerFreshFor = 10 * time.Minute

// HasClusterAutoscaler reports whether the cluster autoscaler has written its status lately. The
// read is optional, so any failure means no.
func (r *Reader) HasClusterAutoscaler(ctx context.Context) bool {
	return r.memory.autoscaler.get("", func() bool {
		status, err := kube.Fetch(ctx, r.Client, func() (*corev1.ConfigMap, error) {
			return r.Client.Core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, "cluster-autoscaler-status",
				metav1.GetOptions{})
		})
		return err == nil && r.Client.Now().Sub(lastWritten(status)) < autoscalerFreshFor
	})
}

// lastWritten trusts the autoscaler's own timestamp first, since a restore from a backup renews the server's.
func lastWritten(status *corev1.ConfigMap) time.Time {
	const key, layout = "cluster-autoscaler.kubernetes.io/last-updated", "2006-01-02 15:04:05.999999999 -0700 MST"
	if written, err := time.Parse(layout, status.Annotations[key]); err == nil {
		return written
	}
	written := status.CreationTimestamp
	for _, entry := range status.ManagedFields {
		if written.Before(entry.Time) {
			written = *entry.Time
		}
	}
	return written.Time
}
