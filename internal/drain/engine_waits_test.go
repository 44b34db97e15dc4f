package drain

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func webBudget(allowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: fakeapi.Named("web"),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
}

func TestRefusedPodsAreTriedOnceAndThenInTurn(t *testing.T) {
	const pods = 100
	overBudget := statusWithCause(http.StatusTooManyRequests, policyv1.DisruptionBudgetCause)
	for name, c := range map[string]struct {
		watched bool
		refusal error
		// notice is how long it may take to find that the pods can go.
		notice time.Duration
	}{
		"budget":            {true, overBudget, 100 * time.Millisecond},
		"unreadable budget": {false, overBudget, 3 * time.Second},
		"webhook":           {false, webhookDenial(http.StatusTooManyRequests), 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			runEngineTest(t, plan.Options{}, pods, func(e *engineTest) {
				var open atomic.Bool
				e.onEviction(func(fakeapi.Request) error {
					if open.Load() {
						return nil
					}
					return c.refusal
				})
				if c.watched {
					e.server.Put(webBudget(0))
				}
				ended := e.start(e.t.Context())
				time.Sleep(4*time.Minute + time.Second)
				attempts := map[string]int{}
				sent := e.server.Requests("create", "pods/eviction")
				for _, request := range sent {
					if attempts[request.Name]++; attempts[request.Name] > 2 {
						e.t.Fatalf("pod %s was tried a third time before others had their second", request.Name)
					}
				}
				if retries := len(sent) - pods; len(attempts) != pods || retries < 4*20 || retries > 4*30 {
					e.t.Errorf("%d pods were tried, with %d retries in four minutes", len(attempts), retries)
				}

				opened := time.Now()
				if open.Store(true); c.watched {
					e.server.Put(webBudget(pods))
				}
				e.want(ended, report.Drained)
				if took := time.Since(opened); took > c.notice {
					e.t.Errorf("the drain ended %s after the pods could go", took)
				}
			})
		})
	}
}

// ownedBy gives the pod a custom controller, of which nothing is known.
func ownedBy(kind string, pod *corev1.Pod) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: "web", UID: "web", Controller: new(true)}}
	return pod
}

func TestAnUnknownOwnersReplacementIsAwaitedOnlyIfItAppearsSoon(t *testing.T) {
	for appears, awaited := range map[time.Duration]bool{8 * time.Second: true, 12 * time.Second: false} {
		runEngineTest(t, plan.Options{Wait: plan.Waits{Ready: true}}, 1, func(e *engineTest) {
			e.server.Put(ownedBy("Pool", e.pods[0]))
			ended := e.start(e.t.Context())
			time.Sleep(appears)
			replacement := ownedBy("Pool", fakeapi.Pod("web", "new", "b"))
			e.server.Put(fakeapi.Unready(replacement))
			time.Sleep(time.Hour)
			if waiting := len(ended) == 0; waiting != awaited {
				e.t.Errorf("with a replacement after %s, the drain waits: %t", appears, waiting)
			}
			e.server.Put(replacement)
			if moved := e.want(ended, report.Drained).Report.Pods[0].MovedTo; (moved == "b") != awaited {
				e.t.Errorf("with a replacement after %s, the pod moved to %q", appears, moved)
			}
		})
	}
}

func TestAReplacementWhoseNodeWasJustCordonedIsNotReliedOn(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 2, func(e *engineTest) {
		e.server.Put(fakeapi.Pod("web", "1", "b"))
		e.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("get", "nodes") && request.Name == "b" {
				e.server.Put(fakeapi.Node("b", true))
			}
			return nil
		})
		ctx, interrupt := context.WithCancel(e.t.Context())
		ended := e.start(ctx)
		time.Sleep(time.Second)
		e.wantSurged()
		e.wantEvictions(0)
		interrupt()
		e.want(ended, report.Interrupted)
	})
}

func TestAReplacementsNodeIsReadAgainIfTheReadOfThePodWasSlow(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 2, func(e *engineTest) {
		e.server.Put(fakeapi.Pod("web", "1", "b"))
		e.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("get", "pods") {
				time.Sleep(2 * step.RecheckLimit)
			}
			return nil
		})
		ctx, interrupt := context.WithCancel(e.t.Context())
		ended := e.start(ctx)
		time.Sleep(time.Minute)
		e.wantEvictions(0)
		e.server.Intercept(func(fakeapi.Request) error { return nil })
		time.Sleep(time.Minute)
		e.wantEvictions(1)
		interrupt()
		<-ended
	})
}

func drainedByAnother(name string) *corev1.Node {
	node := fakeapi.Node(name, true)
	node.Annotations = map[string]string{marks.NodeKey: `{"version":1,"roll":{"phase":"Drain"}}`}
	return node
}

func TestCommandsThatRelyOnEachOthersPodsTakeTurns(t *testing.T) {
	// Node a's turn must be far from the one that it would have if the names were in the other order.
	var turns []time.Duration
	for _, other := range []string{"0", "b"} {
		runEngineTest(t, zeroDowntimeOptions(), 2, func(e *engineTest) {
			deployment, _ := fakeapi.Deployment("web", 2)
			deployment.Spec.Strategy.Type = "Recreate"
			e.server.Put(deployment, drainedByAnother(other), fakeapi.Pod("web", "1", other))
			time.Sleep(2 * time.Second)
			started := time.Now()
			ended := e.start(e.t.Context())
			time.Sleep(15 * time.Second)
			if sent := e.server.Requests("create", "pods/eviction"); len(sent) == 1 {
				turns = append(turns, sent[0].Time.Sub(started))
			}
			e.server.Put(fakeapi.Pod("web", "new", "c"))
			e.want(ended, report.Drained)
		})
	}
	if len(turns) != 2 || (turns[0]-turns[1]).Abs() < 4*time.Second || slices.Min(turns) < 5*time.Second {
		t.Errorf("got turns after %v, want two that are seconds apart, and seconds after the cordon", turns)
	}
}

