package soak

import (
	"fmt"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
)

const leaseName = "roll"

// Result says how much of its Scenario a night came to.
type Result struct {
	// Refusals has the reasons for which the dry run did not pass.
	Refusals []string
	// Mishaps are those that came before the roll's end.
	Mishaps []Mishap
	Faults  map[faultproxy.Fault]int
}

// night is one Scenario under way.
type night struct {
	*cluster
	recorder *history.Recorder
	person   Person
	// accepts are the flags with which the operator has answered the dry run.
	accepts []string
	// shrinks is set once the operator has seen that a node will get no successor.
	shrinks bool
	// runs counts the rolls that have ended, and done is set once one has finished.
	runs   int
	done   bool
	result Result
}

// Roll builds the scenario's cluster in an empty Env, and rolls it as an operator would: a dry run
// first, and then the same command until it has finished. It fails the test for each broken promise.
func Roll(e *harness.Env, s Scenario) Result {
	e.T.Helper()
	e.T.Cleanup(func() {
		if e.T.Failed() {
			e.T.Logf("the scenario: %+v", s)
		}
	})
	n := &night{cluster: build(e, s), recorder: history.Record(e), result: Result{Faults: map[faultproxy.Fault]int{}}}
	n.person = NewPerson(e, n.recorder)
	if n.dryRun() {
		n.rollToTheEnd()
	} else {
		refused := n.start(0)
		refused.Run.Excuse(history.Refused)
		n.wait(refused)
	}
	e.Eventually("the machines to come to rest", n.command.Idle)
	n.recorder.Verify(append(history.Promises(), history.AtMostDown(s.Limit), history.AtMostOut(s.Limit),
		history.OneControlPlaneOut, history.StayUp(n.avoidable...), history.NothingLeft)...)
	return n.result
}

// dryRun reports whether the roll would neither be refused nor stall. The operator accepts lost work
// and the downtime of what cannot be moved, and nothing else, and then looks again.
func (n *night) dryRun() bool {
	n.T.Helper()
	dry := Start(n.Env, n.recorder, Environment{}, n.args("--dry-run")...)
	dry.Run.Excuse(history.Refused)
	run := dry.Wait()
	var accepts []string
	for _, finding := range run.Planned {
		switch {
		case finding.Accepted || finding.Severity == "Risk":
		case n.accepts == nil && (finding.Reason == "Downtime" || finding.Reason == "WorkLost"):
			for _, object := range finding.Objects {
				accepts = append(accepts, fmt.Sprintf("--accept=%s=%s/%s", finding.Reason, n.Namespace, path.Base(object)))
			}
		default:
			n.result.Refusals = append(n.result.Refusals, finding.Reason)
		}
	}
	switch {
	case len(n.result.Refusals) > 0:
	case len(accepts) > 0:
		n.accepts = accepts
		return n.dryRun()
	case run.Code == history.Refused:
		n.T.Error("the dry run was refused without a finding")
		n.result.Refusals = []string{"no finding"}
	}
	return len(n.result.Refusals) == 0
}

func (n *night) rollToTheEnd() {
	n.T.Helper()
	for _, mishap := range n.scenario.Mishaps {
		if !n.done && n.rollThrough(mishap) {
			n.result.Mishaps = append(n.result.Mishaps, mishap)
		}
	}
	shrank := n.shrinks
	if !n.done {
		n.wait(n.start(0))
	}
	if !n.done && n.shrinks != shrank {
		n.wait(n.start(0))
	}
}

// mayGiveUp has the operator end a roll that rightly waits for a node that will never come. The
// next one is told that the pool may shrink.
func (n *night) mayGiveUp(roll *Command) {
	if n.doomed == "" || n.shrinks {
		return
	}
	roll.GiveUp = func() bool {
		waitsInVain := n.recorder.Gone(n.doomed, 5*time.Second)
		n.shrinks = n.shrinks || waitsInVain
		return waitsInVain
	}
}

func (n *night) leaseFlag() string { return "--lease=" + n.Namespace + "/" + leaseName }

// args has --lease and --output for the test's sake, also in a bare roll.
func (n *night) args(flags ...string) []string {
	s := n.scenario
	args := []string{"roll", "--selector=" + n.Pool, n.leaseFlag(), "--output=json"}
	add := func(wanted bool, flags ...string) {
		if wanted {
			args = append(args, flags...)
		}
	}
	add(s.Limit > 1, fmt.Sprint("--max-unavailable=", s.Limit))
	add(!s.Bare, "--run-id=night", "--ignore-daemonsets", s.Maintenance.flag())
	add(s.ZeroDowntime, "--zero-downtime")
	add(n.shrinks, "--expect-replacement=false")
	return slices.Concat(args, n.flags, n.accepts, s.Flags, flags, []string{"--"}, n.command.Args())
}

func (n *night) start(heldWrite int, flags ...string) *Command {
	n.T.Helper()
	if n.scenario.has(Shards) {
		// A roll cannot know of a pod that had vanished before it began.
		n.Eventually("the budget to expect every shard", func() bool {
			budget, err := n.Client.PolicyV1().PodDisruptionBudgets(n.Namespace).Get(n.T.Context(), "shard", metav1.GetOptions{})
			return err == nil && budget.Status.ExpectedPods == 3
		})
	}
	environment := n.scenario.Environment
	environment.Seed, environment.HeldWrite = n.dice.Uint64(), heldWrite
	roll := Start(n.Env, n.recorder, environment, n.args(flags...)...)
	n.mayGiveUp(roll)
	return roll
}

func (n *night) wait(roll *Command) *history.Run {
	n.T.Helper()
	run := roll.Wait()
	if run.Code == history.Killed {
		n.expireLease(roll)
	}
	for fault, count := range roll.Proxy.Injected() {
		n.result.Faults[fault] += count
	}
	// A roll that hung would hang again.
	n.runs, n.done = n.runs+1, n.done || run.Code == history.Done || run.Hung
	return run
}
