package scheduling

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Estimator is a snapshot of a whole cluster in which pods can be moved, and put back.
type Estimator struct {
	index  *cluster.Index
	nodes  []*node
	byName map[string]*node
	// byPod holds the live pods, bound or not. Terminating and finished pods count as gone.
	byPod map[*cluster.Pod]*podInfo
	// podsIn lists them by namespace, and all of them under NamespaceAll.
	podsIn         map[string][]*podInfo
	lowestPriority int32
	// offered names the resources that some node lists.
	offered sets.Set[corev1.ResourceName]

	// These let pods with the same requirements share the work. podsByLabel is by namespace and key.
	nodesByLabel  cluster.Cache[string, map[string][]*node]
	podsByLabel   cluster.Cache[[2]string, map[string][]*podInfo]
	candidates    cluster.Cache[nodesKey, *candidates]
	spreadDomains cluster.Cache[nodesKey, *spreadDomains]
	counts        cluster.Cache[countsKey, *domainCounts]
	// fruitless queries are kept until a pod moves, so that all the replicas which find no node cost one.
	fruitless cluster.Cache[queryKey, *query]

	// These describe the estimate under way.
	leaving, changed []*node
	undoLog          []podMove
}

type node struct {
	*cluster.Node
	// object is what component-helpers matches selectors against.
	object *corev1.Node
	zone   string
	// baseline is the usage between estimates, by which node groups rank their nodes.
	baseline, current usage
	leaving, changed  bool
	// spreadDomains are those that the node is eligible for.
	spreadDomains []*spreadDomains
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
	pod  *podInfo
	from *node
	was  *cluster.Pod
}

// NewEstimator prepares for any number of calls to Place.
func NewEstimator(index *cluster.Index) *Estimator {
	e := &Estimator{
		index:          index,
		byName:         map[string]*node{},
		byPod:          make(map[*cluster.Pod]*podInfo, len(index.Pods)),
		podsIn:         map[string][]*podInfo{},
		lowestPriority: math.MaxInt32,
		offered:        sets.New[corev1.ResourceName](),
	}
	for _, name := range slices.Sorted(maps.Keys(index.Nodes)) {
		n := &node{Node: index.Nodes[name], object: &corev1.Node{}}
		n.object.Name, n.object.Labels = name, n.Labels
		n.zone = n.Labels[corev1.LabelTopologyZone]
		n.current.free = slices.Clone(n.Allocatable)
		for _, amount := range n.Allocatable {
			e.offered.Insert(amount.Name)
		}
		e.nodes = append(e.nodes, n)
		e.byName[name] = n
		e.addPods(name)
	}
	e.addPods("")
	e.countExistingTerms()
	e.commit(e.nodes)

	// Pending pods are ahead of any replacement in the scheduler's queue.
	for _, pending := range index.PodsOn("") {
		if pod := e.byPod[pending]; pod != nil && !pod.Gated {
			if p := e.newPendingPod(pod); p.unknown == "" {
				e.move(pod, e.bestNode(p))
			}
		}
	}
	e.commit(e.changed)
	return e
}

func (e *Estimator) addPods(node string) {
	for _, known := range e.index.PodsOn(node) {
		if known.Live() {
			pod := &podInfo{Pod: known}
			e.byPod[known] = pod
			e.lowestPriority = min(e.lowestPriority, pod.Priority)
			for _, namespace := range []string{pod.Namespace, metav1.NamespaceAll} {
				e.podsIn[namespace] = append(e.podsIn[namespace], pod)
			}
			pod.relocate(e.byName[node])
		}
	}
}

// commit makes the present state the one that reset returns to.
func (e *Estimator) commit(changed []*node) {
	for _, n := range changed {
		n.baseline = usage{slices.Clone(n.current.pods), slices.Clone(n.current.free)}
		n.changed = false
	}
	e.changed, e.undoLog, e.candidates = nil, nil, nil
}

func (e *Estimator) cordon(names []string) {
	for _, name := range names {
		if n := e.byName[name]; n != nil && !n.leaving {
			e.leaving = append(e.leaving, n)
			e.markChanged(n)
			n.setLeaving(true)
		}
	}
}

// setLeaving counts the node and its pods again, since some counts leave cordoned nodes out.
func (n *node) setLeaving(leaving bool) {
	n.count(-1)
	n.leaving = leaving
	n.count(+1)
}

// move puts a pod on a node, or on none. The next reset undoes that, and any later change of the podInfo.
func (e *Estimator) move(pod *podInfo, to *node) {
	e.undoLog = append(e.undoLog, podMove{pod, pod.node, pod.Pod})
	e.markChanged(pod.node)
	e.markChanged(to)
	pod.relocate(to)
	e.fruitless = nil
}

func (e *Estimator) markChanged(n *node) {
	if n != nil && !n.changed {
		n.changed = true
		e.changed = append(e.changed, n)
	}
}

func (p *podInfo) relocate(to *node) {
	if from := p.node; from != nil {
		p.count(-1)
		from.current.pods = slices.DeleteFunc(from.current.pods, func(other *podInfo) bool { return other == p })
		from.current.adjustFree(p, +1)
	}
	p.node = to
	if to != nil {
		p.count(+1)
		to.current.pods = append(to.current.pods, p)
		to.current.adjustFree(p, -1)
	}
}

func (e *Estimator) reset() {
	for _, done := range slices.Backward(e.undoLog) {
		done.pod.relocate(nil)
		done.pod.Pod, done.pod.surged = done.was, false
		done.pod.relocate(done.from)
	}
	for _, n := range e.changed {
		if n.leaving {
			n.setLeaving(false)
		}
		n.changed = false
	}
	e.leaving, e.changed, e.undoLog = e.leaving[:0], e.changed[:0], e.undoLog[:0]
	e.fruitless = nil
}

// usage is the pods on a node, and the resources that they leave free.
type usage struct {
	pods []*podInfo
	free cluster.Resources
}

func (u *usage) adjustFree(pod *podInfo, sign int64) {
	u.free.Add(corev1.ResourcePods, sign)
	for _, amount := range pod.Requests {
		u.free.Add(amount.Name, sign*amount.Value)
	}
}

// noPreemption is a priority that no pod is below.
const noPreemption = math.MinInt32

// available is how much of a resource would be free without the pods below this priority.
func (u *usage) available(name corev1.ResourceName, priority int32) int64 {
	available := u.free.Of(name)
	if priority != noPreemption {
		for _, pod := range u.pods {
			if pod.Priority < priority {
				available += pod.uses(name)
			}
		}
	}
	return available
}

func (u *usage) fits(requests cluster.Resources, priority int32) bool {
	for _, want := range requests {
		if u.available(want.Name, priority) < want.Value {
			return false
		}
	}
	return true
}

func (p *podInfo) uses(name corev1.ResourceName) int64 {
	if name == corev1.ResourcePods {
		return 1
	}
	return p.Requests.Of(name)
}
