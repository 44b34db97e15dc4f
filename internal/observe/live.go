package observe

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// freshFor is how long an observation's pods may be acted on without listing them again.
const freshFor = time.Second

// Live is a snapshot that watches keep current. It belongs to one goroutine, the loop.
type Live struct {
	// Err is set once pods can no longer be followed, as when credentials expire.
	Err    error
	reader *Reader
	// inLoop has a change run in the loop.
	inLoop   func(change func())
	snapshot *cluster.Snapshot
	nodes    map[string]*followedScope
	// scopes are filed under the keys of their watches, and scopeOf has that key for each workload.
	scopes       map[cluster.Ref]*followedScope
	scopeOf      map[cluster.Ref]cluster.Ref
	availability map[cluster.Ref]*availability
	// shared holds the watches that another node may need too, and single those of one object.
	shared, single watchSet
	// referencesBegun holds the pods whose owners are being read.
	referencesBegun podSet
	// synced holds the kinds, each in one namespace or in all, whose first list has arrived.
	synced sets.Set[cluster.Ref]
}

type podSet = map[types.UID]*cluster.Pod

func podUID(pod *cluster.Pod) types.UID { return pod.UID }

type followedScope struct {
	scope
	// pods is nil until the first list arrives.
	pods podSet
}

// Live starts an empty view. Its watches hand their changes to inLoop.
func (r *Reader) Live(inLoop func(change func())) *Live {
	snapshot := cluster.NewSnapshot(time.Now())
	snapshot.ScaleUps = map[types.UID]cluster.Reading[cluster.ScaleUpEvent]{}
	snapshot.ServicesIn = map[string]cluster.Reading[[]*cluster.PodSelector]{}
	return &Live{
		reader:       r,
		inLoop:       inLoop,
		snapshot:     snapshot,
		nodes:        map[string]*followedScope{},
		scopes:       map[cluster.Ref]*followedScope{},
		scopeOf:      map[cluster.Ref]cluster.Ref{},
		availability: map[cluster.Ref]*availability{},
		shared:       watchSet{},
		single:       watchSet{},
		synced:       sets.New[cluster.Ref](),
	}
}

// post has the loop make a change, unless the watch whose context this is has ended by then.
func (l *Live) post(ctx context.Context, change func()) {
	l.inLoop(func() {
		if ctx.Err() == nil {
			change()
		}
	})
}

// posted returns a function that posts each call of apply.
func posted[T any](ctx context.Context, l *Live, apply func(T)) func(T) {
	return func(value T) { l.post(ctx, func() { apply(value) }) }
}

// AddNode follows a node and its pods until ctx ends, starting from what was observed.
func (l *Live) AddNode(ctx context.Context, name string, seed Observation) {
	l.Merge(seed)
	followed, node := &followedScope{scope: scope{node: name}}, seed.Nodes[name]
	l.nodes[name], l.snapshot.Nodes[name] = followed, node
	setNode := posted(ctx, l, func(current *cluster.Node) {
		if l.nodes[name] == followed {
			l.snapshot.Nodes[name] = current
		}
	})

	// version is empty if the pods must be listed again.
	var version string
	if seed.podVersions[name] != "" && time.Since(seed.started) < freshFor {
		version, followed.pods = seed.podVersions[name], podSet{}
		for uid, pod := range seed.Pods {
			if pod.Node == name {
				followed.pods[uid] = pod
			}
		}
	}
	if cache := l.reader.nodeCache; cache != nil {
		l.snapshot.Nodes[name], _, _ = cache.Get(name)
		go l.followPods(ctx, followed, version)
		isIt := func(other *cluster.Node) bool { return other.Name == name }
		go cache.store.Follow(ctx, isIt, statesTo(setNode)) //nolint:errcheck // the roll meets the same error
		return
	}
	go func() {
		if version == "" {
			// The node comes first: it may have been uncordoned or replaced while it waited its turn.
			current, err := l.reader.Node(ctx, name)
			if err != nil {
				l.post(ctx, func() { l.Err = err })
				return
			}
			node = current
			setNode(node)
		}
		if node == nil {
			return
		}
		go l.followPods(ctx, followed, version)
		// The fresh read at the end makes up for a node that cannot be followed.
		err := newQuery(l.reader, node.Ref(), cluster.NewNode).Follow(ctx, node.ResourceVersion, statesTo(setNode))
		if apierrors.IsForbidden(err) && kube.Sleep(ctx, nodePollInterval) == nil {
			_ = l.reader.pollNodes(ctx, []string{name}, statesTo(setNode))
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
	if !l.synced.Has(cluster.KindBudget.All()) {
		maps.Copy(l.snapshot.Budgets, seed.Budgets)
	}
	maps.Copy(l.snapshot.Claims, seed.Claims)
	maps.Copy(l.snapshot.Volumes, seed.Volumes)
	for _, added := range seed.HashSelectors {
		known := func(other cluster.PodSelector) bool {
			return other.Ref == added.Ref && other.Selector.String() == added.Selector.String()
		}
		if !slices.ContainsFunc(l.snapshot.HashSelectors, known) {
			l.snapshot.HashSelectors = append(l.snapshot.HashSelectors, added)
		}
	}
}

// followPods keeps a scope's pods, and the availability of the workloads that it covers, up to date.
func (l *Live) followPods(ctx context.Context, followed *followedScope, version string) {
	err := l.reader.podQuery(followed.scope).Follow(ctx, version, func(update kube.Update[*cluster.Pod]) {
		at := time.Now()
		l.post(ctx, func() {
			listed := followed.pods != nil
			kube.Apply(&followed.pods, update, podUID)
			switch update.Change {
			case kube.Changed, kube.Removed:
				l.countChange(followed, update.Items[0], at)
				return
			case kube.Replaced:
				l.countReady(followed.covers, followed.pods, at)
			case kube.Interrupted:
			}
			// A second list follows a break in the watch, or takes its place where watching is forbidden.
			if listed {
				for workload := range followed.covers {
					l.availability[workload].incomplete = true
				}
			}
		})
	})
	l.post(ctx, func() { l.Err = followed.failure("follow", err) })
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
			snapshot.Listed.Insert(cluster.NodeRef(name))
			maps.Copy(snapshot.Pods, followed.pods)
		}
	}
	// Watches lag by different amounts, so each pod is taken from only one of them.
	for _, followed := range l.scopes {
		if followed.pods != nil {
			maps.Copy(snapshot.Listed, followed.covers)
		}
		for uid, pod := range followed.pods {
			if !snapshot.Listed.Has(cluster.NodeRef(pod.Node)) && followed.covers.Has(snapshot.WorkloadOf(pod)) {
				snapshot.Pods[uid] = pod
			}
		}
	}
	return snapshot
}
