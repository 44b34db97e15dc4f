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

// ownerPollInterval is how often an owner that is awaited, and not watched, is read again.
const ownerPollInterval = 5 * time.Second

// Watch starts the requested reads and watches, and ends those that are no longer requested.
// Nothing is watched before it matters, so a simple drain stays at a handful of requests.
func (l *Live) Watch(ctx context.Context, requests cluster.WatchRequests) {
	l.followWorkloads(ctx, sets.New(requests.Workloads...).Insert(l.workloadsDown()...))
	l.readReferences(ctx, requests.OwnersOf)
	if requests.Budgets {
		l.followBudgets(ctx)
	}
	if requests.Attachments {
		l.followAttachments(ctx)
	}
	// A list of all nodes costs too much to repeat, so that watch lasts as long as the command.
	if requests.Nodes || l.snapshot.AllNodes != nil {
		l.followAllNodes(ctx)
	}
	for _, namespace := range requests.ServicesIn {
		l.readServices(ctx, namespace)
	}
	for _, owner := range requests.Owners {
		l.pollOwner(ctx, owner)
	}
	for _, pod := range requests.EventsOf {
		l.followScaleUp(ctx, pod)
	}
	l.shared.sweep(idleWatches)
	l.single.sweep(0)
}

func (l *Live) followWorkloads(ctx context.Context, workloads sets.Set[cluster.Ref]) {
	var uncovered []cluster.Ref
	for workload := range workloads {
		if followed := l.scopeOf[workload]; followed != nil {
			l.shared.keep(followed.key())
		} else {
			uncovered = append(uncovered, workload)
		}
		if workload.Scalable() {
			l.followControllers(ctx, workload.Kind.Named(workload.Namespace, ""))
		}
		if workload.Is(cluster.KindDeployment) {
			l.followControllers(ctx, cluster.KindReplicaSet.Named(workload.Namespace, ""))
		}
	}
	for _, s := range workloadScopes(l.snapshot, uncovered) {
		l.followScope(ctx, s)
	}
}

func (s scope) key() cluster.Ref { return cluster.KindPod.Named(s.namespace, s.labels) }

// followScope shares one watch among the workloads that have the same selector, or none.
func (l *Live) followScope(ctx context.Context, s scope) {
	followed := l.scopes[s.key()]
	if followed == nil {
		followed = &followedScope{scope: s}
		l.scopes[s.key()] = followed
	}
	for workload := range s.covers {
		followed.covers.Insert(workload)
		l.scopeOf[workload] = followed
	}
	if followed.pods != nil {
		l.countReady(s.covers, followed.pods, time.Now())
		// No event will wake the loop for pods that are listed already.
		go l.post(func() {})
	}
	l.shared.need(ctx, s.key(), func(ctx context.Context, post func(func())) {
		err := l.reader.scopeQuery(s).Follow(ctx, "", func(update kube.Update[*cluster.Pod]) {
			at := time.Now()
			post(func() { l.applyScope(followed, update, at) })
		})
		post(func() { l.err = fmt.Errorf("cannot follow the pods in namespace %s: %w", s.namespace, err) })
	}, func() {
		delete(l.scopes, s.key())
		for workload := range followed.covers {
			delete(l.scopeOf, workload)
		}
	})
}

func (l *Live) applyScope(followed *followedScope, update kube.Update[*cluster.Pod], at time.Time) {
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
}

// followControllers follows one kind in one namespace. Where that is forbidden, what was read
// at the start is kept.
func (l *Live) followControllers(ctx context.Context, all cluster.Ref) {
	l.shared.need(ctx, all, func(ctx context.Context, post func(func())) {
		query := l.reader.controllerGetters()[all.Kind].in(all.Namespace)
		_ = query.Follow(ctx, "", func(update kube.Update[named[cluster.Controller]]) {
			post(func() { l.applyControllers(all, update) })
		})
	}, func() { l.synced.Delete(all) })
}

