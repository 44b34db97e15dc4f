package step_test

import (
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
)

func TestMinReadySecondsRunsOnTheServersClock(t *testing.T) {
	for _, fast := range []time.Duration{-time.Minute, 0, time.Minute} {
		c := &fakeCluster{now: time.Unix(1e9, 0), leaving: []string{"a"}}
		web := &workload{Ref: cluster.KindDeployment.Named(namespace, "web"), replicas: 2, minReady: 30 * time.Second}
		c.workloads = append(c.workloads, web)
		for _, node := range []string{"a", spareNode} {
			p := c.addPod(web, node)
			p.started, p.readySince = true, c.now
		}
		c.publish(c.pods...)
		options := plan.Options{ZeroDowntime: true}
		snapshot, ourTime := c.fresh(), c.now.Add(fast)
		snapshot.AllNodes = snapshot.Nodes
		state := step.New(options)
		state.Begin(step.Task{Node: "a", Planned: plan.Together(snapshot, c.leaving, options).Verdicts["a"]}, ourTime)

		decision := state.Step(snapshot, ourTime)
		if wait := decision.Wake.Sub(ourTime); len(decision.Actions) > 0 || wait < web.minReady || wait > web.minReady+2*time.Second {
			t.Errorf("with our clock %s fast, got %d actions and a wait of %s", fast, len(decision.Actions), wait)
		}
	}
}
