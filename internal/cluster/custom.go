package cluster

import (
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
func (r Ref) IsVirtualMachine() bool { return operatorOwning(r).Release == ByMigration }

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
	case strategy != "":
		controller.Migration = MigratesLive
	}
	return controller
}
