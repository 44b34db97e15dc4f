package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// bindWindow is how long after a cordon a pod that was already being scheduled may still land.
const bindWindow = 250 * time.Millisecond

// Cordon places one command's cordons, and remembers them so that it lifts no others.
type Cordon struct {
	// Roll, if set, goes on each node in the same write as the cordon.
	Roll *marks.Roll

	drainer    *Drainer
	reason, by string
	dryRun     kube.DryRun
	// since goes into each mark, and so identifies our write even if its reply was lost.
	since time.Time

	lock sync.Mutex
	// attempted holds the nodes that we tried to cordon, as they were before.
	attempted map[string]*model.Node
	placed    map[string]time.Time
}

// NewCordon prepares to cordon nodes. Who did it is looked up and recorded only with a reason.
func (d *Drainer) NewCordon(ctx context.Context, reason string, dryRun kube.DryRun) *Cordon {
	c := &Cordon{
		drainer: d, reason: reason, dryRun: dryRun, since: time.Now().UTC().Truncate(time.Millisecond),
		attempted: map[string]*model.Node{}, placed: map[string]time.Time{},
	}
	if reason != "" && !dryRun.Active() {
		c.by = d.WhoAmI(ctx)
	}
	return c
}

// Place cordons a node and marks it with what it will owe. It returns nil if the node is gone.
func (c *Cordon) Place(ctx context.Context, node *model.Node, owed model.Owed) (*model.Node, error) {
	cordoned, err := c.drainer.EditNode(ctx, node, c.dryRun, func(current *model.Node) NodeState {
		if !current.Cordoned {
			c.lock.Lock()
			defer c.lock.Unlock()
			c.attempted[current.Name] = current
		}
		return NodeState{Cordoned: true, Mark: marks.Node{Drain: c.mark(current, owed), Roll: cmp.Or(c.Roll, current.Mark.Roll)}}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot cordon node %s: %w", node.Name, err)
	}
	if cordoned != nil && c.reason != "" && !c.dryRun.Active() {
		c.drainer.recordReason(ctx, cordoned, c.reason, c.by)
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.attempted[node.Name] != nil {
		c.placed[node.Name] = time.Now()
	}
	return cordoned, nil
}

func (c *Cordon) mark(node *model.Node, owed model.Owed) *marks.Drain {
	mark := marks.Drain{OwnCordon: !node.Cordoned, ForRoll: !node.Cordoned && c.Roll != nil, Since: c.since}
	if node.Cordoned && node.Mark.Drain != nil {
		mark = *node.Mark.Drain
	}
	mark.Reason, mark.By = cmp.Or(c.reason, mark.Reason), cmp.Or(c.by, mark.By)
	owed.Record(&mark)
	return mark.OrNil()
}

// Announce reports what Place made of a node.
func (c *Cordon) Announce(before, after *model.Node) {
	kind := model.NodeCordoned
	if after == nil {
		kind = model.NodeGone
	} else if before.Cordoned {
		kind = model.NodeAlreadyCordoned
	}
	c.drainer.Listen(model.Event{Kind: kind, Node: before.Name})
}

// Task describes the emptying of a node that Place has cordoned.
func (c *Cordon) Task(judgement Judgement, node *model.Node, owed model.Owed) step.Task {
	c.lock.Lock()
	defer c.lock.Unlock()
	return step.Task{
		Node:        node.Name,
		UID:         node.UID,
		Planned:     judgement.Verdicts[node.Name],
		Unprotected: judgement.Unprotected,
		Roomless:    judgement.Findings.About(model.NoRoom, model.PinnedToNode),
		Owed:        owed,
		NotBefore:   c.placed[node.Name].Add(bindWindow),
	}
}

// Lift takes back the cordon on a node, if this command placed it.
func (c *Cordon) Lift(ctx context.Context, name string) error {
	c.lock.Lock()
	before := c.attempted[name]
	c.lock.Unlock()
	if before == nil || c.dryRun.Active() {
		return nil
	}
	ours := false
	node, err := c.drainer.Node(ctx, name)
	if node != nil {
		_, err = c.drainer.EditNode(ctx, node, c.dryRun, func(current *model.Node) NodeState {
			if mark := current.Mark.Drain; mark == nil || !mark.Since.Equal(c.since) {
				return NodeState{current.Cordoned, current.Mark}
			}
			ours = true
			return NodeState{Mark: marks.Node{Roll: before.Mark.Roll}}
		})
	}
	if err != nil {
		return fmt.Errorf("node %s may still be cordoned (%w); run: kubectl ops uncordon %s", name, err, name)
	}
	if ours {
		c.drainer.Listen(model.Event{Kind: model.NodeUncordoned, Node: name})
	}
	return nil
}

// LiftAll is Lift for many nodes at once, since the time for undoing is short.
func (c *Cordon) LiftAll(ctx context.Context, names []string) error {
	failures := make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for i, name := range names {
		group.Go(func() error {
			failures[i] = c.Lift(ctx, name)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(failures...)
}
