package roll

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// needsSuccessor reports whether the node is gone, or is to go.
func (t *turn) needsSuccessor() bool {
	toGo := t.roller.request.ExpectReplacement == Yes && t.progress.Replaces == "" &&
		t.progress.Phase != marks.PhaseVerify
	return t.node == nil || toGo || machineReplaced(t.node, t.progress.Baseline)
}

// awaitSuccessor waits until the node is gone, and makes the phases that follow those of its successor.
// The same machine, if it registers again, is its own successor.
func (t *turn) awaitSuccessor() error {
	r := t.roller
	if t.node != nil {
		if err := t.awaitReturn(); !isGone(err) {
			return err
		}
	}
	old, awaited := r.run.awaited(t.member.name)
	if !awaited {
		// Another roll has used the Lease since COMMAND.
		r.run.expectBack(t.first, t.progress.Baseline)
		old, _ = r.run.awaited(t.member.name)
	}
	if t.node == nil && r.request.ExpectReplacement == Yes {
		t.announceGone()
	}
	// Karpenter replaces capacity, not nodes.
	if t.node == nil && (old.Karpenter || r.request.ExpectReplacement == No) {
		r.run.noteReplacement()
		return noSuccessorError{}
	}
	t.follow(t.member.name)
	t.node, t.report.ReplacedBy = nil, ""
	var successor *cluster.Node
	err := t.await(nil, func() (wait *report.Wait, err error) {
		view, err := r.nodes.Sync(t.ctx)
		if err == nil {
			successor, wait = r.run.claimSuccessor(old, view.Nodes)
		}
		if view.NamedOnly && wait != nil {
			r.drainer.Warn(t.name, "without the right to list nodes, only a successor with the name %s can be seen",
				t.name)
		}
		return wait, err
	})
	if err == nil {
		t.adoptSuccessor(old, successor)
	}
	return err
}

func (t *turn) adoptSuccessor(old marks.ReplacedNode, node *cluster.Node) {
	t.adopt(node)
	request := t.roller.request
	// A machine that has merely registered again has yet to do what a flag expects of it.
	sameBoot := node.Name == old.Name && old.MachineID != "" && node.MachineID == old.MachineID &&
		node.BootID == old.BootID
	if sameBoot && (request.ExpectReboot == Yes || request.ExpectReplacement == Yes) {
		t.progress.Phase, t.progress.Baseline = marks.PhaseReady, old.Baseline
		t.roller.run.expectBack(node, old.Baseline)
		return
	}
	t.progress = marks.Roll{
		RunID: t.progress.RunID, Phase: marks.PhaseVerify, Baseline: old.Baseline,
		Replaces: old.Name, Updated: t.progress.Updated,
	}
	t.progress.MachineID = node.MachineID
	if len(t.deferred.Ready) == 0 {
		t.deferred = cluster.PostDrainWaitsIn(node.Mark.Drain)
	}
	// Only under the old name can the old machine's pods linger, with their status from before its boot.
	if node.Name != old.Name {
		t.announceGone()
		t.progress.NodeInfo = node.NodeInfo
	}
	if t.gone || machineReplaced(node, old.Baseline) {
		t.report.ReplacedBy = node.Name
		t.roller.run.noteReplacement()
	}
}

func (r *run) noteReplacement() {
	r.update(func(mark *marks.Run) {
		if mark.Replacement == marks.ReplacementNotSeen {
			mark.Replacement = marks.ReplacementSeen
		}
	})
}

// observe keeps the last state of each node, which says after its deletion whether an autoscaler removed it.
func (r *run) observe(nodes *drain.NodeCache) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for name, last := range r.known {
		node, _, _ := nodes.Get(name)
		r.known[name] = cmp.Or(node, last)
	}
}

// claimSuccessor returns the node that takes an old one's place for good, or else what is missing. The first
// new nodes go to those that were lost by other means, such as spot instances.
func (r *run) claimSuccessor(old marks.ReplacedNode, nodes map[string]*cluster.Node) (*cluster.Node, *report.Wait) {
	r.lock.Lock()
	defer r.lock.Unlock()
	wait := report.NewWait(report.WaitNewNode, r.lost(old, nodes)...)
	if r.selection.Selector != nil {
		wait.WithDetails(r.selection.Selector.String())
	}
	lost := len(wait.Objects)
	var inService []*cluster.Node
	for _, node := range slices.SortedFunc(maps.Values(nodes), oldestFirst) {
		replaces := r.progressOf(node).Replaces
		switch {
		case r.claimed.Has(node.UID) || node.Terminating:
		case replaces == old.Name || node.Name == old.Name && r.isGone(old, nodes):
			r.claimed.Insert(node.UID)
			return node, nil
		case replaces != "" || !r.isNew(node) || !r.inPool(node) || node.ControlPlane() != old.ControlPlane:
		case r.known[node.Name] != nil || r.isAwaited(node.Name):
		default:
			// Its daemons and its Lease are awaited once it has been claimed.
			judged := evidence{node: node, before: marks.Baseline{Taints: old.Taints}}
			if missing := judged.missing(); missing == nil {
				inService = append(inService, node)
			} else if wait = missing; missing.Reason == report.WaitKubelet {
				wait.Reason = report.WaitNewNodeReady
			}
		}
	}
	if len(inService) <= lost {
		return nil, wait
	}
	spare := inService[lost:]
	node := spare[max(0, slices.IndexFunc(spare, func(node *cluster.Node) bool { return zoneOf(node) == old.Zone }))]
	r.claimed.Insert(node.UID)
	return node, nil
}

// lost names the nodes of an old one's role that have gone, and not by COMMAND or an autoscaler.
func (r *run) lost(old marks.ReplacedNode, nodes map[string]*cluster.Node) (lost []cluster.Ref) {
	for name, last := range r.known {
		scaledDown := last.ScalingDown() || last.OfKarpenter()
		if nodes[name] == nil && !r.isAwaited(name) && !scaledDown && last.ControlPlane() == old.ControlPlane {
			lost = append(lost, last.Ref())
		}
	}
	return slices.SortedFunc(slices.Values(lost), cluster.Ref.Compare)
}

// isAwaited needs the lock.
func (r *run) isAwaited(name string) bool {
	return slices.ContainsFunc(r.mark.Replacing, func(old marks.ReplacedNode) bool { return old.Name == name })
}

func oldestFirst(a, b *cluster.Node) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
}
