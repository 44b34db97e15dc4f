package step_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// TestMain makes every run the same, unless the command line sets these flags itself.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "5", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The simulated server checks each request as it arrives: see send, checkLastPod and checkBudget.
// Each ending is checked too: see checkRecovery.
func TestDrainIsSafeInAnyOrderAndFinishesWhenItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t)
		zeroDowntime := rapid.IntRange(0, 4).Draw(t, "mode") < 4
		options := plan.Options{ZeroDowntime: zeroDowntime, Wait: plan.Waits{Ready: zeroDowntime}}
		cmd := newCommand(t, c, options, len(c.leaving)-rapid.IntRange(0, len(c.leaving)-1).Draw(t, "nodes that wait their turn"))

		// rapid favours small numbers, where the order of events should be even.
		dice := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0))
		for range 10 * rapid.IntRange(0, 60).Draw(t, "length") {
			if !cmd.done() {
				cmd = cmd.randomEvent(dice)
			}
		}
		drainable := cmd.canFinish()
		cmd.runToRest()
		for _, node := range c.leaving {
			if drainable && cmd.outcomes[node] != report.Drained {
				ending := cmd.state.End(node, report.TimedOut, "", c.now)
				t.Fatalf("node %s could be drained, but was not: %+v", node, ending.Report)
			}
		}

		if marked := c.podsWhere(func(p *pod) bool { return p.mark != nil }); drainable && len(marked) > 0 {
			t.Fatalf("pod %s is left marked", marked[0].name)
		}
		cmd.finishSurges()
	})
}

func drawCluster(t *rapid.T) *fakeCluster {
	c := &fakeCluster{now: time.Unix(1e9, 0)}
	for i := range rapid.IntRange(1, 3).Draw(t, "nodes") {
		c.leaving = append(c.leaving, fmt.Sprint("node-", i))
	}
	amount := rapid.Map(rapid.SampledFrom([]string{"1", "0", "2", "3", "50%", "100%"}), intstr.Parse)
	for i := range rapid.IntRange(0, 2).Draw(t, "budgets") {
		b := &budget{name: fmt.Sprint("budget-", i), minAvailable: new(amount.Draw(t, "amount"))}
		if rapid.Bool().Draw(t, "maxUnavailable") {
			b.minAvailable, b.maxUnavailable = nil, b.minAvailable
		}
		c.budgets = append(c.budgets, b)
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "workloads") {
		drawWorkload(t, c, fmt.Sprint("app", i))
	}
	for _, b := range c.budgets {
		b.status = c.numbers(b)
	}
	c.publish(c.pods...)
	return c
}

func drawWorkload(t *rapid.T, c *fakeCluster, name string) {
	w := &workload{Ref: cluster.KindDeployment.Named(namespace, name), replicas: rapid.IntRange(1, 4).Draw(t, "replicas")}
	switch rapid.SampledFrom([]string{"plain", "plain", "slow", "quota", "StatefulSet"}).Draw(t, name) {
	case "slow":
		w.minReady = 3 * time.Second
	case "quota":
		w.capped = true
	case "StatefulSet":
		w.Ref, w.capped = cluster.KindStatefulSet.Named(namespace, name), true
	}
	if i := rapid.IntRange(0, len(c.budgets)).Draw(t, "budget"); i < len(c.budgets) {
		w.budget = c.budgets[i]
	}
	c.workloads = append(c.workloads, w)
	for range w.replicas {
		p := c.addPod(w, rapid.SampledFrom(append(slices.Clone(c.leaving), spareNode)).Draw(t, "node"))
		p.started = true
		if rapid.IntRange(0, 7).Draw(t, "health") < 7 {
			p.readySince = c.now.Add(-time.Hour)
		}
	}
}

// randomEvent lets one thing happen, and returns the command that runs afterwards.
func (cmd *command) randomEvent(dice *rand.Rand) *command {
	var events []event
	switch roll := dice.IntN(200); {
	case roll < 1:
		cmd.t.Log("the drain is killed, and run again")
		return newCommand(cmd.t, cmd.fakeCluster, cmd.options, cmd.parallel)
	case roll < 5:
		events = cmd.interference()
	case roll < 15:
		events = cmd.faults()
	case roll < 35:
		for _, pause := range []time.Duration{100 * time.Millisecond, 300 * time.Millisecond, time.Second, 6 * time.Second, 40 * time.Second} {
			events = append(events, event{fmt.Sprint(pause, " pass"), func() { cmd.now = cmd.now.Add(pause) }})
		}
	case roll < 65:
		events = cmd.controllerWork()
	default:
		events = cmd.progress()
	}
	if len(events) > 0 {
		cmd.apply(events[dice.IntN(len(events))])
	}
	return cmd
}

func (cmd *command) apply(e event) {
	cmd.t.Log(e.name)
	e.happen()
	cmd.step()
}

// runToRest lets all that is due happen. Time passes only where the stepper asks to be woken.
func (cmd *command) runToRest() {
	const tooManyEvents = 10_000
	deadline := cmd.now.Add(90 * time.Second)
	for range tooManyEvents {
		events := append(cmd.progress(), cmd.controllerWork()...)
		switch {
		case len(events) > 0:
			cmd.apply(events[0])
		case cmd.done() || cmd.wake.IsZero() || cmd.wake.After(deadline):
			return
		default:
			cmd.apply(event{"the alarm rings", func() { cmd.now = cmd.wake }})
		}
	}
	cmd.t.Fatal("the drain never comes to rest")
}

// canFinish reports whether every pod could leave, given that all pods become ready in the end.
func (cmd *command) canFinish() bool {
	for _, outcome := range cmd.outcomes {
		// A surge can fail for a reason that has passed since.
		if outcome != report.Drained && slices.ContainsFunc(cmd.workloads, func(w *workload) bool { return w.capped && w.harmed > 0 }) {
			return false
		}
	}
	return !slices.ContainsFunc(cmd.pods, func(p *pod) bool { return p.node != spareNode && !cmd.canMove(p.workload) })
}

func (cmd *command) canMove(w *workload) bool {
	extra := 0
	if cmd.options.ZeroDowntime && !w.capped {
		extra = 1
	}
	if w.replicas == 0 {
		return true
	}
	if cmd.options.ZeroDowntime && w.replicas+extra < 2 {
		return false
	}
	scale := 0
	for _, other := range cmd.workloads {
		if other.budget == w.budget {
			scale += other.replicas
		}
	}
	return w.budget == nil || scale+extra > w.budget.desired(scale)
}
