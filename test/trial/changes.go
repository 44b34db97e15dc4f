package trial

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

const flappy, shards = "flappy", "shard"

// changes are what acts on the cluster during a drain, or has since its pods started.
type changes struct {
	flaps, sharesBudget, consolidates bool
	// refused are the leaving workloads whose pods admission no longer accepts.
	refused []*workload
}

// addChanges gives a cluster each with a chance of one in seven. It has dice of its own, so that
// the rest of a seed's cluster does not depend on it.
func (c *cluster) addChanges(seed uint64) {
	dice := rand.New(rand.NewPCG(seed, 1))
	for _, add := range []func(){c.addFlappingProbe, c.addShards, c.addConsolidator, c.tightenAdmission} {
		if dice.IntN(7) == 0 {
			add()
		}
	}
}

func (c *cluster) addFlappingProbe() {
	c.Deployment(flappy, 1).On(c.leaving[0]).StartsIn(3 * startTime).Create()
	standin.Flap{App: flappy, For: startTime}.Start(c.Env)
	c.flaps = true
}

func (c *cluster) addShards() {
	nodes := []string{c.leaving[0], c.leaving[0], c.leaving[len(c.leaving)-1]}
	c.servers = append(c.servers, standin.Shards{Name: shards, Nodes: nodes, Delay: startTime / 2}.Start(c.Env)...)
	c.sharesBudget = true
}

// addConsolidator adds an autoscaler that takes nodes, and has none to give.
func (c *cluster) addConsolidator() {
	// It would take the shards without the drain's care for their budget.
	if c.sharesBudget {
		return
	}
	c.consolidates = true
	for _, node := range c.leaving {
		c.PatchNode(node, `{"metadata":{"labels":{"`+standin.NodePoolLabel+`":"default"}}}`)
	}
	c.flags = append(c.flags, "--expect-scale-up=false")
	c.serve(c.Deployment("kept", 1).On(c.leaving[0]).StartsIn(3 * startTime).Create())
	standin.Consolidator{Delay: time.Second, Cloud: standin.Cloud{NoReplacement: true}}.Start(c.Env)
}

func (c *cluster) tightenAdmission() {
	if c.oneIn(2) {
		legacy := c.Deployment("legacy", 1).On(c.leaving[0]).HostPort(9090).Create()
		c.refused = append(c.refused, &workload{Workload: legacy, homes: c.nodes[:1]})
	}
	standin.Tighten(c.Env)
	leaves := func(n *node) bool { return slices.Contains(c.leaving, n.name) }
	for _, w := range c.workloads {
		if w.hostPort && slices.ContainsFunc(w.homes, leaves) {
			c.refused = append(c.refused, w)
		}
	}
}

// lostPodsForGood reports whether a pod has gone that admission lets nobody replace.
func (c *cluster) lostPodsForGood() bool {
	return slices.ContainsFunc(c.refused, func(w *workload) bool { return len(w.Pods().Live()) < len(w.homes) })
}

// watchChanges returns what adds the harm that a count of ready pods cannot tell.
func (c *cluster) watchChanges() (addHarm func(harmed map[string]bool)) {
	if !c.flaps && !c.sharesBudget {
		return func(map[string]bool) {}
	}
	recorder := history.Record(c.Env)
	return func(harmed map[string]bool) {
		if c.flaps {
			harmed[flappy] = len(recorder.Problems(history.StayUp(flappy))) > 0
		}
		harmed["the shared budget"] = strings.Contains(strings.Join(recorder.Problems(history.BudgetsKept), ""), shards)
	}
}
