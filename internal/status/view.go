package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// pod is the little that a status needs of a pod.
type pod struct {
	uid  types.UID
	node string
	// left is set if the pod runs, and a drain would remove it.
	left bool
	// surged is the NAMESPACE/NAME of a pod that is outside its ReplicaSet.
	surged string
}

func newPod(object *corev1.Pod) pod {
	p := cluster.NewPod(object)
	stays := p.Mirror || p.Owner != nil && p.Owner.Kind == cluster.KindDaemonSet
	kept := pod{uid: p.UID, node: p.Node, left: !stays && !p.Finished()}
	if p.Live() && (p.Surge != nil || p.MarkErr != nil) {
		kept.surged = p.Path()
	}
	return kept
}

type podsByNode map[string]map[types.UID]pod

func (p podsByNode) add(pods []pod) {
	for _, added := range pods {
		if added.node == "" {
			continue
		}
		if p[added.node] == nil {
			p[added.node] = map[types.UID]pod{}
		}
		p[added.node][added.uid] = added
	}
}

// needsAttention is false for the mark of a finished roll, which stays on purpose.
func needsAttention(node *cluster.Node, pods podsByNode) bool {
	for _, p := range pods[node.Name] {
		if p.surged != "" {
			return true
		}
	}
	mark := node.Mark
	return node.Cordoned || node.MarkErr != nil || mark.Drain != nil || mark.Holder != nil || len(node.Added()) > 0 ||
		mark.Roll != nil && mark.Roll.Phase != marks.PhaseDone
}

// view is what has been read.
type view struct {
	// nodes holds only those that need attention.
	nodes []*cluster.Node
	// pods is nil if they may not be read.
	pods   podsByNode
	leases map[string]lease
}

func (v view) status(now time.Time, olderThan time.Duration) report.MaintenanceStatus {
	status := report.MaintenanceStatus{Nodes: []report.NodeStatus{}, Rolls: []report.RollStatus{}, Now: now}
	for _, name := range slices.Sorted(maps.Keys(v.leases)) {
		if roll := v.leases[name].RollStatus; v.leases[name].held(now) {
			status.Rolls = append(status.Rolls, roll)
		} else if roll.RunID != "" && roll.Progress.Left > 0 {
			roll.Progress.Waits = nil
			status.StoppedRolls = append(status.StoppedRolls, roll)
		}
	}
	for _, node := range v.nodes {
		// A node of unknown age stays, so that an audit does not pass on what it cannot tell.
		if listed := v.nodeStatus(node, now); olderThan == 0 || now.Sub(listed.Since) >= olderThan {
			status.Nodes = append(status.Nodes, listed)
		}
	}
	slices.SortFunc(status.Nodes, func(a, b report.NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

func (v view) nodeStatus(node *cluster.Node, now time.Time) report.NodeStatus {
	status := report.NodeStatus{
		Name: node.Name, Cordoned: node.Cordoned, Ready: node.Ready(), Since: listedSince(node),
		Holds: report.HoldsOf(node), Leftovers: []report.Leftover{},
	}
	if node.MarkErr != nil {
		status.MarkError = node.MarkErr.Error()
	}
	if v.pods != nil {
		status.PodsLeft = new(0)
		for _, p := range v.pods[node.Name] {
			if p.left {
				*status.PodsLeft++
			}
		}
	}
	runID, running := v.runningRoll(node.Mark.Holder, now)
	switch roll := node.Mark.Roll; {
	case running && node.Mark.Holder.Waiting:
		status.Roll = &report.RollProgress{RunID: runID, Phase: report.PhaseWaiting, Running: true}
	case roll != nil && roll.Phase != marks.PhaseDone:
		status.Roll = &report.RollProgress{
			RunID: roll.RunID, Phase: roll.Phase, Message: roll.Message, Running: running,
		}
	}
	if !running {
		status.Leftovers = v.leftovers(node, status)
	}
	return status
}

// runningRoll gives a holder whose Lease may not be read the benefit of the doubt.
func (v view) runningRoll(holder *marks.Holder, now time.Time) (runID string, running bool) {
	if holder == nil {
		return "", false
	}
	found, readable := v.leases[holder.Lease]
	return found.RunID, !readable || found.held(now) && found.Since.Equal(holder.AcquireTime)
}

func (v view) leftovers(node *cluster.Node, status report.NodeStatus) []report.Leftover {
	leftovers := []report.Leftover{}
	for _, key := range node.Added() {
		kind := report.LeftoverAnnotation
		if slices.Contains(marks.Taints(), key) {
			kind = report.LeftoverTaint
		} else if slices.Contains(marks.Labels(), key) {
			kind = report.LeftoverLabel
		}
		leftovers = append(leftovers, report.Leftover{Kind: kind, Name: string(key)})
	}
	for _, p := range v.pods[node.Name] {
		if p.surged != "" {
			leftovers = append(leftovers, report.Leftover{Kind: report.LeftoverPod, Name: p.surged})
		}
	}
	// The mark itself counts only where it describes nothing else, as after kubectl uncordon.
	if node.MarkErr != nil || len(leftovers) == 0 && !status.Cordoned && status.Roll == nil {
		leftovers = append(leftovers, report.Leftover{Kind: report.LeftoverAnnotation, Name: marks.NodeKey})
	}
	slices.SortFunc(leftovers, func(a, b report.Leftover) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return leftovers
}

// listedSince is the earliest of the times that the node records, or zero if it has none.
func listedSince(node *cluster.Node) time.Time {
	var times []time.Time
	for _, hold := range slices.Concat(node.Holds(), node.Mark.Drain.Holds()) {
		times = append(times, hold.Since)
	}
	// A cordon by another program has only the time of that program's latest write.
	if mark := node.Mark.Drain; mark == nil || !mark.OwnCordon {
		for _, taint := range node.Taints {
			if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil {
				times = append(times, taint.TimeAdded.Time)
			}
		}
	}
	if holder := node.Mark.Holder; holder != nil && !node.Cordoned {
		times = append(times, holder.AcquireTime)
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare).UTC()
}
