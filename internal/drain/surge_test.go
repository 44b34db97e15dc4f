package drain

import (
	"context"
	"reflect"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func (e *engineTest) wantSurged() {
	e.t.Helper()
	pod, _ := fakeapi.Get(e.server, e.pods[0])
	owner := metav1.GetControllerOf(pod)
	if !metav1.HasAnnotation(pod.ObjectMeta, marks.SurgeKey) || pod.Labels[cluster.TemplateHashLabel] != "" || owner == nil || owner.Kind != "Deployment" {
		e.t.Fatalf("the pod is not surged: %+v", pod.ObjectMeta)
	}
}

func (e *engineTest) wantRestored() {
	e.t.Helper()
	pod, _ := fakeapi.Get(e.server, e.pods[0])
	if len(pod.Annotations) > 0 || !reflect.DeepEqual(pod.Labels, e.pods[0].Labels) || !reflect.DeepEqual(pod.OwnerReferences, e.pods[0].OwnerReferences) {
		e.t.Errorf("the pod is not as it was: %+v", pod.ObjectMeta)
	}
}

func TestSurgedPodIsEvictedOnlyOnceItsReplacementIsReady(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 1, func(e *engineTest) {
		ended := e.start(e.t.Context())
		replacement := fakeapi.Pod("web", "new", "b")
		e.server.Put(fakeapi.Unready(replacement))
		time.Sleep(time.Minute)
		e.wantSurged()
		e.wantEvictions(0)
		e.server.Put(replacement)
		e.want(ended, report.Drained)
		e.wantEvictions(1)
	})
}

func TestReplacementIsReadAgainBeforeTheEviction(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 1, func(e *engineTest) {
		ctx, interrupt := context.WithCancel(e.t.Context())
		ended := e.start(ctx)
		time.Sleep(time.Second)
		replacement := fakeapi.Pod("web", "new", "b")
		e.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("get", "pods") && request.Name == replacement.Name {
				e.server.Put(fakeapi.Unready(replacement))
			}
			return nil
		})
		e.server.Put(replacement)
		time.Sleep(time.Minute)
		interrupt()
		e.want(ended, report.Interrupted)
		e.wantEvictions(0)
		e.wantRestored()
	})
}

func TestSurgeStartsOverAfterAConflict(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 1, func(e *engineTest) {
		relabel := sync.OnceFunc(func() {
			e.pods[0].Labels["team"] = "web"
			e.server.Put(e.pods[0])
		})
		e.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("patch", "pods") && !request.DryRun() {
				relabel()
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(e.t.Context(), time.Minute)
		defer cancel()
		ended := e.start(ctx)
		time.Sleep(time.Second)
		e.wantSurged()
		e.want(ended, report.TimedOut)
		e.wantRestored()
	})
}

func TestSurgeThatLandsAfterASignalIsUndone(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 1, func(e *engineTest) {
		ctx, interrupt := context.WithCancel(e.t.Context())
		e.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("patch", "pods") && !request.DryRun() && ctx.Err() == nil {
				interrupt()
				time.Sleep(patchGrace / 2)
			}
			return nil
		})
		e.want(e.start(ctx), report.Interrupted)
		time.Sleep(patchGrace)
		e.wantRestored()
		if len(e.eventsOf(report.PodRestored)) != 1 {
			e.t.Error("the restore was not announced")
		}
	})
}

func TestRefusedSurgeFailsTheNodeAndKeepsThePod(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 1, func(e *engineTest) {
		e.server.Intercept(func(request fakeapi.Request) error {
			if request.Is("patch", "pods") {
				return webhookDenial(400)
			}
			return nil
		})
		e.want(e.start(e.t.Context()), report.Failed)
		e.wantEvictions(0)
		e.wantRestored()
	})
}

func TestSurgedPodOfARetiredReplicaSetIsLeftServing(t *testing.T) {
	runEngineTest(t, zeroDowntimeOptions(), 1, func(e *engineTest) {
		ctx, cancel := context.WithTimeout(e.t.Context(), time.Minute)
		defer cancel()
		ended := e.start(ctx)
		time.Sleep(time.Second)
		_, retired := fakeapi.Deployment("web", 0)
		e.server.Put(retired)
		if findings := e.want(ended, report.TimedOut).Findings; len(findings) != 1 || findings[0].Reason != report.LeftoverSurge {
			e.t.Errorf("got findings %+v, want LeftoverSurge", findings)
		}
		e.wantSurged()
	})
}

func TestSurgeKeepsOwnersThatAreNoControllers(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Name: "old", Controller: new(true)}, {Name: "other"}}}}
	owners := controllerPatch(pod, cluster.Owner{Ref: cluster.KindDeployment.Named("shop", "new")}, nil, nil).OwnerReferences
	if len(owners) != 2 || owners[0].Name != "other" || owners[1].Name != "new" {
		t.Errorf("got owners %+v", owners)
	}
}
