package roll

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// testNode puts a node in the zone of its first letter. With "cp" in its name it is a control plane's.
func testNode(name string) *cluster.Node {
	node := &cluster.Node{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: name[:1]}}
	if strings.Contains(name, "cp") {
		node.Labels[controlPlaneLabel] = ""
	}
	return node
}

func testPool(limit int, selected []*cluster.Node, others ...*cluster.Node) *pool {
	all := map[string]*cluster.Node{}
	for _, node := range others {
		all[node.Name] = node
	}
	request := Request{MaxUnavailable: Limit{amount: limit}, RunID: "r"}
	return newPool(request, newRun(request, &coordinationv1.Lease{}, all, time.Now()), selected, all)
}

func testNodes(names string) (nodes []*cluster.Node) {
	for name := range strings.FieldsSeq(names) {
		nodes = append(nodes, testNode(name))
	}
	return nodes
}

func groupsText(groups [][]member) string {
	var texts []string
	for _, group := range groups {
		var names []string
		for _, m := range group {
			names = append(names, m.name)
		}
		texts = append(texts, strings.Join(names, "+"))
	}
	return strings.Join(texts, " ")
}

func randomNodes(dice *rand.Rand) []*cluster.Node {
	nodes := make([]*cluster.Node, 1+dice.IntN(12))
	for i := range nodes {
		nodes[i] = testNode(fmt.Sprint("abc"[dice.IntN(3):][:1], []string{"cp", "", "", ""}[dice.IntN(4)], i))
		if nodes[i].Cordoned = dice.IntN(8) == 0; dice.IntN(8) == 0 {
			nodes[i].Trouble = "Ready=False"
		}
	}
	return nodes
}

// Turns end in any order. Each makes its node Ready, and keeps an earlier cordon.
func TestPoolKeepsItsLimitsAndEndsUnlessRefused(t *testing.T) {
	for seed := range uint64(3000) {
		dice := rand.New(rand.NewPCG(seed, 0))
		p := testPool(1+dice.IntN(4), randomNodes(dice))
		p.sort(podCounts{})
		refused := p.checkEarlierCordons() != nil
		for {
			for next, ok := p.next(); ok; next, ok = p.next() {
				wasOut := p.isOut(next)
				p.take(next)
				busy := p.inProgress
				switch {
				case len(busy) > p.limit || !wasOut && len(p.unavailableNodes()) > p.limit:
					t.Fatalf("seed %d: took %s under a limit of %d, with %v out", seed, next.name, p.limit, p.unavailableNodes())
				case slices.ContainsFunc(busy, func(m member) bool { return m.zone != next.zone }):
					t.Fatalf("seed %d: two zones are in progress: %v", seed, busy)
				case len(busy) > 1 && slices.ContainsFunc(busy, member.isControlPlane):
					t.Fatalf("seed %d: a control-plane node is not alone: %v", seed, busy)
				case next.controlPlane && p.nodes[next.name].Ready() && len(p.controlPlanesDown()) > 0:
					t.Fatalf("seed %d: took the healthy %s while %v are down", seed, next.name, p.controlPlanesDown())
				case !next.controlPlane && !wasOut && slices.ContainsFunc(p.queue, member.isControlPlane):
					t.Fatalf("seed %d: took %s before the control plane", seed, next.name)
				}
			}
			if len(p.inProgress) == 0 {
				break
			}
			ended := p.inProgress[dice.IntN(len(p.inProgress))].name
			p.nodes[ended].Trouble = ""
			p.inProgress = without(p.inProgress, ended)
		}
		if stuck := len(p.queue) > 0; stuck != refused {
			t.Fatalf("seed %d: refused is %t, and %v never had their turn", seed, refused, p.queue)
		}
	}
}

