package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

// engineTest is a cordoned node "a", on which Deployment "web" has all of its pods.
type engineTest struct {
	t       *testing.T
	server  *fakeapi.Server
	drainer *Drainer
	engine  *engine
	pods    []*corev1.Pod

	lock   sync.Mutex
	events []report.Event
}

func runEngineTest(t *testing.T, options plan.Options, replicas int32, test func(*engineTest)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		deployment, set := fakeapi.Deployment("web", replicas)
		e := &engineTest{t: t, server: fakeapi.New(t, fakeapi.Node("a", true), fakeapi.Node("b", false), deployment, set)}
		for i := range replicas {
			e.pods = append(e.pods, fakeapi.Pod("web", fmt.Sprint(i), "a"))
			e.server.Put(e.pods[i])
		}
		e.drainer = New(&observe.Reader{Client: e.server.Client, Options: options}, func(event report.Event) {
			e.lock.Lock()
			defer e.lock.Unlock()
			e.events = append(e.events, event)
		})
		e.engine = e.drainer.NewOperation(t.Context(), Settings{}).engine
		test(e)
		e.engine.Close()
		time.Sleep(time.Minute)
		if open := e.server.OpenWatches(); open > 0 {
			t.Errorf("%d watches outlive the engine", open)
		}
	})
}

func zeroDowntimeOptions() plan.Options {
	return plan.Options{ZeroDowntime: true, Wait: plan.Waits{Ready: true}}
}

// start begins to empty node a.
func (e *engineTest) start(ctx context.Context) <-chan NodeResult {
	e.t.Helper()
	reader := e.drainer.Reader
	node, err := reader.Node(ctx, "a")
	if err != nil {
		e.t.Fatal(err)
	}
	seen, err := reader.Read(ctx, []*cluster.Node{node}, observe.Nearby)
	if err != nil {
		e.t.Fatal(err)
	}
	verdicts := plan.Together(seen.Snapshot, []string{"a"}, reader.Options).Verdicts["a"]
	task := step.Task{
		Node: "a", UID: node.UID, Planned: verdicts,
		PostDrainWaits: plan.PostDrainWaits(cluster.NewIndex(seen.Snapshot), node, verdicts, reader.Options.Wait),
	}
	ended := make(chan NodeResult, 1)
	go func() { ended <- e.engine.run(ctx, task, seen) }()
	return ended
}

func (e *engineTest) want(ended <-chan NodeResult, outcome report.Outcome) NodeResult {
	e.t.Helper()
	select {
	case ending := <-ended:
		if ending.Report.Outcome != outcome {
			e.t.Errorf("the node ended as %s (%s), want %s", ending.Report.Outcome, ending.Report.Message, outcome)
		}
		return ending
	case <-time.After(time.Hour):
		e.t.Fatalf("the node has not ended as %s after an hour", outcome)
		return NodeResult{}
	}
}

func (e *engineTest) wantEvictions(count int) {
	e.t.Helper()
	if got := len(e.server.Requests("create", "pods/eviction")); got != count {
		e.t.Errorf("got %d evictions, want %d", got, count)
	}
}

func (e *engineTest) eventsOf(kind report.EventKind) []report.Event {
	e.lock.Lock()
	defer e.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(e.events), func(event report.Event) bool { return event.Kind != kind })
}

func (e *engineTest) onEviction(answer func(fakeapi.Request) error) {
	e.server.Intercept(func(request fakeapi.Request) error {
		if request.Is("create", "pods/eviction") {
			return answer(request)
		}
		return nil
	})
}

func webhookDenial(code int32) error {
	denial := apierrors.NewBadRequest(`admission webhook "guard" denied the request: not now`)
	denial.ErrStatus.Code, denial.ErrStatus.Reason = code, ""
	return denial
}

