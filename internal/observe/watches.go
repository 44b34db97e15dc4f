package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

const (
	// ownerPollInterval is how often an owner that is awaited, and not watched, is read again.
	ownerPollInterval = 5 * time.Second
	// idleWatches is how many watches are kept open after their need, since a roll's next node often
	// has the same workloads as the last.
	idleWatches = 8
)

// Watch starts the requested reads and watches, and ends those that are no longer requested.
// Nothing is watched before it matters, so a simple drain stays at a handful of requests.
func (l *Live) Watch(ctx context.Context, requests cluster.WatchRequests) {
	l.watchWorkloads(ctx, sets.New(requests.Workloads...).Insert(l.workloadsDown()...))
	l.readReferences(ctx, requests.OwnersOf)
	if requests.Budgets {
		l.shared.need(ctx, cluster.KindBudget.All(), l.followBudgets)
	}
	if requests.Attachments {
		l.shared.need(ctx, cluster.KindAttachment.All(), l.followAttachments)
	}
	// A list of all nodes costs too much to repeat, so that watch lasts as long as the command.
	if requests.Nodes || l.snapshot.AllNodes != nil {
		l.shared.need(ctx, cluster.KindNode.All(), l.followAllNodes)
	}
	for _, namespace := range requests.ServicesIn {
		l.readServices(ctx, namespace)
	}
	for _, owner := range requests.Owners {
		if l.snapshot.Controllers[owner].Object != nil && !l.watched(owner) {
			l.single.need(ctx, owner, l.pollOwner)
		}
	}
	for _, pod := range requests.EventsOf {
		l.single.need(ctx, cluster.KindEvent.Named(pod.Namespace, string(pod.UID)), l.followScaleUp)
	}
	l.shared.sweep(idleWatches, l.forget)
	l.single.sweep(0, l.forget)
}

// forget drops what a watch that has ended would leave stale.
func (l *Live) forget(key cluster.Ref) {
	l.synced.Delete(key)
	switch {
	case key.Is(cluster.KindPod):
		for workload := range l.scopes[key].covers {
			delete(l.scopeOf, workload)
		}
		delete(l.scopes, key)
	case key.Is(cluster.KindAttachment):
		l.snapshot.Attachments, l.snapshot.AttachmentsErr = nil, nil
	case key.Is(cluster.KindEvent):
		delete(l.snapshot.ScaleUps, types.UID(key.Name))
	}
}

func (l *Live) watchWorkloads(ctx context.Context, workloads sets.Set[cluster.Ref]) {
	var uncovered []cluster.Ref
	for workload := range workloads {
		if key, covered := l.scopeOf[workload]; covered {
			l.shared[key].idle = 0
		} else {
			uncovered = append(uncovered, workload)
		}
		if workload.Scalable() {
			l.shared.need(ctx, workload.Kind.Named(workload.Namespace, ""), l.followControllers)
		}
		if workload.Is(cluster.KindDeployment) {
			l.shared.need(ctx, cluster.KindReplicaSet.Named(workload.Namespace, ""), l.followControllers)
		}
	}
	for _, s := range workloadScopes(l.snapshot, uncovered) {
		l.watchScope(ctx, s)
	}
}

// watchScope shares one watch among the workloads that have the same selector, or none.
func (l *Live) watchScope(ctx context.Context, s scope) {
	key := cluster.KindPod.Named(s.namespace, s.labels)
	followed := cmp.Or(l.scopes[key], &followedScope{scope: s})
	l.scopes[key] = followed
	for workload := range s.covers {
		followed.covers.Insert(workload)
		l.scopeOf[workload] = key
	}
	if followed.pods != nil {
		l.countReady(s.covers, followed.pods, time.Now())
		// No event will wake the loop for pods that are listed already.
		go l.post(ctx, func() {})
	}
	l.shared.need(ctx, key, func(ctx context.Context, _ cluster.Ref) { l.followPods(ctx, followed, "") })
}

// followControllers follows one kind in one namespace. Where that is forbidden, what was read
// at the start is kept.
func (l *Live) followControllers(ctx context.Context, in cluster.Ref) {
	known, query := l.snapshot.Controllers, newCachedQuery(l.reader, in, cluster.NewController)
	_ = query.Follow(ctx, "", posted(ctx, l, func(update kube.Update[*cluster.Controller]) {
		if update.Change == kube.Replaced {
			l.synced.Insert(in)
			for ref := range known {
				if ref.Is(in.Kind) && ref.Namespace == in.Namespace {
					known[ref] = ownerReading{Absent: true}
				}
			}
		}
		for _, controller := range update.Items {
			known[controller.Ref] = ownerReading{Object: controller}
			if update.Change == kube.Removed {
				known[controller.Ref] = ownerReading{Absent: true}
			}
		}
	}))
}

// watched reports whether a watch keeps the controller current.
func (l *Live) watched(controller cluster.Ref) bool {
	controller.Name = ""
	return l.synced.Has(controller)
}

