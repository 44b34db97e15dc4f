package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// await calls pending after each change to a node, and each time that wake fires, until it has
// no wait left to name.
func (n *nodeRun) await(wake <-chan struct{}, pending func() (*report.Wait, error)) error {
	var wait *report.Wait
	for {
		node, changed, err := n.roller.nodes.Get(n.name)
		if err != nil {
			return err
		}
		n.node = n.roller.operation.WithUnwrittenMark(node)
		now, err := pending()
		if now == nil || err != nil {
			return err
		}
		wait = n.announceChange(wait, now)
		select {
		case <-changed:
		case <-wake:
		case <-n.ctx.Done():
			return n.endedWhileWaiting(context.Cause(n.ctx), wait)
		}
	}
}

// awaitNode is await for a wait that ends if the node is deleted.
func (n *nodeRun) awaitNode(wake <-chan struct{}, pending func() (*report.Wait, error)) error {
	return n.await(wake, func() (*report.Wait, error) {
		if n.node == nil {
			return nil, goneError{}
		}
		return pending()
	})
}

// awaitCordoned is await for the time in which the node may go down at any moment. If someone
// uncordons it, it is cordoned again. It fails if pods have landed on it, and the wait goes on.
func (n *nodeRun) awaitCordoned(wake <-chan struct{}, pending func() *report.Wait) error {
	return n.await(wake, func() (*report.Wait, error) {
		if n.node == nil || n.node.Cordoned || n.node.UID != n.first.UID {
			return pending(), nil
		}
		landed, err := n.cordonAgain()
		if errors.Is(err, goneError{}) {
			err = nil
		}
		wait := pending()
		if wait != nil && landed != nil {
			return nil, fmt.Errorf("someone uncordoned it during its maintenance, and pod %s landed on it", landed.Path())
		}
		return wait, err
	})
}

// cordonAgain returns a pod that has landed on the node since it was drained, if there is one.
func (n *nodeRun) cordonAgain() (*cluster.Pod, error) {
	d := n.roller.drainer
	err := n.edit(n.ctx, func(state *drain.NodeState) {
		state.Hold(n.hold)
		state.SetWaits(n.deferred)
	})
	if err != nil {
		return nil, fmt.Errorf("someone uncordoned it during its maintenance: %w", err)
	}
	d.Warn(n.name, "someone uncordoned node %s during its maintenance; it is cordoned again", n.name)
	if err := kube.Sleep(n.ctx, drain.BindWindow); err != nil {
		return nil, err
	}
	pods, err := d.PodsOn(n.ctx, n.name)
	i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool {
		return pod.Live() && !pod.Mirror && !pod.ToleratesCordon() && !n.report.HasPod(pod.UID)
	})
	if i < 0 {
		return nil, err
	}
	return pods[i], nil
}

// announceChange says what the node waits for, unless that is the same as before.
func (n *nodeRun) announceChange(before, now *report.Wait) *report.Wait {
	if now.Same(before) {
		return before
	}
	if now.Since = cmp.Or(now.Since, time.Now()); before != nil && before.Reason == now.Reason {
		now.Since = before.Since
	}
	if !now.Routine {
		n.roller.drainer.Listen(report.Event{Kind: report.Waiting, Node: n.member.name, Wait: now})
	}
	return now
}

func (n *nodeRun) endedWhileWaiting(cause error, wait *report.Wait) error {
	n.report.Waits = []*report.Wait{wait}
	return n.roller.whileWaiting(cause, wait)
}
