package scheduling_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

const host, zone = corev1.LabelHostname, corev1.LabelTopologyZone

// scenario starts with the nodes a and b, and then a leaves.
type scenario struct {
	name  string
	build func(*mt.Cluster)
	// want has an entry for each pod on a, by name.
	want []placement
}

// placement is a scheduling.Placement with its explanations in words.
type placement struct {
	Outcome      scheduling.Outcome
	Why, Awaited string
	Stuck        bool
}

func worded(placements []scheduling.Placement) []placement {
	why := func(estimate scheduling.Estimate) string {
		if estimate.Outcome == scheduling.Fits {
			return ""
		}
		return estimate.String()
	}
	result := make([]placement, len(placements))
	for i, p := range placements {
		result[i] = placement{p.Outcome, why(p.Estimate), why(ptr.Deref(p.Awaited, scheduling.Estimate{})), p.Stuck()}
	}
	return result
}

func fits() placement { return placement{} }

func noRoom(staying int, causes string) placement {
	return placement{Outcome: scheduling.Unschedulable, Why: fmt.Sprintf("0 of %d nodes fit: %s", staying, causes)}
}

func placed(placements ...placement) []placement { return placements }

func movesOff(index *cluster.Index, node string) ([]scheduling.Move, scheduling.Allowances) {
	var moves []scheduling.Move
	allowed := scheduling.Allowances{}
	for _, pod := range index.PodsOn(node) {
		move := scheduling.Move{Pod: pod, Replaced: pod.Owner != nil}
		for _, budget := range index.BudgetsOf(pod) {
			move.Budget, allowed[budget] = budget, index.StatusOf(budget).Allowed
		}
		moves = append(moves, move)
	}
	return moves, allowed
}

func place(estimator *scheduling.Estimator, index *cluster.Index, node string) []placement {
	moves, allowed := movesOff(index, node)
	return worded(estimator.Place([]string{node}, moves, allowed))
}

func check(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			c := mt.NewCluster("a", "b")
			s.build(c)
			index := c.Index()
			if got := place(scheduling.NewEstimator(index), index, "a"); !slices.Equal(got, s.want) {
				t.Errorf("got  %+v\nwant %+v", got, s.want)
			}
		})
	}
}

func TestOverlapKeepsTheOldPodInTheWay(t *testing.T) {
	c := mt.NewCluster()
	c.Node("a", mt.Zone("east"))
	c.Node("b", mt.Zone("east"))
	c.Deployment("web", "a").AwayFrom(mt.Term("web", zone))
	index := c.Index()
	estimator := scheduling.NewEstimator(index)
	for overlap, want := range map[bool]placement{false: fits(), true: noRoom(1, "1 conflicts with its pod anti-affinity")} {
		move := scheduling.Move{Pod: index.PodsOn("a")[0], Replaced: true, Overlap: overlap}
		if got := worded(estimator.Place([]string{"a"}, []scheduling.Move{move}, nil))[0]; got != want {
			t.Errorf("overlap %t: got %+v, want %+v", overlap, got, want)
		}
	}
}

func TestNodesThatLeaveTogetherGiveEachOtherNoRoom(t *testing.T) {
	c := mt.NewCluster("a", "b", "c")
	c.Deployment("web", "a", "c").Requests("cpu", "3")
	index := c.Index()
	moves, _ := movesOff(index, "a")
	got := worded(scheduling.NewEstimator(index).Place([]string{"a", "b", "unknown"}, moves, nil))
	if want := placed(noRoom(1, "1 lacks cpu (needs 3, at most 1 free)")); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEstimatesLeaveNoTrace(t *testing.T) {
	generator := rapid.Custom(generateCluster)
	for seed := range 200 {
		index := generator.Example(seed).Index()
		shared := scheduling.NewEstimator(index)
		for _, node := range slices.Sorted(maps.Keys(index.Nodes)) {
			got, want := place(shared, index, node), place(scheduling.NewEstimator(index), index, node)
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, node %s: after other estimates\n%+v\nbut alone\n%+v", seed, node, got, want)
			}
		}
	}
}

func generateCluster(t *rapid.T) *mt.Cluster {
	c := mt.NewCluster()
	nodes := []string{"a", "b", "c", "d", "e"}
	for _, name := range nodes {
		c.Node(name, mt.Zone(rapid.SampledFrom([]string{"east", "west", "north"}).Draw(t, "zone")))
	}
	names := []string{"w", "x", "y", "z"}
	for _, name := range names {
		w := c.Deployment(name, rapid.SliceOfN(rapid.SampledFrom(append(nodes, "")), 1, 5).Draw(t, "homes")...).
			Requests("cpu", rapid.SampledFrom([]string{"100m", "1", "2"}).Draw(t, "cpu")).
			Priority(rapid.Int32Range(0, 1).Draw(t, "priority"))
		term := mt.Term(rapid.SampledFrom(names).Draw(t, "other"), rapid.SampledFrom([]string{host, zone}).Draw(t, "key"))
		switch rapid.IntRange(0, 4).Draw(t, "constraint") {
		case 0:
			w.AwayFrom(term)
		case 1:
			w.Near(term)
		case 2:
			w.Spread(term.TopologyKey)
		case 3:
			w.Spread(term.TopologyKey, honourTaints)
		}
		if rapid.Bool().Draw(t, "budget") {
			w.MaxUnavailable("1")
		}
	}
	return c
}
