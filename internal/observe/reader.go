// Package observe makes every read of a drain: once, into a Snapshot, or continuously, into a
// Live view.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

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

	// cache is nil unless CacheReads has been called.
	cache  *cache
	memory memory
	// ahead waits for the reads that ReadAhead has started.
	ahead atomic.Pointer[func() (*collector, error)]
	// nodeCache is nil unless FollowNodes has been called.
	nodeCache *NodeCache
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
	// started is by our own clock, where the snapshot's time is by the server's.
	started time.Time
}

// Age is how long ago the read of the nodes' pods began.
func (o Observation) Age() time.Duration { return time.Since(o.started) }

// collector builds an Observation out of concurrent reads.
type collector struct {
	*Reader
	Observation
	lock sync.Mutex
}

func (r *collector) update(change func()) {
	r.lock.Lock()
	defer r.lock.Unlock()
	change()
}

// Read observes the nodes. Only their pods are essential: anything else that cannot be read
// is recorded as such in the snapshot.
func (r *Reader) Read(ctx context.Context, nodes []*cluster.Node, depth Depth) (Observation, error) {
	ahead := r.ahead.Swap(nil)
	if len(nodes) == 0 {
		return r.newCollector().Observation, nil
	}
	if ahead == nil {
		ahead = new(func() (*collector, error) { return r.begin(ctx, namesOf(nodes), depth) })
	}
	read, err := (*ahead)()
	if err == nil && depth == Nearby {
		err = read.podsOn(ctx, slices.DeleteFunc(namesOf(nodes), sets.KeySet(read.podVersions).Has))
	}
	if err != nil {
		return Observation{}, err
	}
	return read.complete(ctx, nodes)
}

// ReadAhead starts the reads that need not wait for Select, which saves a round trip. The next Read
// takes them over, and must be for the same selection and depth.
func (r *Reader) ReadAhead(ctx context.Context, selection Selection, depth Depth) {
	names := sets.New(selection.Names...).Delete(selection.Exclude...).UnsortedList()
	ahead := sync.OnceValues(func() (*collector, error) { return r.begin(ctx, names, depth) })
	r.ahead.Store(&ahead)
	go ahead() //nolint:errcheck // Read returns it
	go r.mayCreatePods(ctx, "")
	if r.Options.DetectScaleUp {
		go r.HasClusterAutoscaler(ctx)
	}
}

// begin makes the reads that depend on no other.
func (r *Reader) begin(ctx context.Context, nodes []string, depth Depth) (*collector, error) {
	read := r.newCollector()
	reads := []func(context.Context) error{read.budgets, read.webhooks}
	if depth == Everything {
		read.Whole = true
		reads = append(reads, read.allNodes, read.allPods)
	} else {
		reads = append(reads, func(ctx context.Context) error { return read.podsOn(ctx, nodes) })
	}
	return read, sideBySide(ctx, reads...)
}

func (r *Reader) newCollector() *collector {
	return &collector{
		Reader: r, Observation: Observation{cluster.NewSnapshot(r.Client.Now()), map[string]string{}, time.Now()},
	}
}

func namesOf(nodes []*cluster.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// Reread reads the nodes' pods again, and reads only what the earlier observation lacks.
func (r *Reader) Reread(ctx context.Context, earlier Observation, nodes []*cluster.Node) (Observation, error) {
	read := r.newCollector()
	read.Snapshot = earlier.Clone()
	for _, node := range nodes {
		read.podVersions[node.Name] = ""
	}
	maps.DeleteFunc(read.Pods, func(_ types.UID, pod *cluster.Pod) bool {
		_, relisted := read.podVersions[pod.Node]
		return relisted
	})
	if err := read.podsOn(ctx, namesOf(nodes)); err != nil {
		return Observation{}, err
	}
	return read.complete(ctx, nodes)
}

// complete reads what the nodes' pods refer to.
func (r *collector) complete(ctx context.Context, nodes []*cluster.Node) (Observation, error) {
	// Only now has the server shown its clock.
	r.Taken = r.Client.Now()
	index := cluster.NewIndex(r.Snapshot)
	var pods []*cluster.Pod
	for _, node := range nodes {
		r.Nodes[node.Name] = node
		r.Listed.Insert(node.Ref())
		pods = append(pods, index.PodsOn(node.Name)...)
	}
	// Reads that run side by side write to different parts of the snapshot.
	err := sideBySide(ctx,
		func(ctx context.Context) error { return r.ownersOf(ctx, pods, r.awaitedWorkloads(nodes)) },
		func(ctx context.Context) error { return r.storage(ctx, nodes, pods) },
		func(ctx context.Context) error {
			return cmp.Or(r.budgetMembers(ctx, index, pods), r.webhookBackends(ctx, pods), r.namespaces(ctx, pods))
		})
	if err == nil {
		err = cmp.Or(r.ownersOfMembers(ctx, pods), r.workloadPods(ctx, pods), r.operatorPods(ctx, index, pods),
			r.hashSelectors(ctx, pods))
	}
	return r.Observation, err
}

func (r *collector) allNodes(ctx context.Context) error {
	if r.nodeCache != nil {
		if view, err := r.nodeCache.Sync(ctx); err == nil && !view.NamedOnly {
			r.update(func() { r.Nodes = view.Nodes })
			return nil
		}
	}
	listing, err := r.nodeQuery(kube.Selection{}).List(ctx)
	r.update(func() {
		r.Whole = err == nil
		for _, node := range listing.Items {
			r.Nodes[node.Name] = node
		}
	})
	return r.tolerate(ctx, err, "nodes", cluster.CheckRoom)
}

func (r *collector) allPods(ctx context.Context) error {
	listing, err := r.pods().in("").List(ctx)
	if err != nil {
		return fmt.Errorf("cannot list pods: %w", err)
	}
	r.addPods(listing.Items)
	return nil
}

func (r *collector) podsOn(ctx context.Context, nodes []string) error {
	return each(ctx, nodes, func(ctx context.Context, node string) error {
		listing, err := r.listPodsOn(ctx, node)
		r.addPods(listing.Items)
		r.update(func() { r.podVersions[node] = listing.ResourceVersion })
		return err
	})
}

func (r *collector) addPods(pods []*cluster.Pod) {
	r.update(func() {
		for _, pod := range pods {
			r.Pods[pod.UID] = pod
		}
	})
}

// tolerate records a failed read as a gap, unless the whole command is ending.
func (r *collector) tolerate(ctx context.Context, err error, resource string, check cluster.Check) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	r.update(func() {
		if !slices.ContainsFunc(r.Gaps, func(gap cluster.Gap) bool { return gap.Resource == resource }) {
			r.Gaps = append(r.Gaps, cluster.Gap{Resource: resource, Check: check, Err: err})
		}
	})
	return nil
}

// doWithout lets a read fail that only refines a plan, unless the whole command is ending.
func (r *collector) doWithout(ctx context.Context, err error, resource string) error {
	if ctx.Err() != nil {
		return err
	}
	if apierrors.IsForbidden(err) {
		r.update(func() { r.Forbidden = append(r.Forbidden, resource) })
	}
	return nil
}

// each runs read on every item, a few at a time, until one fails.
func each[T any](ctx context.Context, items []T, read func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for _, item := range items {
		group.Go(func() error { return read(ctx, item) })
	}
	return group.Wait()
}

// sideBySide makes independent reads at once, since each round trip to a distant server shows.
func sideBySide(ctx context.Context, reads ...func(context.Context) error) error {
	return each(ctx, reads, func(ctx context.Context, read func(context.Context) error) error { return read(ctx) })
}
