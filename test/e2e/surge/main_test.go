// Package surge proves --zero-downtime and the --wait-for-* flags on a real control plane.
package surge

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const (
	surgeMark = "kubectl-ops/surge"
	nodeMark  = "kubectl-ops/drain"
	csiDriver = "disks.example.com"
	hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
)

func TestMain(m *testing.M) {
	// Some clusters guard owner references, which a surge rewrites.
	strict := []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"}
	os.Exit(harness.Main(m, sandbox.Options{APIServerFlags: strict}))
}

// scene is a node to drain and one to spare, with a Deployment "web" behind a Service on the first.
type scene struct {
	*harness.Env
	old, spare string
	web        *harness.Workload
	// first is the name of web's first pod.
	first   string
	history *harness.Availability
	// lag is set by the tests that compare times.
	lag func() time.Duration
}

// option shapes web, or its surroundings, before it is created.
type option func(*scene)

func newScene(t *testing.T, replicas int, options ...option) *scene {
	t.Helper()
	e := harness.New(t)
	s := &scene{Env: e, old: e.OldNode("old"), spare: e.Node("spare")}
	s.web = e.Deployment("web", replicas).On(s.old).Service()
	for _, apply := range options {
		apply(s)
	}
	s.first = s.web.Create().PodName()
	s.history = e.WatchAvailability()
	return s
}

// held keeps replacements unready until the test lets them go.
func held(s *scene) { s.web.ReplacementsUnready() }

// spread deals web's pods out to both nodes.
func spread(s *scene) { s.web.On(s.old, s.spare) }

// crowded leaves no room for web on the spare node.
func crowded(s *scene) {
	s.web.Requests(corev1.ResourceCPU, "20")
	s.Pod("filler").On(s.spare).Requests(corev1.ResourceCPU, "20").Create()
}

// oneZone puts both of the scene's nodes in a zone of their own, which web's pods do not share.
func oneZone(s *scene) {
	for _, node := range []string{s.old, s.spare} {
		s.PatchNode(node, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, corev1.LabelTopologyZone, s.Namespace))
	}
	s.web.AwayFrom("web", corev1.LabelTopologyZone)
}

func minAvailable(amount string) option { return func(s *scene) { s.web.MinAvailable(amount) } }

func maxUnavailable(amount string) option { return func(s *scene) { s.web.MaxUnavailable(amount) } }

func (s *scene) drain(flags ...string) *harness.Process {
	s.T.Helper()
	return s.Start(append([]string{"drain", s.old, "--zero-downtime"}, flags...)...)
}

// midMove starts a drain of a held scene, and returns once that waits for the replacement.
func (s *scene) midMove(flags ...string) (drain *harness.Process, replacement string) {
	s.T.Helper()
	drain = s.drain(flags...)
	replacement = s.replacement()
	return drain.WaitFor("waiting for a ready replacement", replacement), replacement
}

// replacement waits for a pod of web that runs on the spare node, but is not ready.
func (s *scene) replacement(except ...string) string {
	s.T.Helper()
	var found harness.Pods
	s.Eventually("a replacement to run", func() bool {
		found = s.web.Pods().Live().On(s.spare).Where(func(pod *corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodRunning && pod.Annotations[sandbox.ReadyAnnotation] == "false" && !slices.Contains(except, pod.Name)
		})
		return len(found) > 0
	})
	return found[0].Name
}

// release makes a pod ready, and returns once it is, or is gone.
func (s *scene) release(name string) {
	s.T.Helper()
	s.SetReady(name, true)
	s.Eventually(name+" to be ready", func() bool {
		pod := s.GetPod(name)
		return pod == nil || harness.IsReady(pod)
	})
}

func (s *scene) deployment() *appsv1.Deployment {
	s.T.Helper()
	deployment, err := s.Client.AppsV1().Deployments(s.Namespace).Get(s.T.Context(), s.web.Name, metav1.GetOptions{})
	s.Check(err)
	return deployment
}

// wantSettled checks that web comes to rest with its pods on these nodes, ready, unmarked and in
// a ReplicaSet, and that it never had fewer ready pods or endpoints than floor.
func (s *scene) wantSettled(floor int, nodes ...string) {
	s.T.Helper()
	wantNoMarks(s.Env)
	s.Eventually("web to have ready pods on "+strings.Join(nodes, ", ")+", and no other", func() bool {
		pods := s.web.Pods()
		var found []string
		for _, pod := range pods.Ready() {
			found = append(found, pod.Spec.NodeName)
		}
		slices.Sort(found)
		return len(pods) == len(nodes) && slices.Equal(found, nodes)
	})
	for _, pod := range s.web.Pods() {
		owner := metav1.GetControllerOf(&pod)
		if owner == nil || owner.Kind != "ReplicaSet" || owner.Name != "web-"+pod.Labels[hashLabel] {
			s.T.Errorf("pod %s has labels %v and controller %v", pod.Name, pod.Labels, owner)
		}
	}
	s.history.WantAtLeast(floor, s.web)
}

// wantMoved is wantSettled for a single replica that is now on the spare node.
func (s *scene) wantMoved() {
	s.T.Helper()
	s.wantSettled(1, s.spare)
}

// wantUndone is wantSettled for a single replica that is still the first pod.
func (s *scene) wantUndone() {
	s.T.Helper()
	s.wantSettled(1, s.old)
	harness.Equal(s.T, "the pod that is left", s.web.PodName(), s.first)
}

func marked(pod *corev1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, surgeMark) }

func wantNoMarks(e *harness.Env) {
	e.T.Helper()
	harness.SameItems(e.T, "pods with a surge mark", e.Pods().Live().Where(marked).Names(), nil)
}

func evictions(e *harness.Env) int {
	e.T.Helper()
	return len(e.Requests().To("create", "pods/eviction"))
}