func TestDeleteAfterDoesNotWaitForAWebhookThatHangs(t *testing.T) {
	runEngineTest(t, plan.Options{DeleteAfter: 5 * time.Second}, concurrentWrites+1, func(e *engineTest) {
		e.onEviction(func(fakeapi.Request) error { time.Sleep(30 * time.Second); return webhookDenial(500) })
		ended := e.start(e.t.Context())
		time.Sleep(6 * time.Second)
		if deletes := len(e.server.Requests("delete", "pods")); deletes != len(e.pods) {
			e.t.Errorf("%d of %d pods were deleted in time", deletes, len(e.pods))
		}
		e.want(ended, report.Drained)
	})
}

func TestTheCostHasEvenAnOutageBetweenTwoSteps(t *testing.T) {
	for _, outage := range []time.Duration{0, 7 * time.Second} {
		runEngineTest(t, plan.Options{Wait: plan.Waits{Ready: true}}, 1, func(e *engineTest) {
			e.onEviction(func(fakeapi.Request) error {
				e.server.Put(fakeapi.Unready(e.pods[0]))
				time.AfterFunc(outage, func() { e.server.Put(fakeapi.Pod("web", "new", "b")) })
				return nil
			})
			e.want(e.start(e.t.Context()), report.Drained)
			want := report.WorkloadCost{Namespace: "shop", Kind: "Deployment", Name: "web", Evictions: 1, ReadyBefore: 1, SecondsDown: report.Seconds(outage.Seconds())}
			if got := e.engine.Workloads(); !slices.Equal(got, []report.WorkloadCost{want}) {
				e.t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestTheCostHasTheOutageOfAWorkloadThatWasDownAtFirst(t *testing.T) {
	runEngineTest(t, plan.Options{Wait: plan.Waits{Ready: true}}, 1, func(e *engineTest) {
		e.server.Put(fakeapi.Unready(e.pods[0]))
		e.onEviction(func(fakeapi.Request) error {
			e.server.Put(fakeapi.Pod("web", "new", "b"))
			e.server.Put(fakeapi.Unready(fakeapi.Pod("web", "new", "b")))
			time.Sleep(3 * time.Second)
			e.server.Put(fakeapi.Pod("web", "new", "b"))
			return nil
		})
		e.want(e.start(e.t.Context()), report.Drained)
		if got := e.engine.Workloads(); len(got) != 1 || got[0].ReadyBefore != 0 || got[0].SecondsDown != 3 {
			e.t.Errorf("got %+v, want no ready pod before, and 3 s down", got)
		}
	})
}

func TestWatchesEndWithTheirNode(t *testing.T) {
	runEngineTest(t, plan.Options{Wait: plan.Waits{Ready: true}}, 0, func(e *engineTest) {
		const namespaces = 20
		var replacements []fakeapi.Object
		for i := range namespaces {
			deployment, set := fakeapi.Deployment("web", 1)
			objects := []fakeapi.Object{deployment, set, fakeapi.Pod("web", fmt.Sprint(i), "a"), fakeapi.Pod("web", fmt.Sprint("new", i), "b")}
			for _, object := range objects {
				object.SetNamespace(fmt.Sprint("team", i))
			}
			e.server.Put(objects[:3]...)
			replacements = append(replacements, objects[3])
		}
		ended := e.start(e.t.Context())
		time.Sleep(time.Second)
		during := e.server.OpenWatches()
		e.server.Put(replacements...)
		e.want(ended, report.Drained)
		time.Sleep(time.Second)
		if after := e.server.OpenWatches(); during < 3*namespaces || after > 8 {
			e.t.Errorf("got %d watches during the drain, and %d after it", during, after)
		}
	})
}

func TestAPodAwaitsNoReplacementAfterItsOwnEvictionHasFailed(t *testing.T) {
	for name, failure := range map[string]error{
		"budget":  statusWithCause(http.StatusTooManyRequests, policyv1.DisruptionBudgetCause),
		"webhook": webhookDenial(http.StatusInternalServerError),
		"server":  apierrors.NewServiceUnavailable("restarting"),
	} {
		t.Run(name, func(t *testing.T) {
			runEngineTest(t, zeroDowntimeOptions(), 2, func(e *engineTest) {
				deployment, _ := fakeapi.Deployment("web", 2)
				deployment.Spec.Strategy.Type = "Recreate"
				e.server.Put(deployment, drainedByAnother("b"), fakeapi.Pod("web", "1", "b"))
				e.onEviction(func(fakeapi.Request) error { return failure })
				ctx, interrupt := context.WithCancel(e.t.Context())
				ended := e.start(ctx)
				time.Sleep(time.Minute)
				if sent := len(e.server.Requests("create", "pods/eviction")); sent < 4 {
					e.t.Errorf("%d evictions were tried in a minute, as if a replacement were on its way", sent)
				}
				interrupt()
				e.want(ended, report.Interrupted)
			})
		})
	}
}
