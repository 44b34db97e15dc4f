package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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

// with adds the pods, and returns the same map.
func (p podsByNode) with(pods []pod) podsByNode {
	for _, added := range pods {
		if p[added.node] == nil {
			p[added.node] = map[types.UID]pod{}
		}
		p[added.node][added.uid] = added
	}
	return p
}

// lease is a roll's Lease. The zero value is one that does not exist.
type lease struct {
	report.RollStatus
	expires time.Time
}

func newLease(object *coordinationv1.Lease) (kept lease) {
	kept.Lease, kept.Holder = object.Namespace+"/"+object.Name, marks.HolderOf(object)
	kept.Since, kept.expires = ptr.Deref(object.Spec.AcquireTime, metav1.MicroTime{}).UTC(), marks.ExpiryOf(object)
	_, kept.Stopping = object.Annotations[marks.StopKey]
	run, _ := marks.ReadRun(object.Annotations)
	if run != nil && (kept.Holder == "" || run.AcquireTime.Equal(kept.Since)) {
		kept.RunID, kept.Progress = run.RunID, run.Progress
	}
	return kept
}

// view is what has been read besides the nodes.
type view struct {
	// pods is nil if they may not be read.
	pods   podsByNode
	leases map[string]lease
}

// needsAttention is false for the mark of a finished roll, which stays on purpose.
func (p podsByNode) needsAttention(node *cluster.Node) bool {
	mark := node.Mark
	return node.Cordoned || node.MarkErr != nil || mark.Drain != nil || mark.Holder != nil ||
		mark.Roll != nil && !mark.Roll.IsDone() || len(p.leftovers(node)) > 0
}

// listed returns the nodes that need attention, by name.
func (p podsByNode) listed(nodes []*cluster.Node) []*cluster.Node {
	return lists.SortedBy(lists.Filter(nodes, p.needsAttention), (*cluster.Node).Path)
}

func (v view) status(nodes []*cluster.Node, now time.Time, olderThan time.Duration) report.MaintenanceStatus {
	status := report.MaintenanceStatus{Nodes: []report.NodeStatus{}, Rolls: []report.RollStatus{}, Now: now}
	for _, name := range slices.Sorted(maps.Keys(v.leases)) {
		if roll := v.leases[name]; roll.expires.After(now) {
			status.Rolls = append(status.Rolls, roll.RollStatus)
		} else if roll.RunID != "" && roll.Progress.Left > 0 {
			roll.Progress.Waits = nil
			status.StoppedRolls = append(status.StoppedRolls, roll.RollStatus)
		}
	}
	for _, node := range nodes {
		// A node of unknown age stays, so that an audit does not pass on what it cannot tell. The pods
		// are newer than the choice of nodes, and may no longer have the surge that one was chosen for.
		if (olderThan == 0 || now.Sub(listedSince(node)) >= olderThan) && v.pods.needsAttention(node) {
			status.Nodes = append(status.Nodes, v.nodeStatus(node, now))
		}
	}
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
	holder := ptr.Deref(node.Mark.Holder, marks.Holder{})
	// A holder whose Lease may not be read gets the benefit of the doubt.
	found, readable := v.leases[holder.Lease]
	running := holder.Lease != "" && (!readable || found.expires.After(now) && found.Since.Equal(holder.AcquireTime))
	if running && holder.Waiting {
		status.Roll = &report.RollProgress{RunID: found.RunID, Phase: report.PhaseWaiting, Running: true}
	} else if roll := node.Mark.Roll; roll != nil && !roll.IsDone() {
		status.Roll = &report.RollProgress{
			RunID: roll.RunID, Phase: roll.Phase, Message: roll.Message, Running: running,
		}
	}
	if running {
		return status
	}
	status.Leftovers = append(status.Leftovers, v.pods.leftovers(node)...)
	// The mark itself counts only where it describes nothing else, as after kubectl uncordon.
	if node.MarkErr != nil || len(status.Leftovers) == 0 && !node.Cordoned && status.Roll == nil {
		mark := report.Leftover{Kind: marks.Annotation, Name: marks.NodeKey}
		status.Leftovers = append(status.Leftovers, mark)
	}
	slices.SortFunc(status.Leftovers, func(a, b report.Leftover) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return status
}

// leftovers lists what we have put on the node, and its surged pods.
func (p podsByNode) leftovers(node *cluster.Node) (leftovers []report.Leftover) {
	for _, key := range node.Added() {
		leftovers = append(leftovers, report.Leftover{Kind: key.Kind(), Name: string(key)})
	}
	for _, pod := range p[node.Name] {
		if pod.surged != "" {
			leftovers = append(leftovers, report.Leftover{Kind: report.SurgedPod, Name: pod.surged})
		}
	}
	return leftovers
}

// listedSince is the earliest of the times that the node records, or zero if it has none.
func listedSince(node *cluster.Node) (since time.Time) {
	consider := func(moment time.Time) {
		if since.IsZero() || !moment.IsZero() && moment.Before(since) {
			since = moment.UTC()
		}
	}
	mark := node.Mark
	for _, hold := range append(node.Holds(), mark.Drain.Holds()...) {
		consider(hold.Since)
	}
	// A cordon by another program has only the time of that program's latest write.
	for _, taint := range node.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil &&
			(mark.Drain == nil || !mark.Drain.OwnCordon) {
			consider(taint.TimeAdded.Time)
		}
	}
	if mark.Holder != nil && !node.Cordoned {
		consider(mark.Holder.AcquireTime)
	}
	return since
}
