package drain

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func (e *engineTest) node(name string) *cluster.Node {
	node, _ := fakeapi.Get(e.server, fakeapi.Node(name, false))
	return cluster.NewNode(node)
}

func reasonsOf(node *cluster.Node) string {
	var reasons []string
	for _, hold := range node.Holds() {
		reasons = append(reasons, hold.Reason)
	}
	return strings.Join(reasons, ",")
}

func named(names ...string) Selection { return Selection{Names: names} }

func TestUndoReleasesOnlyItsOwnHold(t *testing.T) {
	runEngineTest(t, plan.Options{FailOn: report.Blocker}, 1, func(e *engineTest) {
		e.server.Put(fakeapi.Node("a", false))
		e.server.Intercept(func(r fakeapi.Request) error {
			if !r.Is("create", "pods/eviction") {
				return nil
			}
			e.drainer.Cordon(e.t.Context(), named("a"), Settings{Reason: "bad disk"})
			return apierrors.NewForbidden(corev1.Resource("pods"), r.Name, errors.New("no"))
		})
		result := e.drainer.Drain(e.t.Context(), Request{Nodes: named("a"), Parallel: 1, Settings: Settings{Reason: "kernel", UncordonOnFailure: true, NodeTimeout: 10 * time.Second}})

		if node := e.node("a"); result.Outcome != report.TimedOut || !result.Nodes[0].Cordoned || reasonsOf(node) != "bad disk" {
			e.t.Errorf("the outcome is %s, and the node has the holds %+v", result.Outcome, node.Holds())
		}
		e.drainer.Uncordon(e.t.Context(), named("a"), "")
		if node := e.node("a"); node.Cordoned || !node.Mark.Equal(marks.Node{}) {
			e.t.Errorf("an uncordon has left %+v", node.Mark)
		}
	})
}

func TestCordonRecognisesItselfAfterALostReply(t *testing.T) {
	runEngineTest(t, plan.Options{FailOn: report.Blocker}, 0, func(e *engineTest) {
		o := e.drainer.NewOperation(e.t.Context(), Settings{Reason: "kernel"})
		defer o.Close()
		stale := e.node("b")
		// The second write starts from the same copy, as the retry of a write that was applied does.
		for range 2 {
			if err := o.cordonNode(e.t.Context(), stale, "Cordon", func(*NodeState) {}); err != nil {
				e.t.Fatal(err)
			}
		}
		if err := o.rollBack([]*cluster.Node{stale}); err != nil || e.node("b").Cordoned || e.node("b").Mark.Drain != nil {
			e.t.Errorf("the roll-back has left %+v, with error %v", e.node("b").Mark.Drain, err)
		}
	})
}

func TestDrainedNodeIsDrainedAgainIfAPodLands(t *testing.T) {
	runEngineTest(t, plan.Options{FailOn: report.Blocker}, 1, func(e *engineTest) {
		e.server.Put(fakeapi.Pod("web", "on-b", "b"))
		var landed atomic.Bool
		e.server.Intercept(func(r fakeapi.Request) error {
			if r.Is("create", "pods/eviction") && r.Name == "web-on-b" && !landed.Swap(true) {
				e.server.Put(fakeapi.Pod("web", "late", "a"))
			}
			return nil
		})
		result := e.drainer.Drain(e.t.Context(), Request{Nodes: named("a", "b"), Parallel: 1})

		_, left := fakeapi.Get(e.server, fakeapi.Pod("web", "late", "a"))
		if result.Outcome != report.Drained || left || len(result.Node("a").Pods) != 2 {
			e.t.Errorf("the late pod is left: %t, with the report %+v", left, result)
		}
	})
}

func TestOnlyWhatWeAddedIsRemoved(t *testing.T) {
	runEngineTest(t, plan.Options{}, 0, func(e *engineTest) {
		node := fakeapi.Node("b", true)
		node.Annotations = map[string]string{string(marks.DoNotDisrupt): "true"}
		node.Spec.Taints = []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}}
		e.server.Put(node)
		o := e.drainer.NewOperation(e.t.Context(), Settings{})
		defer o.Close()
		keys := slices.Concat(marks.Taints(), []marks.AddedKey{marks.ExcludeFromLoadBalancers}, marks.Annotations())

		added, err := o.EditNode(e.t.Context(), e.node("b"), func(state *NodeState) { state.Add(keys...) })
		if err != nil || len(added.Added()) != len(keys)-1 {
			e.t.Fatalf("added %v, with error %v", added.Added(), err)
		}
		removed, err := o.EditNode(e.t.Context(), added, func(state *NodeState) { state.Remove(keys...) })
		if left := slices.DeleteFunc(keys, func(key marks.AddedKey) bool { return !removed.Has(key) }); err != nil || len(left) != 1 || len(removed.Taints) != 1 {
			e.t.Errorf("%v and the taints %v are left, with error %v", left, removed.Taints, err)
		}
	})
}

func TestUserIsAskedForAgainAfterAnOutage(t *testing.T) {
	runEngineTest(t, plan.Options{}, 0, func(e *engineTest) {
		var asked atomic.Int32
		e.server.Intercept(func(fakeapi.Request) error {
			asked.Add(1)
			return apierrors.NewServiceUnavailable("restarting")
		})
		e.drainer.WhoAmI(e.t.Context())
		before := asked.Load()
		e.engine.User()
		if before == 0 || asked.Load() == before {
			e.t.Errorf("the server was asked %d times, and then %d more", before, asked.Load()-before)
		}
	})
}
