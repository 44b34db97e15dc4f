package observe

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

const (
	// nodePollInterval applies to a role that may get nodes but not list them.
	nodePollInterval = 2 * time.Second
	// maxWatchLag is how long Sync waits for the watch, before it has the nodes listed again.
	maxWatchLag = 2 * time.Second
)

// NodeCache follows all nodes for the length of a roll. A role that may not list nodes has the
// named ones polled instead.
type NodeCache struct {
	reader *Reader
	names  []string

	lock  sync.Mutex
	nodes map[string]*cluster.Node
	// changed is closed and replaced with each change.
	changed chan struct{}
	// written is the newest resource version that one of our requests has returned, and followed
	// the one up to which no change to any node has been missed.
	written, followed string
	// current is false until the first list, and while the watch is broken.
	current   bool
	namedOnly bool
	relist    context.CancelFunc
	err       error
}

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
	c := &NodeCache{reader: r, names: names, nodes: map[string]*cluster.Node{}, changed: make(chan struct{}), relist: func() {}}
	r.nodeCache = c
	go func() {
		err := c.run(ctx)
		c.update(func() { c.err = fmt.Errorf("cannot follow nodes: %w", err) })
	}()
	return c
}

func (c *NodeCache) run(ctx context.Context) error {
	follow := func(ctx context.Context, apply func(kube.Update[*cluster.Node])) error {
		return c.reader.nodeQuery(kube.Selection{}).Follow(ctx, "", apply)
	}
	for {
		untilRelist, relist := context.WithCancel(ctx)
		c.lock.Lock()
		c.relist = relist
		written := c.written
		c.lock.Unlock()
		err := follow(untilRelist, func(update kube.Update[*cluster.Node]) { c.update(func() { c.apply(update, written) }) })
		relisting := untilRelist.Err() != nil && ctx.Err() == nil
		relist()
		switch {
		case relisting:
		case apierrors.IsForbidden(err) && len(c.names) > 0 && !c.namedOnly:
			c.update(func() { c.namedOnly = true })
			follow = c.poll
		default:
			return err
		}
	}
}

func (c *NodeCache) poll(ctx context.Context, apply func(kube.Update[*cluster.Node])) error {
	for {
		nodes, err := c.reader.namedNodes(ctx, Selection{Names: c.names, IgnoreNotFound: true})
		switch {
		case err == nil:
			apply(kube.Update[*cluster.Node]{Change: kube.Replaced, Items: nodes})
		case !c.reader.Client.Transient(err):
			return err
		default:
			apply(kube.Update[*cluster.Node]{Change: kube.Interrupted})
		}
		if err := kube.Sleep(ctx, nodePollInterval); err != nil {
			return err
		}
	}
}

// apply takes in an update. Any list was begun after the write with the given version.
func (c *NodeCache) apply(update kube.Update[*cluster.Node], written string) {
	c.current = update.Change != kube.Interrupted
	earlier := c.nodes
	if update.Change == kube.Replaced {
		c.nodes, c.followed = make(map[string]*cluster.Node, len(update.Items)), laterVersion(c.followed, written)
	}
	for _, node := range update.Items {
		c.followed = laterVersion(c.followed, node.ResourceVersion)
		if update.Change == kube.Removed {
			delete(c.nodes, node.Name)
		} else {
			c.nodes[node.Name] = newerCopy(node, earlier[node.Name])
		}
	}
}

func (c *NodeCache) update(change func()) {
	c.lock.Lock()
	defer c.lock.Unlock()
	change()
	close(c.changed)
	c.changed = make(chan struct{})
}

// newerCopy returns the node, unless the other is a later copy of the same one.
func newerCopy(node, other *cluster.Node) *cluster.Node {
	if other != nil && other.UID == node.UID && laterVersion(node.ResourceVersion, other.ResourceVersion) != node.ResourceVersion {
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
	c.lock.Lock()
	defer c.lock.Unlock()
	c.written = laterVersion(c.written, node.ResourceVersion)
	if cached := c.nodes[node.Name]; cached != nil && cached.UID == node.UID {
		node = newerCopy(node, cached)
		c.nodes[node.Name] = node
	}
	return node
}

// Get returns a node, or nil if there is none, and a channel that is closed when any node changes.
func (c *NodeCache) Get(name string) (*cluster.Node, <-chan struct{}, error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.nodes[name], c.changed, c.err
}

// Sync returns the nodes, with every change up to our last write to any of them. It waits out
// an outage of any length.
func (c *NodeCache) Sync(ctx context.Context) (NodeView, error) {
	lagging := time.Tick(maxWatchLag)
	c.lock.Lock()
	defer c.lock.Unlock()
	written := c.written
	behind := func() bool { return c.followed != written && laterVersion(c.followed, written) == written }
	if c.namedOnly && behind() {
		c.relist()
	}
	for c.err == nil && (!c.current || behind()) {
		changed, late := c.changed, false
		c.lock.Unlock()
		select {
		case <-changed:
		case <-lagging:
			late = true
		case <-ctx.Done():
		}
		c.lock.Lock()
		if ctx.Err() != nil {
			return NodeView{}, context.Cause(ctx)
		} else if late && c.current && behind() {
			c.current = false
			c.relist()
		}
	}
	return NodeView{Nodes: maps.Clone(c.nodes), Changed: c.changed, NamedOnly: c.namedOnly}, c.err
}

// latest returns the newest known copy of a node, or nil if it is gone.
func (c *NodeCache) latest(node *cluster.Node) *cluster.Node {
	if cached, _, _ := c.Get(node.Name); cached != nil {
		return newerCopy(cached, node)
	}
	return nil
}

// follow reports each later state of a node, until ctx ends.
func (c *NodeCache) follow(ctx context.Context, node *cluster.Node, report func(*cluster.Node)) {
	for reported := node; ; {
		_, changed, _ := c.Get(node.Name)
		if current := c.latest(node); current != reported {
			reported = current
			report(current)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
