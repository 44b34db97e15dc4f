package harness

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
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

// LegacySecret is the Secret of an account's token, as people write it in a manifest.
func LegacySecret(name, account string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{corev1.ServiceAccountNameKey: account}},
		Type:       corev1.SecretTypeServiceAccountToken,
	}
}

// AwaitToken returns the token of a LegacySecret once the controller has filled it.
func (e *Env) AwaitToken(name string) (token string) {
	e.T.Helper()
	e.Eventually("the controller to fill "+name, func() bool {
		secret, err := e.Client.CoreV1().Secrets(e.Namespace).Get(e.T.Context(), name, metav1.GetOptions{})
		e.Check(err)
		token = string(secret.Data[corev1.ServiceAccountTokenKey])
		return token != ""
	})
	return token
}
