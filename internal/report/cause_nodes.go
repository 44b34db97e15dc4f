package report

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// What others have made of a node.
type (
	// NodeHeld is cordoned for someone's reason, and stays so after a roll.
	NodeHeld struct {
		Node string
		Hold marks.Hold
	}
	// MarkUnreadable is damaged, and is then overwritten, or is of a LaterVersion, and is left as it is.
	MarkUnreadable struct {
		Node, Problem string
		LaterVersion  bool
	}
	// ControlPlaneDown keeps a roll from starting on the healthy control-plane nodes.
	ControlPlaneDown struct{ Down NodeTrouble }
)

func (NodeHeld) Reason() Reason         { return HeldByOther }
func (MarkUnreadable) Reason() Reason   { return UnreadableMark }
func (ControlPlaneDown) Reason() Reason { return NodeNotReady }

// UnreadableMarkOn returns the finding for a node that has a MarkErr.
func UnreadableMarkOn(node *cluster.Node) Finding {
	cause := MarkUnreadable{Node: node.Name, Problem: node.MarkErr.Error(), LaterVersion: marks.IsLaterVersion(node.MarkErr)}
	fix := RemoveMark.Kubectl("annotate", "node", node.Name, marks.NodeKey+"-")
	if cause.LaterVersion {
		fix = UseLaterRelease.Do()
	}
	return NewFinding(cause, fix).OnNodes(node.Name)
}
