package observe_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

// twoNodes has the nodes a and b, and each named Deployment with a pod on both.
func twoNodes(t *testing.T, deployments ...string) *fakeapi.Server {
	server := fakeapi.New(t, fakeapi.Node("a", false), fakeapi.Node("b", false))
	for _, name := range deployments {
		deployment, set := fakeapi.Deployment(name, 2)
		server.Put(deployment, set, fakeapi.Pod(name, "a", "a"), fakeapi.Pod(name, "b", "b"))
	}
	return server
}

func readNodeA(t *testing.T, server *fakeapi.Server, options plan.Options, depth observe.Depth) observe.Observation {
	t.Helper()
	reader := &observe.Reader{Client: server.Client, Options: options}
	nodes, err := reader.Select(t.Context(), observe.Selection{Names: []string{"a"}})
	if err != nil {
		t.Fatal(err)
	}
	observation, err := reader.Read(t.Context(), nodes, depth)
	if err != nil {
		t.Fatal(err)
	}
	return observation
}

// deny forbids requests, each spelled as in "list nodes".
func deny(server *fakeapi.Server, requests ...string) {
	server.Intercept(func(request fakeapi.Request) error {
		if slices.Contains(requests, request.Verb+" "+request.Resource) {
			return apierrors.NewForbidden(corev1.Resource(request.Resource), request.Name, errors.New("no"))
		}
		return nil
	})
}

func wantPods(t *testing.T, observation observe.Observation, want ...string) {
	t.Helper()
	var got []string
	for _, pod := range observation.Pods {
		got = append(got, pod.Name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("pods read: got %q, want %q", got, want)
	}
}

func budgetOver(app string, allowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: fakeapi.Named(app),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels.Set{"app": app}}, MaxUnavailable: new(intstr.FromInt32(allowed))},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
}

func TestReadTakesInOtherNodesPodsOnlyWhereTheyMatter(t *testing.T) {
	server := twoNodes(t, "db", "web")
	server.Put(budgetOver("db", 0), budgetOver("web", 1))

	wantPods(t, readNodeA(t, server, plan.Options{}, observe.Nearby), "db-a", "db-b", "web-a")
	wantPods(t, readNodeA(t, server, plan.Options{DisableEviction: true}, observe.Nearby), "db-a", "web-a")
	wantPods(t, readNodeA(t, server, plan.Options{Wait: plan.Waits{Ready: true}}, observe.Nearby), "db-a", "db-b", "web-a", "web-b")
	whole := readNodeA(t, server, plan.Options{DisableEviction: true}, observe.Everything)
	if wantPods(t, whole, "db-a", "db-b", "web-a", "web-b"); !whole.Whole || len(whole.Nodes) != 2 {
		t.Errorf("a read of everything has %d nodes, and Whole is %t", len(whole.Nodes), whole.Whole)
	}
}

func TestManyOwnersAreListedOrElseReadByName(t *testing.T) {
	for denied, wantGets := range map[string]int{"": 0, "list deployments": 5} {
		server := twoNodes(t, "v", "w", "x", "y", "z")
		gone, _ := fakeapi.Deployment("z", 2)
		server.Delete(gone)
		deny(server, denied)

		controllers := readNodeA(t, server, plan.Options{}, observe.Nearby).Controllers
		if got := len(server.Requests("get", "deployments")); got != wantGets {
			t.Errorf("denied %q: %d gets, want %d", denied, got, wantGets)
		}
		deployment := func(name string) cluster.Reading[cluster.Controller] {
			return controllers[cluster.KindDeployment.Named(fakeapi.Namespace, name)]
		}
		if deployment("v").Object == nil || !deployment("z").Absent {
			t.Errorf("denied %q: got %+v and %+v, want one found and one absent", denied, deployment("v"), deployment("z"))
		}
	}
}

