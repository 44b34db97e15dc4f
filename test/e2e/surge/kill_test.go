package surge

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// write tells one of a drain's writes from the others by its URI.
type write func(uri string) bool

func cordoning(uri string) bool { return strings.Contains(uri, "/nodes/") }
func rehearsing(uri string) bool {
	return strings.Contains(uri, "/pods/") && strings.Contains(uri, "dryRun=All")
}
func evicting(uri string) bool { return strings.Contains(uri, "/eviction") }

// handingOver is the patch that begins a surge, and the one that undoes it.
func handingOver(uri string) bool {
	return strings.Contains(uri, "/pods/") && !rehearsing(uri) && !evicting(uri)
}

// killAfter runs a drain up to the nth such write, which takes effect but is never answered,
// and kills it. No other write can follow. lead, if set, gets the drain to that point.
func (s *scene) killAfter(last write, n int, lead func(*harness.Process)) {
	s.T.Helper()
	landed := func() int {
		return len(s.Requests().Writes().Where(func(r sandbox.Request) bool { return last(r.URI) && r.Code/100 == 2 }))
	}
	var seen atomic.Int64
	shell, _ := s.WithFaults(func(r *http.Request) faultproxy.Fault {
		switch {
		case !faultproxy.IsWrite(r):
		case last(r.RequestURI) && int(seen.Add(1)) >= n:
			return faultproxy.LoseReply
		case int(seen.Load()) >= n:
			return faultproxy.Drop
		}
		return faultproxy.None
	})
	drain := shell.Start("drain", s.old, "--zero-downtime")
	if lead != nil {
		lead(drain)
	}
	s.Eventually("the write to take effect", func() bool { return landed() >= n })
	drain.Kill()
}

// leaveSurge leaves web's first pod surged by a killed drain, and returns its replacement.
func (s *scene) leaveSurge() string {
	s.T.Helper()
	s.killAfter(handingOver, 1, nil)
	return s.replacement()
}

func TestStatusFindsASurgedPodOnANodeWithNoMark(t *testing.T) {
	s := newScene(t, 1, held)
	s.leaveSurge()
	s.WithRights(harness.Rule("get,list,patch", "nodes"), harness.Rule("list", "pods")).Ops("uncordon", s.old).WantExit(1)

	s.Ops("status", s.old, "--exit-code", "-o", "json").WantExit(3).WantStdout("Pod/" + s.Namespace + "/" + s.first)
	s.Start("status", s.old, "-w").WaitFor(s.first).Interrupt()
}

// crash leaves the cluster as a killed drain would.
type crash struct {
	name  string
	cause func(*scene)
	// awaits is set if a second drain needs a replacement to become ready.
	awaits bool
}

func crashes() []crash {
	return []crash{
		{"the cordon", func(s *scene) { s.killAfter(cordoning, 1, nil) }, true},
		{"the dry run", func(s *scene) { s.killAfter(rehearsing, 1, nil) }, true},
		{"the surge", func(s *scene) { s.leaveSurge() }, true},
		{"the surge, replacement ready", func(s *scene) {
			s.release(s.leaveSurge())
			s.Eventually("the budget to count both pods", func() bool { return s.GetBudget("web").Status.DisruptionsAllowed == 1 })
		}, false},
		{"the eviction", func(s *scene) {
			s.PatchPod(s.first, fmt.Sprintf(`{"metadata":{"annotations":{%q:"1h"}}}`, sandbox.StopAnnotation))
			s.killAfter(evicting, 1, func(*harness.Process) {
				s.release(s.replacement())
			})
		}, false},
		{"the undo", func(s *scene) {
			s.killAfter(handingOver, 2, func(drain *harness.Process) {
				drain.WaitFor("waiting for a ready replacement", s.replacement()).Signal(os.Interrupt)
			})
			s.wantUndone()
		}, true},
	}
}

// letStop ends the long stop that keeps an evicted pod in sight of the second command.
func (s *scene) letStop() {
	s.T.Helper()
	if pod := s.GetPod(s.first); pod != nil && pod.Annotations[sandbox.StopAnnotation] != "" {
		s.Hurry(s.first)
	}
}

