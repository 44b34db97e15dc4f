package clustertest

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Custom adds the pods of a custom resource that has no /scale.
func (c *Cluster) Custom(group string, kind cluster.Kind, name string, nodes ...string) *Workload {
	w := c.Workload(kind, name, nodes...)
	w.Owner.Group = group
	c.Controllers[w.Owner.Ref] = cluster.Reading[cluster.Controller]{Object: w.Owner}
	return w.Edit(func(pod *corev1.Pod) { pod.OwnerReferences[0].APIVersion = group + "/v1" })
}

// RunsOnce gives the pods the restartPolicy Never.
func (w *Workload) RunsOnce() *Workload {
	return w.Edit(func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
}

// Webhook adds a fail-closed webhook on the creation of a resource, such as "pods". Unless backend
// is empty, it has a Service of that workload's pods.
func (c *Cluster) Webhook(name, resource, backend string, edits ...func(*registrationv1.ValidatingWebhook)) {
	webhook := registrationv1.ValidatingWebhook{Name: name, Rules: []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create},
		Rule:       registrationv1.Rule{APIGroups: []string{""}, Resources: []string{resource}},
	}}}
	if backend != "" {
		webhook.ClientConfig.Service = &registrationv1.ServiceReference{Namespace: Namespace, Name: backend}
		service := cluster.NewService(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: backend}, Spec: corev1.ServiceSpec{Selector: Selecting(backend).MatchLabels},
		})
		c.Services[service.Ref] = service
	}
	for _, edit := range edits {
		edit(&webhook)
	}
	configuration := registrationv1.ValidatingWebhookConfiguration{
		Webhooks: []registrationv1.ValidatingWebhook{webhook},
	}
	c.Webhooks = append(c.Webhooks, cluster.FromValidatingWebhooks(&configuration)...)
}
