package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// drainsPerNode bounds how often a node is emptied, since pods may move back and forth.
	drainsPerNode = 4
	// recheckInterval is how often drained nodes are checked while others are still being drained.
	recheckInterval = 2 * time.Second
)

// evictions empties the nodes of a drain, and keeps each empty until the last is done.
type evictions struct {
	operation *Operation
	planned   PlanResult
	refused   atomic.Bool

	lock   sync.Mutex
	result *report.Report
	drains map[string]int
}

func (e *evictions) run(ctx context.Context, parallel int) {
	e.drains = map[string]int{}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var group errgroup.Group
		group.SetLimit(parallel)
		for _, node := range e.planned.inDrainOrder() {
			group.Go(func() error {
				if ctx.Err() == nil && !e.refused.Load() {
					e.drain(ctx, e.planned, node)
				}
				return nil
			})
		}
		_ = group.Wait()
	}()
	// A replacement on a drained node does not count as one, so another node may be waiting for it to move.
	var rechecks <-chan time.Time
	if e.operation.NoteTolerations(e.planned) {
		rechecks = time.Tick(recheckInterval)
	}
	for {
		select {
		case <-rechecks:
			e.recheck(ctx)
		case <-done:
			// A single node was verified a moment ago.
			for again := len(e.planned.Nodes) > 1; again; {
				again = e.recheck(ctx)
			}
			return
		}
	}
}

func (e *evictions) drain(ctx context.Context, planned PlanResult, node *cluster.Node) {
	ctx, cancel := e.operation.settings.WithNodeTimeout(ctx)
	defer cancel()
	ended := e.operation.EvictPods(ctx, planned, node, false)
	if ended.Report.Outcome == report.Refused {
		e.refused.Store(true)
		e.operation.engine.EndAll(report.Skipped, "stopped, because node "+node.Name+" was refused")
	}
	e.lock.Lock()
	defer e.lock.Unlock()
	if e.drains[node.Name]++; e.drains[node.Name] > 1 {
		earlier := e.result.Node(node.Name)
		gone := slices.DeleteFunc(earlier.Pods, func(pod report.PodReport) bool { return ended.Report.HasPod(pod.UID) })
		ended.Report.Pods, ended.Report.Seconds = append(gone, ended.Report.Pods...), earlier.Seconds+ended.Report.Seconds
	}
	e.result.Update(ended.Report, ended.Findings)
}

// recheck reads the drained nodes afresh, and drains again those that no longer are. It reports
// whether there were any.
func (e *evictions) recheck(ctx context.Context) bool {
	e.lock.Lock()
	drained := slices.DeleteFunc(slices.Clone(e.result.Nodes), func(node report.NodeReport) bool { return node.Outcome != report.Drained })
	failed := slices.ContainsFunc(e.result.Nodes, func(node report.NodeReport) bool { return node.Outcome.Unsuccessful() })
	e.lock.Unlock()
	if len(drained) == 0 || e.refused.Load() || failed && ctx.Err() != nil {
		return false
	}
	nodes, readErr := e.operation.drainer.Select(ctx, Selection{Names: (&report.Report{Nodes: drained}).NodeNames(), IgnoreNotFound: true})
	var again atomic.Bool
	inParallel(drained, func(_ int, result report.NodeReport) error {
		i := slices.IndexFunc(nodes, func(node *cluster.Node) bool {
			return node.UID == e.planned.Observation.Nodes[result.Name].UID
		})
		changed, err := false, readErr
		if i >= 0 {
			changed, err = e.recheckNode(ctx, nodes[i], result)
		}
		switch {
		case err != nil:
			result.Outcome, result.Message = FailureOutcome(ctx), err.Error()
		case i < 0:
			// A Node that has registered again under its name is another one.
			result.Outcome = report.Gone
			e.operation.drainer.Listen(report.Event{Kind: report.NodeGone, Node: result.Name})
		default:
			again.CompareAndSwap(false, changed)
			return nil
		}
		e.lock.Lock()
		defer e.lock.Unlock()
		e.result.Update(result, nil)
		return nil
	})
	return again.Load()
}

func (e *evictions) recheckNode(ctx context.Context, node *cluster.Node, result report.NodeReport) (drainedAgain bool, err error) {
	d := e.operation.drainer
	if !node.Cordoned {
		return false, errors.New("someone lifted its cordon after it was drained")
	}
	pods, err := d.PodsOn(ctx, node.Name)
	if !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return !result.HasPod(pod.UID) }) {
		return false, err
	}
	planned, err := d.replan(ctx, e.planned, []*cluster.Node{node})
	landed := slices.DeleteFunc(slices.Clone(planned.Verdicts[node.Name]), func(verdict plan.Verdict) bool {
		return verdict.Action == report.ActionSkip || result.HasPod(verdict.Pod.UID)
	})
	e.lock.Lock()
	exhausted := e.drains[node.Name] >= drainsPerNode
	e.lock.Unlock()
	if exhausted {
		landed = slices.DeleteFunc(landed, func(verdict plan.Verdict) bool { return d.Options.Accept.Cover(report.ReturnsToNode, verdict.Workload) })
	}
	switch {
	case len(landed) == 0:
		return false, err
	case exhausted:
		return false, fmt.Errorf("pod %s landed on it after each of %d drains (%s)", landed[0].Pod.Path(), drainsPerNode, report.ReturnsToNode)
	}
	d.Warn(node.Name, "pod %s landed on node %s after it was drained; draining it again", landed[0].Pod.Path(), node.Name)
	e.drain(ctx, planned, node)
	return true, nil
}
