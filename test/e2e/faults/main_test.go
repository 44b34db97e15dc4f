// Package faults runs each job that changes a cluster through a proxy that misbehaves, and
// checks that the exit code is true and that a second run leaves nothing behind.
package faults

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const (
	faultShare = 0.3
	// allowedOverrun is the second within which a deadline is kept, and the ten for undoing.
	allowedOverrun = 11 * time.Second
	// ample outlasts the two minutes for which an eviction that was cut short blocks its budget.
	ample        = 150 * time.Second
	exitDeadline = 4
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// TestFaults takes the jobs in turn. FAULT_RUNS sets the number of seeds.
func TestFaults(t *testing.T) {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("FAULT_RUNS"), "10"))
	if err != nil || runs < 1 {
		t.Fatal("FAULT_RUNS must be a positive number")
	}
	jobs := []struct {
		name string
		run  func(*trial)
	}{
		{"drain", drain}, {"zero-downtime", zeroDowntime}, {"create", create}, {"rotate", rotate}, {"revoke", revoke},
	}
	totals := &tally{exits: map[int]int{}, faults: map[faultproxy.Fault]int{}}
	t.Cleanup(func() {
		t.Logf("%d runs; first exits %v; faults %v; latest exit after a deadline %s", runs, totals.exits, totals.faults, totals.overrun.Round(time.Millisecond))
		if len(totals.faults) == 0 {
			t.Error("no fault was injected")
		}
	})
	for seed := range runs {
		job := jobs[seed%len(jobs)]
		t.Run(fmt.Sprintf("%s/seed=%d", job.name, seed), func(t *testing.T) {
			job.run(&trial{Env: harness.New(t), dice: rand.New(rand.NewPCG(uint64(seed), 0)), totals: totals})
		})
	}
}

// trial is one seed's run of one job.
type trial struct {
	*harness.Env
	dice   *rand.Rand
	totals *tally
}

type tally struct {
	sync.Mutex
	exits   map[int]int
	faults  map[faultproxy.Fault]int
	overrun time.Duration
}

// first runs a command under faults. Half of the seeds get a deadline that may pass midway.
func (t *trial) first(args ...string) *harness.Result {
	t.T.Helper()
	timeout := ample
	if t.dice.IntN(2) == 0 {
		timeout = time.Duration(50+t.dice.IntN(4000)) * time.Millisecond
	}
	result := t.run(timeout, args)
	if result.Code != exitDeadline || timeout == ample {
		result.WantExit(0)
	}
	t.totals.Lock()
	defer t.totals.Unlock()
	t.totals.exits[result.Code]++
	return result
}

// second runs a command under faults, with time enough to succeed.
func (t *trial) second(args ...string) *harness.Result {
	t.T.Helper()
	return t.run(ample, args).WantExit(0)
}

func (t *trial) run(timeout time.Duration, args []string) *harness.Result {
	t.T.Helper()
	// The deadline is counted from the first request, which leaves out the start of kubectl.
	var began atomic.Pointer[time.Time]
	choose := faultproxy.Random(t.dice.Uint64(), faultShare)
	shell, proxy := t.WithFaults(func(request *http.Request) faultproxy.Fault {
		began.CompareAndSwap(nil, new(time.Now()))
		return choose(request)
	})
	result := shell.Ops(append(args, "--timeout="+timeout.String())...)
	var overrun time.Duration
	if start := began.Load(); start != nil {
		overrun = time.Since(*start) - timeout
	}
	if overrun > allowedOverrun {
		t.T.Errorf("it ran %s past its deadline", overrun)
	}

	t.totals.Lock()
	defer t.totals.Unlock()
	t.totals.overrun = max(t.totals.overrun, overrun)
	for fault, count := range proxy.Injected() {
		t.totals.faults[fault] += count
	}
	return result
}
