// Package soak_test rolls generated clusters under faults, kills and resumes. See docs/testing.md.
package soak_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/soak"
)

// quickSeeds are those that make test runs. In none of them does a roll wait out its 90 s.
const quickSeeds = "1,4,6,11,17,38"

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// TestSoak runs the seeds in SOAK_SEEDS.
func TestSoak(t *testing.T) {
	seeds := soak.Seeds(t, "SOAK_SEEDS", quickSeeds)
	totals := &tally{mishaps: map[soak.Mishap]int{}, refusals: map[string]int{}}
	t.Cleanup(func() { totals.log(t) })
	run := func(t *testing.T, scenario soak.Scenario, newEnv func(*testing.T) *harness.Env) {
		t.Run(fmt.Sprint("seed=", scenario.Seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to repeat it: make soak SOAK_SEEDS=%d", scenario.Seed)
				}
			})
			totals.add(soak.Roll(newEnv(t), scenario))
		})
	}
	// A roll heeds the control-plane nodes of the whole cluster, so these seeds take turns.
	t.Run("control-planes", func(t *testing.T) {
		t.Parallel()
		for _, seed := range seeds {
			if scenario := soak.Generate(seed); scenario.ControlPlanes > 0 {
				run(t, scenario, func(t *testing.T) *harness.Env { return harness.Shared(t) })
			}
		}
	})
	for _, seed := range seeds {
		if scenario := soak.Generate(seed); scenario.ControlPlanes == 0 {
			run(t, scenario, harness.New)
		}
	}
}

type tally struct {
	mutex                   sync.Mutex
	rolled, refused, faults int
	mishaps                 map[soak.Mishap]int
	refusals                map[string]int
}

func (y *tally) add(result soak.Result) {
	y.mutex.Lock()
	defer y.mutex.Unlock()
	for _, count := range result.Faults {
		y.faults += count
	}
	if len(result.Refusals) == 0 {
		y.rolled++
	} else {
		y.refused++
		y.refusals[result.Refusals[0]]++
	}
	for _, mishap := range result.Mishaps {
		y.mishaps[mishap]++
	}
}

func (y *tally) log(t *testing.T) {
	t.Logf("%d clusters passed their dry run, and %d were refused: %v", y.rolled, y.refused, y.refusals)
	t.Logf("%d requests failed; mishaps: %v", y.faults, y.mishaps)
	// A plugin that refused everything would keep every promise.
	if y.rolled+y.refused >= 5 && y.refused > y.rolled {
		t.Error("most clusters were refused")
	}
}
