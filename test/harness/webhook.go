package harness

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WebhookName is the name that the API server quotes when an EvictionWebhook denies.
const WebhookName = "guard.example.com"

// EvictionWebhook puts an admission webhook in front of evictions in the test's
// namespace. judge returns nil to allow one. It runs outside the test's goroutine.
func (e *Env) EvictionWebhook(judge func(*admissionv1.AdmissionRequest) *metav1.Status) {
	e.T.Helper()
	const probe = "webhook-probe"
	var probed atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var denial *metav1.Status
		if review.Request.Name == probe {
			probed.Store(true)
		} else {
			denial = judge(review.Request)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: denial == nil, Result: denial}
		review.Request = nil
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // the API server reports a lost answer
	}))
	e.T.Cleanup(server.Close)

	e.Add(&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named(e.Namespace), Webhooks: []registrationv1.ValidatingWebhook{{
		Name: WebhookName,
		ClientConfig: registrationv1.WebhookClientConfig{
			URL:      &server.URL,
			CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
		}},
		NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.Namespace}},
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		AdmissionReviewVersions: []string{"v1"},
		TimeoutSeconds:          new(int32(30)),
	}}})
	e.Eventually("the API server to call the webhook", func() bool {
		// Admission comes before the server finds that there is no such pod.
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: probe}}
		_ = e.Client.PolicyV1().Evictions(e.Namespace).Evict(e.T.Context(), eviction)
		return probed.Load()
	})
}
