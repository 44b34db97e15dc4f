package status_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/status"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func marked(name string, cordoned bool, mark marks.Node) *corev1.Node {
	node := fakeapi.Node(name, cordoned)
	node.Annotations = map[string]string{marks.NodeKey: *mark.Annotation()}
	return node
}

func heldSince(name string, since time.Time) *corev1.Node {
	return marked(name, true, marks.Node{Drain: &marks.Drain{OwnCordon: true, By: "ci", Reason: "kernel", Since: since}})
}

// rollingNode is in COMMAND under the roll that took its Lease at that time.
func rollingNode(name string, acquired time.Time) *corev1.Node {
	node := marked(name, true, marks.Node{
		Drain:  &marks.Drain{OwnCordon: true, ForRoll: true, By: "ci", Since: acquired},
		Roll:   &marks.Roll{RunID: "k", Phase: marks.PhaseCommand},
		Holder: &marks.Holder{Lease: fakeapi.Namespace + "/roll", AcquireTime: acquired},
		Added:  []marks.AddedKey{"karpenter.sh/do-not-disrupt"},
	})
	node.Annotations["karpenter.sh/do-not-disrupt"] = "true"
	return node
}

func lease(acquired, renewed time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: fakeapi.Named("roll"), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("ci"), LeaseDurationSeconds: new(int32(600)),
		AcquireTime: &metav1.MicroTime{Time: acquired}, RenewTime: &metav1.MicroTime{Time: renewed},
	}}
}

func newReader(server *fakeapi.Server) *status.Reader {
	return &status.Reader{Client: server.Client, Lease: types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "roll"}}
}

func read(t *testing.T, reader *status.Reader) report.MaintenanceStatus {
	t.Helper()
	result, err := reader.Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func names(result report.MaintenanceStatus) (names []string) {
	for _, node := range result.Nodes {
		names = append(names, node.Name)
	}
	return names
}

func TestWhichNodesAreListed(t *testing.T) {
	damaged := fakeapi.Node("damaged", false)
	damaged.Annotations = map[string]string{marks.NodeKey: "{"}
	reader := newReader(fakeapi.New(t, damaged, fakeapi.Node("open", false), fakeapi.Node("plain", true),
		heldSince("new", time.Now()), heldSince("old", time.Now().Add(-48*time.Hour)),
		marked("rolled", false, marks.Node{Roll: &marks.Roll{RunID: "k", Phase: marks.PhaseDone}}),
		fakeapi.Pod("web", "1", "old"), fakeapi.Pod("web", "2", "open")))

	result := read(t, reader)
	if got := names(result); !slices.Equal(got, []string{"damaged", "new", "old", "plain"}) {
		t.Fatalf("listed %v", got)
	}
	if old := result.Nodes[2]; *old.PodsLeft != 1 || old.Holds[0].Reason != "kernel" || result.Nodes[0].MarkError == "" {
		t.Errorf("got %+v", result.Nodes)
	}
	reader.OlderThan = 24 * time.Hour
	if got := names(read(t, reader)); !slices.Equal(got, []string{"damaged", "old", "plain"}) {
		t.Errorf("of unknown age or a day old: %v", got)
	}
}

func TestWhatARollAddedIsLeftOverOnceItsLeaseIsLost(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	acquired := now.Add(-time.Hour)
	for name, test := range map[string]struct {
		lease *coordinationv1.Lease
		want  string
	}{
		"held":             {lease(acquired, now), "true 1 []"},
		"run out":          {lease(acquired, acquired), "false 0 [{Annotation karpenter.sh/do-not-disrupt}]"},
		"taken by another": {lease(now, now), "false 1 [{Annotation karpenter.sh/do-not-disrupt}]"},
	} {
		result := read(t, newReader(fakeapi.New(t, rollingNode("a", acquired), test.lease)))
		if got := fmt.Sprint(result.Nodes[0].Roll.Running, len(result.Rolls), result.Nodes[0].Leftovers); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestOnlyNodesMustBeReadable(t *testing.T) {
	server := fakeapi.New(t, rollingNode("a", time.Now()), rollingNode("b", time.Now()))
	server.Intercept(func(request fakeapi.Request) error {
		if request.Resource == "nodes" {
			return nil
		}
		return apierrors.NewForbidden(corev1.Resource(request.Resource), "", errors.New("no"))
	})
	reader, forbidden := newReader(server), make(chan string, 10)
	reader.OnForbidden = func(resource string) { forbidden <- resource }
	node := read(t, reader).Nodes[0]
	if node.PodsLeft != nil || len(node.Leftovers) > 0 || len(forbidden) != 2 {
		t.Errorf("got %+v, and %d warnings", node, len(forbidden))
	}
}

func TestASurgedPodThatGoesInMidReadLeavesNothing(t *testing.T) {
	pod := fakeapi.Pod("web", "1", "a")
	pod.Labels = nil
	pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name = "Deployment", "web"
	mark := marks.Surge{TemplateHash: "hash", ReplicaSet: "web-hash", ReplicaSetUID: "web-hash"}
	pod.Annotations = map[string]string{marks.SurgeKey: *mark.Annotation()}
	server := fakeapi.New(t, fakeapi.Node("a", false), pod)
	if got := read(t, newReader(server)).Nodes; len(got) != 1 || got[0].Leftovers[0].Kind != report.SurgedPod {
		t.Fatalf("while the pod is there, got %+v", got)
	}
	server.Intercept(func(request fakeapi.Request) error {
		if request.Resource == "pods" && request.Query.Get("fieldSelector") != "" {
			server.Delete(pod)
		}
		return nil
	})
	if got := read(t, newReader(server)).Nodes; len(got) > 0 {
		t.Errorf("once it has gone, got %+v", got)
	}
}

func TestWatchShowsEachChange(t *testing.T) {
	pod := fakeapi.Pod("web", "1", "a")
	server := fakeapi.New(t, fakeapi.Node("a", false), pod)
	changes := []func(){
		func() { server.Put(heldSince("a", time.Now())) },
		func() { server.Delete(pod) },
		func() { server.Put(fakeapi.Node("a", false)) },
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var shown []string
	err := newReader(server).Watch(ctx, func(current report.MaintenanceStatus) error {
		line := "none"
		for _, node := range current.Nodes {
			line = fmt.Sprint(node.Name, " ", *node.PodsLeft)
		}
		if shown = append(shown, line); len(shown) > len(changes) {
			cancel()
		} else {
			changes[len(shown)-1]()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || !slices.Equal(shown, []string{"none", "a 1", "a 0", "none"}) {
		t.Errorf("showed %q, and ended with %v", shown, err)
	}
}
