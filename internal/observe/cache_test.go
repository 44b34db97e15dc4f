package observe_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

// runCacheTest is runLiveTest for a roll of two nodes out of allNodes. Its test can read node a again.
func runCacheTest(t *testing.T, allNodes int, forbidden []string, test func(l *liveTest, read func(observe.Depth) observe.Observation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		l := &liveTest{t: t, ctx: ctx, server: twoNodes(t, "web"), changes: make(chan func(), 100)}
		deny(l.server, forbidden...)
		reader := &observe.Reader{Client: l.server.Client}
		all := observe.NodeView{Nodes: map[string]*cluster.Node{}}
		for i := range allNodes {
			all.Nodes[strconv.Itoa(i)] = &cluster.Node{}
		}
		reader.CacheReads(ctx, 2, all)
		l.live = reader.Live(func(change func()) { l.changes <- change })
		test(l, func(depth observe.Depth) observe.Observation {
			time.Sleep(time.Second)
			observation, err := reader.Read(ctx, []*cluster.Node{cluster.NewNode(fakeapi.Node("a", false))}, depth)
			if err != nil {
				t.Fatal(err)
			}
			return observation
		})
		cancel()
		time.Sleep(time.Minute)
		if open := l.server.OpenWatches(); open > 0 {
			t.Errorf("%d watches outlive the command", open)
		}
	})
}

func (l *liveTest) wantRequests(count int, verb, resource string) {
	l.t.Helper()
	if got := l.server.Requests(verb, resource); len(got) != count {
		l.t.Errorf("got %d requests to %s %s, want %d", len(got), verb, resource, count)
	}
}

func TestALargeRollListsEachKindOnce(t *testing.T) {
	runCacheTest(t, 2, nil, func(l *liveTest, read func(observe.Depth) observe.Observation) {
		wantPods(l.t, read(observe.Nearby), "web-a")
		l.server.Put(fakeapi.Pod("web", "c", "a"))
		l.server.Delete(fakeapi.Pod("web", "a", "a"))
		wantPods(l.t, read(observe.Nearby), "web-c")
		wantPods(l.t, read(observe.Everything), "web-b", "web-c")
		for _, resource := range []string{"pods", "poddisruptionbudgets", "deployments", "replicasets"} {
			l.wantRequests(1, "list", resource)
			l.wantRequests(0, "get", resource)
		}
	})
}

func TestASmallRollListsAllPodsOnlyForTheRoomCheck(t *testing.T) {
	runCacheTest(t, 100, nil, func(l *liveTest, read func(observe.Depth) observe.Observation) {
		read(observe.Nearby)
		read(observe.Nearby)
		l.wantRequests(0, "watch", "pods")
		l.wantRequests(0, "list", "deployments")
		l.wantRequests(1, "list", "poddisruptionbudgets")
		read(observe.Everything)
		read(observe.Everything)
		read(observe.Nearby)
		l.wantRequests(3, "list", "pods")
	})
}

func TestAKindThatMayNotBeWatchedIsReadFromTheServer(t *testing.T) {
	runCacheTest(t, 2, []string{"watch pods", "list deployments"}, func(l *liveTest, read func(observe.Depth) observe.Observation) {
		read(observe.Nearby)
		l.server.Put(fakeapi.Pod("web", "c", "a"))
		time.Sleep(time.Hour)
		observation := read(observe.Nearby)
		wantPods(l.t, observation, "web-a", "web-c")
		if observation.Controllers[cluster.KindDeployment.Named(fakeapi.Namespace, "web")].Object == nil {
			l.t.Error("the Deployment was not read")
		}
		if lists := len(l.server.Requests("list", "pods")); lists > 3 {
			l.t.Errorf("got %d lists of pods, want no polling", lists)
		}
	})
}

func TestFollowersOfACacheSeePodsComeAndGo(t *testing.T) {
	runCacheTest(t, 2, nil, func(l *liveTest, read func(observe.Depth) observe.Observation) {
		l.live.AddNode(l.ctx, "a", read(observe.Nearby))
		l.live.Watch(l.ctx, cluster.WatchRequests{Workloads: []cluster.Ref{cluster.KindDeployment.Named(fakeapi.Namespace, "web")}})
		l.wantPods("web-a", "web-b")

		relabelled := fakeapi.Pod("web", "b", "b")
		relabelled.Labels["app"] = "other"
		l.server.Put(relabelled, fakeapi.Pod("web", "c", "b"))
		l.server.Delete(fakeapi.Pod("web", "a", "a"))
		l.wantPods("web-c")
		l.wantRequests(1, "watch", "pods")
	})
}
