package harness

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// WebhookName is the name that the API server quotes when an EvictionWebhook denies.
const WebhookName = "guard.example.com"

// Judge returns nil to admit a request. It runs outside the test's goroutine.
type Judge = func(*admissionv1.AdmissionRequest) *metav1.Status

// EvictionWebhook puts an admission webhook in front of evictions in the test's namespace.
func (e *Env) EvictionWebhook(judge Judge) {
	e.T.Helper()
	e.NamedEvictionWebhook(WebhookName, judge)
}

// NamedEvictionWebhook is EvictionWebhook under another name than WebhookName.
func (e *Env) NamedEvictionWebhook(name string, judge Judge) {
	e.T.Helper()
	server := e.serveWebhook("127.0.0.1", judge)
	e.registerWebhook(name, "pods/eviction", registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: server.ca}, e.Namespace)
	e.Eventually("the API server to call the webhook", func() bool {
		// Admission comes before the server finds that there is no such pod.
		_ = e.TryEvict(e.T.Context(), probePod, nil)
		return server.probed.Load()
	})
}

// PodWebhook puts a fail-closed webhook in front of the creation of pods in these namespaces.
// It admits every pod while the Service, in the test's namespace, has a ready pod.
func (e *Env) PodWebhook(name, service string, namespaces ...string) {
	e.T.Helper()
	server := e.serveWebhook(service+"."+e.Namespace+".svc", func(*admissionv1.AdmissionRequest) *metav1.Status { return nil })
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, sandbox.PortAnnotation, server.Listener.Addr().(*net.TCPAddr).Port)
	_, err := e.Client.CoreV1().Services(e.Namespace).Patch(e.T.Context(), service, types.MergePatchType, patch, metav1.PatchOptions{})
	e.Check(err)
	reference := &registrationv1.ServiceReference{Namespace: e.Namespace, Name: service, Port: new(int32(servicePort))}
	e.registerWebhook(name, "pods", registrationv1.WebhookClientConfig{Service: reference, CABundle: server.ca}, namespaces...)
	e.awaitPodWebhook(server, namespaces[0])
}

// AdmitPods puts a webhook that needs no pod in front of the creation of pods in the test's namespace.
func (e *Env) AdmitPods(name string, judge Judge) {
	e.T.Helper()
	server := e.serveWebhook("127.0.0.1", judge)
	e.registerWebhook(name, "pods", registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: server.ca}, e.Namespace)
	e.awaitPodWebhook(server, e.Namespace)
}

func (e *Env) awaitPodWebhook(server *webhookServer, namespace string) {
	e.T.Helper()
	e.Eventually("the API server to call the webhook", func() bool {
		_ = e.In(namespace).TryPod(corev1.PodSpec{})
		return server.probed.Load()
	})
}

type webhookServer struct {
	*httptest.Server
	ca     []byte
	probed atomic.Bool
}

func (e *Env) serveWebhook(host string, judge Judge) *webhookServer {
	e.T.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	e.Check(err)
	pair, err := tls.X509KeyPair(chain, key)
	e.Check(err)
	server := &webhookServer{ca: chain}
	server.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var denial *metav1.Status
		if review.Request.Name == probePod {
			server.probed.Store(true)
		} else {
			denial = judge(review.Request)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: denial == nil, Result: denial}
		review.Request = nil
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // the API server reports a lost answer
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	// The sandbox looks for a Service's ready pods only when a connection is made.
	server.Config.SetKeepAlivesEnabled(net.ParseIP(host) != nil)
	server.StartTLS()
	e.T.Cleanup(server.Close)
	return server
}

func (e *Env) registerWebhook(name, resource string, client registrationv1.WebhookClientConfig, namespaces ...string) {
	e.T.Helper()
	e.Add(&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named(e.Namespace + "-" + name), Webhooks: []registrationv1.ValidatingWebhook{{
		Name:         name,
		ClientConfig: client,
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}},
		NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces},
		}},
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		AdmissionReviewVersions: []string{"v1"},
		TimeoutSeconds:          new(int32(30)),
	}}})
}
