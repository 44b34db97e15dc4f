package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// drainsPerNode bounds how often a node is emptied, since pods may move back and forth.
	drainsPerNode = 4
	// recheckInterval is how often drained nodes are checked while others are still being drained.
	recheckInterval = 2 * time.Second
)

// Request is what one drain command is asked to do.
type Request struct {
	Nodes    Selection
	Parallel int
	Settings Settings
}

// Drain plans for the nodes, cordons them all, and empties them.
func (d *Drainer) Drain(ctx context.Context, request Request) report.Report {
	dryRun := request.Settings.DryRun
	// Both answers are kept, so that the cordon need not wait for them.
	go d.WhoAmI(ctx)
	go d.Reader.Denies(ctx, rightTo(step.Evict), cluster.Ref{})
	planned, err := d.Planner().selectAndPlan(ctx, request.Nodes, d.depth(dryRun), plan.Together)
	if err == nil {
		err = d.CheckRights(ctx, &planned, dryRun == kube.DryRunClient)
	}
	if err != nil {
		return FailureReport(ctx, err)
	}
	return d.DrainPlanned(ctx, request, planned)
}

// drainRun is a drain command once its nodes are cordoned. It empties them, and keeps each empty
// until the last is done.
type drainRun struct {
	*Operation
	planned PlanResult
	refused atomic.Bool
	// result and drains, which counts how often each node was emptied, are under the operation's lock.
	result report.Report
	drains map[string]int
}

// DrainPlanned is Drain for nodes that have been selected and planned for.
func (d *Drainer) DrainPlanned(ctx context.Context, request Request, first PlanResult) report.Report {
	d.Listen.AnnounceFindings(first.Findings...)
	if first.Refusal() != nil {
		return first.Report().AsRefusal()
	}
	o := d.NewOperation(ctx, request.Settings)
	defer o.Close()
	planned, err := o.Cordon(ctx, first, func(*NodeState) {})
	d.Listen.AnnounceFindings(planned.Findings.Beyond(first.Findings)...)

	r := &drainRun{Operation: o, planned: planned, result: planned.Report(), drains: map[string]int{}}
	for _, name := range lists.Reject(cluster.NamesOf(first.Nodes), r.result.Has) {
		r.result.Update(report.NodeReport{Name: name, Outcome: report.Gone})
	}
	switch {
	case IsRefused(err):
		return r.result.AsRefusal()
	case apierrors.IsForbidden(err):
		finding := report.NewFinding(report.Forbidden, err.Error(), report.Grant(rightToCordon()))
		r.addFindings(finding.OnNodes(report.NamesOf(r.result.Nodes)...))
	case err != nil:
		r.result.EndAll(FailureOutcome(ctx), err.Error())
		r.noteCordons()
	case o.DryRun.Active():
		r.dryRun(ctx)
	default:
		r.drainAll(ctx, request.Parallel)
		r.conclude(ctx)
	}
	return r.result
}

// addFindings takes in what the plan lacked. Nothing has changed yet, so any that fails refuses the command.
func (r *drainRun) addFindings(added ...report.Finding) (refused bool) {
	findings := report.Findings(added).Merged()
	r.Listen.AnnounceFindings(findings...)
	r.result.Findings.Add(findings...)
	failing := findings.Failing(r.Options.FailOn)
	if len(failing) > 0 {
		r.result.EndAll(report.Refused, failing.Summary())
		r.result = r.result.AsRefusal()
	}
	return len(failing) > 0
}

// noteCordons reads which nodes a failed cordon has left cordoned. The read is not worth a wait.
func (r *drainRun) noteCordons() {
	ctx, cancel := context.WithTimeout(r.undoCtx, time.Second)
	defer cancel()
	r.result.Nodes = inParallel(r.result.Nodes, func(result report.NodeReport) report.NodeReport {
		node, _ := r.Reader.Node(ctx, result.Name)
		result.Cordoned = node != nil && node.Cordoned
		return result
	})
}

func (r *drainRun) drainAll(ctx context.Context, parallel int) {
	done := make(chan struct{})
	nodes := r.planned.inDrainOrder()
	go func() {
		defer close(done)
		workqueue.ParallelizeUntil(ctx, parallel, len(nodes), func(i int) {
			if !r.refused.Load() {
				r.drain(ctx, r.planned, nodes[i])
			}
		})
	}()
	// A replacement on a drained node does not count as one, so another node may be waiting for it to move.
	var rechecks <-chan time.Time
	if r.NoteTolerations(r.planned) {
		rechecks = time.Tick(recheckInterval)
	}
	for {
		select {
		case <-rechecks:
			r.recheck(ctx)
		case <-done:
			// A single node was confirmed a moment ago.
			for again := len(nodes) > 1; again; {
				again = r.recheck(ctx)
			}
			return
		}
	}
}

