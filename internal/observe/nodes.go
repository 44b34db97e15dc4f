package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// nodePollInterval applies to a role that may get nodes but not list them.
const nodePollInterval = 2 * time.Second

// Selection picks nodes by Names or by Selector; with neither, it picks all.
type Selection struct {
	Names          []string
	Selector       labels.Selector
	Exclude        []string
	IgnoreNotFound bool
}

// All reports whether the selection names no nodes in particular.
func (s Selection) All() bool { return len(s.Names) == 0 && s.Selector == nil }

// Matches reports whether the selection picks the node.
func (s Selection) Matches(node *cluster.Node) bool {
	picked := s.All() || slices.Contains(s.Names, node.Name) || s.Selector != nil && s.Selector.Matches(node.Labels)
	return picked && !slices.Contains(s.Exclude, node.Name)
}

// Select returns the nodes in the order in which they were named, or else by name.
func (r *Reader) Select(ctx context.Context, selection Selection) ([]*cluster.Node, error) {
	find := r.matchingNodes
	if len(selection.Names) > 0 {
		find = r.namedNodes
	}
	nodes, err := find(ctx, selection)
	if err != nil {
		return nil, err
	}
	matched := len(nodes)
	nodes = slices.DeleteFunc(nodes, func(node *cluster.Node) bool {
		return slices.Contains(selection.Exclude, node.Name)
	})
	switch {
	case len(nodes) > 0 || selection.IgnoreNotFound:
		return nodes, nil
	case matched > 0 || len(selection.Names) > 0:
		return nil, errors.New("--exclude leaves no nodes; pass --ignore-not-found if that is fine")
	case selection.All():
		return nil, errors.New("the cluster has no nodes")
	default:
		return nil, fmt.Errorf("no nodes match -l %s; see kubectl get nodes --show-labels", selection.Selector)
	}
}

// UnknownExcluded returns the names in Exclude that the cluster is known to have no node for.
func (r *Reader) UnknownExcluded(ctx context.Context, selection Selection) []string {
	if len(selection.Exclude) == 0 || selection.IgnoreNotFound {
		return nil
	}
	// The command's own first read reports any error.
	nodes, err := r.Select(ctx, Selection{Names: selection.Exclude, IgnoreNotFound: true})
	if err != nil {
		return nil
	}
	return lists.Reject(selection.Exclude, lists.Set(nodes, (*cluster.Node).Path).Has)
}

func (r *Reader) matchingNodes(ctx context.Context, selection Selection) ([]*cluster.Node, error) {
	query := newQuery(r, cluster.KindNode.All(), cluster.NewNode)
	if selection.Selector != nil {
		query.Labels = selection.Selector.String()
	}
	listing, err := query.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list nodes: %w", err)
	}
	return lists.SortedBy(listing.Items, (*cluster.Node).Path), nil
}

func (r *Reader) namedNodes(ctx context.Context, selection Selection) ([]*cluster.Node, error) {
	var refs []cluster.Ref
	skipped := sets.New(selection.Exclude...)
	for _, name := range selection.Names {
		if !skipped.Has(name) {
			refs = append(refs, cluster.NodeRef(name))
			skipped.Insert(name)
		}
	}
	readings := readByName(ctx, r.uncached(), refs, cluster.NewNode)
	var nodes []*cluster.Node
	var missing []string
	for _, ref := range refs {
		switch reading := readings[ref]; {
		case reading.Err != nil:
			return nil, fmt.Errorf("cannot read node %s: %w", ref.Name, reading.Err)
		case reading.Absent:
			missing = append(missing, strconv.Quote(ref.Name))
		default:
			nodes = append(nodes, reading.Object)
		}
	}
	if len(missing) > 0 && !selection.IgnoreNotFound {
		return nil, fmt.Errorf("node %s not found; see kubectl get nodes, or pass --ignore-not-found",
			strings.Join(missing, ", "))
	}
	return nodes, nil
}

// Node reads a node afresh, and returns nil if there is none.
func (r *Reader) Node(ctx context.Context, name string) (*cluster.Node, error) {
	nodes, err := r.namedNodes(ctx, Selection{Names: []string{name}, IgnoreNotFound: true})
	return cmp.Or(nodes...), err
}

type nodeUpdate = kube.Update[*cluster.Node]

// pollNodes is Follow for a role that may get nodes but not list them.
func (r *Reader) pollNodes(ctx context.Context, names []string, report func(nodeUpdate)) error {
	for {
		nodes, err := r.namedNodes(ctx, Selection{Names: names, IgnoreNotFound: true})
		switch {
		case err == nil:
			report(nodeUpdate{Change: kube.Replaced, Items: nodes})
		case r.Client.Transient(err):
			report(nodeUpdate{Change: kube.Interrupted})
		default:
			return err
		}
		if err := kube.Sleep(ctx, nodePollInterval); err != nil {
			return err
		}
	}
}

// statesTo reports the updates of one object as its states, and the zero value while there is none.
func statesTo[T any](report func(T)) func(kube.Update[T]) {
	return func(update kube.Update[T]) {
		var state T
		if update.Change != kube.Removed && len(update.Items) > 0 {
			state = update.Items[0]
		}
		if update.Change != kube.Interrupted {
			report(state)
		}
	}
}
