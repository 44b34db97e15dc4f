// Package observe makes every read of a drain: once, into a Snapshot, or continuously, into a
// Live view.
package observe

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// concurrentReads bounds each fan-out, in place of a rate limit.
const concurrentReads = 16

// Source is where a plan's input comes from. A Reader is one, and reads it from a server.
type Source interface {
	// Select returns the nodes to plan for.
	Select(context.Context, Selection) ([]*cluster.Node, error)
	// Read returns a snapshot with those nodes, their pods, and what the pods refer to.
	Read(context.Context, []*cluster.Node, Depth) (Observation, error)
}

// Reader reads as much of a cluster as the options call for.
type Reader struct {
	Client *kube.Client
	// Objects, if set, answers the reads of a plan in the Client's place.
	Objects  Objects
	Options  plan.Options
	PageSize int64

	// cache is nil unless CacheReads has been called, and nodeCache unless FollowNodes has.
	cache     *cache
	nodeCache *NodeCache
	// ahead has the reads that ReadAhead has started.
	ahead atomic.Pointer[collector]

	// The rest is kept from one read to the next, because it seldom changes.

	// customKinds has a customKind for each schema.GroupKind that has been looked up.
	customKinds        sync.Map
	lastWebhooks       atomic.Pointer[webhookList]
	autoscaler, denied recent[bool]
	trials             recent[error]
}

// Depth says how much of the cluster a read takes in.
type Depth int

const (
	// Nearby reads the nodes' pods and what they refer to, at a cost that does not grow
	// with the cluster.
	Nearby Depth = iota
	// Everything reads all nodes and pods as well, for the room check.
	Everything
)

// Observation is a snapshot of some nodes, and the point from which to follow them.
type Observation struct {
	*cluster.Snapshot
	// podVersions holds the resource version at which each node's pods were listed.
	podVersions map[string]string
	// started is when the read began by our own clock, where the snapshot's time is by the server's.
	started time.Time
}

// Read observes the nodes. Only their pods are essential: anything else that cannot be read
// is recorded as such in the snapshot.
func (r *Reader) Read(ctx context.Context, nodes []*cluster.Node, depth Depth) (Observation, error) {
	c, names := r.ahead.Swap(nil), cluster.NamesOf(nodes)
	if len(nodes) == 0 {
		return r.newCollector(ctx).result()
	}
	if c == nil {
		c = r.begin(ctx, names, depth)
	}
	c.reads.Wait()
	if depth == Nearby {
		c.podsOn(slices.DeleteFunc(names, sets.KeySet(c.podVersions).Has))
	}
	return c.complete(nodes)
}

// ReadAhead starts the reads that need not wait for Select, which saves a round trip. The next Read
// takes them over, and must be for the same context, selection and depth.
func (r *Reader) ReadAhead(ctx context.Context, selection Selection, depth Depth) {
	r.ahead.Store(r.begin(ctx, sets.New(selection.Names...).Delete(selection.Exclude...).UnsortedList(), depth))
	go r.mayCreatePods(ctx, "")
	if r.Options.DetectScaleUp {
		go r.HasClusterAutoscaler(ctx)
	}
}

// Reread reads the nodes' pods again, and reads only what the earlier observation lacks.
func (r *Reader) Reread(ctx context.Context, earlier Observation, nodes []*cluster.Node) (Observation, error) {
	c, names := r.newCollector(ctx), cluster.NamesOf(nodes)
	c.Snapshot = earlier.Clone()
	relisted := sets.New(names...)
	maps.DeleteFunc(c.Pods, func(_ types.UID, pod *cluster.Pod) bool { return relisted.Has(pod.Node) })
	c.podsOn(names)
	return c.complete(nodes)
}

// collector builds one Observation out of concurrent reads. Once one of them fails, the rest do nothing.
type collector struct {
	*Reader
	Observation
	ctx    context.Context
	cancel context.CancelFunc
	// reads run side by side, since each round trip to a distant server shows.
	reads sync.WaitGroup

	// lock guards err, and the parts of the Observation to which several reads write.
	lock sync.Mutex
	err  error
}

