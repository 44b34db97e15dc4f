package drain

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// PlanResult is a plan, with the nodes, observation and options that it was made from.
type PlanResult struct {
	plan.Plan
	Nodes       []*cluster.Node
	Observation observe.Observation
	options     plan.Options
}

// Report lists every node and pod as planned, with nothing done yet.
func (p PlanResult) Report() report.Report { return p.Plan.Report(p.options.FailOn) }

// Refusal returns a RefusedError if there are findings at or above --fail-on.
func (p PlanResult) Refusal() error {
	if failing := p.Findings.Failing(p.options.FailOn); len(failing) > 0 {
		return RefusedError{errors.New("its plan found " + failing.Summary())}
	}
	return nil
}

// InGroups judges some of the same nodes again, as the groups of a roll.
func (p PlanResult) InGroups(groups [][]string) plan.Plan {
	return plan.InGroups(p.Observation.Snapshot, groups, p.options)
}

// keepsPodsOn reports whether a pod may be kept on the node for its own sake, or its workload's.
func (p PlanResult) keepsPodsOn(node string) bool {
	return slices.ContainsFunc(p.Verdicts[node], func(verdict plan.Verdict) bool {
		protected := verdict.Action.Removes() && p.Protections.Of(verdict, &p.options).Method != plan.None
		return protected || verdict.Action == report.ActionSurge || verdict.Action == report.ActionWait
	})
}

// inDrainOrder keeps the plan's promises across nodes. Those that are about to be removed go first, since
// their pods cover for no other, and those whose pods could take the room of protected ones go last.
func (p PlanResult) inDrainOrder() []*cluster.Node {
	if !p.options.ZeroDowntime {
		return p.Nodes
	}
	noRoom := p.Findings.About(report.NoRoom)
	rank := func(node *cluster.Node) int {
		switch {
		case node.GoingDown() && node.Ready():
			return -1
		case slices.ContainsFunc(p.Verdicts[node.Name], func(v plan.Verdict) bool { return noRoom.Has(v.Workload) }):
			return +1
		default:
			return 0
		}
	}
	return lists.SortedBy(p.Nodes, rank)
}

// podsWhere lists the pods, on all of the nodes, whose verdicts pass the test.
func (p PlanResult) podsWhere(test func(plan.Verdict) bool) (pods []*cluster.Pod) {
	for _, node := range p.Nodes {
		for _, verdict := range p.Verdicts[node.Name] {
			if test(verdict) {
				pods = append(pods, verdict.Pod)
			}
		}
	}
	return pods
}

// PlanEachAlone plans for nodes that are drained one after the other. That they are replaced may become
// known only in the course of a roll, which may also accept more than the user has.
func (d *Drainer) PlanEachAlone(
	ctx context.Context, dryRun kube.DryRun, replaced bool, accept report.Acceptances, nodes ...*cluster.Node,
) (PlanResult, error) {
	planner := d.Planner()
	planner.Options.ReplacesNodes, planner.Options.Accept = replaced, slices.Concat(d.Options.Accept, accept)
	depth := d.depth(dryRun)
	if replaced {
		depth = observe.Everything
	}
	planned, err := planner.planNodes(ctx, nodes, depth, plan.EachAlone)
	if err != nil || d.Options.ZeroDowntime {
		return planned, err
	}
	// A surge that nobody asked for is done without, where the right to it is missing.
	if denied := d.deniedNamespaces(ctx, rightTo(step.Surge), planned.podsWhere(isToBeSurged)); len(denied) > 0 {
		planned.Observation.Unpatchable = denied
		planned.Plan = plan.EachAlone(planned.Observation.Snapshot, cluster.NamesOf(nodes), planned.options)
	}
	return planned, nil
}

// planFunc is plan.Together or plan.EachAlone.
type planFunc func(*cluster.Snapshot, []string, plan.Options) plan.Plan

func (p Planner) selectAndPlan(
	ctx context.Context, selection Selection, depth observe.Depth, planner planFunc,
) (PlanResult, error) {
	if p.Server != nil {
		p.Server.ReadAhead(ctx, selection, depth)
	}
	nodes, err := p.Source.Select(ctx, selection)
	if err != nil {
		return PlanResult{}, err
	}
	return p.planNodes(ctx, nodes, depth, planner)
}

