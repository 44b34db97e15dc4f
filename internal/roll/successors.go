package roll

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// needsSuccessor reports whether the node is gone, or is to go.
func (t *turn) needsSuccessor() bool {
	toGo := t.ExpectReplacement == Yes && t.progress.Replaces == "" && t.progress.Phase != marks.PhaseVerify
	return t.node == nil || toGo || machineReplaced(t.node, t.progress.Baseline)
}

// awaitSuccessor waits until the node is gone, and makes the phases that follow those of its successor.
// The same machine, if it registers again, is its own successor.
func (t *turn) awaitSuccessor() error {
	if t.node != nil {
		if err := t.awaitReturn(); !isGone(err) {
			return err
		}
	}
	if t.run.awaited(t.member.name) == nil {
		// Another roll has used the Lease since COMMAND.
		t.run.expectBack(t.first, t.progress.Baseline)
	}
	old := t.run.awaited(t.member.name)
	if t.node == nil && t.ExpectReplacement == Yes {
		t.announceGone()
	}
	// Karpenter replaces capacity, not nodes. But a machine that has come under the old name may have our cordon.
	namesake, _, _ := t.nodeCache.Get(old.Name)
	hasCome := namesake != nil && !namesake.Terminating && t.run.isGone(*old, nodeMap{old.Name: namesake})
	if t.node == nil && !hasCome && (old.Karpenter || t.ExpectReplacement == No) {
		t.run.update(noteReplacement)
		return errNoSuccessor
	}
	t.follow(t.member.name)
	t.node, t.report.ReplacedBy = nil, ""
	return t.await(nil, func() (*report.Wait, error) {
		view, err := t.nodeCache.Sync(t.ctx)
		if err != nil {
			return nil, err
		}
		successor, wait := t.run.claimSuccessor(old, view.Nodes)
		if successor != nil {
			t.adoptSuccessor(old, successor)
		} else if view.NamedOnly {
			t.Warn(t.name, "without the right to list nodes, only a successor with the name %s can be seen", t.name)
		}
		return wait, nil
	})
}

func (t *turn) adoptSuccessor(old *marks.ReplacedNode, node *cluster.Node) {
	t.adopt(node)
	// A machine that has merely registered again has yet to do what a flag expects of it.
	sameBoot := node.Name == old.Name && old.MachineID != "" && node.MachineID == old.MachineID &&
		node.BootID == old.BootID
	if sameBoot && (t.ExpectReboot == Yes || t.ExpectReplacement == Yes) {
		t.progress.Phase, t.progress.Baseline = marks.PhaseReady, old.Baseline
		t.run.expectBack(node, old.Baseline)
		return
	}
	t.progress = marks.Roll{
		RunID: t.run.id, Phase: marks.PhaseVerify, Baseline: old.Baseline,
		Replaces: old.Name, Updated: t.progress.Updated,
	}
	t.progress.MachineID = node.MachineID
	if !t.hasDeferredWorkloads() {
		t.deferred = cluster.PostDrainWaitsIn(node.Mark.Drain)
	}
	// Only under the old name can the old machine's pods linger, with their status from before its boot.
	if node.Name != old.Name {
		t.announceGone()
		t.progress.NodeInfo = node.NodeInfo
	}
	if t.gone || machineReplaced(node, old.Baseline) {
		t.report.ReplacedBy = node.Name
		t.run.update(noteReplacement)
	}
}

func noteReplacement(mark *marks.Run) {
	if mark.Replacement == marks.ReplacementNotSeen {
		mark.Replacement = marks.ReplacementSeen
	}
}

// observe keeps the last state of each node, which says after its deletion whether an autoscaler removed it.
func (r *run) observe(nodes *observe.NodeCache) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for name, last := range r.known {
		node, _, _ := nodes.Get(name)
		r.known[name] = cmp.Or(node, last)
	}
}

// claimSuccessor returns the node that takes an old one's place for good, or else what is missing. The first
// new nodes go to those that were lost by other means, such as spot instances.
func (r *run) claimSuccessor(old *marks.ReplacedNode, nodes nodeMap) (*cluster.Node, *report.Wait) {
	r.lock.Lock()
	defer r.lock.Unlock()
	lost := r.lost(old.ControlPlane, nodes)
	wait := report.WaitNewNode.For(lost...)
	if r.selection.Selector != nil {
		wait.WithDetails(r.selection.Selector.String())
	}
	var inService []*cluster.Node
	for _, node := range oldestFirst(nodes) {
		switch replaces := r.progressOf(node).Replaces; {
		case r.claimed.Has(node.UID) || node.Terminating:
		case replaces == old.Name || node.Name == old.Name && r.isGone(*old, nodes):
			r.claimed.Insert(node.UID)
			return node, nil
		case replaces != "" || !r.isNew(node) || !r.inPool(node) || node.ControlPlane() != old.ControlPlane:
		case r.known[node.Name] == nil && r.awaited(node.Name) == nil:
			// Its daemons and its Lease are awaited once it has been claimed.
			judged := evidence{node: node, before: marks.Baseline{Taints: old.Taints}}
			missing := judged.missing()
			if missing == nil {
				inService = append(inService, node)
			} else if missing.Reason == report.WaitKubelet {
				missing.Reason = report.WaitNewNodeReady
			}
			wait = cmp.Or(missing, wait)
		}
	}
	if len(inService) <= len(lost) {
		return nil, wait
	}
	spare := inService[len(lost):]
	node := spare[max(0, slices.IndexFunc(spare, func(node *cluster.Node) bool { return zoneOf(node) == old.Zone }))]
	r.claimed.Insert(node.UID)
	return node, nil
}

// lost names the nodes of one role that have gone, and not by COMMAND or an autoscaler.
func (r *run) lost(controlPlane bool, nodes nodeMap) (lost []cluster.Ref) {
	for name, last := range r.known {
		scaledDown := last.ScalingDown() || last.OfKarpenter()
		if nodes[name] == nil && r.awaited(name) == nil && !scaledDown && last.ControlPlane() == controlPlane {
			lost = append(lost, last.Ref())
		}
	}
	slices.SortFunc(lost, cluster.Ref.Compare)
	return lost
}

func oldestFirst(nodes nodeMap) []*cluster.Node {
	return slices.SortedFunc(maps.Values(nodes), func(a, b *cluster.Node) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
}
