package drain

import (
	"cmp"
	"context"
	"fmt"
	"os/user"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// bestEffort is all the time that a request gets if the drain can do without it.
const bestEffort = 5 * time.Second

// WhoAmI asks the server, and before Kubernetes 1.28 falls back on the local user.
func (d *Drainer) WhoAmI(ctx context.Context) string {
	if known := d.user.Load(); known != nil {
		return *known
	}
	ctx, cancel := context.WithTimeout(ctx, bestEffort)
	defer cancel()
	review, err := kube.Fetch(ctx, d.Client, func() (*authenticationv1.SelfSubjectReview, error) {
		reviews := d.Client.Authentication.SelfSubjectReviews()
		return reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	})
	if err == nil {
		d.user.Store(&review.Status.UserInfo.Username)
		return review.Status.UserInfo.Username
	}
	local := "unknown"
	if current, err := user.Current(); err == nil {
		local = current.Username + " (local user)"
	}
	return cmp.Or(d.Client.Config.Impersonate.UserName, local)
}

// eventReason is the reason of the Event that records a --reason.
type eventReason string

const (
	drainEvent  eventReason = "Drain"
	cordonEvent eventReason = "Cordon"
)

// recordReason is best effort, since kubectl drain needs no right to create Events.
func (d *Drainer) recordReason(ctx context.Context, node *cluster.Node, hold marks.Hold, action eventReason) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", node.Name, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           corev1.EventTypeNormal,
		Reason:         string(action),
		Message:        fmt.Sprintf("%s started by %s: %s", action, hold.By, hold.Reason),
		Source:         corev1.EventSource{Component: "kubectl-ops"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	brief, cancel := context.WithTimeout(ctx, bestEffort)
	defer cancel()
	err := d.Client.Retry(brief, func() error {
		_, err := d.Client.Core.Events(metav1.NamespaceDefault).Create(brief, event, metav1.CreateOptions{})
		return err
	})
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		d.Warn(node.Name, "the reason is on node %s, but not in an Event: %v", node.Name, err)
	}
}