// pollOwner is for a custom resource, and for a role that may get owners but not list them.
func (l *Live) pollOwner(ctx context.Context, owner cluster.Ref) {
	for kube.Sleep(ctx, ownerPollInterval) == nil {
		c := l.reader.newCollector(ctx)
		c.ownersOf(nil, owner)
		c.cancel()
		if reading := c.Controllers[owner]; reading.Object != nil || reading.Absent {
			l.post(ctx, func() { l.snapshot.Controllers[owner] = reading })
		}
	}
}

func (l *Live) followBudgets(ctx context.Context, all cluster.Ref) {
	report := posted(ctx, l, func(update kube.Update[*cluster.Budget]) {
		l.synced.Insert(all)
		kube.Apply(&l.snapshot.Budgets, update, refOfBudget)
	})
	_ = newCachedQuery(l.reader, all, cluster.NewBudget).Follow(ctx, "", report)
	// Numbers that can no longer change would hold pods back for ever; the server will decide.
	report(kube.Update[*cluster.Budget]{Change: kube.Replaced})
}

func (l *Live) followAttachments(ctx context.Context, all cluster.Ref) {
	query := newCachedQuery(l.reader, all, cluster.NewAttachment)
	err := query.Follow(ctx, "", posted(ctx, l, func(update kube.Update[*cluster.Attachment]) {
		kube.Apply(&l.snapshot.Attachments, update, (*cluster.Attachment).Path)
	}))
	l.post(ctx, func() { l.snapshot.Attachments, l.snapshot.AttachmentsErr = nil, err })
}

func (l *Live) followAllNodes(ctx context.Context, all cluster.Ref) {
	report := posted(ctx, l, func(update nodeUpdate) { kube.Apply(&l.snapshot.AllNodes, update, (*cluster.Node).Path) })
	if cache := l.reader.nodeCache; cache != nil && cache.hasAll() {
		_ = cache.store.Follow(ctx, func(*cluster.Node) bool { return true }, report)
	} else {
		_ = newQuery(l.reader, all, cluster.NewNode).Follow(ctx, "", report)
	}
	// The read before each eviction makes up for nodes that cannot be listed.
	report(nodeUpdate{Change: kube.Replaced})
}

// followScaleUp keeps the latest of an autoscaler's Events on the pod whose UID is the key's name.
func (l *Live) followScaleUp(ctx context.Context, key cluster.Ref) {
	type reading = cluster.Reading[cluster.ScaleUpEvent]
	known, pod := l.snapshot.ScaleUps, types.UID(key.Name)
	query := newQuery(l.reader, key.Kind.Named(key.Namespace, ""), cluster.NewScaleUpEvent)
	query.Fields = kube.FieldIs("involvedObject.uid", key.Name)
	err := query.Follow(ctx, "", posted(ctx, l, func(update kube.Update[*cluster.ScaleUpEvent]) {
		for _, event := range update.Items {
			if latest := known[pod].Object; event != nil && (latest == nil || !event.Time.Before(latest.Time)) {
				known[pod] = reading{Object: event}
			}
		}
	}))
	l.post(ctx, func() { known[pod] = reading{Err: err} })
}

// readServices lists a namespace's Services, once.
func (l *Live) readServices(ctx context.Context, namespace string) {
	type reading = cluster.Reading[[]*cluster.PodSelector]
	if _, begun := l.snapshot.ServicesIn[namespace]; begun {
		return
	}
	l.snapshot.ServicesIn[namespace] = reading{}
	go func() {
		listing, err := newQuery(l.reader, cluster.KindService.Named(namespace, ""), cluster.NewService).List(ctx)
		l.post(ctx, func() { l.snapshot.ServicesIn[namespace] = reading{Object: &listing.Items, Err: err} })
	}()
}

// readReferences reads the owners and claims of pods that landed after the plan was made.
func (l *Live) readReferences(ctx context.Context, pods []*cluster.Pod) {
	begun := l.referencesBegun
	l.referencesBegun = kube.ByKey(pods, podUID)
	pods = lists.Reject(pods, func(pod *cluster.Pod) bool { return begun[pod.UID] != nil })
	if len(pods) == 0 {
		return
	}
	go func() {
		c := l.reader.newCollector(ctx)
		c.ownersOf(pods)
		c.storage(nil, pods)
		c.cancel()
		l.post(ctx, func() { l.Merge(c.Observation) })
	}()
}

// watchSet holds the watches in progress. A key names what is watched.
type watchSet map[cluster.Ref]*watch

type watch struct {
	cancel context.CancelFunc
	// idle counts the sweeps since it was last needed.
	idle int
}

// need keeps a watch through the next sweep. If it is not running, it calls follow in a goroutine.
func (s watchSet) need(ctx context.Context, key cluster.Ref, follow func(context.Context, cluster.Ref)) {
	if s[key] == nil {
		ctx, cancel := context.WithCancel(ctx)
		s[key] = &watch{cancel: cancel}
		go follow(ctx, key)
	}
	s[key].idle = 0
}

// sweep ends the watches that were not needed since the last sweep, but for the spare that were needed last.
func (s watchSet) sweep(spare int, forget func(cluster.Ref)) {
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b cluster.Ref) int { return s[a].idle - s[b].idle }) {
		if s[key].idle > 0 {
			spare--
		}
		s[key].idle++
		if spare < 0 {
			s[key].cancel()
			delete(s, key)
			forget(key)
		}
	}
}