func (l *Live) applyControllers(all cluster.Ref, update kube.Update[named[cluster.Controller]]) {
	known, absent := l.snapshot.Controllers, cluster.Reading[cluster.Controller]{Absent: true}
	if update.Change == kube.Replaced {
		l.synced.Insert(all)
		for ref := range known {
			if ref.Is(all.Kind) && ref.Namespace == all.Namespace {
				known[ref] = absent
			}
		}
	}
	for _, item := range update.Items {
		known[item.Ref] = cluster.Reading[cluster.Controller]{Object: item.object}
		if update.Change == kube.Removed {
			known[item.Ref] = absent
		}
	}
}

// watched reports whether a watch keeps the controller current.
func (l *Live) watched(controller cluster.Ref) bool {
	controller.Name = ""
	return l.synced.Has(controller)
}

// pollOwner is for a custom resource, and for a role that may get owners but not list them.
func (l *Live) pollOwner(ctx context.Context, ref cluster.Ref) {
	controller := l.snapshot.Controllers[ref].Object
	if controller == nil || l.watched(ref) {
		return
	}
	l.single.need(ctx, ref, func(ctx context.Context, post func(func())) {
		for kube.Sleep(ctx, ownerPollInterval) == nil {
			if reading := l.reader.rereadOwner(ctx, controller); reading.Object != nil || reading.Absent {
				post(func() { l.snapshot.Controllers[ref] = reading })
			}
		}
	}, func() {})
}

func (l *Live) followBudgets(ctx context.Context) {
	all := cluster.KindBudget.Named("", "")
	l.shared.need(ctx, all, func(ctx context.Context, post func(func())) {
		_ = l.reader.allBudgets().Follow(ctx, "", func(update kube.Update[*cluster.Budget]) {
			post(func() {
				l.synced.Insert(all)
				kube.Apply(&l.snapshot.Budgets, update, budgetRef)
			})
		})
		// Numbers that can no longer change would hold pods back for ever; the server will decide.
		post(func() {
			l.synced.Insert(all)
			clear(l.snapshot.Budgets)
		})
	}, func() { l.synced.Delete(all) })
}

func (l *Live) followAttachments(ctx context.Context) {
	l.shared.need(ctx, cluster.KindVolume.Named("", ""), func(ctx context.Context, post func(func())) {
		refOf := func(attachment *cluster.Attachment) cluster.Ref { return cluster.Ref{Name: attachment.Name} }
		all := resourceOf(l.reader, cluster.NewAttachment, refOf).in("")
		err := all.Follow(ctx, "", func(update kube.Update[*cluster.Attachment]) {
			post(func() {
				kube.Apply(&l.snapshot.Attachments, update, func(attachment *cluster.Attachment) string {
					return attachment.Name
				})
			})
		})
		post(func() { l.snapshot.Attachments, l.snapshot.AttachmentsErr = nil, err })
	}, func() { l.snapshot.Attachments, l.snapshot.AttachmentsErr = nil, nil })
}

func (l *Live) followAllNodes(ctx context.Context) {
	l.shared.need(ctx, cluster.KindNode.Named("", ""), func(ctx context.Context, post func(func())) {
		report := func(update kube.Update[*cluster.Node]) {
			post(func() { kube.Apply(&l.snapshot.AllNodes, update, nodeName) })
		}
		if cache := l.reader.nodeCache; cache != nil && cache.hasAll() {
			_ = cache.store.Follow(ctx, func(*cluster.Node) bool { return true }, report)
		} else {
			_ = l.reader.nodeQuery(kube.Selection{}).Follow(ctx, "", report)
		}
		// The read before each eviction makes up for nodes that cannot be listed.
		post(func() { l.snapshot.AllNodes = map[string]*cluster.Node{} })
	}, func() { l.snapshot.AllNodes = nil })
}

// readServices lists a namespace's Services, once.
func (l *Live) readServices(ctx context.Context, namespace string) {
	if _, begun := l.snapshot.ServicesIn[namespace]; begun {
		return
	}
	l.snapshot.ServicesIn[namespace] = cluster.Reading[[]*cluster.Service]{}
	go func() {
		listing, err := queryOf(l.reader, namespace, kube.Selection{}, cluster.NewService).List(ctx)
		l.post(func() {
			l.snapshot.ServicesIn[namespace] = cluster.Reading[[]*cluster.Service]{Object: &listing.Items, Err: err}
		})
	}()
}

