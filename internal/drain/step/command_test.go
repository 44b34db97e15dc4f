package step_test

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// command is one run of a drain: the stepper, with watches that lag and requests that take time.
type command struct {
	*fakeCluster
	t        *rapid.T
	options  plan.Options
	parallel int

	state    *step.State
	start    *cluster.Snapshot
	queued   []step.Task
	running  []string
	waits    map[string]cluster.PostDrainWaits
	outcomes map[string]report.Outcome
	wake     time.Time

	// watches holds how far into the history each watch has got.
	watches  map[cluster.Ref]int
	requests []*request
	refusals map[types.UID]refusal
}

// The keys of the watches that are not of one node's or one workload's pods.
func budgetWatch() cluster.Ref     { return cluster.Ref{Kind: cluster.KindBudget} }
func controllerWatch() cluster.Ref { return cluster.Ref{Kind: cluster.KindReplicaSet} }

func newCommand(t *rapid.T, c *fakeCluster, options plan.Options, parallel int) *command {
	cmd := &command{
		fakeCluster: c, t: t, options: options, parallel: parallel,
		state: step.New(options), start: c.fresh(), waits: map[string]cluster.PostDrainWaits{},
		outcomes: map[string]report.Outcome{}, watches: map[cluster.Ref]int{}, refusals: map[types.UID]refusal{},
	}
	judged, index := plan.Together(cmd.start, c.leaving, options), cluster.NewIndex(cmd.start)
	for _, node := range c.leaving {
		cmd.waits[node] = plan.PostDrainWaits(index, cmd.start.Nodes[node], judged.Verdicts[node], options.Wait)
		cmd.queued = append(cmd.queued, step.Task{Node: node, Together: c.leaving, Planned: judged.Verdicts[node], PostDrainWaits: cmd.waits[node]})
	}
	cmd.step()
	return cmd
}

func (cmd *command) done() bool { return len(cmd.queued)+len(cmd.running) == 0 }

// step does what the engine does whenever something has changed.
func (cmd *command) step() {
	for len(cmd.queued) > 0 && len(cmd.running) < cmd.parallel {
		task := cmd.queued[0]
		cmd.queued, cmd.running = cmd.queued[1:], append(cmd.running, task.Node)
		cmd.watch(cluster.NodeRef(task.Node))
		cmd.state.Begin(task, cmd.now)
	}
	view := cmd.view()
	decision := cmd.state.Step(view, cmd.now)
	cmd.wake = decision.Wake
	for _, workload := range decision.WatchRequests.Workloads {
		cmd.watch(workload)
		cmd.watch(controllerWatch())
	}
	if decision.WatchRequests.Budgets {
		cmd.watch(budgetWatch())
	}
	for _, action := range decision.Actions {
		cmd.send(action, view)
	}
	for _, ending := range decision.Endings {
		cmd.end(ending.Report)
	}
	if len(decision.Endings) > 0 {
		cmd.step()
	}
}

func (cmd *command) end(result report.NodeReport) {
	cmd.t.Logf("node %s ends as %s %s", result.Name, result.Outcome, result.Message)
	cmd.outcomes[result.Name] = result.Outcome
	cmd.running = slices.DeleteFunc(cmd.running, func(node string) bool { return node == result.Name })
	delete(cmd.watches, cluster.NodeRef(result.Name))
	if left := cmd.podsWhere(func(p *pod) bool { return p.node == result.Name }); result.Outcome == report.Drained && len(left) > 0 {
		cmd.t.Fatalf("node %s is reported drained, with pod %s on it", result.Name, left[0].name)
	}
	if result.Outcome == report.Drained {
		cmd.checkRecovery(result.Name)
	}
}

// checkRecovery is the promise of --wait-for-ready: a workload is whole, or another node owes it.
func (cmd *command) checkRecovery(node string) {
	for _, w := range cmd.workloads {
		owedElsewhere := slices.ContainsFunc(cmd.leaving, func(other string) bool {
			return cmd.waits[other].Ready[w.Ref] > 0 && cmd.outcomes[other] != report.Drained
		})
		ready := len(cmd.podsWhere(func(p *pod) bool { return p.workload == w && p.serving() }))
		if waits := min(cmd.waits[node].Ready[w.Ref], w.replicas); ready < waits && !owedElsewhere && w.harmed == 0 {
			cmd.t.Fatalf("node %s is reported drained, with %d of %d pods of %s ready", node, ready, waits, w.Name)
		}
	}
}

// watch starts one. Until its first list arrives, it stands before the start of the history.
func (cmd *command) watch(key cluster.Ref) {
	if _, started := cmd.watches[key]; !started {
		cmd.watches[key] = 0
	}
}

// seenBy returns the state that a watch has got to, or nil if it has delivered nothing.
func (cmd *command) seenBy(key cluster.Ref) *cluster.Snapshot {
	if position := cmd.watches[key]; position > 0 {
		return cmd.history[position-1]
	}
	return nil
}

// view puts a snapshot together from watches that have each got to a moment of their own.
func (cmd *command) view() *cluster.Snapshot {
	view := cluster.NewSnapshot(cmd.now)
	view.Nodes, view.Controllers, view.Budgets = cmd.start.Nodes, cmd.start.Controllers, cmd.start.Budgets
	view.AllNodes = cmd.start.Nodes
	if state := cmd.seenBy(controllerWatch()); state != nil {
		view.Controllers = state.Controllers
	}
	if state := cmd.seenBy(budgetWatch()); state != nil {
		view.Budgets = state.Budgets
	}
	for key := range cmd.watches {
		state := cmd.seenBy(key)
		if state == nil {
			continue
		}
		view.Listed.Insert(key)
		for uid, pod := range state.Pods {
			source := cluster.NodeRef(pod.Node)
			if cmd.seenBy(source) == nil {
				source = view.WorkloadOf(pod)
			}
			if source == key {
				view.Pods[uid] = pod
			}
		}
	}
	return view
}

// progress lists what can happen next to the command's watches and requests.
func (cmd *command) progress() []event {
	var events []event
	for _, key := range cluster.SortedRefs(cmd.watches) {
		position := cmd.watches[key]
		if position == cmd.moment() {
			continue
		}
		events = append(events, event{fmt.Sprintf("the watch of %s catches up", key), func() { cmd.watches[key] = cmd.moment() }})
		if position > 0 {
			events = append(events, event{fmt.Sprintf("the watch of %s delivers one change", key), func() {
				cmd.watches[key] = min(cmd.watches[key]+1, cmd.moment())
			}})
		}
	}
	for _, r := range cmd.requests {
		events = append(events, event{r.String() + " goes on", func() { cmd.advance(r) }})
	}
	return events
}

// faults lists the requests that could go unanswered, whether or not they took effect.
func (cmd *command) faults() []event {
	var events []event
	for _, r := range cmd.requests {
		if r.Action.Verb != step.Confirm {
			events = append(events, event{r.String() + " gets no answer", func() {
				r.Answer = step.Unanswered
				cmd.reply(r)
			}})
		}
	}
	return events
}
