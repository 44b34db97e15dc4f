package cluster

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Operator says how an operator treats a pod that its own budget holds back. The zero value is
// an operator that we know nothing of.
type Operator struct {
	Name    string
	Release Release
	// NeedsAllInstances is set if it switches over only once all other instances are ready elsewhere.
	NeedsAllInstances bool
	// SkipsCordonedNodes is set if it neither promotes nor moves an instance on a cordoned node.
	SkipsCordonedNodes bool
	// PerNode is set if it runs such a pod on each node, and none while the node is cordoned.
	PerNode bool
	// Requires is a setting of the operator's without which it releases nothing.
	Requires string
	// SecondInstance and NoBudget are settings of its custom resource that free a single instance.
	SecondInstance, NoBudget string

	// Its pods have this owner, or else this label with one of the values.
	owner  schema.GroupKind
	label  string
	values []string
	// budgetPrefix starts the name of a budget that is its own, whatever pods that selects.
	budgetPrefix string
	// webhookDomain ends the name of its webhook on evictions.
	webhookDomain string
}

// Release is what makes an operator let a pod go.
type Release int

const (
	// ByUnknownMeans is for an operator that is not in the table.
	ByUnknownMeans Release = iota
	// BySwitchover is a primary that another instance takes over from, once its node is cordoned.
	BySwitchover
	// ByVolumesLeaving is a budget that is deleted once the node's volumes have left.
	ByVolumesLeaving
	// ByRecovery is a budget that opens whenever the storage cluster is healthy.
	ByRecovery
	// ByRestart is a pod that the operator restarts elsewhere, after an attempt to evict it.
	ByRestart
	// ByMigration is a virtual machine that moves live, after an attempt to evict its pod.
	ByMigration
)

// NeedsWebhook reports whether the operator learns of a drain only from its webhook on evictions.
func (r Release) NeedsWebhook() bool { return r == ByRestart || r == ByMigration }

func operators() [6]Operator {
	return [...]Operator{
		{
			Name: "CloudNativePG", Release: BySwitchover, NeedsAllInstances: true, SkipsCordonedNodes: true,
			SecondInstance: "spec.instances: 2", NoBudget: "spec.enablePDB: false",
			owner: schema.GroupKind{Group: "postgresql.cnpg.io", Kind: "Cluster"},
		},
		{
			Name: "Zalando's Postgres operator", Release: BySwitchover, Requires: "node_readiness_label",
			SecondInstance: "spec.numberOfInstances: 2",
			label:          "spilo-role", values: []string{"master", "primary"},
		},
		{
			Name: "Longhorn", Release: ByVolumesLeaving, PerNode: true,
			owner: schema.GroupKind{Group: "longhorn.io", Kind: "InstanceManager"},
			label: "longhorn.io/component", values: []string{"instance-manager"},
		},
		{
			Name: "Rook", Release: ByRecovery, budgetPrefix: "rook-ceph-osd",
			label: "app", values: []string{"rook-ceph-osd"},
		},
		{
			Name: "Strimzi", Release: ByRestart, webhookDomain: "strimzi.io",
			owner: schema.GroupKind{Group: "core.strimzi.io", Kind: "StrimziPodSet"},
			label: "strimzi.io/kind", values: []string{"Kafka"},
		},
		{
			Name: "KubeVirt", Release: ByMigration, webhookDomain: "kubevirt.io",
			owner: schema.GroupKind{Group: "kubevirt.io", Kind: "VirtualMachineInstance"},
			label: "kubevirt.io", values: []string{"virt-launcher"},
		},
	}
}

// Known reports whether the operator is in the table.
func (o Operator) Known() bool { return o.Name != "" }

// OperatorOf looks up the operator that runs a pod.
func OperatorOf(pod *Pod) Operator {
	for _, operator := range operators() {
		if pod.Owner != nil && operator.owns(pod.Owner.Ref) || slices.Contains(operator.values, pod.Labels[operator.label]) {
			return operator
		}
	}
	return Operator{}
}

// Operator looks up the operator whose budget this is, by its name alone.
func (b *Budget) Operator() Operator {
	for _, operator := range operators() {
		if operator.budgetPrefix != "" && strings.HasPrefix(b.Name, operator.budgetPrefix) {
			return operator
		}
	}
	return Operator{}
}

func operatorOwning(workload Ref) Operator {
	if workload.Custom() {
		for _, operator := range operators() {
			if operator.owns(workload) {
				return operator
			}
		}
	}
	return Operator{}
}

func (o Operator) owns(workload Ref) bool {
	return o.owner == schema.GroupKind{Group: workload.Group, Kind: string(workload.Kind)}
}

// MayServe reports whether a webhook could be how this operator learns of an eviction.
func (o Operator) MayServe(webhook *Webhook) bool {
	for _, other := range operators() {
		if other.webhookDomain != "" && strings.HasSuffix(webhook.Name, other.webhookDomain) {
			return other.Name == o.Name
		}
	}
	return webhook.OnlyEvictions
}
