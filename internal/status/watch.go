package status

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// leaseInterval is how often the Leases are read while nothing else changes. A Lease that
	// runs out sends no event.
	leaseInterval = 2 * time.Second
	// minInterval gathers a burst of changes into one status.
	minInterval = 200 * time.Millisecond
)

// Watch shows the status, and then each status that differs from the one before, until ctx ends
// or a read or show fails.
func (r *Reader) Watch(ctx context.Context, show func(report.MaintenanceStatus) error) error {
	// This refuses a node that does not exist, as Read does.
	if !r.Nodes.All() {
		if _, err := r.selectNodes(ctx); err != nil {
			return err
		}
	}
	w := &watcher{Reader: r, changed: make(chan struct{}, 1)}
	selection := kube.Selection{PageSize: r.PageSize}
	onlyNode := ""
	if r.Nodes.Selector != nil {
		selection.Labels = r.Nodes.Selector.String()
	} else if len(r.Nodes.Names) == 1 {
		onlyNode = r.Nodes.Names[0]
		selection.Fields = kube.FieldIs("metadata.name", onlyNode)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := kube.NewQuery(r.Client, r.Client.Core.Nodes(), selection, cluster.NewNode).Follow(ctx, "", w.applyNodes)
		return fmt.Errorf("cannot read nodes: %w", err)
	})
	group.Go(func() error {
		err := r.tolerate(r.queryPodsOn(onlyNode, "").Follow(ctx, "", w.applyPods), "pods")
		if err == nil {
			w.update("", func() { w.pods, w.podsRead = nil, true })
		}
		return err
	})
	group.Go(func() error { return w.showChanges(ctx, show) })
	return group.Wait()
}

type watcher struct {
	*Reader
	changed chan struct{}

	lock sync.Mutex
	pods podsByNode
	// nodes holds those that are selected, and is nil until the first list.
	nodes    map[string]*cluster.Node
	podsRead bool
}

// update makes a change to one node or its pods or, without a name, to all. Only a node that is or
// was listed matters to the status.
func (w *watcher) update(node string, change func()) {
	w.lock.Lock()
	defer w.lock.Unlock()
	matters := func() bool { return node == "" || w.nodes[node] != nil && w.pods.needsAttention(w.nodes[node]) }
	mattered := matters()
	change()
	if mattered || matters() {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) applyNodes(update kube.Update[*cluster.Node]) {
	// The server has applied any selector, and a node that has lost its label must still be removed.
	selection := observe.Selection{Names: w.Nodes.Names, Exclude: w.Nodes.Exclude}
	update.Items = lists.Filter(update.Items, selection.Matches)
	apply := func() { kube.Apply(&w.nodes, update, (*cluster.Node).Path) }
	if update.Change == kube.Replaced {
		w.update("", apply)
	} else if len(update.Items) > 0 {
		w.update(update.Items[0].Name, apply)
	}
}

func (w *watcher) applyPods(update kube.Update[pod]) {
	switch pods := update.Items; {
	case update.Change == kube.Replaced:
		w.update("", func() { w.pods, w.podsRead = podsByNode{}.with(pods), true })
	case update.Change == kube.Interrupted || pods[0].node == "":
	case update.Change == kube.Removed:
		w.update(pods[0].node, func() { delete(w.pods[pods[0].node], pods[0].uid) })
	default:
		w.update(pods[0].node, func() { w.pods.with(pods) })
	}
}

func (w *watcher) showChanges(ctx context.Context, show func(report.MaintenanceStatus) error) error {
	var shown report.MaintenanceStatus
	for {
		select {
		case <-w.changed:
		case <-time.After(leaseInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		w.lock.Lock()
		nodes := w.pods.listed(slices.Collect(maps.Values(w.nodes)))
		ready := w.nodes != nil && w.podsRead
		w.lock.Unlock()
		if !ready {
			continue
		}
		// The Leases are read after the nodes, so that a roll that has a node is seen to be running.
		leases, err := w.readLeases(ctx, nodes)
		if err != nil {
			return err
		}
		w.lock.Lock()
		status := view{w.pods, leases}.status(nodes, w.Client.Now(), w.OlderThan)
		w.lock.Unlock()
		if !reflect.DeepEqual(status.Nodes, shown.Nodes) || !reflect.DeepEqual(status.Rolls, shown.Rolls) {
			if err := show(status); err != nil {
				return err
			}
			shown = status
		}
		if err := kube.Sleep(ctx, minInterval); err != nil {
			return err
		}
	}
}
