package surge

import (
	"math"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// wantCostAsSeen holds the report against the test's own watch.
func (s *scene) wantCostAsSeen(report harness.Report, workload *harness.Workload, evictions, readyBefore int) {
	s.T.Helper()
	cost, seen := report.Cost(workload.Name), s.history.Pods(workload)
	// A busy machine may keep either watch waiting at either end of the outage.
	tolerance := 500*time.Millisecond + 2*s.lag()
	if cost.Evictions != evictions || cost.ReadyBefore != readyBefore || cost.LowestReady != seen.Fewest || cost.Incomplete || cost.StillDown ||
		math.Abs(cost.SecondsDown-seen.Downtime.Seconds()) > tolerance.Seconds() {
		s.T.Errorf("got %+v, want %d evictions of %d pods, and what a watch saw: %+v", cost, evictions, readyBefore, seen)
	}
}

func TestADrainSaysWhatItCost(t *testing.T) {
	var db *harness.Workload
	s := newScene(t, 3, maxUnavailable("1"), func(s *scene) { db = s.StatefulSet("db", 1).On(s.old).StartsIn(2 * time.Second).Create() })

	s.lag = s.MeasureLag()
	report := s.drainUntilReady().Wait().WantExit(0).Report()
	s.wantCostAsSeen(report, s.web, 3, 3)
	s.wantCostAsSeen(report, db, 1, 1)
	harness.Equal(t, "db went down", report.Cost(db.Name).SecondsDown > 1, true)
	for _, pod := range report.Nodes[0].Pods {
		harness.Equal(t, "movedTo of "+pod.Name, pod.MovedTo, s.spare)
	}
}

func TestARollCountsTheDowntimeThatLastsThroughCommand(t *testing.T) {
	e := harness.New(t)
	s := &scene{Env: e, old: e.Node("only"), lag: e.MeasureLag()}
	s.web = e.Deployment("web", 2).On(s.old).Create()
	s.history = e.WatchAvailability()

	result := s.Ops(s.RollArgs(s.old, "-o", "json", "--", "sleep", "2")...).WantExit(0)
	report := result.Report()
	s.wantCostAsSeen(report, s.web, 2, 2)
	harness.Equal(t, "web was down during COMMAND", report.Cost(s.web.Name).SecondsDown > 2, true)
}

func TestTheCostSaysWhereItCouldNotSee(t *testing.T) {
	s := newScene(t, 1, held)
	s.Shell = s.userWho("get")
	result := s.drainUntilReady().WaitFor("0 of 1 pods ready", "is not ready").Interrupt().WantExit(130)
	if cost := result.Report().Cost(s.web.Name); !cost.Incomplete || !cost.StillDown {
		t.Errorf("got %+v, want it incomplete and still down", cost)
	}
}
