package step

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodeWatches are the watches that a node has asked for. They last as long as its task.
type nodeWatches struct {
	workloads                   sets.Set[cluster.Ref]
	budgets, attachments, nodes bool
}

func (w nodeWatches) addTo(requests *cluster.WatchRequests) {
	requests.Workloads = append(requests.Workloads, w.workloads.UnsortedList()...)
	requests.Budgets = requests.Budgets || w.budgets
	requests.Attachments = requests.Attachments || w.attachments
	requests.Nodes = requests.Nodes || w.nodes
}

// watchPods asks for a watch on a workload's pods, and returns a wait until they are listed.
func (r *reconciler) watchPods(node *nodeState, workload cluster.Ref) *report.Wait {
	node.watches.workloads.Insert(workload)
	if r.index.HasPodsOf(workload) {
		return nil
	}
	return report.NewWait(report.WaitPodList, workload).RoutineIf(true)
}

// watchCover is watchPods, together with the nodes that decide which of those pods cover.
func (r *reconciler) watchCover(node *nodeState, workload cluster.Ref) *report.Wait {
	node.watches.nodes = true
	if wait := r.watchPods(node, workload); wait != nil || r.index.AllNodes != nil {
		return wait
	}
	return report.NewWait(report.WaitPodList, workload).RoutineIf(true)
}

// workloadWatched holds a pod until its workload is watched. Otherwise its replacement could not
// be told from the pods that were there before, and a short outage could go unseen.
func workloadWatched(r *reconciler, c *candidate) *report.Wait {
	if !r.options.Wait.Ready || !r.awaitsReplacement(c.pod) {
		return nil
	}
	if wait := r.watchPods(c.node, c.pod.verdict.Workload); !c.pod.overdue {
		return wait
	}
	return nil
}
