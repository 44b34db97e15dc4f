package report

import "github.com/kubectl-ops/kubectl-ops/internal/cluster"

// What a node of a roll can wait for, besides its drain.
const (
	// WaitGate and WaitVerify are those programs. Details: the last failure.
	WaitGate   WaitReason = "Gate"
	WaitVerify WaitReason = "Verify"
	// WaitIf is the first round of --if, and WaitOnNode the trial of --on-node.
	WaitIf     WaitReason = "If"
	WaitOnNode WaitReason = "OnNode"
	// WaitLoadBalancers names a node that load balancers get the Duration to drop.
	WaitLoadBalancers WaitReason = "LoadBalancers"
	// WaitCommand is COMMAND.
	WaitCommand WaitReason = "Command"
	// WaitReboot names a node whose boot ID has not changed. Details: its condition, if not Ready.
	WaitReboot WaitReason = "Reboot"
	// WaitPossibleReboot names a node to which nothing has happened, and that must stay in service for Duration.
	WaitPossibleReboot WaitReason = "PossibleReboot"
	// WaitNetwork names a node with the condition NetworkUnavailable.
	WaitNetwork WaitReason = "Network"
	// WaitNodeLease names a node whose kubelet has not been seen to renew its Lease.
	WaitNodeLease WaitReason = "NodeLease"
	// WaitKubelet names a node that is not Ready after COMMAND. Details: its condition.
	WaitKubelet WaitReason = "Kubelet"
	// WaitDaemon names a DaemonSet or mirror pod that is not ready. Details: why.
	WaitDaemon WaitReason = "Daemon"
	// WaitDaemonRestart names such a pod, whose ready condition is from before the reboot.
	WaitDaemonRestart WaitReason = "DaemonRestart"
	// WaitDaemonPod names a DaemonSet that has no pod on the node, or a mirror pod that is missing.
	WaitDaemonPod WaitReason = "DaemonPod"
	// WaitNodeDeletion names a node that COMMAND is to have replaced.
	WaitNodeDeletion WaitReason = "NodeDeletion"
	// WaitNewNode is a successor that has not joined. It names the other nodes that were lost, and that
	// each need one too. Details: the selector that it must match.
	WaitNewNode WaitReason = "NewNode"
	// WaitNewNodeReady names one that has. Details: its condition.
	WaitNewNodeReady WaitReason = "NewNodeReady"
	// WaitTaint names a node with a taint that it lacked before COMMAND. Details: its key.
	WaitTaint WaitReason = "Taint"
	// WaitSoak names a node that must stay healthy for the Duration.
	WaitSoak WaitReason = "Soak"
)

// What can keep a roll from starting its next node.
const (
	// WaitMaxUnavailable names the nodes that use up the limit, which is Want, for their Troubles.
	WaitMaxUnavailable WaitReason = "MaxUnavailable"
	// WaitControlPlane names the control-plane nodes that are down, for their Troubles.
	WaitControlPlane WaitReason = "ControlPlane"
	// WaitOtherRoll names a node that a roll under another Lease has in progress, and that Lease.
	// Details: its holder.
	WaitOtherRoll WaitReason = "OtherRoll"
	// WaitFindings names the nodes that were refused in their turn, and have Duration to pass. Details: why.
	WaitFindings WaitReason = "Findings"
	// WaitLease names a Lease that expires after Duration. Details: its holder.
	WaitLease WaitReason = "Lease"
)

// NodeTrouble says why a node counts as unavailable or as down.
type NodeTrouble struct {
	Node string
	Kind TroubleKind
	// Pod is set for MirrorPodNotReady.
	Pod cluster.Ref
	// Details is the message of the node's or the pod's condition.
	Details string
}

// TroubleKind is the kind of a NodeTrouble.
type TroubleKind int

// The kinds of trouble.
const (
	TroubleCordoned TroubleKind = iota
	TroubleNotReady
	TroubleMirrorPodNotReady
	TroubleFailed
	TroubleInProgress
)

// NewTroubleWait returns a wait for nodes to recover.
func NewTroubleWait(reason WaitReason, troubles []NodeTrouble) *Wait {
	wait := &Wait{Reason: reason, Troubles: troubles}
	for _, trouble := range troubles {
		wait.Objects = append(wait.Objects, cluster.KindNode.Named("", trouble.Node))
	}
	return wait
}

func (t NodeTrouble) String() string {
	return t.Node + map[TroubleKind]string{
		TroubleCordoned:          " is cordoned",
		TroubleNotReady:          " is not Ready",
		TroubleMirrorPodNotReady: " has the unready pod " + t.Pod.Path(),
		TroubleFailed:            " has failed",
		TroubleInProgress:        " is in an unfinished roll",
	}[t.Kind] + TextIf(t.Details != "", " ("+t.Details+")")
}
