package cluster

import (
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Webhook is an admission webhook, validating or mutating.
type Webhook struct {
	Name string
	// Service is zero for a webhook with a URL.
	Service Ref
	// FailsClosed is set if requests are refused while the webhook cannot be reached.
	FailsClosed bool
	// OnPods and OnEvictions are set if its rules take in the creation of those.
	OnPods, OnEvictions bool
	// OnlyEvictions tells a webhook that handles drains from a policy engine's.
	OnlyEvictions bool

	namespaces, objects labels.Selector
	// conditional is set if it has matchConditions, which we do not evaluate.
	conditional bool
}

// FromValidatingWebhooks reduces the webhooks of a configuration that have any rules.
func FromValidatingWebhooks(configuration *registrationv1.ValidatingWebhookConfiguration) (webhooks []*Webhook) {
	for _, w := range configuration.Webhooks {
		if len(w.Rules) > 0 {
			webhooks = append(webhooks, newWebhook(&w))
		}
	}
	return webhooks
}

// FromMutatingWebhooks is FromValidatingWebhooks for the other kind, which is called alike.
func FromMutatingWebhooks(configuration *registrationv1.MutatingWebhookConfiguration) []*Webhook {
	var alike registrationv1.ValidatingWebhookConfiguration
	for _, w := range configuration.Webhooks {
		alike.Webhooks = append(alike.Webhooks, registrationv1.ValidatingWebhook{
			Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy,
			NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
			MatchConditions: w.MatchConditions,
		})
	}
	return FromValidatingWebhooks(&alike)
}

func newWebhook(w *registrationv1.ValidatingWebhook) *Webhook {
	webhook := &Webhook{
		Name:          w.Name,
		FailsClosed:   ptr.Deref(w.FailurePolicy, registrationv1.Fail) == registrationv1.Fail,
		OnlyEvictions: true,
		namespaces:    webhookSelector(w.NamespaceSelector),
		objects:       webhookSelector(w.ObjectSelector),
		conditional:   len(w.MatchConditions) > 0,
	}
	if service := w.ClientConfig.Service; service != nil {
		webhook.Service = KindService.Named(service.Namespace, service.Name)
	}
	for _, rule := range w.Rules {
		webhook.OnPods = webhook.OnPods || createsPod(rule, "")
		webhook.OnEvictions = webhook.OnEvictions || createsPod(rule, "eviction")
		webhook.OnlyEvictions = webhook.OnlyEvictions && slices.Equal(rule.Resources, []string{"pods/eviction"})
	}
	return webhook
}

// webhookSelector matches everything by default, where other selectors match nothing.
func webhookSelector(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if written == nil || err != nil {
		return labels.Everything()
	}
	return selector
}

// createsPod reports whether the rule takes in a CREATE of pods, or of a subresource of theirs.
func createsPod(rule registrationv1.RuleWithOperations, subresource string) bool {
	return takesIn(rule.Operations, registrationv1.Create) && takesIn(rule.APIGroups, "") &&
		ptr.Deref(rule.Scope, registrationv1.AllScopes) != registrationv1.ClusterScope &&
		slices.ContainsFunc(rule.Resources, func(pattern string) bool {
			resource, sub, _ := strings.Cut(pattern, "/")
			return (resource == "pods" || resource == "*") && (sub == subresource || sub == "*")
		})
}

func takesIn[Word ~string](list []Word, word Word) bool {
	return slices.Contains(list, word) || slices.Contains(list, "*")
}

// NeedsNamespaceLabels reports whether more than a namespace's name decides if the webhook applies.
func (w *Webhook) NeedsNamespaceLabels() bool {
	requirements, _ := w.namespaces.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() != corev1.LabelMetadataName
	})
}

// Match says whether the API server calls a webhook for a request.
type Match int

// The answers. MayMatch depends on what was not read or is not evaluated.
const (
	NoMatch Match = iota
	MayMatch
	Matches
)

// NamespaceLabels returns a namespace's labels or, if they were not read, the one that every namespace has.
func (s *Snapshot) NamespaceLabels(name string) (known labels.Set, read bool) {
	if known, read := s.Namespaces[name]; read {
		return known, true
	}
	return labels.Set{corev1.LabelMetadataName: name}, false
}

func (s *Snapshot) match(w *Webhook, namespace string, object labels.Set) Match {
	namespaceLabels, read := s.NamespaceLabels(namespace)
	switch unknown := !read && w.NeedsNamespaceLabels(); {
	case !w.objects.Matches(object) || !unknown && !w.namespaces.Matches(namespaceLabels):
		return NoMatch
	case unknown || w.conditional:
		return MayMatch
	default:
		return Matches
	}
}

// Admits says whether the webhook is called when a pod like this one is created.
func (s *Snapshot) Admits(w *Webhook, pod *Pod) Match {
	if !w.OnPods {
		return NoMatch
	}
	return s.match(w, pod.Namespace, pod.Labels)
}

// EvictionWebhooks lists the webhooks that are, or may be, called for the pod's eviction. Their
// object is the Eviction, which has no labels.
func (s *Snapshot) EvictionWebhooks(pod *Pod) []*Webhook {
	return lists.Filter(s.Webhooks, func(w *Webhook) bool {
		return w.OnEvictions && s.match(w, pod.Namespace, nil) != NoMatch
	})
}

// PodSelector is how a Service, a NetworkPolicy or a budget selects pods of its namespace.
type PodSelector struct {
	Ref
	// Selector matches nothing for a Service that has none.
	Selector labels.Selector
}

// NewService reduces a Service.
func NewService(service *corev1.Service) *PodSelector {
	kept := &PodSelector{Ref: KindService.Named(service.Namespace, service.Name), Selector: labels.Nothing()}
	if len(service.Spec.Selector) > 0 {
		kept.Selector = labels.SelectorFromValidatedSet(service.Spec.Selector)
	}
	return kept
}

// Selects reports whether the pod is selected, ready or not.
func (s PodSelector) Selects(pod *Pod) bool {
	return pod.Namespace == s.Namespace && s.Selector.Matches(pod.Labels)
}
