package marks

import corev1 "k8s.io/api/core/v1"

// Key names a taint, label or annotation that we may put on a node.
type Key string

// The taints, whose effect is PreferNoSchedule.
const (
	// WaitingTaint steers pods away from a node that a roll has yet to drain.
	WaitingTaint Key = "kubectl-ops/waiting"
	// DrainingTaint steers away the pods that tolerate a cordon.
	DrainingTaint Key = "kubectl-ops/draining"
)

// The label and the annotations, whose value is "true".
const (
	ExcludeFromLoadBalancers Key = corev1.LabelNodeExcludeBalancers
	ScaleDownDisabled        Key = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	DoNotDisrupt             Key = "karpenter.sh/do-not-disrupt"
)

// Taints lists the keys of our taints.
func Taints() []Key { return []Key{WaitingTaint, DrainingTaint} }

// Labels lists the keys of our labels.
func Labels() []Key { return []Key{ExcludeFromLoadBalancers} }

// Annotations lists the keys of the annotations that keep autoscalers from removing a node.
func Annotations() []Key { return []Key{ScaleDownDisabled, DoNotDisrupt} }

// OnNodeLabel marks the pods that run a roll's programs under --on-node, and the Jobs that own them.
const OnNodeLabel = "kubectl-ops/on-node"