func TestForbiddenReadsAreRecordedAndOnlyPodsAreEssential(t *testing.T) {
	server := twoNodes(t, "web")
	deny(server, "list poddisruptionbudgets", "list nodes", "get replicasets")
	observation := readNodeA(t, server, plan.Options{}, observe.Everything)
	if observation.Whole || len(observation.Gaps) != 2 {
		t.Errorf("Whole is %t, with the gaps %v", observation.Whole, observation.Gaps)
	}
	if set := observation.Controllers[cluster.KindReplicaSet.Named(fakeapi.Namespace, "web-hash")]; set.Absent || !apierrors.IsForbidden(set.Err) {
		t.Errorf("an unreadable owner is recorded as %+v", set)
	}

	server = twoNodes(t, "web")
	deny(server, "list pods")
	_, err := (&observe.Reader{Client: server.Client}).Read(t.Context(), []*cluster.Node{observation.Nodes["a"]}, observe.Nearby)
	if !apierrors.IsForbidden(err) {
		t.Errorf("without pods: got %v", err)
	}
}

func TestRereadListsPodsAgainAndLeavesTheFirstReadAlone(t *testing.T) {
	server := twoNodes(t, "web")
	first := readNodeA(t, server, plan.Options{}, observe.Nearby)
	server.Delete(fakeapi.Pod("web", "a", "a"))
	server.Put(fakeapi.Pod("web", "new", "a"))

	second, err := (&observe.Reader{Client: server.Client}).Reread(t.Context(), first, []*cluster.Node{first.Nodes["a"]})
	if err != nil {
		t.Fatal(err)
	}
	wantPods(t, first, "web-a")
	wantPods(t, second, "web-new")
	if got := len(server.Requests("get", "deployments")); got != 1 {
		t.Errorf("the Deployment was read %d times", got)
	}
}

func TestZeroDowntimeReadsWhatASurgeDependsOn(t *testing.T) {
	server := twoNodes(t, "web")
	pod := fakeapi.Pod("web", "a", "a")
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	server.Put(pod,
		&corev1.PersistentVolumeClaim{ObjectMeta: fakeapi.Named("data"), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "disk"}},
		&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "disk"}},
		&corev1.Service{ObjectMeta: fakeapi.Named("plain"), Spec: corev1.ServiceSpec{Selector: labels.Set{"app": "web"}}},
		&corev1.Service{ObjectMeta: fakeapi.Named("canary"), Spec: corev1.ServiceSpec{Selector: pod.Labels}})

	if plain := readNodeA(t, server, plan.Options{}, observe.Nearby); len(plain.Claims)+len(plain.HashSelectors) > 0 {
		t.Errorf("a plain drain read %v and %v", plain.Claims, plain.HashSelectors)
	}
	observation := readNodeA(t, server, plan.Options{ZeroDowntime: true}, observe.Nearby)
	if observation.Volumes[cluster.KindVolume.Named("", "disk")].Object == nil {
		t.Error("the claim's volume was not read")
	}
	if found := observation.HashSelectors; len(found) != 1 || found[0].Name != "canary" {
		t.Errorf("selectors on the hash: got %v", found)
	}
}

func TestSelect(t *testing.T) {
	reader := &observe.Reader{Client: twoNodes(t).Client}
	for _, test := range []struct {
		selection observe.Selection
		want      string
	}{
		{observe.Selection{}, "[a b]"},
		{observe.Selection{Names: []string{"b", "a", "b"}}, "[b a]"},
		{observe.Selection{Exclude: []string{"a"}}, "[b]"},
		{observe.Selection{Names: []string{"a", "c"}}, `node "c" not found`},
		{observe.Selection{Names: []string{"a", "c"}, IgnoreNotFound: true}, "[a]"},
		{observe.Selection{Names: []string{"a"}, Exclude: []string{"a"}}, "--exclude leaves no nodes"},
		{observe.Selection{Selector: labels.Set{"pool": "gpu"}.AsSelector()}, "no nodes match -l pool=gpu"},
	} {
		nodes, err := reader.Select(t.Context(), test.selection)
		var names []string
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		if got := fmt.Sprint(names, err); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %s, want %s", test.selection, got, test.want)
		}
	}
}
