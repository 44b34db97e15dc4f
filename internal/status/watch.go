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
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.followNodes(ctx) })
	group.Go(func() error { return w.followPods(ctx) })
	group.Go(func() error { return w.showChanges(ctx, show) })
	return group.Wait()
}

type watcher struct {
	*Reader
	changed chan struct{}

	lock sync.Mutex
	// nodes holds those that are selected, and is nil until the first list.
	nodes    map[string]*cluster.Node
	pods     podsByNode
	podsRead bool
}

// update makes a change, which reports whether the status may differ now.
func (w *watcher) update(change func() bool) {
	w.lock.Lock()
	defer w.lock.Unlock()
	if change() {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

// onlyNode is empty unless exactly one node is named, to which the watches can then be narrowed.
func (w *watcher) onlyNode() string {
	if len(w.Nodes.Names) != 1 {
		return ""
	}
	return w.Nodes.Names[0]
}

func (w *watcher) followNodes(ctx context.Context) error {
	selection := kube.Selection{PageSize: w.PageSize}
	if w.Nodes.Selector != nil {
		selection.Labels = w.Nodes.Selector.String()
	} else if name := w.onlyNode(); name != "" {
		selection.Fields = fields.OneTermEqualSelector("metadata.name", name).String()
	}
	err := kube.NewQuery(w.Client, w.Client.Core.Nodes(), selection, cluster.NewNode).Follow(ctx, "", func(update kube.Update[*cluster.Node]) {
		w.update(func() (changed bool) {
			if update.Change == kube.Replaced {
				w.nodes, changed = map[string]*cluster.Node{}, true
			}
			for _, node := range update.Items {
				changed = changed || w.listed(node.Name)
				delete(w.nodes, node.Name)
				if update.Change != kube.Removed && w.selects(node.Name) {
					w.nodes[node.Name] = node
					changed = changed || w.listed(node.Name)
				}
			}
			return changed
		})
	})
	return fmt.Errorf("cannot read nodes: %w", err)
}

func (w *watcher) listed(name string) bool {
	return w.nodes[name] != nil && needsAttention(w.nodes[name], w.pods)
}

func (w *watcher) selects(node string) bool {
	return (len(w.Nodes.Names) == 0 || slices.Contains(w.Nodes.Names, node)) && !slices.Contains(w.Nodes.Exclude, node)
}

func (w *watcher) followPods(ctx context.Context) error {
	err := w.podQuery(w.onlyNode()).Follow(ctx, "", func(update kube.Update[pod]) {
		w.update(func() bool {
			switch update.Change {
			case kube.Replaced:
				w.pods, w.podsRead = podsByNode{}, true
				w.pods.add(update.Items)
				return true
			case kube.Changed:
				w.pods.add(update.Items)
			case kube.Removed:
				delete(w.pods[update.Items[0].node], update.Items[0].uid)
			default:
				return false
			}
			return w.listed(update.Items[0].node)
		})
	})
	if err := w.tolerate(err, "pods"); err != nil {
		return err
	}
	w.update(func() bool {
		w.pods, w.podsRead = nil, true
		return true
	})
	return nil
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
		current, ready := w.view()
		if !ready {
			continue
		}
		// The Leases are read after the nodes, so that a roll that has a node is seen to be running.
		var err error
		if current.leases, err = w.readLeases(ctx, current.nodes); err != nil {
			return err
		}
		status := current.status(w.Client.Now(), w.OlderThan)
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

// view copies what has been seen, once nodes and pods have both been listed.
func (w *watcher) view() (current view, ready bool) {
	w.lock.Lock()
	defer w.lock.Unlock()
	current.nodes = slices.DeleteFunc(slices.Collect(maps.Values(w.nodes)), func(node *cluster.Node) bool {
		return !w.listed(node.Name)
	})
	if w.pods != nil {
		current.pods = podsByNode{}
		for _, node := range current.nodes {
			current.pods[node.Name] = maps.Clone(w.pods[node.Name])
		}
	}
	return current, w.nodes != nil && w.podsRead
}
