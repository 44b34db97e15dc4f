package roll

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// replacements tells new nodes from old ones, and gives each old node a new one of its own.
// Without --expect-replacement no node is new, and none is awaited.
type replacements struct {
	request Request
	// newestNode is when the newest node was created, at the start of the run.
	newestNode time.Time

	lock sync.Mutex
	// replacing holds the old nodes for which COMMAND may have run.
	replacing []marks.ReplacedNode
	claimed   sets.Set[types.UID]
}

// newReplacements goes on from the Lease's mark, if that is of the same run.
func newReplacements(request Request, last *marks.Run) *replacements {
	r := &replacements{request: request, claimed: sets.New[types.UID]()}
	if request.ExpectReplacement && last != nil && request.RunID != "" && last.RunID == request.RunID {
		r.newestNode, r.replacing = last.NewestNode, last.Replacing
	}
	return r
}

func (r *replacements) resumed() bool { return !r.newestNode.IsZero() }

// begin makes every node that is created from now on a new one.
func (r *replacements) begin(ctx context.Context, client *kube.Client, nodes map[string]*cluster.Node) error {
	for _, node := range nodes {
		if node.Created.After(r.newestNode) {
			r.newestNode = node.Created.UTC()
		}
	}
	return waitOutSecond(ctx, client, r.newestNode)
}

func (r *replacements) isNew(node *cluster.Node) bool {
	return !r.newestNode.IsZero() && node.Created.After(r.newestNode)
}

// mark is what the Lease keeps for a later run.
func (r *replacements) mark() marks.Run {
	return marks.Run{RunID: r.request.RunID, NewestNode: r.newestNode, Replacing: r.awaited()}
}

func (r *replacements) awaited() []marks.ReplacedNode {
	r.lock.Lock()
	defer r.lock.Unlock()
	return slices.Clone(r.replacing)
}

func (r *replacements) find(name string) (marks.ReplacedNode, bool) {
	awaited := r.awaited()
	if i := slices.IndexFunc(awaited, func(old marks.ReplacedNode) bool { return old.Name == name }); i >= 0 {
		return awaited[i], true
	}
	return marks.ReplacedNode{}, false
}

// hasGone reports whether COMMAND has had a node deleted. A new node may have the same name.
func (r *replacements) hasGone(name string, nodes map[string]*cluster.Node) bool {
	_, awaited := r.find(name)
	return awaited && (nodes[name] == nil || r.isNew(nodes[name]))
}

// expect notes a node whose COMMAND is about to run.
func (r *replacements) expect(m member, daemons []marks.Daemon) {
	if !r.request.ExpectReplacement {
		return
	}
	old := marks.ReplacedNode{Name: m.name, Zone: m.zone, ControlPlane: m.controlPlane}
	for _, daemon := range daemons {
		daemon.ReadySince = time.Time{}
		old.Daemons = append(old.Daemons, daemon)
	}
	r.forget(m.name)
	r.lock.Lock()
	defer r.lock.Unlock()
	r.replacing = append(r.replacing, old)
}

func (r *replacements) forget(name string) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.replacing = slices.DeleteFunc(r.replacing, func(old marks.ReplacedNode) bool { return old.Name == name })
}

// claim returns the new node for an old one. It is the old one's for good, unless it is not
// Ready, in which case another may yet be quicker.
func (r *replacements) claim(old member, nodes map[string]*cluster.Node) (node *cluster.Node, claimed bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	replaces := func(node *cluster.Node) string { return r.request.progressOf(node).Replaces }
	candidates := slices.DeleteFunc(slices.Collect(maps.Values(nodes)), func(node *cluster.Node) bool {
		inPool := r.request.Nodes.Selector == nil || r.request.Nodes.MatchesLabels(node)
		return !r.isNew(node) || !inPool || node.Terminating || node.ControlPlane() != old.controlPlane ||
			r.claimed.Has(node.UID) || replaces(node) != "" && replaces(node) != old.name
	})
	slices.SortFunc(candidates, func(a, b *cluster.Node) int { return strings.Compare(a.Name, b.Name) })
	for _, fits := range []func(*cluster.Node) bool{
		func(node *cluster.Node) bool { return replaces(node) == old.name },
		func(node *cluster.Node) bool { return node.Ready() && zoneOf(node) == old.zone },
		(*cluster.Node).Ready,
	} {
		if i := slices.IndexFunc(candidates, fits); i >= 0 {
			r.claimed.Insert(candidates[i].UID)
			return candidates[i], true
		}
	}
	if len(candidates) > 0 {
		return candidates[0], false
	}
	return nil, false
}
