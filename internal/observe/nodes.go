package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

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
	return slices.DeleteFunc(slices.Clone(selection.Exclude), func(name string) bool {
		return err != nil || slices.ContainsFunc(nodes, func(node *cluster.Node) bool { return node.Name == name })
	})
}

func (r *Reader) matchingNodes(ctx context.Context, selection Selection) ([]*cluster.Node, error) {
	var matching kube.Selection
	if selection.Selector != nil {
		matching.Labels = selection.Selector.String()
	}
	listing, err := r.nodeQuery(matching).List(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list nodes: %w", err)
	}
	slices.SortFunc(listing.Items, func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	return listing.Items, nil
}

func (r *Reader) namedNodes(ctx context.Context, selection Selection) ([]*cluster.Node, error) {
	var refs []cluster.Ref
	for _, name := range selection.Names {
		if ref := cluster.KindNode.Named("", name); !slices.Contains(refs, ref) &&
			!slices.Contains(selection.Exclude, name) {
			refs = append(refs, ref)
		}
	}
	readings, err := r.nodeGetter().read(ctx, sets.New(refs...))
	// A reading's own error says more than that the command was ended, so it comes first.
	var nodes []*cluster.Node
	var missing []string
	for _, ref := range refs {
		switch reading := readings[ref]; {
		case reading.Err != nil:
			return nil, fmt.Errorf("cannot read node %s: %w", ref.Name, reading.Err)
		case reading.Absent:
			missing = append(missing, fmt.Sprintf("%q", ref.Name))
		default:
			nodes = append(nodes, reading.Object)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 && !selection.IgnoreNotFound {
		return nil, fmt.Errorf("node %s not found; see kubectl get nodes, or pass --ignore-not-found",
			strings.Join(missing, ", "))
	}
	return nodes, nil
}

func (r *Reader) nodeGetter() getter[cluster.Node] { return getterOf(r.uncached(), cluster.NewNode) }

// Node reads a node afresh, and returns nil if there is none.
func (r *Reader) Node(ctx context.Context, name string) (*cluster.Node, error) {
	node, err := r.nodeGetter().get(ctx, cluster.KindNode.Named("", name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read node %s: %w", name, err)
	}
	return node, nil
}

// FollowNode reports each state of a node after the given one, and nil when it is deleted,
// until ctx ends or the node can no longer be read.
func (r *Reader) FollowNode(ctx context.Context, node *cluster.Node, report func(*cluster.Node)) error {
	err := r.nodeQuery(onlyNamed(node.Name)).Follow(ctx, node.ResourceVersion, statesTo(report))
	if !apierrors.IsForbidden(err) {
		return err
	}
	for {
		if err := kube.Sleep(ctx, nodePollInterval); err != nil {
			return err
		}
		current, err := r.Node(ctx, node.Name)
		if err != nil {
			return err
		}
		report(current)
	}
}

// statesTo reports the updates of one node as its states, and nil once it is gone.
func statesTo(report func(*cluster.Node)) func(kube.Update[*cluster.Node]) {
	return func(update kube.Update[*cluster.Node]) {
		switch {
		case update.Change == kube.Interrupted:
		case update.Change == kube.Removed || len(update.Items) == 0:
			report(nil)
		default:
			report(update.Items[0])
		}
	}
}
