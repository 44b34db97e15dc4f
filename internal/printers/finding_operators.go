package printers

import (
	"cmp"
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func describeHold(hold report.OperatorHold) string {
	if hold.Budget == (cluster.Ref{}) {
		return fmt.Sprintf("A webhook denies evictions of %s", hold.Workload)
	}
	return fmt.Sprintf("The budget %s allows no eviction of %s now", hold.Budget.Path(), hold.Workload)
}

func operatorName(hold report.OperatorHold) string {
	return cmp.Or(hold.Operator.Name, "the operator of "+hold.Owner.String())
}

func describeRelease(c report.OperatorReleases) string {
	release := map[cluster.Release]string{
		cluster.ByUnknownMeans:   "owns it, and is expected to switch over to a ready standby; the drain waits until it does",
		cluster.BySwitchover:     "switches over to another instance once the node is cordoned",
		cluster.ByVolumesLeaving: "deletes it once the node's volumes have left, unless the node has a volume's last healthy replica",
		cluster.ByRecovery:       "opens it for one failure domain at a time, whenever Ceph is healthy",
		cluster.ByRestart:        "restarts each pod on another node after the attempt",
		cluster.ByMigration:      "migrates the machine live after the attempt",
	}[c.Operator.Release]
	if c.Restarts {
		release = "deletes its only instance once the node is cordoned"
	}
	return fmt.Sprintf("%s, but %s %s", describeHold(c.OperatorHold), operatorName(c.OperatorHold), release)
}

func describeNoRelease(c report.OperatorCannotRelease) string {
	why := map[report.OperatorNeed]string{
		report.NeedsSecondInstance:            "there is no other instance to switch over to",
		report.NeedsReadyInstances:            "too few of its instances are ready",
		report.NeedsInstanceOnSchedulableNode: "every other instance is on a cordoned node",
		report.NeedsFirstHostBack:             "it releases a second host only when the OSDs of the first are back",
		report.NeedsReadyNode:                 "the node is not Ready",
		report.NeedsWebhook:                   "no webhook on pods/eviction tells it of the drain",
		report.NeedsMigratableMachine:         "the machine is not live-migratable",
	}[c.Lacks]
	if c.Lacks == report.NeedsRoom {
		why = "a pod that it must start first would find no room (" + SchedulingText(c.Scheduling) + ")"
	}
	return fmt.Sprintf("%s, and %s cannot change that: %s", describeHold(c.OperatorHold), operatorName(c.OperatorHold), why)
}
