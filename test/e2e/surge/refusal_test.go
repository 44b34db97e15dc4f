package surge

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// immovable is a single replica named web that cannot have a second copy.
type immovable struct {
	// before shapes it, and after adds what needs its pod to exist.
	before, after option
	cause         string
}

func immovables() map[string]immovable {
	hashOf := func(s *scene) map[string]string {
		return map[string]string{hashLabel: s.GetPod(s.first).Labels[hashLabel]}
	}
	claim := func(mode corev1.PersistentVolumeAccessMode) option {
		return func(s *scene) {
			s.CSIClaim("data", csiDriver, mode)
			s.web.Claim("data")
		}
	}
	return map[string]immovable{
		"StatefulSet": {cause: "only a Deployment", before: func(s *scene) { s.web = s.StatefulSet("web", 1).On(s.old) }},
		"ReplicaSet":  {cause: "only a Deployment", before: func(s *scene) { s.web = s.ReplicaSet("web", 1).On(s.old) }},
		"Recreate":    {cause: "Recreate", before: func(s *scene) { s.web.Recreate() }},
		"maxSurge 0": {cause: "maxSurge is 0", before: func(s *scene) {
			s.web.Strategy(func(spec *appsv1.DeploymentSpec) {
				spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("0%")), MaxUnavailable: new(intstr.FromInt(1))}
			})
		}},
		"ReadWriteOnce":      {cause: "claim data is ReadWriteOnce", before: claim(corev1.ReadWriteOnce)},
		"no room":            {cause: "no room", before: crowded},
		"zone anti-affinity": {cause: "no room", before: oneZone},
		"template selects the node": {cause: "no room", before: func(s *scene) {
			s.web.Template(func(template *corev1.PodTemplateSpec) { template.Spec.NodeSelector[corev1.LabelHostname] = s.old })
		}},
		"Service on the hash": {cause: "Service %s/canary selects on " + hashLabel, after: func(s *scene) {
			s.Add(&corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: "canary"},
				Spec:       corev1.ServiceSpec{Selector: hashOf(s), Ports: []corev1.ServicePort{{Port: 80}}},
			})
		}},
		"budget on the hash": {cause: "PodDisruptionBudget %s/canary selects on " + hashLabel, after: func(s *scene) {
			s.AddBudget("canary", policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: hashOf(s)}, MaxUnavailable: harness.Amount("1")})
		}},
		"NetworkPolicy on the hash": {cause: "NetworkPolicy %s/canary selects on " + hashLabel, after: func(s *scene) {
			s.Add(&networkingv1.NetworkPolicy{
				ObjectMeta: metav1.ObjectMeta{Name: "canary"},
				Spec:       networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: hashOf(s)}},
			})
		}},
	}
}

func TestWhatCannotBeMovedIsRefusedUntilAccepted(t *testing.T) {
	t.Parallel()
	for name, c := range immovables() {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 1, func(s *scene) {
				if c.before != nil {
					c.before(s)
				}
			})
			if c.after != nil {
				c.after(s)
			}
			accept := s.wantRefusal(strings.ReplaceAll(c.cause, "%s", s.Namespace))

			report := s.drain("--accept", accept, "-o", "json").Wait().WantExit(0).Report()
			harness.Equal(t, "accepted", report.Finding("Downtime").Accepted, true)
			harness.Equal(t, "action", report.Pod(s.first).Action, "Evict")
			harness.Equal(t, "patches of pods", len(s.Requests().To("patch", "pods")), 0)
			harness.Equal(t, "pods on the node", len(s.Pods().On(s.old)), 0)
		})
	}
}

// wantRefusal checks that plan and drain refuse web alike, and returns the --accept that they name.
func (s *scene) wantRefusal(cause string) string {
	s.T.Helper()
	accept := "Downtime=" + s.Namespace + "/web"
	for _, command := range []string{"plan", "drain"} {
		report := s.Ops(command, s.old, "--zero-downtime", "-o", "json").WantExit(3).Report()
		finding := report.Finding("Downtime")
		harness.Equal(s.T, command+": severity", finding.Severity, "Blocker")
		harness.Contains(s.T, command+": message", finding.Message, s.Namespace+"/web", cause)
		harness.Contains(s.T, command+": fix", finding.Fix, "--accept "+accept)
	}
	for _, write := range s.Requests().Changes().Where(func(r sandbox.Request) bool { return strings.HasPrefix(r.UserAgent, "kubectl-ops") }) {
		s.T.Errorf("a write before the refusal: %s", write.URI)
	}
	return accept
}

