package roll

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// podCounts says how many pods must leave a node, and how many of those start again elsewhere.
type podCounts struct{ leaving, replaced int }

// sort orders the queue: the control plane before the workers, and in each the nodes that are out
// or half done before the others. Zones go in turn, and in a zone the node with the fewest pods first.
func (p *pool) sort(pods map[string]podCounts) {
	var classes [4][]member
	for _, queued := range p.queue {
		queued.pods = pods[queued.name]
		class := 0
		if !queued.controlPlane {
			class += 2
		}
		if !p.isOut(queued) {
			class++
		}
		classes[class] = append(classes[class], queued)
	}
	p.queue = nil
	for _, class := range classes {
		zoneRanks := map[string]int{}
		if last := len(p.queue) - 1; last >= 0 {
			zoneRanks[p.queue[last].zone] = 0
		}
		for _, m := range class {
			if _, ranked := zoneRanks[m.zone]; !ranked {
				zoneRanks[m.zone] = len(zoneRanks)
			}
		}
		slices.SortStableFunc(class, func(a, b member) int {
			return cmp.Or(zoneRanks[a.zone]-zoneRanks[b.zone], a.pods.leaving-b.pods.leaving)
		})
		p.queue = append(p.queue, class...)
	}
}

// groups lists the nodes that would be in progress together, if all took equally long. Nodes that
// must first wait for someone else come last, as if that wait were over.
func (p *pool) groups() [][]member {
	groups, left := p.simulate()
	if len(left.queue) > 0 {
		for name := range left.nodes {
			left.heal(name, false)
		}
		rest, _ := left.simulate()
		groups = append(groups, rest...)
	}
	return groups
}

// simulate gives nodes their turns, in a copy of the pool, until none can start.
func (p *pool) simulate() (groups [][]member, left *pool) {
	left = new(*p)
	left.nodes, left.unreadyMirrorPods, left.queue = maps.Clone(p.nodes), maps.Clone(p.unreadyMirrorPods), slices.Clone(p.queue)
	for {
		var group []member
		left.inProgress = map[string]member{}
		for next, ok := left.next(); ok; next, ok = left.next() {
			left.take(next)
			group = append(group, next)
		}
		if len(group) == 0 {
			return groups, left
		}
		for _, m := range group {
			left.heal(m.name, true)
		}
		groups = append(groups, group)
	}
}

// heal makes a node what it is after a turn that has gone well.
func (p *pool) heal(name string, keepHolds bool) {
	delete(p.unreadyMirrorPods, name)
	if node := p.nodes[name]; node != nil {
		healed := *node
		healed.Cordoned, healed.Mark.Holder = keepHolds && node.HeldApartFromRolls(), nil
		healed.Trouble, healed.NetworkUnavailable, healed.Mark.Roll = "", false, nil
		p.nodes[name] = &healed
	}
}

// expectedMoves assumes that evicted pods spread evenly over the nodes of the roll that are open
// to them. The waiting taint closes the waiting nodes as soon as one is finished.
func expectedMoves(groups [][]member, avoidWaitingNodes bool) report.Moves {
	var moves report.Moves
	var evictions, landedOnEach float64
	finished := 0
	workers := slices.DeleteFunc(slices.Concat(groups...), member.isControlPlane)
	for _, group := range groups {
		leaving := 0.0
		for _, m := range group {
			moves.Pods += m.pods.replaced
			leaving += float64(m.pods.replaced)
		}
		// A control-plane node is usually tainted, and so takes no pods.
		if !group[0].controlPlane {
			leaving += landedOnEach * float64(len(group))
			waiting := len(workers) - finished - len(group)
			if waiting > 0 && (finished == 0 || !avoidWaitingNodes) {
				landedOnEach += leaving / float64(waiting+finished)
			}
			finished += len(group)
		}
		evictions += leaving
	}
	moves.Evictions = int(math.Round(evictions))
	return moves
}
