package roll

import (
	"errors"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// replace waits until the node is gone, and then sees a new node into service in its place.
func (n *nodeRun) replace() error {
	if n.progress.Replaces != "" {
		return n.bringBack()
	}
	n.enter(report.PhaseReplace)
	if err := n.waitForDeletion(); err != nil {
		return err
	}
	n.announceGone()
	for {
		err := n.waitForNewNode()
		if err == nil {
			err = n.bringBack()
		}
		if err == nil {
			break
		} else if !errors.Is(err, goneError{}) {
			return err
		}
		n.roller.drainer.Warn(n.member.name, "the new node %s is gone too; waiting for another", n.name)
		n.enter(report.PhaseReplace)
	}
	// The new node's mark says it all, so a failure to write this costs a later run no more than a --verify.
	n.roller.replacements.forget(n.member.name)
	_ = n.roller.recordReplacements(n.ctx)
	return nil
}

func (n *nodeRun) waitForDeletion() error {
	if n.member.deleted {
		return nil
	}
	err := n.awaitCordoned(nil, func() *report.Wait {
		if n.node == nil || n.node.UID != n.first.UID {
			return nil
		}
		return report.NewWait(report.WaitNodeDeletion, n.node.Ref())
	})
	if err != nil && n.node != nil {
		n.repeatCommandIfNeverDown()
	}
	return err
}

// waitForNewNode makes the phases that follow those of a new node.
func (n *nodeRun) waitForNewNode() error {
	r := n.roller
	n.name, n.report.ReplacedBy = n.member.name, ""
	err := n.await(nil, func() (*report.Wait, error) {
		// A new node of the same name is not this run's until it is claimed.
		n.node = nil
		view, err := r.nodes.Sync(n.ctx)
		if err != nil {
			return nil, err
		}
		node, claimed := r.replacements.claim(n.member, view.Nodes)
		switch selector := r.request.Nodes.Selector; {
		case claimed:
			deferred := n.deferred
			if n.adopt(node); len(deferred.Ready) > 0 {
				n.deferred = deferred
			}
			return nil, nil
		case node != nil:
			return report.NewWait(report.WaitNewNodeReady, node.Ref()).WithDetails(node.Trouble), nil
		case selector != nil:
			return report.NewWait(report.WaitNewNode).WithDetails(selector.String()), nil
		default:
			return report.NewWait(report.WaitNewNode), nil
		}
	})
	if err != nil {
		return err
	}
	old, _ := r.replacements.find(n.member.name)
	n.report.ReplacedBy = n.name
	n.progress = marks.Roll{RunID: r.request.RunID, Phase: marks.Verifying, Daemons: old.Daemons, Replaces: n.member.name}
	return n.edit(n.ctx, func(state *drain.NodeState) { state.SetWaits(n.deferred) })
}
