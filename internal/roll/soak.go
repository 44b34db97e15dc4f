package roll

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// soak keeps the node in progress for --soak, and fails if it or its daemons go unready meanwhile.
func (n *nodeRun) soak() error {
	length := n.roller.request.Soak
	if length == 0 {
		return nil
	}
	n.enter(report.PhaseSoak)
	pods, err := n.roller.daemonsOn(n.ctx, n.name)
	if err != nil {
		return err
	}
	daemons, readySince := withReadyDaemons(n.progress.Daemons, pods), n.node.ReadySince
	wait := &report.Wait{Reason: report.WaitSoak, Objects: []cluster.Ref{n.node.Ref()}, Duration: length, Since: time.Now()}
	err = n.awaitDaemons(func(pods []cluster.DaemonPod) (*report.Wait, error) {
		if err := n.checkHealth(readySince, daemons, pods); err != nil || time.Since(wait.Since) >= length {
			return nil, err
		}
		return wait, nil
	})
	if err != nil {
		return err
	}
	// The watches may have been broken, and what they missed shows in the timestamps.
	if pods, err = n.roller.daemonsOn(n.ctx, n.name); err != nil {
		return err
	}
	view, err := n.roller.nodes.Sync(n.ctx)
	if err != nil {
		return err
	}
	if n.node = view.Nodes[n.name]; n.node == nil {
		return goneError{}
	}
	return n.checkHealth(readySince, daemons, pods)
}

// checkHealth returns an error unless the node and the daemons have been ready without a break.
func (n *nodeRun) checkHealth(readySince time.Time, daemons []marks.Daemon, pods []cluster.DaemonPod) error {
	if !n.node.Ready() {
		return fmt.Errorf("it went unready during --soak (%s)", n.node.Trouble)
	} else if !n.node.ReadySince.Equal(readySince) {
		return fmt.Errorf("it was unready for a moment during --soak, until %s", n.node.ReadySince.UTC().Format(time.RFC3339))
	}
	for _, daemon := range daemons {
		if wait := daemonWait(daemon, n.name, pods, false); wait != nil {
			n.report.Waits = []*report.Wait{wait}
			return fmt.Errorf("it failed --soak, because of %s", n.roller.drainer.DescribeWait(wait))
		}
		if !slices.ContainsFunc(pods, func(pod cluster.DaemonPod) bool {
			return pod.Daemon.Is(daemon) && pod.Daemon.ReadySince.Equal(daemon.ReadySince)
		}) {
			return fmt.Errorf("its daemon %s/%s was restarted or unready for a moment during --soak", daemon.Namespace, daemon.Name)
		}
	}
	return nil
}
