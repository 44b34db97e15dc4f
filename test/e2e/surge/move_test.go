package surge

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// Without this, a watch that saw nothing would prove all the others.
func TestPlainDrainShowsAsDowntime(t *testing.T) {
	s := newScene(t, 1, held)
	s.Ops("drain", s.old).WantExit(0).WantStderr("Downtime", "--zero-downtime")
	harness.Equal(t, "fewest ready pods", s.history.Pods(s.web).Fewest, 0)
	harness.Equal(t, "fewest ready endpoints", s.history.Endpoints(s.web).Fewest, 0)
}

func TestOneReplicaMovesUnderEachBudget(t *testing.T) {
	t.Parallel()
	for name, budget := range map[string]option{
		"none":                 func(*scene) {},
		"minAvailable 1":       minAvailable("1"),
		"minAvailable 50pct":   minAvailable("50%"),
		"minAvailable 100pct":  minAvailable("100%"),
		"maxUnavailable 0":     maxUnavailable("0"),
		"maxUnavailable 0pct":  maxUnavailable("0%"),
		"maxUnavailable 1":     maxUnavailable("1"),
		"maxUnavailable 25pct": maxUnavailable("25%"),
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1, budget, func(s *scene) { s.web.StartsIn(300 * time.Millisecond) })
			report := s.drain("--fail-on=risk", "-o", "json").Wait().WantExit(0).Report()
			harness.Equal(t, "action", report.Pod(s.first).Action, "Surge")
			harness.Equal(t, "outcome", report.Pod(s.first).Outcome, "Gone")
			s.wantMoved()
		})
	}
}

func TestBothCopiesServeAndOnlyThePodIsWritten(t *testing.T) {
	s := newScene(t, 1, held, minAvailable("1"))
	s.Add(&autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
			MaxReplicas:    3,
		},
	})
	before := s.deployment()
	drain, replacement := s.midMove()

	pod := s.GetPod(s.first)
	owner := metav1.GetControllerOf(pod)
	if !marked(pod) || metav1.HasLabel(pod.ObjectMeta, hashLabel) || len(pod.OwnerReferences) != 1 || owner.UID != before.UID || owner.BlockOwnerDeletion != nil {
		t.Errorf("the surged pod has labels %v, annotations %v and owners %v", pod.Labels, pod.Annotations, pod.OwnerReferences)
	}
	s.Eventually("the Deployment to show as unavailable", func() bool {
		return slices.ContainsFunc(s.deployment().Status.Conditions, func(c appsv1.DeploymentCondition) bool {
			return c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionFalse
		})
	})
	harness.Equal(t, "evictions before the replacement is ready", evictions(s.Env), 0)

	s.release(replacement)
	drain.Wait().WantExit(0).WantStdout("evicting pod "+s.Namespace+"/"+s.first, "pod/"+s.first+" evicted", "node/"+s.old+" drained")
	s.wantMoved()
	harness.Equal(t, "most ready pods", s.history.Pods(s.web).Most, 2)
	harness.Equal(t, "the Deployment's generation", s.deployment().Generation, before.Generation)
	allowed := []string{"patch nodes", "patch pods", "create pods/eviction"}
	for _, write := range s.Requests().Changes() {
		if !slices.Contains(allowed, write.Verb+" "+write.Resource) {
			t.Errorf("the drain made the request %s %s", write.Verb, write.URI)
		}
	}
}

func TestAllReplicasOnTheNode(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		budget        option
		floor, surges int
	}{
		"no budget":           {func(*scene) {}, 1, 0},
		"maxUnavailable 1":    {maxUnavailable("1"), 2, 0},
		"maxUnavailable 0":    {maxUnavailable("0"), 3, 3},
		"minAvailable 3":      {minAvailable("3"), 3, 3},
		"minAvailable 100pct": {minAvailable("100%"), 3, 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3, c.budget, func(s *scene) { s.web.StartsIn(300 * time.Millisecond) })
			result := s.drain().Wait().WantExit(0)
			harness.Equal(t, "surges", len(result.Lines("surging pod")), c.surges)
			s.wantSettled(c.floor, s.spare, s.spare, s.spare)
			if most := s.history.Pods(s.web).Most; most > 4 {
				t.Errorf("web had %d ready pods, more than one extra", most)
			}
		})
	}
}

func TestTwoNodesAtOnce(t *testing.T) {
	e := harness.New(t)
	a, b, spare := e.OldNode("a"), e.OldNode("b"), e.Node("spare")
	plain := e.Deployment("plain", 2).On(a, b).Service().StartsIn(500 * time.Millisecond)
	strict := e.Deployment("strict", 2).On(a, b).Service().StartsIn(500 * time.Millisecond).MaxUnavailable("0")
	store := e.StatefulSet("store", 2).On(a, b).Service().StartsIn(500 * time.Millisecond)
	single := e.Deployment("single", 1).On(b).Service().StartsIn(500 * time.Millisecond)
	e.Create(plain, strict, store, single)
	history := e.WatchAvailability()

	e.Ops("drain", a, b, "--parallel=2", "--zero-downtime").WantExit(0)
	harness.Equal(t, "ready pods on the spare node", len(e.Pods().On(spare).Ready()), 7)
	harness.Equal(t, "pods", len(e.Pods()), 7)
	history.WantAtLeast(1, plain, store, single)
	history.WantAtLeast(2, strict)
	wantNoMarks(e)
}

