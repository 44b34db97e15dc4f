package roll

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// progressOf returns how far the run has taken a node. Without an ID nothing is taken on trust,
// since the mark may be that of another COMMAND.
func (r Request) progressOf(node *cluster.Node) marks.Roll {
	if mark := node.Mark.Roll; mark != nil && r.RunID != "" && mark.RunID == r.RunID {
		return *mark
	}
	return marks.Roll{RunID: r.RunID}
}

func (r Request) finished(node *cluster.Node) bool { return r.progressOf(node).Phase == marks.Done }

// commandSucceeded reports whether the node can pick up after COMMAND. One that was uncordoned before
// it came back starts over, since it may have pods again and a reboot still to come.
func (r Request) commandSucceeded(node *cluster.Node) bool {
	switch progress := r.progressOf(node); progress.Phase {
	case marks.CommandStarted:
		return r.rebootWouldCount(node, progress) && rebooted(node, progress)
	case marks.CommandSucceeded:
		return node.Cordoned
	default:
		return progress.Phase == marks.Verifying
	}
}

// rebootWouldCount reports whether a run ended before it saw COMMAND's result, which a reboot would give.
func (r Request) rebootWouldCount(node *cluster.Node, progress marks.Roll) bool {
	started := progress.Phase == marks.CommandStarted || progress.Phase == marks.Draining && progress.BootID != ""
	return started && node.Cordoned && r.ExpectReboot && !progress.CommandFailed
}

func rebooted(node *cluster.Node, progress marks.Roll) bool {
	return node.BootID != "" && node.BootID != progress.BootID
}
