// Package faults runs each job that changes a cluster through a proxy that misbehaves, beside a
// second person, and checks that the exit code is true and that a second run leaves nothing behind.
// See docs/testing.md.
package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/soak"
)

const (
	faultShare = 0.3
	latency    = 300 * time.Millisecond
	// allowedOverrun is the second within which a deadline is kept, and the ten for undoing.
	allowedOverrun = 11 * time.Second
	// ample outlasts the two minutes for which an eviction that was cut short blocks its budget.
	ample = 150 * time.Second
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// TestFaults takes the jobs in turn, and gives each the next of its mishaps. FAULT_SEEDS picks seeds.
func TestFaults(t *testing.T) {
	seeds := soak.Seeds(t, "FAULT_SEEDS", "0-9")
	jobs := []struct {
		name string
		run  func(*trial)
	}{
		{"roll", roll}, {"drain", drain}, {"zero-downtime", zeroDowntime}, {"create", create}, {"rotate", rotate}, {"revoke", revoke},
	}
	totals := &tally{exits: map[int]int{}, faults: map[faultproxy.Fault]int{}, mishaps: map[soak.Mishap]int{}}
	t.Cleanup(func() {
		t.Logf("%d runs; first exits %v; faults %v; mishaps %v; latest exit after a deadline %s",
			len(seeds), totals.exits, totals.faults, totals.mishaps, totals.overrun.Round(time.Millisecond))
		if len(seeds) >= len(jobs) && len(totals.faults) == 0 {
			t.Error("no fault was injected")
		}
	})
	for _, seed := range seeds {
		job, round := jobs[int(seed)%len(jobs)], int(seed)/len(jobs)
		t.Run(fmt.Sprintf("%s/seed=%d", job.name, seed), func(t *testing.T) {
			job.run(&trial{Env: harness.New(t), round: round, dice: rand.New(rand.NewPCG(seed, 0)), totals: totals})
		})
	}
}

// trial is one seed's run of one job.
type trial struct {
	*harness.Env
	// round counts the seeds of this job that come before.
	round  int
	dice   *rand.Rand
	totals *tally
}

func inTurn[T any](t *trial, choices ...T) T { return choices[t.round%len(choices)] }

// environment returns the faults for one command. The slow network is left to later rounds,
// which make test does not reach.
func (t *trial) environment() soak.Environment {
	environment := soak.Environment{
		Seed: t.dice.Uint64(), FaultShare: faultShare, Unauthorized: t.dice.IntN(2) == 0, HTTP2: t.dice.IntN(2) == 0, FullPipes: t.dice.IntN(3) == 0,
	}
	if t.round > 1 && t.dice.IntN(3) == 0 {
		environment.Latency, environment.FaultShare = latency, faultShare/3
	}
	return environment
}

// timeout gives half of the seeds a deadline that may pass midway.
func (t *trial) timeout() time.Duration {
	if t.dice.IntN(2) == 0 {
		return time.Duration(50+t.dice.IntN(4000)) * time.Millisecond
	}
	return ample
}

// ended checks how far a command ran past its deadline, and counts its faults.
func (t *trial) ended(overrun time.Duration, proxy *faultproxy.Proxy) {
	t.T.Helper()
	if overrun > allowedOverrun {
		t.T.Errorf("it ran %s past its deadline", overrun)
	}
	t.totals.add(func(y *tally) {
		y.overrun = max(y.overrun, overrun)
		y.addFaults(proxy.Injected())
	})
}

type tally struct {
	mutex   sync.Mutex
	exits   map[int]int
	faults  map[faultproxy.Fault]int
	mishaps map[soak.Mishap]int
	overrun time.Duration
}

func (y *tally) add(change func(*tally)) {
	y.mutex.Lock()
	defer y.mutex.Unlock()
	change(y)
}

func (y *tally) addFaults(faults map[faultproxy.Fault]int) {
	for fault, count := range faults {
		y.faults[fault] += count
	}
}
