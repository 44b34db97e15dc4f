package offline_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/observe/offline"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func roomyNode(name string) *corev1.Node {
	node := fakeapi.Node(name, false)
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	return node
}

// shop has two healthy Deployments, each with a pod on a and on b, and a third on b and c.
func shop() []fakeapi.Object {
	objects := []fakeapi.Object{roomyNode("a"), roomyNode("b"), roomyNode("c")}
	for name, node := range map[string]string{"web": "a", "api": "a", "cache": "c"} {
		deployment, set := fakeapi.Deployment(name, 2)
		deployment.Status.Replicas = 2
		objects = append(objects, deployment, set, fakeapi.Pod(name, node, node), fakeapi.Pod(name, "b", "b"))
	}
	return objects
}

// dump prints the objects as kubectl get would, without those of some kinds.
func dump(t *testing.T, objects []fakeapi.Object, without ...string) string {
	t.Helper()
	var text strings.Builder
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		if err == nil && !slices.Contains(without, kinds[0].Kind) {
			object.GetObjectKind().SetGroupVersionKind(kinds[0])
			err = json.NewEncoder(&text).Encode(object)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return text.String()
}

func TestWhatADumpLacksIsNamedAndNotGuessed(t *testing.T) {
	wantReasons(t, mustJudge(t, dump(t, shop())))
	wantReasons(t, mustJudge(t, dump(t, append(shop(), fakeapi.Pod("gone", "a", "a")))), report.Orphaned)
	for _, kind := range []string{"ReplicaSet", "Deployment", "Node"} {
		result := mustJudge(t, dump(t, shop(), kind))
		wantReasons(t, result, report.NotChecked)
		if gap := result.Findings[0].Message; !strings.HasPrefix(gap, "Could not read "+strings.ToLower(kind)+"s") || result.Outcome != report.Failed {
			t.Errorf("without %s: %s, for lack of %s", kind, result.Outcome, gap)
		}
	}
	if result := mustJudge(t, dump(t, shop(), "Pod")); result.Input.Workloads != 3 {
		t.Errorf("without pods, %d workloads were judged", result.Input.Workloads)
	}
}

func TestAManifestIsJudgedAgainstADump(t *testing.T) {
	result := mustJudge(t, dump(t, shop())+budget("web", "app: web", "minAvailable: 2")+deployment("new", 1))
	wantReasons(t, result, report.BudgetNeverAllows, report.Downtime)
	if nodes := result.Findings[0].Nodes; !slices.Equal(nodes, []string{"a", "b"}) {
		t.Errorf("the budget holds up %v", nodes)
	}
}

// record plans for some nodes of a server, and returns what --save would write.
func record(t *testing.T, server *fakeapi.Server, nodes ...string) (report.Report, string) {
	t.Helper()
	recording := offline.Record(observe.Server{Client: server.Client})
	options := plan.Options{FailOn: report.Stall}
	planner := drain.Planner{Source: &observe.Reader{Client: server.Client, Objects: recording, Options: options}, Options: options}
	result := planner.Plan(t.Context(), drain.PlanRequest{Nodes: observe.Selection{Names: nodes}})
	return result, string(recording.Encode())
}

func TestASavedPlanTellsAbsentFromUnread(t *testing.T) {
	// The 403 is believed only once it has lasted for half a minute.
	synctest.Test(t, func(t *testing.T) {
		server := fakeapi.New(t, shop()...)
		_, saved := record(t, server, "a")
		// The owners of the pod on c were not read.
		wantReasons(t, mustJudge(t, saved), report.NotChecked, report.NotChecked)

		server.Put(fakeapi.Pod("gone", "a", "a"))
		server.Intercept(func(request fakeapi.Request) error {
			if request.Resource == "poddisruptionbudgets" {
				return apierrors.NewForbidden(corev1.Resource(request.Resource), "", errors.New("no"))
			}
			return nil
		})
		live, saved := record(t, server)
		wantReasons(t, live, report.Orphaned, report.NotChecked)
		wantReasons(t, mustJudge(t, saved), report.Orphaned, report.NotChecked)
	})
}

func TestASavedPlanHasNoCredentials(t *testing.T) {
	const secret = "hunter2"
	deployment, set := fakeapi.Deployment("db", 1)
	pod := fakeapi.Pod("db", "a", "a")
	pod.Labels["env"] = "production"
	pod.Annotations = map[string]string{"kubectl.kubernetes.io/last-applied-configuration": secret, "karpenter.sh/do-not-disrupt": "true"}
	exec := &corev1.ExecAction{Command: []string{secret}}
	pod.Spec.Containers = []corev1.Container{{
		Name: "main", Command: []string{secret}, Args: []string{secret}, Env: []corev1.EnvVar{{Name: "PASSWORD", Value: secret}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: exec}}, Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: exec}},
	}}
	pod.Spec.InitContainers = pod.Spec.Containers
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: secret}}}}
	deployment.Spec.Template.Spec, deployment.Spec.Template.Annotations, deployment.Annotations = pod.Spec, pod.Annotations, pod.Annotations

	_, saved := record(t, fakeapi.New(t, roomyNode("a"), roomyNode("b"), deployment, set, pod))
	if strings.Contains(saved, secret) || !strings.Contains(saved, `"env":"production"`) {
		t.Errorf("saved:\n%s", saved)
	}
	if result := mustJudge(t, saved); len(result.Findings.Unaccepted(report.DoNotDisrupt)) != 1 {
		t.Errorf("the annotation that a rule reads was lost: %s", result.Findings.Summary())
	}
}

func TestCustomOwnersAreReadThroughTheirDefinitions(t *testing.T) {
	const definition = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions: [{name: v1, subresources: {scale: {specReplicasPath: .spec.size}}}]
`
	pool := func(name string) string {
		return "---\n{apiVersion: example.test/v1, kind: Pool, metadata: {name: " + name + ", namespace: shop, uid: web}, spec: {size: 2, password: hunter2}}\n"
	}
	objects := []fakeapi.Object{roomyNode("a"), roomyNode("b")}
	for _, node := range []string{"a", "b"} {
		pod := fakeapi.Pod("web", node, node)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.test/v1", Kind: "Pool", Name: "web", UID: "web", Controller: new(true)}}
		objects = append(objects, pod)
	}
	pods := dump(t, objects) + budget("web", "app: web", "minAvailable: 100%")
	for input, missing := range map[string]string{pods: "customresourcedefinitions", pods + definition: "pools.example.test"} {
		if got := mustJudge(t, input).Input.Missing; !slices.Contains(got, missing) {
			t.Errorf("%s are not among the missing: %v", missing, got)
		}
	}
	whole := pods + pool("web") + definition
	wantReasons(t, mustJudge(t, whole), report.BudgetNeverAllows)

	input, err := offline.Load(t.Context(), []string{offline.Stdin}, strings.NewReader(whole))
	if err != nil {
		t.Fatal(err)
	}
	saved := string(input.Encode())
	wantReasons(t, mustJudge(t, saved), report.BudgetNeverAllows)
	if strings.Contains(saved, "hunter2") {
		t.Errorf("saved:\n%s", saved)
	}
}

func TestSavedManifestsAreJudgedAsBefore(t *testing.T) {
	input, err := offline.Load(t.Context(), []string{offline.Stdin}, strings.NewReader(deployment("web", 1)))
	if err != nil {
		t.Fatal(err)
	}
	wantReasons(t, mustJudge(t, string(input.Encode())), report.Downtime)
}
