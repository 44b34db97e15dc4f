package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// maxWatchLag is how long Sync waits for the watch, before it has the nodes listed again.
const maxWatchLag = 2 * time.Second

// NodeCache follows all nodes for the length of a roll. A role that may not list nodes has the
// named ones polled instead.
type NodeCache struct {
	store *kube.Store[*cluster.Node]

	// The rest is used only within the store's Read and Await.

	// written is the newest resource version that one of our requests has returned, and followed
	// the one up to which no change to any node has been missed.
	written, followed string
	namedOnly         bool
	relist            context.CancelFunc
}

type storedNodes = kube.View[*cluster.Node]

// NodeView is the nodes at one moment.
type NodeView struct {
	Nodes map[string]*cluster.Node
	// Changed is closed when the view is out of date.
	Changed <-chan struct{}
	// NamedOnly is set if the other nodes may not be listed.
	NamedOnly bool
}

// FollowNodes starts a cache that ends with ctx, and that Latest keeps abreast of our own writes.
// It must not be called while the Reader is in use.
func (r *Reader) FollowNodes(ctx context.Context, names []string) *NodeCache {
	c := &NodeCache{store: kube.NewStore[*cluster.Node](), relist: func() {}}
	r.nodeCache = c
	go func() { c.store.End(fmt.Errorf("cannot follow nodes: %w", c.run(ctx, r, names))) }()
	return c
}

func (c *NodeCache) run(ctx context.Context, r *Reader, names []string) (err error) {
	for {
		untilRelist, relist := context.WithCancel(ctx)
		var written string
		c.store.Read(func(storedNodes) { c.relist, written = relist, c.written })
		report := func(update nodeUpdate) { c.apply(update, written) }
		if c.namedOnly {
			err = r.pollNodes(untilRelist, names, report)
		} else {
			err = newQuery(r, cluster.KindNode.All(), cluster.NewNode).Follow(untilRelist, "", report)
		}
		relisting := untilRelist.Err() != nil && ctx.Err() == nil
		relist()
		switch {
		case relisting:
			report(nodeUpdate{Change: kube.Interrupted})
		case apierrors.IsForbidden(err) && len(names) > 0 && !c.namedOnly:
			c.store.Read(func(storedNodes) { c.namedOnly = true })
		default:
			return err
		}
	}
}

// apply takes in an update. Any list was begun after the write with the given version.
func (c *NodeCache) apply(update nodeUpdate, written string) {
	c.store.ApplyFunc(func(stored storedNodes) nodeUpdate {
		if update.Change == kube.Replaced {
			c.followed = laterVersion(c.followed, written)
		}
		for i, node := range update.Items {
			c.followed = laterVersion(c.followed, node.ResourceVersion)
			update.Items[i] = newerCopy(node, stored.Objects[node.Name])
		}
		return update
	})
}

// newerCopy returns the node, unless the other is a later copy of the same one.
func newerCopy(node, other *cluster.Node) *cluster.Node {
	if other != nil && other.UID == node.UID &&
		laterVersion(node.ResourceVersion, other.ResourceVersion) != node.ResourceVersion {
		return other
	}
	return node
}

// laterVersion returns b if a is empty, or if the two cannot be compared.
func laterVersion(a, b string) string {
	if order, err := resourceversion.CompareResourceVersion(a, b); b == "" || err == nil && order > 0 {
		return a
	}
	return b
}

// Latest tells the cache, if there is one, of a node that a request has returned. It returns the
// newest copy of that node that is known.
func (r *Reader) Latest(node *cluster.Node) *cluster.Node {
	c := r.nodeCache
	if c == nil || node == nil {
		return node
	}
	c.store.Read(func(stored storedNodes) {
		c.written = laterVersion(c.written, node.ResourceVersion)
		if cached := stored.Objects[node.Name]; cached != nil && cached.UID == node.UID {
			node = newerCopy(node, cached)
			stored.Objects[node.Name] = node
		}
	})
	return node
}

// Get returns a node, or nil if there is none, and a channel that is closed when any node changes.
func (c *NodeCache) Get(name string) (node *cluster.Node, changed <-chan struct{}, err error) {
	c.store.Read(func(stored storedNodes) { node, changed, err = stored.Objects[name], stored.Changed, stored.Err })
	return node, changed, err
}

// Sync returns the nodes, with every change up to our last write to any of them. It waits out
// an outage of any length.
func (c *NodeCache) Sync(ctx context.Context) (view NodeView, err error) {
	var written string
	c.store.Read(func(storedNodes) { written = c.written })
	mayRelist := false
	caughtUp := func(stored storedNodes) bool {
		behind := c.followed != written && laterVersion(c.followed, written) == written
		if stored.Current && !behind {
			view = NodeView{maps.Clone(stored.Objects), stored.Changed, c.namedOnly}
		} else if stored.Current && (mayRelist || c.namedOnly) {
			c.relist()
		}
		return view.Changed != nil
	}
	brief, cancel := context.WithTimeout(ctx, maxWatchLag)
	defer cancel()
	if c.store.Await(brief, caughtUp) != nil {
		mayRelist = true
		err = c.store.Await(ctx, caughtUp)
	}
	return view, cmp.Or(context.Cause(ctx), err)
}

func (c *NodeCache) hasAll() (all bool) {
	c.store.Read(func(stored storedNodes) { all = stored.Objects != nil && !c.namedOnly })
	return all
}