func (r *drainRun) drain(ctx context.Context, planned PlanResult, node *cluster.Node) {
	ctx, cancel := r.WithNodeTimeout(ctx)
	defer cancel()
	ended := r.EvictPods(ctx, planned, node, false)
	result := ended.Report
	if result.Outcome == report.Refused {
		r.refused.Store(true)
		r.engine.post(func() { r.engine.endAll(report.Skipped, "stopped, because node "+node.Name+" was refused") })
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.drains[node.Name]++
	if r.drains[node.Name] > 1 {
		earlier := r.result.Node(node.Name)
		gone := lists.Reject(earlier.Pods, func(pod report.PodReport) bool { return result.HasPod(pod.UID) })
		result.Pods = append(gone, result.Pods...)
		result.Seconds += earlier.Seconds
	}
	r.result.Update(result, ended.Findings...)
}

// recheck reads the drained nodes afresh, and drains again those that no longer are. It reports
// whether there were any.
func (r *drainRun) recheck(ctx context.Context) bool {
	r.lock.Lock()
	results := slices.Clone(r.result.Nodes)
	r.lock.Unlock()
	failed := slices.ContainsFunc(results, report.NodeReport.Unsuccessful)
	drained := lists.Filter(results, func(n report.NodeReport) bool { return n.Outcome == report.Drained })
	if len(drained) == 0 || r.refused.Load() || failed && ctx.Err() != nil {
		return false
	}
	nodes, readErr := r.Reader.Select(ctx, Selection{Names: report.NamesOf(drained), IgnoreNotFound: true})
	return slices.Contains(inParallel(drained, func(result report.NodeReport) (again bool) {
		// A Node that has registered again under its name is another one.
		uid := r.planned.Observation.Nodes[result.Name].UID
		err := readErr
		node := lists.Find(nodes, func(node *cluster.Node) bool { return node.UID == uid })
		if node != nil {
			again, err = r.recheckNode(ctx, node, result)
		}
		switch {
		case err != nil:
			result.Outcome, result.Message = FailureOutcome(ctx), err.Error()
		case node == nil:
			result.Outcome = report.Gone
			r.Listen.Announce(report.NodeGone, result.Name)
		default:
			return again
		}
		r.lock.Lock()
		defer r.lock.Unlock()
		r.result.Update(result)
		return false
	}), true)
}

func (r *drainRun) recheckNode(ctx context.Context, node *cluster.Node, result report.NodeReport) (bool, error) {
	if !node.Cordoned {
		return false, errors.New("someone lifted its cordon after it was drained")
	}
	pods, err := r.Reader.PodsOn(ctx, node.Name)
	if !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return !result.HasPod(pod.UID) }) {
		return false, err
	}
	planned, err := r.replan(ctx, r.planned, []*cluster.Node{node})
	r.lock.Lock()
	exhausted := r.drains[node.Name] >= drainsPerNode
	r.lock.Unlock()
	landed := planned.podsWhere(func(verdict plan.Verdict) bool {
		accepted := exhausted && r.Options.Accept.Cover(report.ReturnsToNode, verdict.Workload)
		return verdict.Action != report.ActionSkip && !result.HasPod(verdict.UID) && !accepted
	})
	if len(landed) == 0 {
		return false, err
	}
	pod := landed[0].Path()
	if exhausted {
		return false, fmt.Errorf("pod %s landed on it after each of %d drains (ReturnsToNode)", pod, drainsPerNode)
	}
	r.Warn(node.Name, "pod %s landed on node %s after it was drained; draining it again", pod, node.Name)
	r.drain(ctx, planned, node)
	return true, nil
}

// conclude gives an outcome to the nodes that were never started, and to the command.
func (r *drainRun) conclude(ctx context.Context) {
	undoCtx, cancel := r.UndoContext()
	defer cancel()
	r.result.Nodes = inParallel(r.result.Nodes, func(node report.NodeReport) report.NodeReport {
		if node.Outcome == report.Planned {
			node.Outcome, node.Message = report.Skipped, "its turn never came, since another node was refused"
			if ctx.Err() != nil {
				node.Outcome, node.Message = FailureOutcome(ctx), fmt.Sprintf("%v before its turn", context.Cause(ctx))
			}
		}
		if node.Outcome != report.Gone {
			left, err := r.cleanUp(undoCtx, node.Name, node.Outcome)
			if err != nil {
				r.Warn("", "%v", err)
			}
			node.Cordoned = left == nil || left.Cordoned
		}
		return node
	})
	r.result.Workloads = r.Workloads()
	r.result.Conclude(report.Drained)
}

// cleanUp takes off a node what is there only for the length of a drain. It returns the node as
// that leaves it, or nil if it was not read.
func (r *drainRun) cleanUp(ctx context.Context, name string, outcome report.Outcome) (node *cluster.Node, err error) {
	added := r.cordonOf(name).state.Mark.Added
	switch {
	case outcome != report.Drained && r.UncordonOnFailure:
		return r.undo(ctx, name, (*cordonRecord).release)
	case slices.ContainsFunc(added, sets.New(drainKeys()...).Has) || outcome == report.Failed && len(added) > 0:
		if node, err = r.editByName(ctx, name, removeDrainKeys); err != nil {
			err = fmt.Errorf("node %s may keep %v until kubectl ops uncordon is run: %w", name, added, err)
		}
	case outcome == report.Failed:
		// The failure may be that someone has uncordoned it. The read is not worth a wait.
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		node, _ = r.Reader.Node(brief, name)
	}
	return node, err
}
