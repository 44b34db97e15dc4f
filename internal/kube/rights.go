package kube

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Denies asks whether we lack a right. It is false where the server will not say: the request itself then decides.
func (c *Client) Denies(ctx context.Context, right authorizationv1.ResourceAttributes) bool {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &right
	answer, err := Fetch(ctx, c, func() (*authorizationv1.SelfSubjectAccessReview, error) {
		return c.Authorization.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	})
	return err == nil && !answer.Status.Allowed
}
