package surge

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// waitingFor ends a drain that waits for the texts, and checks that it gives them as its reason.
func waitingFor(t *testing.T, drain *harness.Process, texts ...string) {
	t.Helper()
	result := drain.WaitFor(append([]string{"is waiting for"}, texts...)...).Interrupt().WantExit(130)
	harness.Contains(t, "the node's waitingFor", strings.Join(result.Report().Nodes[0].WaitingFor, "\n"), texts...)
	_, summary, _ := strings.Cut(result.Stderr, "was not drained:")
	harness.Contains(t, "the closing summary", summary, texts...)
}

func (s *scene) drainUntilReady() *harness.Process {
	s.T.Helper()
	return s.Start("drain", s.old, "--wait-for-ready", "-o", "json")
}

// breakSparePod makes web's pod on the spare node unready, and returns its name.
func (s *scene) breakSparePod() string {
	s.T.Helper()
	name := s.web.Pods().On(s.spare)[0].Name
	s.SetReady(name, false)
	s.web.WaitReadyOn(s.spare, 0)
	return name
}

func TestWaitForReady(t *testing.T) {
	s := newScene(t, 2, held, spread)
	drain := s.drainUntilReady()
	replacement := s.replacement()
	drain.WaitFor("Deployment "+s.Namespace+"/web, with 1 of 2 pods ready", replacement)
	s.release(replacement)
	drain.Wait().WantExit(0)
	harness.Equal(t, "ready pods", len(s.web.Pods().Ready()), 2)
}

func TestWaitForReadyWantsNoMoreThanBefore(t *testing.T) {
	s := newScene(t, 2, held, spread)
	broken := s.breakSparePod()

	drain := s.drainUntilReady().WaitFor("0 of 1 pods ready")
	s.release(s.replacement(broken))
	drain.Wait().WantExit(0)
}

func TestWaitForReadyWantsNoMoreThanTheWorkloadDoes(t *testing.T) {
	s := newScene(t, 2, held, spread)
	drain := s.drainUntilReady().WaitFor("1 of 2 pods ready")
	s.Kubectl("scale", "deployment/web", "--replicas=1").WantExit(0)
	drain.Wait().WantExit(0)
}

func TestWaitForReadyIgnoresALaterEvictionFromAnotherNode(t *testing.T) {
	var other string
	s := newScene(t, 2, held, maxUnavailable("1"), func(s *scene) {
		other = s.OldNode("other")
		s.web.On(s.old, other)
	})
	drain := s.Start("drain", s.old, other, "--parallel=2", "--wait-for-ready")
	first := s.replacement()
	s.release(first)
	second := s.replacement(first)

	drain.WaitFor(" drained").WaitFor("1 of 2 pods ready", second)
	harness.Equal(t, "nodes drained", len(drain.Output().Lines(" drained")), 1)
	s.release(second)
	drain.Wait().WantExit(0)
}

func TestWaitForReadyGivesTheSchedulersMessage(t *testing.T) {
	s := newScene(t, 1, crowded)
	waitingFor(t, s.drainUntilReady(), "0 of 1 pods ready", "Insufficient cpu")
	s.Ops("drain", s.old, "--wait-for-ready", "--accept", "NoRoom="+s.Namespace+"/web").WantExit(0)
}

func TestWaitForReadyNamesTheQuota(t *testing.T) {
	s := newScene(t, 1)
	s.LimitPods(0)
	waitingFor(t, s.drainUntilReady(), "0 of 1 pods ready", "exceeded quota: tight")
}

func TestWaitForReadyNamesTheCrashLoop(t *testing.T) {
	s := newScene(t, 1, held)
	drain := s.drainUntilReady()
	replacement := s.replacement()
	setState := func(state string) {
		s.PatchPod(replacement, `{"status":{"containerStatuses":[{"name":"main","image":"i","imageID":"i","ready":false,"restartCount":3,
			"lastState":{"terminated":{"exitCode":137,"reason":"OOMKilled"}},"state":`+state+`}]}}`, "status")
	}
	setState(`{"running":{}}`)
	drain.WaitFor(replacement, "container main was restarted", "137", "OOMKilled")
	setState(`{"waiting":{"reason":"CrashLoopBackOff","message":"back-off 40s restarting failed container"}}`)
	waitingFor(t, drain, replacement, "container main is in CrashLoopBackOff")
}

func TestWaitForReadyResumesAfterAKill(t *testing.T) {
	s := newScene(t, 1, held)
	s.drainUntilReady().WaitFor("0 of 1 pods ready").Kill()
	harness.Equal(t, "pods on the node", len(s.Pods().On(s.old)), 0)

	replacement := s.replacement()
	drain := s.drainUntilReady().WaitFor("0 of 1 pods ready", replacement)
	s.Ops("drain", s.old).WantExit(0) // without the flag, nothing is owed
	s.release(replacement)
	drain.Wait().WantExit(0)
}

func TestAResumedSurgeOwesNoExtraPod(t *testing.T) {
	s := newScene(t, 2, held, spread)
	broken := s.breakSparePod()
	s.killAfter(handingOver, 1, nil)
	s.release(s.replacement(broken))

	s.drain().Wait().WantExit(0)
	s.history.WantAtLeast(1, s.web)
}

func TestPodsThatFinishByThemselves(t *testing.T) {
	t.Parallel()
	protected := func(key, value string) func(*harness.Env) *harness.Workload {
		return func(e *harness.Env) *harness.Workload { return e.Job("work", 1).Annotate(key, value) }
	}
	for name, c := range map[string]struct {
		flag, reason string
		work         func(*harness.Env) *harness.Workload
	}{
		"Job": {"--wait-for-jobs", "--wait-for-jobs", func(e *harness.Env) *harness.Workload { return e.Job("work", 1) }},
		// A pod that is not removed needs neither --force nor --delete-emptydir-data.
		"selector":   {"--wait-for-pods=app=work", "--wait-for-pods", func(e *harness.Env) *harness.Workload { return e.Pod("work").EmptyDir() }},
		"Karpenter":  {"--wait-for-do-not-disrupt", "do-not-disrupt=true", protected("karpenter.sh/do-not-disrupt", "true")},
		"autoscaler": {"--wait-for-do-not-disrupt", "safe-to-evict=false", protected("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1)
			work := c.work(s.Env).On(s.old).Create().PodName()
			drain := s.Start("drain", s.old, c.flag, "-o", "json").WaitFor(work, "is waiting for", c.reason)
			drain.WaitFor("pod/" + s.first + " evicted")
			s.Finish(work)

			pod := drain.Wait().WantExit(0).Report().Pod(work)
			harness.Equal(t, "action", pod.Action, "Wait")
			harness.Equal(t, "outcome", pod.Outcome, "Finished")
			harness.Equal(t, "evictions", evictions(s.Env), 1)
		})
	}
}

func TestAPodGoesOnceItsProtectionIsLifted(t *testing.T) {
	const key = "karpenter.sh/do-not-disrupt"
	s := newScene(t, 1, func(s *scene) { s.web.Annotate(key, "true") })
	report := s.drain("--wait-for-do-not-disrupt", "-o", "json").WaitFor(s.first, key).Interrupt().WantExit(130).Report()
	harness.Equal(t, "outcome", report.Pod(s.first).Outcome, "Remaining")
	harness.Contains(t, "waitingFor", report.Pod(s.first).WaitingFor, key)

	drain := s.drain("--wait-for-do-not-disrupt").WaitFor(s.first, key)
	s.Kubectl("annotate", "pod", s.first, key+"-").WantExit(0)
	drain.Wait().WantExit(0).WantStderr("surging pod")
	s.wantMoved()
}
