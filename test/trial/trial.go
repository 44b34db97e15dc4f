// Package trial holds kubectl ops plan against the truth. It generates a small cluster from a
// seed, plans its drain, and then drains it under the real scheduler and eviction API.
package trial

import (
	"math/rand/v2"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// replays is how many other orders of eviction are tried before a stall counts as missed.
const replays = 6

// Verdict compares a plan with the drain that followed.
type Verdict string

// The verdicts.
const (
	Drained       Verdict = "drained, as planned"
	StallForeseen Verdict = "stalled, as planned"
	FalseAlarm    Verdict = "false alarm"
	// OrderDependent is an unforeseen stall of a cluster that drains in some other order.
	OrderDependent Verdict = "order-dependent stall"
	MissedStall    Verdict = "missed stall"
)

// Result is what came of one seed.
type Result struct {
	Verdict Verdict
	// Stalls holds the plan's findings of that severity.
	Stalls []harness.Finding
}

// Run tries one seed in an empty Env.
func Run(e *harness.Env, seed uint64) Result {
	e.T.Helper()
	c := generate(e, seed)
	c.awaitRest()
	planned := e.Ops(append([]string{"plan", "-o", "json"}, c.leaving...)...)
	stalls := slices.DeleteFunc(planned.Report().Findings, func(finding harness.Finding) bool { return finding.Severity != "Stall" })
	foreseen := len(stalls) > 0
	planned.WantExit(map[bool]int{false: 0, true: 3}[foreseen])

	switch drained := c.drains(); {
	case drained && foreseen:
		return Result{FalseAlarm, stalls}
	case drained:
		return Result{Drained, stalls}
	case foreseen:
		return Result{StallForeseen, stalls}
	}
	for replay := range uint64(replays) {
		again := generate(e.Beside(), seed)
		again.evictOneByOne(rand.New(rand.NewPCG(seed, replay+1)))
		if again.drains() {
			return Result{OrderDependent, stalls}
		}
	}
	return Result{MissedStall, stalls}
}
