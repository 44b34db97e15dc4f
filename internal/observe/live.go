package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// freshFor is how long an observation's pods may be acted on without listing them again.
const freshFor = time.Second

// Live is a snapshot that watches keep current. It belongs to one goroutine: the watches hand
// their changes to post, which must run them there.
type Live struct {
	reader   *Reader
	post     func(change func())
	snapshot *cluster.Snapshot
	nodes    map[string]*followedNode
	// scopes are filed under their keys, and in scopeOf under each workload that they cover.
	scopes, scopeOf map[cluster.Ref]*followedScope
	availability    map[cluster.Ref]*availability
	// shared holds the watches that another node may need too, and single those of one object.
	shared, single watchSet
	// referencesRequested holds the pods whose owners are being read.
	referencesRequested map[types.UID]*cluster.Pod
	// synced holds the kinds, each in one namespace or in all, whose first list has arrived.
	synced sets.Set[cluster.Ref]
	err    error
}

// podSet is nil until its first list arrives.
type podSet map[types.UID]*cluster.Pod

type followedNode struct{ pods podSet }

type followedScope struct {
	scope
	pods podSet
}

// Live starts an empty view.
func (r *Reader) Live(post func(change func())) *Live {
	snapshot := cluster.NewSnapshot(time.Now())
	snapshot.ScaleUps = map[types.UID]cluster.Reading[cluster.ScaleUpEvent]{}
	snapshot.ServicesIn = map[string]cluster.Reading[[]*cluster.Service]{}
	return &Live{
		reader:       r,
		post:         post,
		snapshot:     snapshot,
		nodes:        map[string]*followedNode{},
		scopes:       map[cluster.Ref]*followedScope{},
		scopeOf:      map[cluster.Ref]*followedScope{},
		availability: map[cluster.Ref]*availability{},
		shared:       watchSet{post: post, watches: map[cluster.Ref]*watch{}},
		single:       watchSet{post: post, watches: map[cluster.Ref]*watch{}},
		synced:       sets.New[cluster.Ref](),
	}
}

// Err is set once pods can no longer be followed, as when credentials expire.
func (l *Live) Err() error { return l.err }

// AddNode follows a node and its pods until ctx ends, starting from what was observed.
func (l *Live) AddNode(ctx context.Context, name string, seed Observation) {
	l.Merge(seed)
	followed, node := &followedNode{}, seed.Nodes[name]
	l.nodes[name], l.snapshot.Nodes[name] = followed, node

	setNode := func(current *cluster.Node) {
		l.post(func() {
			if l.nodes[name] == followed {
				l.snapshot.Nodes[name] = current
			}
		})
	}
	version := seed.podVersions[name]
	fresh := version != "" && seed.Age() < freshFor
	if fresh {
		followed.pods = podSet{}
		for uid, pod := range seed.Pods {
			if pod.Node == name {
				followed.pods[uid] = pod
			}
		}
	}
	if !fresh {
		version = ""
	}
	if cache := l.reader.nodeCache; cache != nil {
		l.snapshot.Nodes[name], _, _ = cache.Get(name)
		go l.followPodsOn(ctx, name, version, followed)
		isIt := func(other *cluster.Node) bool { return other.Name == name }
		go cache.store.Follow(ctx, isIt, statesTo(setNode)) //nolint:errcheck // the roll meets the same error
		return
	}
	go func() {
		if !fresh {
			// The node comes first: it may have been uncordoned or replaced while it waited its turn.
			var err error
			if node, err = l.reader.Node(ctx, name); err != nil {
				l.fail(ctx, err)
				return
			}
			setNode(node)
		}
		if node != nil {
			go l.followPodsOn(ctx, name, version, followed)
			// The fresh read at the end makes up for a node that cannot be followed.
			_ = l.reader.FollowNode(ctx, node, setNode)
		}
	}()
}

// RemoveNode forgets a node whose context has ended.
func (l *Live) RemoveNode(name string) {
	delete(l.nodes, name)
	delete(l.snapshot.Nodes, name)
}

// Merge takes from an observation what no watch has delivered.
func (l *Live) Merge(seed Observation) {
	for ref, reading := range seed.Controllers {
		if !l.watched(ref) || !l.snapshot.Controllers[ref].Tried() {
			l.snapshot.Controllers[ref] = reading
		}
	}
	if !l.synced.Has(cluster.KindBudget.Named("", "")) {
		maps.Copy(l.snapshot.Budgets, seed.Budgets)
	}
	maps.Copy(l.snapshot.Claims, seed.Claims)
	maps.Copy(l.snapshot.Volumes, seed.Volumes)
	for _, added := range seed.HashSelectors {
		known := func(other cluster.HashSelector) bool {
			return other.Ref == added.Ref && other.Selector.String() == added.Selector.String()
		}
		if !slices.ContainsFunc(l.snapshot.HashSelectors, known) {
			l.snapshot.HashSelectors = append(l.snapshot.HashSelectors, added)
		}
	}
}

func (l *Live) followPodsOn(ctx context.Context, node, version string, followed *followedNode) {
	err := l.reader.podsOnQuery(node).Follow(ctx, version, func(update kube.Update[*cluster.Pod]) {
		l.post(func() { kube.Apply(&followed.pods, update, podUID) })
	})
	l.fail(ctx, fmt.Errorf("cannot follow the pods on node %s: %w", node, err))
}

func podUID(pod *cluster.Pod) types.UID { return pod.UID }

func (l *Live) fail(ctx context.Context, err error) {
	if ctx.Err() == nil {
		l.post(func() { l.err = err })
	}
}

// Snapshot returns the present view, which is valid until the next change is run. A deleted
// node is nil in it.
func (l *Live) Snapshot() *cluster.Snapshot {
	snapshot := l.snapshot
	snapshot.Taken = l.reader.Client.Now()
	clear(snapshot.Pods)
	clear(snapshot.Listed)
	for name, followed := range l.nodes {
		if followed.pods != nil {
			snapshot.Listed.Insert(cluster.KindNode.Named("", name))
			maps.Copy(snapshot.Pods, followed.pods)
		}
	}
	// Watches lag by different amounts, so each pod is taken from only one of them.
	for _, followed := range l.scopes {
		if followed.pods != nil {
			maps.Copy(snapshot.Listed, followed.covers)
		}
		for uid, pod := range followed.pods {
			if !snapshot.Listed.Has(cluster.KindNode.Named("", pod.Node)) &&
				followed.covers.Has(snapshot.WorkloadOf(pod)) {
				snapshot.Pods[uid] = pod
			}
		}
	}
	return snapshot
}