func TestASecondDrainFinishesAfterAKill(t *testing.T) {
	t.Parallel()
	for _, c := range crashes() {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, 1, held, minAvailable("1"))
			c.cause(s)
			drain := s.drain().WaitFor("already cordoned")
			if c.awaits {
				replacement := s.replacement()
				drain.WaitFor("waiting for a ready replacement", replacement)
				s.release(replacement)
			}
			s.letStop()
			drain.Wait().WantExit(0)
			s.wantMoved()
			harness.Equal(t, "most ready pods", s.history.Pods(s.web).Most, 2)
		})
	}
}

func TestUncordonCleansUpAfterAKill(t *testing.T) {
	t.Parallel()
	for _, c := range crashes() {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, 1, held, minAvailable("1"))
			c.cause(s)
			s.Ops("uncordon", s.old).WantExit(0).WantStdout("node/" + s.old + " uncordoned")
			s.letStop()
			if c.awaits {
				s.wantUndone()
			} else {
				s.wantMoved()
			}
			if node := s.GetNode(s.old); node.Spec.Unschedulable || metav1.HasAnnotation(node.ObjectMeta, nodeMark) {
				t.Errorf("the node is unschedulable=%t, with annotations %v", node.Spec.Unschedulable, node.Annotations)
			}
		})
	}
}

func TestAPlainDrainFinishesALeftoverSurge(t *testing.T) {
	s := newScene(t, 1, held, minAvailable("1"))
	replacement := s.leaveSurge()
	drain := s.WithRights(harness.KubectlDrainRights()...).Start("drain", s.old).WaitFor("waiting for a ready replacement", replacement)
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantMoved()
}

func TestADrainOfOtherPodsUndoesALeftoverSurge(t *testing.T) {
	s := newScene(t, 1, held)
	s.leaveSurge()
	s.Ops("drain", s.old, "--pod-selector=app=other").WantExit(0).WantStderr("gave pod")
	s.wantUndone()
}

func TestPlanShowsALeftoverSurge(t *testing.T) {
	s := newScene(t, 1, held, minAvailable("1"))
	s.leaveSurge()
	report := s.Ops("plan", s.old, "-o", "json").WantExit(0).Report()
	finding, pod := report.Finding("LeftoverSurge"), report.Pod(s.first)
	harness.SameItems(t, "pods", finding.Pods, []string{s.Namespace + "/" + s.first})
	harness.Contains(t, "fix", finding.Fix, "kubectl ops uncordon "+s.old)
	harness.Equal(t, "class", pod.Class, "ReplicaSet")
	harness.Equal(t, "action", pod.Action, "Surge")

	s.Ops("uncordon", s.old, "--dry-run=server").WantExit(0).WantStderr("gave pod", "(server dry run)")
	harness.Equal(t, "the pod is still marked", marked(s.GetPod(s.first)), true)
}

func TestAMarkFromALaterReleaseIsLeftAlone(t *testing.T) {
	s := newScene(t, 1, held)
	s.leaveSurge()
	s.PatchPod(s.first, fmt.Sprintf(`{"metadata":{"annotations":{%q:"{\"version\":2}"}}}`, surgeMark))
	s.drain().Wait().WantExit(3).WantStderr(s.first, "format version 2")
	s.Ops("uncordon", s.old).WantExit(1).WantStderr(s.first, "format version 2")
	s.history.WantAtLeast(1, s.web)
}

func TestEveryReplyLostOnce(t *testing.T) {
	s := newScene(t, 2, maxUnavailable("0"), func(s *scene) { s.web.StartsIn(300 * time.Millisecond) })
	var lost sync.Map
	s.Shell, _ = s.WithFaults(func(r *http.Request) faultproxy.Fault {
		if _, again := lost.LoadOrStore(r.Method+r.RequestURI, true); again || !faultproxy.IsWrite(r) {
			return faultproxy.None
		}
		return faultproxy.LoseReply
	})
	s.drain().Wait().WantExit(0)
	s.wantSettled(2, s.spare, s.spare)
}