// followScaleUp keeps the latest of an autoscaler's Events on a pod.
func (l *Live) followScaleUp(ctx context.Context, pod *cluster.Pod) {
	key := cluster.KindPod.Named(pod.Namespace, string(pod.UID))
	l.single.need(ctx, key, func(ctx context.Context, post func(func())) {
		query := queryOf(l.reader, pod.Namespace, withField("involvedObject.uid", string(pod.UID)),
			cluster.NewScaleUpEvent)
		var latest *cluster.ScaleUpEvent
		err := query.Follow(ctx, "", func(update kube.Update[*cluster.ScaleUpEvent]) {
			for _, event := range update.Items {
				if event != nil && (latest == nil || !event.Time.Before(latest.Time)) {
					latest = event
					post(func() { l.snapshot.ScaleUps[pod.UID] = cluster.Reading[cluster.ScaleUpEvent]{Object: event} })
				}
			}
		})
		post(func() { l.snapshot.ScaleUps[pod.UID] = cluster.Reading[cluster.ScaleUpEvent]{Err: err} })
	}, func() { delete(l.snapshot.ScaleUps, pod.UID) })
}

// readReferences reads the owners and claims of pods that landed after the plan was made.
func (l *Live) readReferences(ctx context.Context, pods []*cluster.Pod) {
	requested := l.referencesRequested
	l.referencesRequested = map[types.UID]*cluster.Pod{}
	for _, pod := range pods {
		l.referencesRequested[pod.UID] = pod
	}
	pods = slices.DeleteFunc(slices.Collect(maps.Values(l.referencesRequested)), func(pod *cluster.Pod) bool {
		return requested[pod.UID] != nil
	})
	if len(pods) == 0 {
		return
	}
	go func() {
		read := l.reader.newCollector()
		if read.ownersOf(ctx, pods, nil) == nil && read.storage(ctx, nil, pods) == nil {
			l.post(func() { l.Merge(read.Observation) })
		}
	}()
}

func (r *Reader) rereadOwner(ctx context.Context, controller *cluster.Controller) cluster.Reading[cluster.Controller] {
	read := r.newCollector()
	// A failure leaves the reading untried.
	_ = read.ownersOf(ctx, nil, []cluster.Ref{controller.Ref})
	return read.Controllers[controller.Ref]
}

// idleWatches is how many watches are kept open after their need, since a roll's next node often
// has the same workloads as the last.
const idleWatches = 8

// watchSet holds the watches in progress. A key names what is watched.
type watchSet struct {
	post    func(change func())
	watches map[cluster.Ref]*watch
	// round counts the calls of sweep.
	round int
}

type watch struct {
	cancel context.CancelFunc
	// forget drops what the watch has delivered.
	forget func()
	// needed is the last round in which it was.
	needed int
}

// need keeps a watch for this round. If it is not running, follow starts it in a goroutine, with a
// post that drops the changes that arrive after its end.
func (s *watchSet) need(
	ctx context.Context, key cluster.Ref, follow func(ctx context.Context, post func(func())), forget func(),
) {
	if s.keep(key) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	s.watches[key] = &watch{cancel: cancel, forget: forget, needed: s.round}
	go follow(ctx, func(change func()) {
		s.post(func() {
			if ctx.Err() == nil {
				change()
			}
		})
	})
}

// keep is need for a watch that may be running already, and reports whether it is.
func (s *watchSet) keep(key cluster.Ref) bool {
	running := s.watches[key]
	if running != nil {
		running.needed = s.round
	}
	return running != nil
}

// sweep ends the round, and the watches that it did not need but for the spare that were needed last.
func (s *watchSet) sweep(spare int) {
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(s.watches)), func(key cluster.Ref) bool {
		return s.watches[key].needed == s.round
	})
	slices.SortFunc(idle, func(a, b cluster.Ref) int { return s.watches[b].needed - s.watches[a].needed })
	for _, key := range idle[min(spare, len(idle)):] {
		s.watches[key].cancel()
		s.watches[key].forget()
		delete(s.watches, key)
	}
	s.round++
}