func TestOrder(t *testing.T) {
	for _, c := range []struct {
		name, nodes, cordoned string
		limit                 int
		pods                  map[string]int
		want                  string
	}{
		{name: "zones go in turn", nodes: "a1 b1 a2 b2 a3", limit: 2, want: "a1+a2 a3 b1+b2"},
		{name: "a held node keeps its place under the limit", nodes: "a1 b1 a2 b2", cordoned: "b2", limit: 2, want: "b2+b1 a1 a2"},
		{name: "the control plane goes first and alone", nodes: "a1 a2 acp bcp", limit: 3, want: "acp bcp a1+a2"},
		{name: "the cheapest of a zone goes first", nodes: "a1 a2 b1 a3", limit: 1, pods: map[string]int{"a1": 3, "a3": 1}, want: "a2 a3 a1 b1"},
	} {
		nodes := testNodes(c.nodes)
		for _, node := range nodes {
			node.Cordoned = node.Name == c.cordoned
		}
		p := testPool(c.limit, nodes)
		p.sort(podCounts{leaving: c.pods})
		if got := groupsText(p.groups()); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestControlPlaneThatIsNotSelectedHoldsTheOthers(t *testing.T) {
	other := testNode("ccp")
	p := testPool(2, testNodes("a1 acp bcp"), other)
	p.sort(podCounts{})
	for name, takeDown := range map[string]func(){
		"not Ready":    func() { other.Trouble = "Ready=False" },
		"without etcd": func() { p.unreadyMirrorPods = troubles{"ccp": "has an unready pod"} },
	} {
		other.Trouble, p.unreadyMirrorPods = "", nil
		takeDown()
		_, left := p.simulate()
		waiting, down := lists.Filter(left.queue, member.isControlPlane), left.controlPlanesInTheWay()
		if next, ok := p.next(); ok || p.wait().Reason != report.WaitControlPlane || len(down) != 1 || len(waiting) != 2 {
			t.Errorf("%s: next is %q, and %v wait for %v", name, next.name, waiting, down)
		}
		if got := groupsText(p.groups()); got != "acp bcp a1" {
			t.Errorf("%s: the order is %q", name, got)
		}
	}
}

func TestDeletedControlPlaneIsReplacedBeforeAnotherStarts(t *testing.T) {
	p := testPool(2, testNodes("acp"))
	p.nodes["acp"].Cordoned = true
	p.queue = append(p.queue, member{name: "bcp", zone: "b", controlPlane: true, deleted: true})
	if next, _ := p.next(); next.name != "bcp" {
		t.Errorf("%q goes first", next.name)
	}
}

func TestControlPlaneOfAKilledRollCountsUntilItIsUncordoned(t *testing.T) {
	other := testNode("bcp")
	p := testPool(1, testNodes("acp"), other)
	other.Mark.Holder = &marks.Holder{Lease: p.request.Lease.String()}
	for _, other.Cordoned = range []bool{true, false} {
		if _, ok := p.next(); ok == other.Cordoned {
			t.Errorf("with its cordon %t, another may start: %t", other.Cordoned, ok)
		}
	}
}

func TestFailedNodesCountAgainstTheLimit(t *testing.T) {
	p := testPool(2, testNodes("a1 a2 a3 a4"))
	for _, wantBlocked := range []bool{false, true} {
		failed, _ := p.next()
		p.dequeue(failed.name)
		p.failed.Insert(failed.name)
		if _, ok := p.next(); ok == wantBlocked || p.blockedByFailures() != wantBlocked {
			t.Errorf("after %d failures, a node may start: %t", len(p.failed), ok)
		}
	}
}

func TestExpectedMoves(t *testing.T) {
	groups := [][]member{{{name: "a"}}, {{name: "b"}}, {{name: "c"}}}
	pods := podCounts{replaced: map[string]int{"a": 6, "b": 6, "c": 6}}
	// The first node's 6 pods go to the other two. Unsteered, half of the second's 9 go to the third.
	for avoid, want := range map[bool]int{true: 6 + 9 + 9, false: 6 + 9 + 14} {
		if got := expectedMoves(groups, pods, avoid); got != (report.Moves{Pods: 18, Evictions: want}) {
			t.Errorf("avoiding waiting nodes is %t: got %+v, want %d evictions", avoid, got, want)
		}
	}
}

func TestLimit(t *testing.T) {
	for text, want := range map[string]int{"1": 1, "40": 40, "1%": 1, "10%": 2, "100%": 29} {
		if limit, err := ParseLimit(text); err != nil || limit.Of(29) != want || limit.String() != text {
			t.Errorf("%s of 29 nodes: got %d and error %v, want %d", text, limit.Of(29), err, want)
		}
	}
	for _, text := range []string{"", "%", "0", "0%", "-1", "101%", "1.5", "10%%", "ten", "99999999999999999999"} {
		if _, err := ParseLimit(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
