package faults

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const podDelay = 300 * time.Millisecond

// promise is a workload, and the fewest ready pods that it may ever have.
type promise struct {
	*harness.Workload
	replicas, floor int
}

func drain(t *trial) {
	a, b := t.Node("a", harness.Taint("old")), t.Node("b", harness.Taint("old"))
	t.checkDrain([]string{a, b}, nil,
		promise{t.Deployment("web", 4).On(a, b).MaxUnavailable("1"), 4, 3},
		promise{t.StatefulSet("db", 2).On(a).MinAvailable("1"), 2, 1},
		promise{t.Deployment("free", 3).On(a, b), 3, 0},
	)
}

func zeroDowntime(t *trial) {
	a, b := t.Node("a", harness.Taint("old")), t.Node("b", harness.Taint("old"))
	t.checkDrain([]string{a, b}, []string{"--zero-downtime"},
		promise{t.Deployment("solo", 1).On(a), 1, 1},
		promise{t.Deployment("strict", 2).On(a, b).MaxUnavailable("0"), 2, 2},
		promise{t.Deployment("pair", 2).On(a, b), 2, 1},
	)
}

func (t *trial) checkDrain(nodes, flags []string, promises ...promise) {
	spare := t.Node("spare")
	workloads := make([]*harness.Workload, len(promises))
	for i, p := range promises {
		workloads[i] = p.StartsIn(podDelay).StopsIn(podDelay)
	}
	t.Create(workloads...)
	availability := t.WatchAvailability()
	args := append(append([]string{"drain", "--parallel=2"}, nodes...), flags...)

	if t.first(args...).Code == 0 {
		t.wantDrained(nodes)
	}
	t.second(args...)
	t.wantDrained(nodes)
	t.second(append([]string{"uncordon"}, nodes...)...)

	for _, p := range promises {
		p.WaitReadyOn(spare, p.replicas)
		t.Eventually("no stray pod of "+p.Name, func() bool { return len(p.Pods()) == p.replicas })
		availability.WantAtLeast(p.floor, p.Workload)
	}
	for _, pod := range t.Pods() {
		harness.Equal(t.T, "mark on pod "+pod.Name, pod.Annotations["kubectl-ops/surge"], "")
	}
	for _, node := range nodes {
		harness.Equal(t.T, "cordon on "+node, t.Cordoned(node), false)
		harness.Equal(t.T, "mark on "+node, t.GetNode(node).Annotations["kubectl-ops/drain"], "")
	}
}

func (t *trial) wantDrained(nodes []string) {
	t.T.Helper()
	for _, node := range nodes {
		harness.Equal(t.T, "cordon on "+node, t.Cordoned(node), true)
		harness.SameItems(t.T, "pods on "+node, t.Pods().On(node).Names(), nil)
	}
}
