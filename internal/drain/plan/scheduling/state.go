package scheduling

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// clusterState is a snapshot in which pods can be moved, and put back.
type clusterState struct {
	index  *cluster.Index
	nodes  []*node
	byName map[string]*node
	// pods holds the live pods, bound or not. Terminating and finished pods count as gone.
	pods            []*podInfo
	byPod           map[*cluster.Pod]*podInfo
	lowestPriority  int32
	resourceColumns resourceColumns

	// These are caches, filled on first use.
	nodesByLabel  map[string]map[string][]*node
	podsByLabel   map[string]map[labelValue][]*podInfo
	candidates    map[string]*candidates
	spreadDomains map[string]*spreadDomains
	counts        map[string]*domainCounts

	// These describe the estimate under way.
	leaving []*node
	changed []*node
	// preempted nodes lost pods to preemption, so they may have more free than their ranking says.
	preempted []*node
	undoLog   []podMove
}

type node struct {
	*cluster.Node
	// object is what component-helpers matches selectors against.
	object      *corev1.Node
	zone        string
	allocatable []int64
	// baseline is the usage between estimates, by which node groups rank their nodes.
	baseline, current usage
	leaving, changed  bool
}

// podInfo stands for a pod and then for its replacement, which has the same labels.
type podInfo struct {
	*cluster.Pod
	node *node
	// surged is set if the pod lacks its pod-template-hash label while it is on a leaving node.
	surged bool
	// counts include this pod. The other two count the pods whose affinity or anti-affinity selects it.
	counts, existingAffinity, existingAntiAffinity []*domainCounts
}

// podMove is an entry of the undo log.
type podMove struct {
	pod    *podInfo
	from   *node
	was    *cluster.Pod
	surged bool
}

func newClusterState(index *cluster.Index) *clusterState {
	c := &clusterState{
		index:           index,
		byName:          make(map[string]*node, len(index.Nodes)),
		byPod:           make(map[*cluster.Pod]*podInfo, len(index.Pods)),
		lowestPriority:  math.MaxInt32,
		resourceColumns: newResourceColumns(index.Nodes),
		nodesByLabel:    map[string]map[string][]*node{},
		podsByLabel:     map[string]map[labelValue][]*podInfo{},
		candidates:      map[string]*candidates{},
		spreadDomains:   map[string]*spreadDomains{},
		counts:          map[string]*domainCounts{},
	}
	for _, known := range index.SortedNodes() {
		n := &node{
			Node:        known,
			object:      &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: known.Name, Labels: known.Labels}},
			zone:        known.Labels[corev1.LabelTopologyZone],
			allocatable: c.resourceColumns.row(known.Allocatable),
		}
		n.current.free = slices.Clone(n.allocatable)
		c.nodes, c.byName[n.Name] = append(c.nodes, n), n
		c.addPods(index.PodsOn(n.Name), n)
	}
	c.addPods(index.PodsOn(""), nil)
	c.countExistingTerms()
	c.commit(c.nodes)
	return c
}

func (c *clusterState) addPods(pods []*cluster.Pod, home *node) {
	for _, pod := range pods {
		if pod.Live() {
			r := &podInfo{Pod: pod}
			c.pods, c.byPod[pod] = append(c.pods, r), r
			c.lowestPriority = min(c.lowestPriority, pod.Priority)
			c.relocate(r, home)
		}
	}
}

// schedulePending places the pods that are ahead of any replacement in the scheduler's queue.
func (c *clusterState) schedulePending() {
	for _, pod := range c.index.PodsOn("") {
		if r := c.byPod[pod]; r != nil && !pod.Requirements.Gated {
			if p := c.newPendingPod(r); p.unknown == "" {
				c.move(r, c.bestNode(p))
			}
		}
	}
	c.commit(c.changed)
}

// commit makes the present state the one that reset returns to.
func (c *clusterState) commit(changed []*node) {
	for _, n := range changed {
		n.baseline, n.changed = n.current.clone(), false
	}
	c.changed, c.undoLog = nil, nil
	clear(c.candidates)
}

func (c *clusterState) cordon(names []string) {
	for _, name := range names {
		if n := c.byName[name]; n != nil && !n.leaving {
			c.leaving = append(c.leaving, n)
			c.markChanged(n)
			n.setLeaving(true)
		}
	}
}

// setLeaving counts the node's pods again, since some counts leave cordoned nodes out.
func (n *node) setLeaving(leaving bool) {
	for _, r := range n.current.pods {
		r.count(-1)
	}
	n.leaving = leaving
	for _, r := range n.current.pods {
		r.count(+1)
	}
}

// move puts a pod on a node, or on none, until the next reset.
func (c *clusterState) move(r *podInfo, to *node) {
	c.undoLog = append(c.undoLog, podMove{r, r.node, r.Pod, r.surged})
	c.markChanged(r.node)
	c.markChanged(to)
	c.relocate(r, to)
}

// replace makes a podInfo stand for the pod's replacement, until the next reset.
func (c *clusterState) replace(r *podInfo, replacement *cluster.Pod, surged bool) {
	if home := r.node; replacement != r.Pod || surged {
		c.move(r, nil)
		r.Pod, r.surged = replacement, surged
		c.relocate(r, home)
	}
}

func (c *clusterState) markChanged(n *node) {
	if n != nil && !n.changed {
		n.changed, c.changed = true, append(c.changed, n)
	}
}

func (c *clusterState) relocate(r *podInfo, to *node) {
	if r.node != nil {
		r.count(-1)
		r.node.current.remove(r, c.resourceColumns)
	}
	r.node = to
	if to != nil {
		r.count(+1)
		to.current.add(r, c.resourceColumns)
	}
}

func (r *podInfo) count(delta int) {
	for _, t := range r.counts {
		t.add(r, delta)
	}
}

func (c *clusterState) reset() {
	for _, done := range slices.Backward(c.undoLog) {
		c.relocate(done.pod, nil)
		done.pod.Pod, done.pod.surged = done.was, done.surged
		c.relocate(done.pod, done.from)
	}
	for _, n := range c.leaving {
		n.setLeaving(false)
	}
	for _, n := range c.changed {
		n.changed = false
	}
	c.leaving, c.changed, c.preempted, c.undoLog = c.leaving[:0], c.changed[:0], c.preempted[:0], c.undoLog[:0]
}
