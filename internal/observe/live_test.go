package observe_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

// liveTest is a Live view of node "a". Deployment "web" has a pod there, and one on "b".
type liveTest struct {
	t       *testing.T
	ctx     context.Context
	server  *fakeapi.Server
	live    *observe.Live
	seed    observe.Observation
	changes chan func()
}

func runLiveTest(t *testing.T, test func(*liveTest)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		deployment, set := fakeapi.Deployment("web", 2)
		server := fakeapi.New(t, fakeapi.Node("a", true), deployment, set, fakeapi.Pod("web", "0", "a"), fakeapi.Pod("web", "1", "b"),
			&policyv1.PodDisruptionBudget{ObjectMeta: fakeapi.Named("web")})
		ctx, cancel := context.WithCancel(t.Context())
		l := &liveTest{t: t, ctx: ctx, server: server, changes: make(chan func(), 1000)}
		reader := &observe.Reader{Client: server.Client}
		node, err := reader.Node(ctx, "a")
		if err == nil {
			l.seed, err = reader.Read(ctx, []*cluster.Node{node}, observe.Nearby)
		}
		if err != nil {
			t.Fatal(err)
		}
		l.live = reader.Live(func(change func()) { l.changes <- change })
		test(l)
		cancel()
		time.Sleep(time.Minute)
	})
}

// snapshot takes in all that the watches have to tell.
func (l *liveTest) snapshot() *cluster.Snapshot {
	time.Sleep(time.Second)
	for range len(l.changes) {
		(<-l.changes)()
	}
	return l.live.Snapshot()
}

func (l *liveTest) wantPods(names ...string) {
	l.t.Helper()
	var got []string
	for _, pod := range l.snapshot().Pods {
		got = append(got, pod.Name)
	}
	if slices.Sort(got); !slices.Equal(got, names) {
		l.t.Errorf("got pods %q, want %q", got, names)
	}
}

func (l *liveTest) forbid(resource string) {
	l.server.Intercept(func(request fakeapi.Request) error {
		if request.Resource == resource {
			return apierrors.NewForbidden(corev1.Resource(resource), "", errors.New("no"))
		}
		return nil
	})
}

func webDeployment() cluster.Ref { return cluster.KindDeployment.Named(fakeapi.Namespace, "web") }

func TestLiveFollowsANodeFromAFreshObservation(t *testing.T) {
	runLiveTest(t, func(l *liveTest) {
		lists := len(l.server.Requests("list", "pods"))
		l.server.Put(fakeapi.Pod("web", "2", "a"))
		l.live.AddNode(l.ctx, "a", l.seed)
		l.wantPods("web-0", "web-2")
		l.server.Delete(fakeapi.Pod("web", "0", "a"))
		l.wantPods("web-2")
		if again := len(l.server.Requests("list", "pods")) - lists; again > 0 {
			l.t.Errorf("listed the pods %d more times", again)
		}
		l.server.Delete(fakeapi.Node("a", true))
		if l.snapshot().Nodes["a"] != nil {
			l.t.Error("a deleted node is still there")
		}
	})
}

func TestLiveDoesNotTrustAnOldObservation(t *testing.T) {
	runLiveTest(t, func(l *liveTest) {
		time.Sleep(time.Minute)
		l.server.Put(fakeapi.Node("a", false))
		l.live.AddNode(l.ctx, "a", l.seed)
		node := cluster.NodeRef("a")
		if l.live.Snapshot().HasPodsOf(node) {
			l.t.Error("the old pods count as listed")
		}
		if current := l.snapshot(); !current.HasPodsOf(node) || current.Nodes["a"].Cordoned {
			l.t.Errorf("got node %+v, and listed %v", current.Nodes["a"], current.Listed)
		}
	})
}

func TestLiveWatchesAWorkloadOnceItIsAskedFor(t *testing.T) {
	runLiveTest(t, func(l *liveTest) {
		l.live.AddNode(l.ctx, "a", l.seed)
		l.wantPods("web-0")
		for range 2 {
			l.live.Watch(l.ctx, cluster.WatchRequests{Workloads: []cluster.Ref{webDeployment()}})
			l.wantPods("web-0", "web-1")
		}
		if watches := len(l.server.Requests("watch", "pods")); watches != 2 {
			l.t.Errorf("got %d watches of pods, want the node's and the workload's", watches)
		}
		scaled, _ := fakeapi.Deployment("web", 5)
		l.server.Put(scaled)
		l.snapshot()
		l.live.Merge(l.seed)
		if replicas := l.snapshot().Controllers[webDeployment()].Object.Replicas; replicas != 5 {
			l.t.Errorf("an older observation brought back %d replicas", replicas)
		}
		l.server.Delete(scaled)
		if !l.snapshot().Controllers[webDeployment()].Absent {
			l.t.Error("a deleted Deployment is not absent")
		}
	})
}

func TestLiveDropsBudgetsThatItCannotWatch(t *testing.T) {
	runLiveTest(t, func(l *liveTest) {
		l.live.AddNode(l.ctx, "a", l.seed)
		before := len(l.snapshot().Budgets)
		l.forbid("poddisruptionbudgets")
		l.live.Watch(l.ctx, cluster.WatchRequests{Budgets: true})
		time.Sleep(time.Minute) // a refusal is believed once it has lasted
		if after := len(l.snapshot().Budgets); before != 1 || after != 0 {
			l.t.Errorf("got %d budgets and then %d, want 1 and then 0", before, after)
		}
	})
}

func TestLiveFollowsAttachments(t *testing.T) {
	runLiveTest(t, func(l *liveTest) {
		attachment := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "disk"}}
		l.server.Put(attachment)
		l.live.Watch(l.ctx, cluster.WatchRequests{Attachments: true})
		before := len(l.snapshot().Attachments)
		l.server.Delete(attachment)
		if after := l.snapshot().Attachments; before != 1 || after == nil || len(after) != 0 {
			l.t.Errorf("got %d attachments and then %v", before, after)
		}
	})
}

func TestLiveFailsWithoutPods(t *testing.T) {
	runLiveTest(t, func(l *liveTest) {
		l.forbid("pods")
		l.live.AddNode(l.ctx, "a", l.seed)
		time.Sleep(time.Minute) // a refusal is believed once it has lasted
		if l.snapshot(); !apierrors.IsForbidden(l.live.Err) {
			l.t.Errorf("got %v, want Forbidden", l.live.Err)
		}
	})
}