func TestMinReadySecondsIsHonoured(t *testing.T) {
	const minReady = 2 * time.Second
	s := newScene(t, 1, held, minAvailable("1"), func(s *scene) {
		s.web.Strategy(func(spec *appsv1.DeploymentSpec) { spec.MinReadySeconds = int32(minReady.Seconds()) })
	})
	drain, replacement := s.midMove()
	stillUnready := time.Now()
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantMoved()
	if waited := s.Requests().To("create", "pods/eviction")[0].Received.Sub(stillUnready); waited < minReady {
		t.Errorf("the pod was evicted %s after its replacement became ready", waited)
	}
}

// By our own clock, the replacement would never have been ready for long enough.
func TestMinReadySecondsRunsOnTheServersClock(t *testing.T) {
	s := newScene(t, 1)
	s.Kubectl("patch", "deployment", "web", "-p", `{"spec":{"minReadySeconds":500}}`).WantExit(0)
	s.Eventually("the Deployment's status to follow", func() bool {
		deployment := s.deployment()
		return deployment.Status.ObservedGeneration == deployment.Generation
	})
	s.WithServerClock(time.Hour).Ops("drain", s.old, "--zero-downtime").WantExit(0)
	s.web.WaitReadyOn(s.spare, 1)
}

func TestOtherWorkloadsMoveMeanwhile(t *testing.T) {
	s := newScene(t, 1, held)
	wide := s.Deployment("wide", 4).On(s.old, s.spare).Service()
	quick := s.Deployment("quick", 1).On(s.old).Service()
	batch := s.Job("batch", 1).On(s.old)
	s.Create(wide, quick, batch)
	history := s.WatchAvailability()

	drain, replacement := s.midMove("-o", "json")
	s.Eventually("all other pods to leave", func() bool { return slices.Equal(s.Pods().On(s.old).Names(), []string{s.first}) })
	s.release(replacement)
	for _, pod := range drain.Wait().WantExit(0).Report().Node(s.old).Pods {
		if exempt := pod.Class == "Job" || strings.HasPrefix(pod.Name, "wide-"); exempt != (pod.Action == "Evict") {
			t.Errorf("pod %s has the action %s", pod.Name, pod.Action)
		}
	}
	history.WantAtLeast(1, wide, quick)
	s.wantMoved()
}

func TestOldAndNewReplicaSetsAreOneWorkload(t *testing.T) {
	s := newScene(t, 1, held, func(s *scene) {
		// The rollout stands still, with a ready pod in each ReplicaSet.
		s.web.Strategy(func(spec *appsv1.DeploymentSpec) {
			spec.MinReadySeconds, spec.ProgressDeadlineSeconds = 3600, new(int32(7200))
		})
	})
	s.release(s.rollOut())

	report := s.Ops("plan", s.old, "--zero-downtime", "-o", "json").WantExit(0).Report()
	harness.Equal(t, "action", report.Pod(s.first).Action, "Evict")
	harness.Equal(t, "a Downtime finding", report.Has("Downtime"), false)
	both := s.Ops("plan", s.old, s.spare, "--zero-downtime", "-o", "json").WantExit(3).Report()
	harness.Contains(t, "message", both.Finding("Downtime").Message, "Deployment "+s.Namespace+"/web", "all 2")
}

func TestAForeignReplicaSetDoesNotAdoptThePod(t *testing.T) {
	s := newScene(t, 1, held)
	// It would take in, and then delete, any pod of web that has no controller.
	foreign := s.ReplicaSet("web", 0).Object.(*appsv1.ReplicaSet)
	// With a controller of its own, it is safe from being adopted by the Deployment in turn.
	holder := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "holder"}}
	s.Add(holder)
	foreign.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(holder, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	s.Add(foreign)
	drain, replacement := s.midMove()
	s.release(replacement)
	drain.Wait().WantExit(0).WantStdout("pod/" + s.first + " evicted")
	s.wantMoved()
}

func TestWorkloadsThatShareABudget(t *testing.T) {
	s := newScene(t, 1, func(s *scene) { s.web.Label("tier", "front") })
	api := s.Deployment("api", 2).On(s.old).Service().Label("tier", "front").Create()
	s.AddBudget("front", policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "front"}}, MaxUnavailable: harness.Amount("0"),
	})
	history := s.WatchAvailability()
	s.drain("--fail-on=stall").Wait().WantExit(0)
	harness.Equal(t, "ready pods of api on the spare node", len(api.Pods().On(s.spare).Ready()), 2)
	history.WantAtLeast(1, api)
	s.wantMoved()
}

func TestDryRunsChangeNothing(t *testing.T) {
	s := newScene(t, 1, minAvailable("1"))
	version := s.GetPod(s.first).ResourceVersion
	for _, mode := range []string{"client", "server"} {
		report := s.drain("--dry-run="+mode, "--fail-on=risk", "-o", "json").Wait().WantExit(0).Report()
		harness.Equal(t, "action", report.Pod(s.first).Action, "Surge")
	}
	harness.Equal(t, "the pod's resource version", s.GetPod(s.first).ResourceVersion, version)
	harness.Equal(t, "cordoned", s.Cordoned(s.old), false)
}
