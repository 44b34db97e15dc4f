// Package soak rolls a generated cluster through the events of a bad night, and checks the roll's
// promises with package history.
package soak

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Scenario is a cluster, a roll, and what goes wrong. A seed always gives the same one, though the
// scheduler and the timing differ from run to run.
type Scenario struct {
	Seed uint64

	Workers, ControlPlanes, Zones int
	// DeadNode turns the first worker off before the roll.
	DeadNode bool
	// Workloads run beside a Deployment that every cluster has.
	Workloads []Workload

	// Bare is a roll with no flag but consent, to which nothing is announced.
	Bare         bool
	Limit        int
	ZeroDowntime bool
	// Maintenance is what COMMAND does, and Odd, if set, what it does to one of the workers instead.
	Maintenance, Odd Maintenance
	Flags            []string

	Environment Environment
	// Mishaps has one for each run. The run after the last is left alone.
	Mishaps []Mishap
}

func (s Scenario) has(workload Workload) bool { return slices.Contains(s.Workloads, workload) }

func (s Scenario) does(kinds ...Maintenance) bool {
	return slices.Contains(kinds, s.Maintenance) || slices.Contains(kinds, s.Odd)
}

func (s *Scenario) drop(workloads ...Workload) {
	s.Workloads = slices.DeleteFunc(slices.Clone(s.Workloads), func(w Workload) bool { return slices.Contains(workloads, w) })
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// upTo returns a whole number of milliseconds.
func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(limit.Milliseconds()+1)) * time.Millisecond
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// Generate returns the scenario of a seed.
func Generate(seed uint64) Scenario {
	d := newDice(seed, 0)
	s := Scenario{
		Seed: seed, Workers: pick(d, 3, 3, 4), Zones: pick(d, 1, 1, 2), DeadNode: d.oneIn(8),
		Bare: seed%2 == 1, Limit: pick(d, 1, 2),
		Maintenance: pick(d, Reboot, Reboot, Reboot, RebootAndWait, Register, Replace, Replace, Reimage),
		Environment: Environment{FaultShare: pick(d, 0, 0.05, 0.15), Unauthorized: d.oneIn(2), HTTP2: d.oneIn(2), FullPipes: d.oneIn(8)},
	}
	if d.oneIn(10) {
		s.Environment.Latency, s.Environment.FaultShare = 300*time.Millisecond, min(s.Environment.FaultShare, 0.05)
	}
	for _, i := range d.Perm(len(workloads()))[:pick(d, 1, 2, 2, 3)] {
		s.Workloads = append(s.Workloads, workloads()[i])
	}
	if s.Bare {
		// Only one node is left as it is, since that takes 90 s.
		s.Odd = pick(d, "", "", "", "", Reboot, Replace, Delete, Nothing)
	} else {
		s.chooseFlags(d)
	}
	if d.oneIn(8) {
		// The stand-in for a cloud starts no mirror pods.
		s.ControlPlanes, s.Maintenance, s.Odd = pick(d, 2, 3), pick(d, Reboot, RebootAndWait), ""
		s.Limit, s.Environment.Latency = 2, 0
	}
	s.makePossible()
	for range pick(d, 1, 1, 2) {
		s.Mishaps = append(s.Mishaps, pick(d, Kill, Kill, Kill, Interrupt, Deadline, Stop, Pause, Silence, Takeover, SecondRoll))
	}
	// A roll that has ended keeps no autoscaler off the node that it leaves cordoned.
	if slices.Contains(s.Mishaps, Interrupt) || slices.Contains(s.Mishaps, Deadline) {
		s.drop(Consolidated)
	}
	// A hold would go with a Node that registers again, and leave a pool that shrinks too little room.
	if d.oneIn(3) && !s.does(Register, Delete) && !s.has(Consolidated) {
		s = s.With(pick(d, Cordon, Hold, SecondDrain, Uncordon), d.IntN(2))
	}
	return s
}

func (s *Scenario) chooseFlags(d dice) {
	s.ZeroDowntime = d.oneIn(2)
	if d.oneIn(8) {
		s.Maintenance = Nothing
	}
	for _, flag := range []string{"--gate=true", "--verify=true", "--soak=300ms", "--leave-load-balancers=200ms", "--evict-last=app=web"} {
		if d.oneIn(6) {
			s.Flags = append(s.Flags, flag)
		}
	}
}

// makePossible takes out what no roll could get past, and no dry run foresee.
func (s *Scenario) makePossible() {
	if s.has(Autoscaled) || s.has(Consolidated) {
		// The roll counts on new nodes for these pods too.
		s.drop(Pinned, OnePerNode)
	}
	if s.has(Consolidated) {
		// The autoscaler heeds nobody's consent or care, and its new nodes would be taken for the other's.
		s.drop(Task, Job, Shards, Autoscaled)
		s.DeadNode = false
	}
	if !s.Bare && s.does(Reimage) {
		// The autoscaler would remove the nodes that are announced to go, but stay.
		s.drop(Consolidated)
	}
	if s.does(Nothing) {
		s.DeadNode = false
	}
	if s.Bare && s.does(Replace, Reimage, Delete) {
		s.drop(Pinned)
	}
	if s.does(Delete) {
		s.Workers, s.Limit = 4, 1
		// Once the pool may shrink, nothing tells a Node that will register again from one that is gone.
		if s.Maintenance == Register {
			s.Maintenance = Reboot
		}
		s.drop(OnePerNode, Autoscaled, Consolidated)
	}
}

// With inserts a mishap, and gives the cluster what a roll needs to get past it.
func (s Scenario) With(mishap Mishap, position int) Scenario {
	s.Mishaps = slices.Insert(slices.Clone(s.Mishaps), position, mishap)
	if mishap == Cordon || mishap == Hold || mishap == SecondDrain {
		// The held node counts against the limit, and takes no pods, for the rest of the night.
		s.Workers, s.Limit = max(s.Workers, 4), 2
		s.drop(Pinned, OnePerNode)
	}
	if mishap == Cordon || mishap == Hold {
		// With the only replica behind the cordon, there is no switchover until the person comes back.
		s.drop(CloudNativePG)
		if s.ZeroDowntime {
			// Nor does a pod behind the cordon cover for the other, which cannot be surged.
			s.drop(StatefulSet, WorkerSet)
		}
	}
	return s
}