// planNodes reads what a plan needs, with what the cluster shows of an autoscaler, and makes the plan.
func (p Planner) planNodes(
	ctx context.Context, nodes []*cluster.Node, depth observe.Depth, planner planFunc,
) (PlanResult, error) {
	options, names := p.Options, cluster.NamesOf(nodes)
	var asking sync.WaitGroup
	if p.Server != nil && options.DetectScaleUp {
		asking.Go(func() { options.ExpectScaleUp = p.Server.HasClusterAutoscaler(ctx) })
	}
	observation, err := p.Source.Read(ctx, nodes, depth)
	asking.Wait()
	if err != nil {
		return PlanResult{}, err
	}
	snapshot := observation.Snapshot
	if p.Server != nil {
		moving := plan.Moving(snapshot, names, options)
		stranded := false
		if depth == observe.Nearby && !options.ExpectScaleUp {
			asking.Go(func() { stranded = p.Server.NowhereToGo(ctx, lastPods(snapshot, moving, names), names) })
		}
		refused := p.Server.TryReplacements(ctx, snapshot, trials(snapshot, moving))
		asking.Wait()
		if stranded {
			// The room check is worth its cost after all.
			return p.planNodes(ctx, nodes, observe.Everything, planner)
		}
		snapshot.RefusedTemplates = refused
	}
	planned := planner(snapshot, names, options)
	for _, warning := range planned.Warnings {
		if p.Listen != nil {
			p.Listen(warning)
		}
	}
	return PlanResult{planned, nodes, observation, options}, context.Cause(ctx)
}

// lastPods keeps the pods whose workloads are not known to have a ready pod on a node that stays.
func lastPods(snapshot *cluster.Snapshot, moving []*cluster.Pod, nodes []string) []*cluster.Pod {
	index := cluster.NewIndex(snapshot)
	return lists.Reject(moving, func(pod *cluster.Pod) bool {
		workload := index.WorkloadOf(pod)
		ready, _ := index.ReadyPods(workload)
		return ready > lists.Count(index.PodsOf(workload), func(other *cluster.Pod) bool {
			return slices.Contains(nodes, other.Node)
		})
	})
}

// maxTrials bounds the dry-run creates of one plan. It is as many pods as a node can have.
const maxTrials = 250

// trials keeps the pods whose controllers have a template. Namespaces take turns, since most
// policies apply to a whole one.
func trials(snapshot *cluster.Snapshot, moving []*cluster.Pod) []*cluster.Pod {
	var picked []*cluster.Pod
	turn := map[*cluster.Pod]int{}
	inNamespace := map[string]int{}
	for _, pod := range moving {
		if owner := snapshot.OwnerOf(pod); owner != nil && owner.Template != nil {
			inNamespace[pod.Namespace]++
			picked, turn[pod] = append(picked, pod), inNamespace[pod.Namespace]
		}
	}
	picked = lists.SortedBy(picked, func(pod *cluster.Pod) int { return turn[pod] })
	return picked[:min(len(picked), maxTrials)]
}

// replan plans for the nodes together again, on a fresh list of their pods.
func (d *Drainer) replan(ctx context.Context, earlier PlanResult, nodes []*cluster.Node) (PlanResult, error) {
	observation, err := d.Reader.Reread(ctx, earlier.Observation, nodes)
	if err != nil {
		return PlanResult{}, err
	}
	planned := plan.Together(observation.Snapshot, cluster.NamesOf(nodes), earlier.options)
	return PlanResult{planned, nodes, observation, earlier.options}, nil
}

// depth is how much a command that goes on to act must read. The room check costs a read of the
// whole cluster, so it is left out where its findings could not change what happens.
func (d *Drainer) depth(dryRun kube.DryRun) observe.Depth {
	if dryRun.Active() || d.Options.Method() != plan.None || d.Options.FailOn != report.Blocker {
		return observe.Everything
	}
	return observe.Nearby
}
