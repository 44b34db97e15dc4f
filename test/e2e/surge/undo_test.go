package surge

import (
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestASignalUndoesTheSurge(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		t.Run(signal.String(), func(t *testing.T) {
			s := newScene(t, 1, held, minAvailable("1"))
			drain, replacement := s.midMove("--uncordon-on-failure", "-o", "json")
			report := drain.Signal(signal).Wait().WantExit(code).WantStderr("gave pod " + s.Namespace + "/" + s.first + " back").Report()
			harness.Equal(t, "outcome", report.Pod(s.first).Outcome, "Remaining")
			harness.Contains(t, "waitingFor", report.Pod(s.first).WaitingFor, replacement)
			s.wantUndone()
			harness.Equal(t, "cordoned", s.Cordoned(s.old), false)
			if owner := metav1.GetControllerOf(s.GetPod(s.first)); owner.BlockOwnerDeletion != nil {
				t.Error("the restored owner reference sets blockOwnerDeletion, which can need a further right")
			}
		})
	}
}

func TestADeadlineUndoesTheSurge(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--timeout", "--node-timeout"} {
		t.Run(flag, func(t *testing.T) {
			s := newScene(t, 1, held)
			s.DoubleDeadline("during the surge", func(deadline string) bool {
				result := s.drain(flag, deadline).Wait().WantExit(4)
				s.wantUndone()
				return len(result.Lines("gave pod", "back")) > 0
			})
		})
	}
}

func TestASignalCompletesASurgeWhoseReplacementIsReady(t *testing.T) {
	s := newScene(t, 1, held)
	// The drain's own first eviction hangs, so that only its clean-up can make one.
	var evicted atomic.Bool
	eviction := s.HoldBack(func(r *http.Request) bool { return evicting(r.RequestURI) && !evicted.Swap(true) })
	s.Shell = eviction.Shell
	drain, replacement := s.midMove()
	s.release(replacement)
	eviction.Await()
	drain.Interrupt().WantExit(130).WantNo("gave pod")
	s.wantMoved()
	harness.Equal(t, "the pod that is left", s.web.PodName(), replacement)
}

func TestAFullQuotaUndoesTheSurge(t *testing.T) {
	s := newScene(t, 1)
	s.LimitPods(1)
	accept := "Downtime=" + s.Namespace + "/web"
	s.drain().Wait().WantExit(1).WantStderr("exceeded quota: tight", "--accept "+accept)
	harness.Equal(t, "evictions", evictions(s.Env), 0)
	s.wantUndone()

	s.drain("--accept", accept).Wait().WantExit(0)
	s.wantSettled(0, s.spare)
}

func TestSurgesTakeTurnsUnderATightQuota(t *testing.T) {
	s := newScene(t, 1, func(s *scene) { s.web.StartsIn(500 * time.Millisecond) })
	api := s.Deployment("api", 1).On(s.old).StartsIn(500 * time.Millisecond).Create()
	s.LimitPods(3)
	history := s.WatchAvailability()
	s.drain().Wait().WantExit(0)
	history.WantAtLeast(1, api)
	s.wantMoved()
}

func TestARolloutInMidMove(t *testing.T) {
	s := newScene(t, 1, held, minAvailable("1"))
	drain, _ := s.midMove()
	s.release(s.rollOut())
	drain.Wait().WantExit(0)
	s.wantMoved()
}

func TestASurgeThatARolloutOvertookIsLeftServing(t *testing.T) {
	s := newScene(t, 1, held, func(s *scene) {
		// This strategy retires the old ReplicaSet at once.
		s.web.Strategy(func(spec *appsv1.DeploymentSpec) {
			spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(1)), MaxUnavailable: new(intstr.FromInt(1))}
		})
	})
	drain, replacement := s.midMove("-o", "json")
	successor := s.rollOut()
	s.Eventually("the old ReplicaSet to be retired", func() bool { return s.GetPod(replacement) == nil })

	finding := drain.Interrupt().WantExit(130).Report().Finding("LeftoverSurge")
	harness.Contains(t, "message", finding.Message, s.first, "rollout")
	s.Ops("uncordon", s.old).WantExit(1).WantStderr(s.first, "rollout")
	harness.Equal(t, "the pod is marked", marked(s.GetPod(s.first)), true)

	s.release(successor)
	s.Ops("uncordon", s.old).WantExit(0)
	s.wantMoved()
}

// rollOut changes web's image, and returns the first pod that has the new one.
func (s *scene) rollOut() string {
	s.T.Helper()
	const image = "example.invalid/next"
	s.Kubectl("set", "image", "deployment/web", "main="+image).WantExit(0)
	var found harness.Pods
	s.Eventually("a pod of the new ReplicaSet", func() bool {
		found = s.web.Pods().On(s.spare).Where(func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image })
		return len(found) > 0
	})
	return found[0].Name
}

func TestAScaleToZeroInMidMove(t *testing.T) {
	// This budget would never release the pod, with no replacement to come.
	s := newScene(t, 1, held, minAvailable("1"))
	drain, _ := s.midMove()
	s.Kubectl("scale", "deployment/web", "--replicas=0").WantExit(0)
	drain.Wait().WantExit(0)
	s.wantSettled(0)
}

func TestAScaleDownInMidMove(t *testing.T) {
	s := newScene(t, 2, held, maxUnavailable("0"), spread)
	drain, _ := s.midMove()
	s.Kubectl("scale", "deployment/web", "--replicas=1").WantExit(0)
	drain.Wait().WantExit(0)
	s.wantMoved()
}

func TestADeploymentDeletedInMidMoveTakesThePodAlong(t *testing.T) {
	s := newScene(t, 1, held, minAvailable("1"))
	drain, _ := s.midMove()
	s.Kubectl("delete", "deployment/web").WantExit(0)
	drain.Wait().WantExit(0)
	s.wantSettled(0)
}

func TestAReplacementThatFailsAtTheLastMoment(t *testing.T) {
	s := newScene(t, 1, held)
	lastRead := s.HoldBack(func(r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/pods/web-") && !strings.Contains(r.URL.Path, s.first)
	})
	s.Shell = lastRead.Shell
	drain, replacement := s.midMove()
	s.release(replacement)
	lastRead.Await()
	s.SetReady(replacement, false)
	s.web.WaitReadyOn(s.spare, 0)
	lastRead.Open()
	reads := func() sandbox.Requests {
		return s.Requests().To("get", "pods").Where(func(r sandbox.Request) bool { return r.Name == replacement && r.Code != 0 })
	}
	s.Eventually("that read to be answered", func() bool { return len(reads()) > 0 })

	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantMoved()
	if len(reads()) < 2 {
		t.Error("the pod was evicted on a read that showed its replacement unready")
	}
}