func (r *Reader) newCollector(ctx context.Context) *collector {
	ctx, cancel := context.WithCancel(ctx)
	empty := Observation{cluster.NewSnapshot(r.Client.Now()), map[string]string{}, time.Now()}
	return &collector{Reader: r, Observation: empty, ctx: ctx, cancel: cancel}
}

// begin starts the reads that depend on no other.
func (r *Reader) begin(ctx context.Context, nodes []string, depth Depth) *collector {
	c := r.newCollector(ctx)
	c.reads.Go(c.budgets)
	c.reads.Go(c.webhooks)
	if depth == Everything {
		c.reads.Go(c.allNodes)
		c.reads.Go(func() { c.podsIn(scope{}) })
	} else {
		c.reads.Go(func() { c.podsOn(nodes) })
	}
	return c
}

// complete reads what the nodes' pods refer to.
func (c *collector) complete(nodes []*cluster.Node) (Observation, error) {
	// Only now has the server shown its clock.
	c.Taken = c.Client.Now()
	index := cluster.NewIndex(c.Snapshot)
	var pods []*cluster.Pod
	for _, node := range nodes {
		c.Nodes[node.Name] = node
		c.Listed.Insert(node.Ref())
		pods = append(pods, index.PodsOn(node.Name)...)
	}
	c.reads.Go(func() { c.ownersOf(pods, c.awaitedWorkloads(nodes)...) })
	c.reads.Go(func() { c.storage(nodes, pods) })
	c.budgetMembers(index, pods)
	c.webhookBackends(pods)
	c.namespaces(pods)
	c.reads.Wait()

	c.ownersOfMembers(pods)
	c.workloadPods(pods)
	c.operatorPods(index, pods)
	c.hashSelectors(pods)
	return c.result()
}

// result ends the collector.
func (c *collector) result() (Observation, error) {
	defer c.cancel()
	return c.Observation, cmp.Or(c.err, context.Cause(c.ctx))
}

func (c *collector) allNodes() {
	if c.nodeCache != nil {
		if view, err := c.nodeCache.Sync(c.ctx); err == nil && !view.NamedOnly {
			c.Nodes, c.Whole = view.Nodes, true
			return
		}
	}
	listing, err := newQuery(c.Reader, cluster.KindNode.All(), cluster.NewNode).List(c.ctx)
	c.Nodes, c.Whole = kube.ByKey(listing.Items, (*cluster.Node).Path), err == nil
	c.tolerate(err, "nodes", cluster.CheckRoom)
}

func (c *collector) budgets() {
	if !c.Options.DisableEviction {
		listing, err := newCachedQuery(c.Reader, cluster.KindBudget.All(), cluster.NewBudget).List(c.ctx)
		c.Budgets = kube.ByKey(listing.Items, refOfBudget)
		c.tolerate(err, "poddisruptionbudgets", cluster.CheckBudgets)
	}
}

func refOfBudget(budget *cluster.Budget) cluster.Ref { return budget.Ref }

func (c *collector) update(change func()) {
	c.lock.Lock()
	defer c.lock.Unlock()
	change()
}

// noCheck is the check of a read that only refines a plan.
const noCheck cluster.Check = ""

// tolerate records the failure of a read that is not essential, as a gap if a check depends on it.
func (c *collector) tolerate(err error, resource string, check cluster.Check) {
	c.lock.Lock()
	defer c.lock.Unlock()
	switch {
	case err == nil:
	case c.ctx.Err() != nil:
		// The whole command is ending, and the read's error says more than the context's.
		c.err = cmp.Or(c.err, err)
	case check == noCheck:
		if apierrors.IsForbidden(err) {
			c.Forbidden = append(c.Forbidden, resource)
		}
	case !slices.ContainsFunc(c.Gaps, func(gap cluster.Gap) bool { return gap.Resource == resource }):
		c.Gaps = append(c.Gaps, cluster.Gap{Resource: resource, Check: check, Err: err})
	}
}

// each runs read on every item, a few at a time.
func each[T any](items iter.Seq[T], read func(T)) {
	all := slices.Collect(items)
	workqueue.ParallelizeUntil(context.Background(), concurrentReads, len(all), func(i int) { read(all[i]) })
}
