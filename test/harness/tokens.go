package harness

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Accepts tries a token on the API server, which then remembers a yes for 10 s.
func (e *Env) Accepts(value string) bool {
	e.T.Helper()
	config := e.Cluster.Config()
	config.BearerToken = value
	client, err := kubernetes.NewForConfig(config)
	e.Check(err)
	_, err = client.AuthorizationV1().SelfSubjectAccessReviews().Create(e.T.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/"}},
	}, metav1.CreateOptions{})
	if !apierrors.IsUnauthorized(err) {
		e.Check(err)
	}
	return err == nil
}
