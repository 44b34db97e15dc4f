package roll

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Limit is how many nodes may be out at once: a number, or a share of the selected nodes.
// The zero value is one node.
type Limit struct {
	amount  int
	percent bool
}

// ParseLimit reads N or N%.
func ParseLimit(text string) (Limit, error) {
	digits, percent := strings.CutSuffix(text, "%")
	amount, err := strconv.Atoi(digits)
	if err != nil || amount < 1 || percent && amount > 100 {
		return Limit{}, errors.New("use a number of nodes from 1 up, or a percentage from 1% to 100%")
	}
	return Limit{amount, percent}, nil
}

// Of applies the limit to a number of nodes. It rounds down, but never to none.
func (l Limit) Of(nodes int) int {
	if l.percent {
		return max(1, nodes*l.amount/100)
	}
	return max(1, l.amount)
}

func (l Limit) String() string { return strconv.Itoa(max(1, l.amount)) + report.TextIf(l.percent, "%") }

// podCounts says, by node, how many pods must leave it, and how many of those start again elsewhere.
type podCounts struct{ leaving, replaced map[string]int }

func podsToMove(planned drain.PlanResult) podCounts {
	pods := podCounts{map[string]int{}, map[string]int{}}
	for node, verdicts := range planned.Verdicts {
		for _, verdict := range verdicts {
			if verdict.Action != report.ActionSkip && verdict.Live() {
				pods.leaving[node]++
				if verdict.Action.Removes() && verdict.Replaced() {
					pods.replaced[node]++
				}
			}
		}
	}
	return pods
}

// sort orders the queue: the control plane before the workers, and in each the nodes that are out
// or half done before the others. Zones go in turn, and in a zone the node with the fewest pods first.
func (p *pool) sort(pods podCounts) {
	var sorted []member
	for _, controlPlane := range []bool{true, false} {
		for _, out := range []bool{true, false} {
			class := lists.Filter(p.queue, func(m member) bool {
				return m.controlPlane == controlPlane && p.isOut(m) == out
			})
			// Zones go in the order in which they first appear, and the one that has begun goes on.
			zoneRanks := map[string]int{}
			for i, m := range slices.Backward(slices.Concat(sorted[max(0, len(sorted)-1):], class)) {
				zoneRanks[m.zone] = i
			}
			slices.SortStableFunc(class, func(a, b member) int {
				return cmp.Or(zoneRanks[a.zone]-zoneRanks[b.zone], pods.leaving[a.name]-pods.leaving[b.name])
			})
			sorted = append(sorted, class...)
		}
	}
	p.queue = sorted
}

// groups lists the nodes that would be in progress together, if all took equally long. Nodes that
// must first wait for someone else come last, as if that wait were over.
func (p *pool) groups() [][]member {
	groups, left := p.simulate()
	for name := range left.nodes {
		left.heal(name, false)
	}
	rest, _ := left.simulate()
	return append(groups, rest...)
}

// simulate gives nodes their turns, in a copy of the pool, until none can start.
func (p *pool) simulate() (groups [][]member, left pool) {
	left = *p
	left.nodes, left.unreadyMirrorPods = maps.Clone(p.nodes), maps.Clone(p.unreadyMirrorPods)
	for {
		if next, ok := left.next(); ok {
			left.take(next)
			continue
		}
		if left.inProgress == nil {
			return groups, left
		}
		for _, m := range left.inProgress {
			left.heal(m.name, true)
		}
		groups = append(groups, left.inProgress)
		left.inProgress = nil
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
func expectedMoves(groups [][]member, pods podCounts, avoidWaitingNodes bool) (moves report.Moves) {
	var evictions, landedOnEach float64
	workers := len(slices.DeleteFunc(slices.Concat(groups...), member.isControlPlane))
	finished := 0
	for _, group := range groups {
		leaving := 0.0
		for _, m := range group {
			moves.Pods += pods.replaced[m.name]
			leaving += float64(pods.replaced[m.name])
		}
		// A control-plane node is usually tainted, and so takes no pods.
		if !group[0].controlPlane {
			leaving += landedOnEach * float64(len(group))
			if open := workers - len(group); open > finished && (finished == 0 || !avoidWaitingNodes) {
				landedOnEach += leaving / float64(open)
			}
			finished += len(group)
		}
		evictions += leaving
	}
	moves.Evictions = int(math.Round(evictions))
	return moves
}
