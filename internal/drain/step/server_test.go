package step_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// pauseAfterRefusal is the least time between two evictions of a pod that a budget visibly forbids.
const pauseAfterRefusal = 5 * time.Second

// request is an action on its way: it may read a pod once more, then writes, and then is answered.
type request struct {
	step.Result
	// read is the moment of history at which it read that pod, or 0.
	read     int
	answered bool
	// budget is the pod's, as the stepper saw it, if the eviction spends it.
	budget *cluster.Budget
}

type refusal struct {
	budgetVersion string
	at            time.Time
}

func (r *request) String() string {
	if r.Action.Verb == step.Confirm {
		return "the fresh read of " + r.Action.Node
	}
	verbs := map[step.Verb]string{step.Evict: "eviction", step.Surge: "surge", step.Restore: "restoring"}
	return fmt.Sprintf("the %s of %s", verbs[r.Action.Verb], r.Action.Pod.Name)
}

// send checks that the stepper goes by the budgets that it sees, and does not leave them to the server.
func (cmd *command) send(action step.Action, view *cluster.Snapshot) {
	r := &request{Result: step.Result{Action: action}}
	cmd.t.Logf("  %s is sent", r)
	if action.Verb == step.Delete {
		cmd.t.Fatalf("pod %s is deleted past its budget", action.Pod.Name)
	}
	if action.Verb == step.Evict && action.Pod.Serving() {
		r.budget = view.Budgets[cluster.KindBudget.Named(namespace, action.Pod.Labels["budget"])]
	}
	if b := r.budget; b != nil {
		if slices.ContainsFunc(cmd.requests, func(other *request) bool { return other.budget != nil && other.budget.Ref == b.Ref }) {
			cmd.t.Fatalf("%s races another for budget %s", r, b.Name)
		}
		last := cmd.refusals[action.Pod.UID]
		if b.Status.Allowed == 0 && last.budgetVersion == b.ResourceVersion && cmd.now.Sub(last.at) < pauseAfterRefusal {
			cmd.t.Fatalf("%s is repeated at once, though budget %s has not changed", r, b.Name)
		}
	}
	cmd.requests = append(cmd.requests, r)
}

func (cmd *command) advance(r *request) {
	switch {
	case r.answered:
		cmd.reply(r)
	case r.Action.Verb == step.Confirm:
		r.FreshNode, r.answered = cmd.start.Nodes[r.Action.Node], true
		r.FreshPods = cluster.NewIndex(cmd.fresh()).PodsOn(r.Action.Node)
	case r.Action.Recheck != nil && r.read == 0:
		r.read = cmd.moment()
		if p := cmd.find(r.Action.Recheck); p == nil || !r.Action.StillValid(p.seen) {
			r.Answer, r.answered = step.Outdated, true
		}
	default:
		r.Answer, r.answered = cmd.write(r), true
	}
}

func (cmd *command) reply(r *request) {
	cmd.requests = slices.DeleteFunc(cmd.requests, func(other *request) bool { return other == r })
	if r.Answer == step.OverBudget && r.budget != nil {
		cmd.refusals[r.Action.Pod.UID] = refusal{r.budget.ResourceVersion, cmd.now}
	}
	cmd.state.Record(r.Result, cmd.now)
}

func (cmd *command) write(r *request) step.Answer {
	p := cmd.find(r.Action.Pod)
	switch {
	case p == nil || p.terminating && r.Action.Verb != step.Evict:
		return step.Outdated
	case r.Action.Verb == step.Restore:
		p.mark = nil
	case r.Action.Verb == step.Surge && p.mark == nil:
		set := p.workload.replicaSet()
		p.mark = &marks.Surge{TemplateHash: templateHash, ReplicaSet: set.Name, ReplicaSetUID: set.UID, Ready: r.Action.Ready}
	case r.Action.Verb == step.Surge:
	case !cmd.admits(p):
		return step.OverBudget
	default:
		served := p.serving()
		p.terminating = true
		if served {
			cmd.checkLastPod(p, r)
			cmd.checkBudget(p)
		}
	}
	cmd.publish(p)
	return step.Accepted
}

// checkLastPod is the promise of --zero-downtime. No client can see what happens between its
// last read and its eviction, so that alone is excused.
func (cmd *command) checkLastPod(evicted *pod, r *request) {
	w := evicted.workload
	excused := r.read > 0 && max(w.harmed, evicted.readied) >= r.read
	if !cmd.options.ZeroDowntime || w.replicas == 0 || excused {
		return
	}
	available := func(p *pod) bool { return p.workload == w && p.serving() && cmd.now.Sub(p.readySince) >= w.minReady }
	if len(cmd.podsWhere(available)) == 0 {
		cmd.t.Fatalf("%s takes the last available pod of %s", r, w.Name)
	}
}

// checkBudget excuses only a status that someone else has made untrue.
func (cmd *command) checkBudget(evicted *pod) {
	b := evicted.workload.budget
	if b == nil || slices.ContainsFunc(cmd.workloads, func(w *workload) bool { return w.budget == b && w.harmed > b.synced }) {
		return
	}
	if healthy := cmd.numbers(b).Healthy; healthy < b.status.Desired {
		cmd.t.Fatalf("evicting %s leaves budget %s with %d of %d pods", evicted.name, b.name, healthy, b.status.Desired)
	}
}

// finishSurges ends the surges that are left, as a deadline does.
func (cmd *command) finishSurges() {
	snapshot := cmd.fresh()
	for _, p := range cmd.podsWhere(func(p *pod) bool { return p.mark != nil && !p.terminating }) {
		cover, err := step.JudgeSurge(snapshot, p.seen)
		if err != nil {
			cmd.t.Fatalf("pod %s cannot be given back: %s", p.name, err)
		}
		r := &request{Result: step.Result{Action: step.Action{Verb: step.Evict, Pod: p.seen}}}
		if cover == nil || cmd.write(r) != step.Accepted {
			r.Action.Verb = step.Restore
			cmd.write(r)
		}
	}
}