func TestATemplateThatNamesTheNodeIsRefused(t *testing.T) {
	s := newScene(t, 1, func(s *scene) {
		s.web.On().NamesNode(s.old)
	})
	accept := s.wantRefusal("its template names the node " + s.old)
	s.drain("--dry-run", "--accept", accept).Wait().WantExit(0).WantStderr("ReturnsToNode")
}

func TestARolloutUnderWayIsRefused(t *testing.T) {
	s := newScene(t, 1, held)
	s.rollOut()
	s.Eventually("the Deployment to count both pods", func() bool { return s.deployment().Status.Replicas == 2 })
	s.wantRefusal("a rollout is under way")
}

func TestReplicasWithNowhereToGoAreRefused(t *testing.T) {
	s := newScene(t, 2)
	s.Cordon(s.spare)
	s.wantRefusal("no replacement would find room")
}

func TestReplicasThatMustStayTogetherAreRefused(t *testing.T) {
	s := newScene(t, 2, func(s *scene) { s.web.Near("web", corev1.LabelHostname) })
	accept := s.wantRefusal("no replacement would find room")
	s.drain("--accept", accept).Wait().WantExit(0)
	harness.Equal(t, "ready pods on the spare node", len(s.web.Pods().On(s.spare).Ready()), 2)
}

func TestASharedClaimIsNoObstacle(t *testing.T) {
	s := newScene(t, 1, func(s *scene) {
		s.CSIClaim("data", csiDriver, corev1.ReadWriteMany)
		s.web.Claim("data")
	})
	s.drain().Wait().WantExit(0)
	s.wantMoved()
}

func TestAnAcceptanceCoversOnlyItsWorkload(t *testing.T) {
	s := newScene(t, 1)
	s.Create(s.StatefulSet("db", 1).On(s.old), s.StatefulSet("queue", 1).On(s.old))
	s.drain("--accept", "Downtime="+s.Namespace+"/db").Wait().WantExit(3).WantStderr("--accept Downtime=" + s.Namespace + "/queue")
	// A workload that can be kept up still is, even where its downtime is accepted.
	s.drain("--accept", "Downtime="+s.Namespace).Wait().WantExit(0)
	s.wantMoved()
}

func TestAcceptedDowntimeStillWaitsForTheReplacement(t *testing.T) {
	s := newScene(t, 1, held, oneZone)
	drain := s.drain("--accept", "Downtime")
	replacement := s.replacement()
	drain.WaitFor("0 of 1 pods ready", replacement)
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantSettled(0, s.spare)
}

func TestASurgeThatFindsNoRoomAfterAll(t *testing.T) {
	s := newScene(t, 1, held)
	drain, _ := s.midMove()
	s.Cordon(s.spare)
	s.Eventually("the drain to give the scheduler's message", func() bool {
		for _, name := range s.Pods().On(s.spare).Names() {
			s.DeletePod(name)
		}
		return len(drain.Output().Lines("waiting for a ready replacement", "nodes are available")) > 0 && len(s.Pods().On("")) == 1
	})
	drain.Kill()

	// With its downtime accepted, the pod no longer waits for a replacement that has no node.
	s.drain("--accept", "Downtime,NoRoom").Wait().WantExit(0)
	harness.Equal(t, "pods on the node", len(s.Pods().On(s.old)), 0)
}

func TestFlagsThatContradictZeroDowntime(t *testing.T) {
	e := harness.New(t)
	for _, flag := range []string{"--disable-eviction", "--wait-for-ready=false"} {
		e.Ops("drain", "any", "--zero-downtime", flag).WantExit(2).WantStderr(flag)
	}
	harness.Equal(t, "requests", len(e.Requests()), 0)
}
