// Package trial holds kubectl ops plan against the truth. It generates a small cluster from a
// seed, plans its drain, and then drains it under the real scheduler and eviction API.
package trial

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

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
	// LockoutForeseen is a pod that could not be created again: admission had tightened, or a webhook
	// lost its last backend.
	LockoutForeseen Verdict = "locked out, as planned"
	// FalseAlarm is a drain that finished despite a Stall, or without the downtime or lost work that was foretold.
	FalseAlarm Verdict = "false alarm"
	// OrderDependent is an unforeseen stall of a cluster that drains in some other order.
	OrderDependent Verdict = "order-dependent stall"
	MissedStall    Verdict = "missed stall"
	// MissedHarm is downtime or lost work that no finding foretold.
	MissedHarm Verdict = "missed downtime or lost work"
)

// Verdicts lists them, the best first.
func Verdicts() []Verdict {
	return []Verdict{Drained, StallForeseen, LockoutForeseen, FalseAlarm, OrderDependent, MissedStall, MissedHarm}
}

// Result is what came of one seed.
type Result struct {
	Verdict Verdict
	// Findings are the plan's.
	Findings []harness.Finding
	// Details say what happened, where that is not what was planned.
	Details string
}

// Run tries one seed in an empty Env.
func Run(e *harness.Env, seed uint64) Result {
	e.T.Helper()
	c := generate(e, seed)
	defer c.stop()
	c.awaitRest()
	findings := c.plan()
	history, serving := e.WatchAvailability(), slices.DeleteFunc(slices.Clone(c.servers), func(w *harness.Workload) bool { return len(w.Pods().Ready()) == 0 })
	addHarm := c.watchChanges()
	drained, output := c.drains(findings.has("Stall", "") || findings.lockOut())

	harmed := map[string]bool{}
	for _, w := range serving {
		harmed[w.Name] = history.Pods(w).Fewest == 0
	}
	addHarm(harmed)
	for _, work := range c.batch {
		harmed[work.Name] = c.lost(work)
	}
	result := Result{Verdict: c.judge(findings, drained, harmed), Findings: findings}
	if result.Verdict == MissedStall && c.drainsInAnotherOrder(seed) {
		result.Verdict = OrderDependent
	}
	if slices.Index(Verdicts(), result.Verdict) >= slices.Index(Verdicts(), FalseAlarm) {
		result.Details = fmt.Sprintf("%s\nharmed: %v\n%s", findings, harmed, output)
	}
	return result
}

// plan returns the findings, and adds to the flags what accepts the Blockers among them.
func (c *cluster) plan() findings {
	planned := c.Ops(slices.Concat([]string{"plan", "-o", "json"}, c.flags, c.leaving)...)
	found := findings(planned.Report().Findings)
	planned.WantExit(map[bool]int{false: 0, true: 3}[found.has("Stall", "") || found.has("Blocker", "")])
	for _, work := range c.batch {
		work.awaited = work.isJob && planned.Report().Pod(work.PodName()).Action == "Wait"
	}
	for _, finding := range found {
		if finding.Severity == "Blocker" {
			c.flags = append(c.flags, finding.Fixes[len(finding.Fixes)-1].Flags...)
		}
	}
	return found
}

func (c *cluster) judge(found findings, drained bool, harmed map[string]bool) Verdict {
	if found.has("Blocker", "LastWebhookBackend") && len(c.backend.Pods().Live()) == 0 {
		return LockoutForeseen
	}
	switch refusal := found.has("Blocker", "ReplacementRefused"); {
	case refusal && len(c.refused) == 0:
		return FalseAlarm
	case refusal && (c.lostPodsForGood() || !drained):
		return LockoutForeseen
	case c.lostPodsForGood():
		return MissedHarm
	}
	needless := found.has("Stall", "") || found.lockOut()
	for name, harm := range harmed {
		// The finding for a Job that is left to finish foretells a wait.
		awaited := slices.ContainsFunc(c.batch, func(work *batch) bool { return work.Name == name && work.awaited })
		foretold := found.foretellHarm(name) && !awaited
		if harm && !foretold && !found.foretellPreemption(name) {
			return MissedHarm
		}
		needless = needless || foretold && !harm
	}
	switch {
	case drained && needless:
		return FalseAlarm
	case drained:
		return Drained
	case found.has("Stall", ""):
		return StallForeseen
	default:
		return MissedStall
	}
}

// drainsInAnotherOrder evicts ahead of the drain only where that leaves it nothing less to wait for.
func (c *cluster) drainsInAnotherOrder(seed uint64) bool {
	for replay := range uint64(replays) {
		again := generate(c.Beside(), seed)
		again.awaitRest()
		again.plan()
		waits := slices.Contains(c.flags, "--zero-downtime") || slices.Contains(c.flags, "--wait-for-ready")
		if !waits && !c.consolidates {
			again.evictOneByOne(rand.New(rand.NewPCG(seed, replay+1)))
		}
		drained, _ := again.drains(true)
		if again.stop(); drained {
			return true
		}
	}
	return false
}

type findings []harness.Finding

// has takes an empty reason for any.
func (f findings) has(severity, reason string) bool {
	return slices.ContainsFunc(f, func(finding harness.Finding) bool {
		return finding.Severity == severity && (reason == "" || finding.Reason == reason)
	})
}

func (f findings) lockOut() bool {
	return f.has("Blocker", "LastWebhookBackend") || f.has("Blocker", "ReplacementRefused")
}

func (f findings) foretellHarm(workload string) bool {
	// A Kafka cluster's pods belong to NAME-kafka.
	names := func(object string) bool { return strings.HasSuffix(strings.TrimSuffix(object, "-kafka"), "/"+workload) }
	return slices.ContainsFunc(f, func(finding harness.Finding) bool {
		return (finding.Reason == "Downtime" || finding.Reason == "WorkLost") && slices.ContainsFunc(finding.Objects, names)
	})
}

func (f findings) foretellPreemption(workload string) bool {
	return slices.ContainsFunc(f, func(finding harness.Finding) bool {
		_, victims, _ := strings.Cut(finding.Message, "by preempting")
		return strings.Contains(victims, "/"+workload+" ")
	})
}

func (f findings) String() string {
	var text strings.Builder
	for _, finding := range f {
		fmt.Fprintf(&text, "%s %s: %s\n", finding.Severity, finding.Reason, finding.Message)
	}
	return text.String()
}
