package step_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
)

// command is one run of a drain: the stepper, with watches that lag and requests that take time.
type command struct {
	*cluster
	t        *rapid.T
	options  model.Options
	parallel int

	state    *step.State
	start    *model.Snapshot
	queued   []step.Task
	running  []string
	owed     map[string]model.Owed
	outcomes map[string]model.Outcome
	wake     time.Time

	// watches holds how far into the history each watch has got.
	watches  map[model.Ref]int
	requests []*request
	refusals map[types.UID]refusal
}

// The keys of the watches that are not of one node's or one workload's pods.
func budgetWatch() model.Ref     { return model.Ref{Kind: model.KindBudget} }
func controllerWatch() model.Ref { return model.Ref{Kind: model.KindReplicaSet} }

func newCommand(t *rapid.T, c *cluster, options model.Options, parallel int) *command {
	cmd := &command{
		cluster: c, t: t, options: options, parallel: parallel,
		state: step.New(options), start: c.fresh(), owed: map[string]model.Owed{},
		outcomes: map[string]model.Outcome{}, watches: map[model.Ref]int{}, refusals: map[types.UID]refusal{},
	}
	judged, index := plan.Together(cmd.start, c.leaving, options), model.NewIndex(cmd.start)
	for _, node := range c.leaving {
		cmd.owed[node] = index.OwedAfter(cmd.start.Nodes[node], judged.Verdicts[node], options.Wait)
		cmd.queued = append(cmd.queued, step.Task{Node: node, Planned: judged.Verdicts[node], Owed: cmd.owed[node]})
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
		cmd.watch(model.KindNode.Named("", task.Node))
		cmd.state.Begin(task, cmd.now)
	}
	view := cmd.view()
	decision := cmd.state.Step(view, cmd.now)
	cmd.wake = decision.Wake
	for _, workload := range decision.Interest.Workloads {
		cmd.watch(workload)
		cmd.watch(controllerWatch())
	}
	if decision.Interest.Budgets {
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

func (cmd *command) end(report model.NodeReport) {
	cmd.t.Logf("node %s ends as %s %s", report.Name, report.Outcome, report.Message)
	cmd.outcomes[report.Name] = report.Outcome
	cmd.running = slices.DeleteFunc(cmd.running, func(node string) bool { return node == report.Name })
	delete(cmd.watches, model.KindNode.Named("", report.Name))
	if left := cmd.podsWhere(func(p *pod) bool { return p.node == report.Name }); report.Outcome == model.Drained && len(left) > 0 {
		cmd.t.Fatalf("node %s is reported drained, with pod %s on it", report.Name, left[0].name)
	}
	if report.Outcome == model.Drained {
		cmd.checkRecovery(report.Name)
	}
}

// checkRecovery is the promise of --wait-for-ready: a workload is whole, or another node owes it.
func (cmd *command) checkRecovery(node string) {
	for _, w := range cmd.workloads {
		owedElsewhere := slices.ContainsFunc(cmd.leaving, func(other string) bool {
			return cmd.owed[other].Ready[w.Ref] > 0 && cmd.outcomes[other] != model.Drained
		})
		ready := len(cmd.podsWhere(func(p *pod) bool { return p.workload == w && p.serving() }))
		if owed := min(cmd.owed[node].Ready[w.Ref], w.replicas); ready < owed && !owedElsewhere && w.harmed == 0 {
			cmd.t.Fatalf("node %s is reported drained, with %d of %d pods of %s ready", node, ready, owed, w.Name)
		}
	}
}

// watch starts one. Until its first list arrives, it stands before the start of the history.
func (cmd *command) watch(key model.Ref) {
	if _, started := cmd.watches[key]; !started {
		cmd.watches[key] = 0
	}
}

// seenBy returns the state that a watch has got to, or nil if it has delivered nothing.
func (cmd *command) seenBy(key model.Ref) *model.Snapshot {
	if position := cmd.watches[key]; position > 0 {
		return cmd.history[position-1]
	}
	return nil
}

// view puts a snapshot together from watches that have each got to a moment of their own.
func (cmd *command) view() *model.Snapshot {
	view := model.NewSnapshot(cmd.now)
	view.Nodes, view.Controllers, view.Budgets = cmd.start.Nodes, cmd.start.Controllers, cmd.start.Budgets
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
			source := model.KindNode.Named("", pod.Node)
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
	for _, key := range slices.SortedFunc(maps.Keys(cmd.watches), model.Ref.Compare) {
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
		if r.Verb != step.Verify {
			events = append(events, event{r.String() + " gets no answer", func() {
				r.Answer = step.Unanswered
				cmd.reply(r)
			}})
		}
	}
	return events
}
