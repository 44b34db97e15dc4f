package step

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// unansweredFor is how long a pod counts as evicted after an eviction that got no answer.
const unansweredFor = 2 * time.Second

// disruptions records our own evictions, which a watch shows only some time later. The server's
// answer stays the authority on budgets: here, they only save requests.
type disruptions struct {
	// evicted holds the pods that we are removing or have removed. The time is zero, or when one
	// whose eviction got no answer counts as staying again.
	evicted map[types.UID]time.Time
	// lastDisrupted is when we last evicted or surged a pod of each workload. lastAnswered leaves
	// out the evictions in flight.
	lastDisrupted, lastAnswered map[cluster.Ref]time.Time
	// lastDeparture is when a pod of each namespace was last seen to go.
	lastDeparture map[string]time.Time
	budgets       map[types.UID]*budgetUsage
	refusals      map[cluster.Ref]refusals
	// closed holds the nodes that were found closed when a replacement on them was read again.
	closed map[string]nodeRead
	// evictions counts the pods that each watched workload has lost.
	evictions map[cluster.Ref]int
}

type nodeRead struct {
	node *cluster.Node
	at   time.Time
}

// budgetUsage is what we have done to one resource version of a budget.
type budgetUsage struct {
	version   string
	evictions int
	// refused is set if the server refused an eviction at this version.
	refused bool
	// inFlight is set during an eviction. Two at once would conflict on the budget's status, and
	// the server sleeps for half a second before it retries the loser.
	inFlight     bool
	lastEviction time.Time
	// expected is the most pods that the budget has expected, and replicas what each of its workloads
	// that we drain adds to that. shortSince is zero unless it now lacks one's share.
	expected   int
	replicas   map[cluster.Ref]int
	shortSince time.Time
}

func newDisruptions() disruptions {
	return disruptions{
		evicted:       map[types.UID]time.Time{},
		lastDisrupted: map[cluster.Ref]time.Time{}, lastAnswered: map[cluster.Ref]time.Time{},
		lastDeparture: map[string]time.Time{}, budgets: map[types.UID]*budgetUsage{},
		refusals: map[cluster.Ref]refusals{}, closed: map[string]nodeRead{}, evictions: map[cluster.Ref]int{},
	}
}

func (d disruptions) usageOf(budget *cluster.Budget) *budgetUsage {
	usage := d.budgets[budget.UID]
	if usage == nil {
		usage = &budgetUsage{replicas: map[cluster.Ref]int{}}
		d.budgets[budget.UID] = usage
	}
	if usage.version != budget.ResourceVersion {
		usage.version, usage.evictions, usage.refused = budget.ResourceVersion, 0, false
	}
	return usage
}

func (u *budgetUsage) allows(budget *cluster.Budget) bool {
	return !u.refused && budget.Allows(u.evictions+1)
}

func (d disruptions) recordRequest(action *Action, workload cluster.Ref, now time.Time) {
	action.disruption.workload, action.disruption.at = workload, now
	d.evicted[action.Pod.UID] = time.Time{}
	d.lastDisrupted[workload] = now
	if action.budget != nil {
		d.usageOf(action.budget).inFlight = true
	}
}

func (d disruptions) recordAnswer(result Result, now time.Time) {
	pod, budget := result.Action.Pod, result.Action.budget
	switch result.Answer {
	case Accepted, NamespaceTerminating:
	case Unanswered:
		d.evicted[pod.UID] = now.Add(unansweredFor)
	case OverBudget, Denied:
		delete(d.evicted, pod.UID)
		d.refusals[result.refuser()] = refusals{d.refusals[result.refuser()].count + 1, now}
	default:
		delete(d.evicted, pod.UID)
	}
	if node := result.FreshNode; node != nil {
		d.closed[node.Name] = nodeRead{node, now}
	}
	// No replacement follows an eviction that was refused or called off, and none must be awaited.
	if sent := result.Action.disruption; result.Answer != OverBudget && result.FreshNode == nil {
		d.recordDisruption(sent.workload, sent.at)
	} else if d.lastDisrupted[sent.workload].Equal(sent.at) {
		d.lastDisrupted[sent.workload] = d.lastAnswered[sent.workload]
	}
	if budget == nil {
		return
	}
	usage := d.budgets[budget.UID]
	usage.inFlight = false
	unchanged := usage.version == budget.ResourceVersion
	usage.refused = unchanged && result.Answer == OverBudget
	if result.Answer == Accepted {
		usage.lastEviction = now
		if unchanged {
			usage.evictions++
		}
	}
}

func (d disruptions) recordDisruption(workload cluster.Ref, at time.Time) {
	for _, last := range []map[cluster.Ref]time.Time{d.lastDisrupted, d.lastAnswered} {
		if at.After(last[workload]) {
			last[workload] = at
		}
	}
}

func (d disruptions) countEviction(pod *podState) {
	if pod.uncounted {
		pod.uncounted = false
		d.evictions[pod.verdict.Workload]++
	}
}

// evicted reports whether the pod must be taken as evicted, whatever the snapshot says.
func (r *reconciler) evicted(pod *cluster.Pod) bool {
	until, listed := r.state.disruptions.evicted[pod.UID]
	return listed && (until.IsZero() || r.before(until))
}
