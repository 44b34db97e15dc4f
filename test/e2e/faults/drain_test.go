package faults

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/soak"
)

const podDelay = 300 * time.Millisecond

// promise is a workload, and the fewest ready pods that it may ever have.
type promise struct {
	*harness.Workload
	replicas, floor int
}

// drains is a trial of a drain of two nodes.
type drains struct {
	*trial
	nodes, flags []string
	recorder     *history.Recorder
}

func drain(t *trial) {
	a, b := t.OldNode("a"), t.OldNode("b")
	drains{trial: t, nodes: []string{a, b}}.check(
		promise{t.Deployment("web", 4).On(a, b).MaxUnavailable("1"), 4, 3},
		promise{t.StatefulSet("db", 2).On(a).MinAvailable("1"), 2, 1},
		promise{t.Deployment("free", 3).On(a, b), 3, 0},
	)
}

func zeroDowntime(t *trial) {
	a, b := t.OldNode("a"), t.OldNode("b")
	drains{trial: t, nodes: []string{a, b}, flags: []string{"--zero-downtime"}}.check(
		promise{t.Deployment("solo", 1).On(a).Service(), 1, 1},
		promise{t.Deployment("strict", 2).On(a, b).MaxUnavailable("0"), 2, 2},
		promise{t.Deployment("pair", 2).On(a, b).Service(), 2, 1},
	)
}

func (d drains) check(promises ...promise) {
	spare := d.Node("spare")
	workloads := make([]*harness.Workload, len(promises))
	for i, p := range promises {
		workloads[i] = p.StartsIn(podDelay).StopsIn(podDelay)
	}
	d.Create(workloads...)
	availability := d.WatchAvailability()
	d.recorder = history.Record(d.Env)

	d.drainThrough(inTurn(d.trial, soak.Uncordon, soak.Hold, soak.SecondDrain, soak.Cordon, soak.Pause, soak.Silence))
	d.wait(d.start(d.environment(), ample, d.nodes...), ample)
	d.recorder.Verify(history.Promises()...)
	d.second(append([]string{"uncordon"}, d.nodes...)...)

	for _, p := range promises {
		p.WaitReadyOn(spare, p.replicas)
		d.Eventually("no stray pod of "+p.Name, func() bool { return len(p.Pods()) == p.replicas })
		availability.WantAtLeast(p.floor, p.Workload)
	}
	d.recorder.Verify(history.NothingLeft)
	for _, node := range d.nodes {
		harness.Equal(d.T, "cordon on "+node, d.Cordoned(node), false)
		harness.Equal(d.T, "mark on "+node, d.GetNode(node).Annotations["kubectl-ops/drain"], "")
	}
}

// drainThrough runs the first drain, and lets the mishap happen while one of its writes is held back.
func (d drains) drainThrough(mishap soak.Mishap) {
	d.T.Helper()
	environment, timeout, args := d.environment(), d.timeout(), d.nodes
	environment.HeldWrite = 1 + d.dice.IntN(6)
	switch {
	case mishap == soak.Cordon:
		environment.HeldWrite = 1
		fallthrough
	case mishap == soak.Hold:
		args = append(slices.Clone(args), "--uncordon-on-failure")
	case mishap == soak.SecondDrain && len(d.flags) > 0 && d.dice.IntN(2) == 0:
		// Each has a node of its own, with a pod that the other might count on.
		args, environment.HeldWrite = args[:1], 1
	}
	first := d.start(environment, timeout, args...)
	person, afterwards := soak.NewPerson(d.Env, d.recorder), func() {}
	happened := first.Midway(func() {
		switch mishap {
		case soak.Uncordon:
			first.Run.Excuse(history.Failed)
			_ = person.Uncordon(d.nodes[0]) || person.Uncordon(d.nodes[1])
		case soak.Cordon:
			_ = person.Cordon(d.nodes[0]) || person.Cordon(d.nodes[1])
		case soak.Hold:
			person.Hold(d.nodes[0])
		case soak.SecondDrain:
			afterwards = person.Drain(soak.Environment{Latency: environment.Latency}, d.nodes[1], d.flags...)
		case soak.Pause:
			first.Pause(func() { time.Sleep(time.Duration(d.dice.IntN(2000)) * time.Millisecond) })
		default:
			first.Silence()
		}
	})
	code := d.wait(first, timeout).Code
	afterwards()
	d.totals.add(func(y *tally) {
		if y.exits[code]++; happened {
			y.mishaps[mishap]++
		}
	})
}

func (d drains) start(environment soak.Environment, timeout time.Duration, args ...string) *soak.Command {
	d.T.Helper()
	args = slices.Concat([]string{"drain", "--parallel=2", "--timeout=" + timeout.String()}, args, d.flags)
	if !environment.FullPipes {
		// Without this, stdout has lines all along, for a full pipe to hold up.
		args = append(args, "--output=json")
	}
	command := soak.Start(d.Env, d.recorder, environment, args...)
	if timeout != ample {
		command.Run.Excuse(history.TimedOut)
	}
	return command
}

func (d drains) wait(command *soak.Command, timeout time.Duration) *history.Run {
	d.T.Helper()
	run := command.Wait()
	d.ended(command.Elapsed()-timeout, command.Proxy)
	return run
}
