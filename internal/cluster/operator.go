package cluster

import (
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Operator says how an operator treats one kind of its pods. The zero value is an operator that we
// know nothing of.
type Operator struct {
	Name    string
	Release Release
	// NeedsAllInstances is set if it switches over only once all other instances are ready elsewhere.
	NeedsAllInstances bool
	// SkipsCordonedNodes is set if it neither promotes nor moves an instance on a cordoned node.
	SkipsCordonedNodes bool
	// RestartsSingle is set if it deletes an instance that has no standby, past its budget.
	RestartsSingle bool
	// PerNode is set if such a pod belongs to its node, and is started again only there.
	PerNode bool
	// SingleInstanceFixes name the settings of its custom resource that free a single instance.
	SingleInstanceFixes []string

	// restarts and runsOnce say whether it starts such a pod again, whatever the pod's
	// restartPolicy and the owner's /scale suggest.
	restarts, runsOnce bool
	// webhookDomain ends the name of its webhook on evictions.
	webhookDomain string
}

// Release is how an operator lets a pod go, in words that follow the operator's name.
type Release string

// The ways of releasing a pod. The first is for an operator that is not in the table.
const (
	ByUnknownMeans   Release = ""
	BySwitchover     Release = "switches over to another instance once the node is cordoned"
	ByVolumesLeaving Release = "deletes it once the node's volumes have left, " +
		"unless the node has a volume's last healthy replica"
	ByRecovery  Release = "opens it for one failure domain at a time, whenever Ceph is healthy"
	ByRestart   Release = "restarts each pod on another node after the attempt"
	ByMigration Release = "migrates the machine live after the attempt"
)

// NeedsWebhook reports whether the operator learns of a drain only from its webhook on evictions.
func (r Release) NeedsWebhook() bool { return r == ByRestart || r == ByMigration }

// The domains of the webhooks on evictions whose operators we know.
const strimziDomain, kubeVirtDomain = "strimzi.io", "kubevirt.io"

// lookUpOperator is the table, which knows a pod by its owner or its labels. Each row names the place in the
// operator's source that shows it.
func lookUpOperator(owner Ref, podLabels labels.Set) Operator {
	ownedBy := func(kind Kind, group string) bool { return owner.Kind == kind && owner.Group == group }
	switch role, strimziName := podLabels["spilo-role"], podLabels["strimzi.io/name"]; {
	case ownedBy("Cluster", "postgresql.cnpg.io"): // setPrimaryOnSchedulableNode
		return Operator{
			Name: "CloudNativePG", Release: BySwitchover, NeedsAllInstances: true, SkipsCordonedNodes: true,
			SingleInstanceFixes: []string{
				"give its custom resource a second instance (spec.instances: 2)",
				"let it go down, by turning the budget off in its custom resource (spec.enablePDB: false)",
			},
		}
	case role == "master", role == "primary": // nodeIsReady and MigrateMasterPod
		return Operator{Name: "Zalando's Postgres operator", Release: BySwitchover, RestartsSingle: true}
	case ownedBy("InstanceManager", "longhorn.io"), // syncInstanceManagerPDB
		podLabels["longhorn.io/component"] == "instance-manager":
		return Operator{Name: "Longhorn", Release: ByVolumesLeaving, PerNode: true}
	case ownedBy("ShareManager", "longhorn.io"): // syncShareManagerPod
		return Operator{restarts: true}
	case ownedBy("BackingImageManager", "longhorn.io"): // createBackingImageManagerPod
		return Operator{PerNode: true}
	case podLabels["strimzi.io/kind"] == "Kafka" && // the Drain Cleaner's ValidatingWebhook
		(strings.HasSuffix(strimziName, "-kafka") || strings.HasSuffix(strimziName, "-zookeeper")):
		return Operator{Name: "Strimzi", Release: ByRestart, webhookDomain: strimziDomain}
	case ownedBy("VirtualMachineInstance", "kubevirt.io"), // PodEvictionAdmitter
		podLabels["kubevirt.io"] == "virt-launcher":
		return Operator{Name: "KubeVirt", Release: ByMigration, webhookDomain: kubeVirtDomain}
	case ownedBy("GameServer", "agones.dev"): // Agones's MissingPodController
		return Operator{runsOnce: true}
	default:
		return Operator{}
	}
}

// Operator looks up the operator whose budget this is, whatever pods it selects.
func (b *Budget) Operator() Operator {
	if strings.HasPrefix(b.Name, "rook-ceph-osd") { // design/ceph/ceph-managed-disruptionbudgets.md
		return Operator{Name: "Rook", Release: ByRecovery}
	}
	return Operator{}
}

// OperatorOf looks up the operator that runs a pod.
func OperatorOf(pod *Pod) Operator {
	return lookUpOperator(ptr.Deref(pod.Owner, Owner{}).Ref, pod.Labels)
}

// operator looks up the operator whose custom resource this is.
func (r Ref) operator() Operator { return lookUpOperator(r, nil) }

// Known reports whether the operator is known to release the pods that it holds back.
func (o Operator) Known() bool { return o.Release != ByUnknownMeans }

// MayServe reports whether a webhook could be how this operator learns of an eviction.
func (o Operator) MayServe(webhook *Webhook) bool {
	for _, domain := range []string{strimziDomain, kubeVirtDomain} {
		if strings.HasSuffix(webhook.Name, domain) {
			return domain == o.webhookDomain
		}
	}
	return webhook.OnlyEvictions
}

// FromScale reduces the /scale of a custom resource.
func FromScale(ref Ref, scale *autoscalingv1.Scale) *Controller {
	controller := &Controller{
		Ref: ref, UID: scale.UID, Replicas: int(scale.Spec.Replicas), HasScale: true, ScaleRead: true,
	}
	if selector, err := metav1.ParseToLabelSelector(scale.Status.Selector); err == nil && scale.Status.Selector != "" {
		controller.Selector = selector
	}
	return controller
}

// VirtualMachineInstance is as much of KubeVirt's resource as decides what an eviction does.
type VirtualMachineInstance struct {
	Spec   struct{ EvictionStrategy string }
	Status struct {
		Conditions []struct{ Type, Status string }
	}
}

// IsVirtualMachine reports whether the object is a VirtualMachineInstance.
func (r Ref) IsVirtualMachine() bool { return r.operator().Release == ByMigration }

// Migration says what an attempt to evict a virtual machine's pod does.
type Migration int

const (
	// MigrationUnknown is a machine that was not read, or names no eviction strategy.
	MigrationUnknown Migration = iota
	// MigratesLive is a machine that moves to another node, while its pod is held back.
	MigratesLive
	// ShutsDown is a machine whose pod is evicted like any other.
	ShutsDown
	// CannotMigrate is a machine that must migrate and cannot, so that every eviction is denied.
	CannotMigrate
	// LeavesExternally is a machine whose pod is held back until a controller other than KubeVirt acts.
	LeavesExternally
)

// FromVirtualMachine reduces a VirtualMachineInstance.
func FromVirtualMachine(ref Ref, machine *VirtualMachineInstance) *Controller {
	pinned := slices.Contains(machine.Status.Conditions, struct{ Type, Status string }{"LiveMigratable", "False"})
	controller := &Controller{Ref: ref}
	switch strategy := machine.Spec.EvictionStrategy; {
	case strategy == "None" || strategy == "LiveMigrateIfPossible" && pinned:
		controller.Migration = ShutsDown
	case strategy == "LiveMigrate" && pinned:
		controller.Migration = CannotMigrate
	case strategy == "External":
		controller.Migration = LeavesExternally
	case strategy != "":
		controller.Migration = MigratesLive
	}
	return controller
}
