package surge

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestTwoCommandsAtOnceKeepThePromise(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.OldNode("b")
	e.Node("spare")
	workloads := []*harness.Workload{e.StatefulSet("db", 2).On(a, b).StartsIn(500 * time.Millisecond)}
	for i := range 8 {
		workloads = append(workloads, e.Deployment(fmt.Sprint("web", i), 2).On(a, b).StartsIn(500*time.Millisecond))
	}
	e.Create(workloads...)
	history := e.WatchAvailability()
	distant, proxy := e.WithFaults(faultproxy.Never)
	proxy.SetLatency(300 * time.Millisecond)

	first, second := distant.Start("drain", a, "--zero-downtime"), distant.Start("drain", b, "--zero-downtime")
	for node, drain := range map[string]*harness.Process{a: first, b: second} {
		// The slower one is refused if it finds db with one ready pod.
		if drain.Wait().Code == 3 {
			workloads[0].WaitReady(2)
			drain = e.Start("drain", node, "--zero-downtime")
		}
		drain.Wait().WantExit(0)
	}
	history.WantAtLeast(1, workloads...)
}

func TestAPodOnACordonedNodeIsNoReplacement(t *testing.T) {
	var other string
	s := newScene(t, 2, held, func(s *scene) {
		other = s.OldNode("other")
		s.web.On(s.old, other)
	})
	s.Cordon(other)

	drain, replacement := s.midMove()
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantSettled(2, other, s.spare)
}

func TestAPodOnANodeThatIsBeingRolledIsNoReplacement(t *testing.T) {
	s := newScene(t, 1, func(s *scene) { s.web.Tolerate("node.kubernetes.io/unschedulable") })
	s.PatchNode(s.spare, fmt.Sprintf(`{"spec":{"unschedulable":true},"metadata":{"annotations":{%q:%q}}}`, nodeMark, `{"version":1,"roll":{"phase":"Command"}}`))

	drain := s.drain().WaitFor(s.first, "the one on node "+s.spare+" does not count")
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.Kubectl("uncordon", s.spare).WantExit(0)
	drain.Wait().WantExit(0)
	s.wantMoved()
}

func TestADeploymentOrphanedInMidMoveStaysUp(t *testing.T) {
	s := newScene(t, 1, held)
	drain, replacement := s.midMove()
	s.Kubectl("delete", "deployment/web", "--cascade=orphan").WantExit(0)
	drain.WaitFor("waiting for a ready replacement in ReplicaSet")
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantMoved()
}

func TestAnOrphanedSurgeCanBeUndone(t *testing.T) {
	s := newScene(t, 1, held)
	s.leaveSurge()
	s.Kubectl("delete", "deployment/web", "--cascade=orphan").WantExit(0)
	s.Ops("uncordon", s.old).WantExit(0)
	s.wantUndone()
}

func TestAMarkThatAsksForNoReplacementStillGetsOne(t *testing.T) {
	s := newScene(t, 1, held)
	s.leaveSurge()
	mark := strings.Replace(s.GetPod(s.first).Annotations[surgeMark], `"ready":1`, `"ready":-1`, 1)
	s.PatchPod(s.first, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, surgeMark, mark))

	drain, replacement := s.midMove()
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantMoved()
}