func TestEngineBoundsTheEvictionsInFlight(t *testing.T) {
	runEngineTest(t, plan.Options{}, concurrentWrites+8, func(e *engineTest) {
		release := make(chan struct{})
		e.onEviction(func(fakeapi.Request) error { <-release; return nil })
		ended := e.start(e.t.Context())
		time.Sleep(time.Second)
		e.wantEvictions(concurrentWrites)
		close(release)
		e.want(ended, report.Drained)
		e.wantEvictions(len(e.pods))
		if evicted := len(e.eventsOf(report.PodEvicted)); evicted != len(e.pods) {
			e.t.Errorf("%d of %d pods were announced as evicted", evicted, len(e.pods))
		}
	})
}

func TestEngineAnnouncesADenialOnceAndReportsItAtTheDeadline(t *testing.T) {
	runEngineTest(t, plan.Options{}, 1, func(e *engineTest) {
		e.onEviction(func(fakeapi.Request) error { return webhookDenial(400) })
		ctx, cancel := context.WithTimeout(e.t.Context(), time.Minute+time.Second/2)
		defer cancel()
		started := time.Now()
		pod := e.want(e.start(ctx), report.TimedOut).Report.Pods[0]
		if pod.Outcome != report.PodRemaining || pod.Wait.Reason != report.WaitAdmission || pod.Wait.Since.Sub(started) > time.Second {
			e.t.Errorf("the pod is %s, waiting for %+v", pod.Outcome, pod.Wait)
		}
		if announced := e.eventsOf(report.Waiting); len(announced) != 1 {
			e.t.Errorf("announced %+v, want one wait", announced)
		}
		if attempts := len(e.server.Requests("create", "pods/eviction")); attempts < 10 || attempts > 16 {
			e.t.Errorf("%d attempts in a minute, want one every 5 s", attempts)
		}
	})
}

func TestEngineEvictsAPodThatLandsLate(t *testing.T) {
	runEngineTest(t, plan.Options{}, 1, func(e *engineTest) {
		deployment, set := fakeapi.Deployment("late", 1)
		land := sync.OnceFunc(func() { e.server.Put(deployment, set, fakeapi.Pod("late", "0", "a")) })
		e.onEviction(func(fakeapi.Request) error { land(); return nil })
		e.want(e.start(e.t.Context()), report.Drained)
		e.wantEvictions(2)
	})
}

func TestEngineEndsWithItsNode(t *testing.T) {
	for outcome, change := range map[report.Outcome]func(*engineTest){
		report.Gone:    func(e *engineTest) { e.server.Delete(fakeapi.Node("a", true)) },
		report.Failed:  func(e *engineTest) { e.server.Put(fakeapi.Node("a", false)) },
		report.Skipped: func(e *engineTest) { e.engine.post(func() { e.engine.endAll(report.Skipped, "stopped") }) },
	} {
		runEngineTest(t, plan.Options{}, 1, func(e *engineTest) {
			e.onEviction(func(fakeapi.Request) error { return webhookDenial(400) })
			ended := e.start(e.t.Context())
			time.Sleep(time.Second)
			change(e)
			e.want(ended, outcome)
		})
	}
}

func TestEngineLetsAnEvictionInFlightEndAfterASignal(t *testing.T) {
	runEngineTest(t, plan.Options{}, 1, func(e *engineTest) {
		ctx, interrupt := context.WithCancel(e.t.Context())
		var answered atomic.Bool
		e.onEviction(func(fakeapi.Request) error {
			interrupt()
			time.Sleep(evictionGrace / 2)
			answered.Store(true)
			return nil
		})
		pod := e.want(e.start(ctx), report.Interrupted).Report.Pods[0]
		if pod.Outcome != report.PodUnconfirmed || !answered.Load() {
			e.t.Errorf("the pod is %s, and its eviction was answered: %t", pod.Outcome, answered.Load())
		}
	})
}

func TestEngineRepeatsAnEvictionThatGotNoAnswer(t *testing.T) {
	runEngineTest(t, plan.Options{}, 1, func(e *engineTest) {
		var attempts atomic.Int32
		e.onEviction(func(fakeapi.Request) error {
			if attempts.Add(1) < 3 {
				return errors.New("connection reset")
			}
			return nil
		})
		e.want(e.start(e.t.Context()), report.Drained)
		e.wantEvictions(3)
	})
}
