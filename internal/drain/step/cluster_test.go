package step_test

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

const (
	namespace    = "shop"
	spareNode    = "spare"
	templateHash = "5d9"
)

// fakeCluster is the truth, which the stepper sees only late. It shares no arithmetic with the planner.
type fakeCluster struct {
	now       time.Time
	leaving   []string
	workloads []*workload
	budgets   []*budget
	pods      []*pod
	// history holds each state that the cluster has been in, for the watches to replay.
	history []*cluster.Snapshot
}

type workload struct {
	cluster.Ref
	replicas int
	minReady time.Duration
	budget   *budget
	// capped is set if there can be no more pods than replicas: by a quota, or in a StatefulSet.
	capped  bool
	failure string
	born    int
	// harmed is the last moment of history at which someone else took a ready pod from it.
	harmed int
}

type budget struct {
	name                         string
	minAvailable, maxUnavailable *intstr.IntOrString
	status                       cluster.BudgetStatus
	version                      int
	// synced is the moment of history that the status was computed at.
	synced int
}

type pod struct {
	name, node           string
	workload             *workload
	started, terminating bool
	readySince           time.Time
	// readied is the moment of history at which it last became ready.
	readied int
	mark    *marks.Surge
	seen    *cluster.Pod
}

func (p *pod) serving() bool { return !p.readySince.IsZero() && !p.terminating }

func (w *workload) replicaSet() cluster.Owner {
	name := w.Name + "-" + templateHash
	return cluster.Owner{Ref: cluster.KindReplicaSet.Named(namespace, name), UID: types.UID(name)}
}

func (c *fakeCluster) moment() int { return len(c.history) }

func (c *fakeCluster) podsWhere(test func(*pod) bool) []*pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *pod) bool { return !test(p) })
}

func (c *fakeCluster) find(seen *cluster.Pod) *pod {
	if found := c.podsWhere(func(p *pod) bool { return p.name == seen.Name }); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (c *fakeCluster) addPod(w *workload, node string) *pod {
	w.born++
	p := &pod{name: fmt.Sprintf("%s-%d", w.Name, w.born), node: node, workload: w}
	c.pods = append(c.pods, p)
	return p
}

// numbers works out a budget's status as it should be now.
func (c *fakeCluster) numbers(b *budget) cluster.BudgetStatus {
	members := c.podsWhere(func(p *pod) bool { return p.workload.budget == b })
	status := cluster.BudgetStatus{Healthy: len(c.podsWhere(func(p *pod) bool { return p.workload.budget == b && p.serving() }))}
	for _, w := range c.workloads {
		if slices.ContainsFunc(members, func(p *pod) bool { return p.workload == w }) {
			status.Expected += w.replicas
		}
	}
	status.Desired = b.desired(status.Expected)
	if b.minAvailable != nil && b.minAvailable.Type == intstr.Int {
		status.Expected = len(members)
	}
	if status.Expected > 0 {
		status.Allowed = max(0, status.Healthy-status.Desired)
	}
	return status
}

func (b *budget) desired(scale int) int {
	if b.minAvailable != nil {
		available, _ := intstr.GetScaledValueFromIntOrPercent(b.minAvailable, scale, true)
		return available
	}
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(b.maxUnavailable, scale, true)
	return max(0, scale-unavailable)
}

// admits plays the eviction API's check of the pod's budget.
func (c *fakeCluster) admits(p *pod) bool {
	b := p.workload.budget
	switch {
	case b == nil || !p.started || p.terminating:
		return true
	case !p.serving() && b.status.Healthy >= b.status.Desired && b.status.Desired > 0:
		return true
	case b.status.Allowed == 0:
		return false
	default:
		b.status.Allowed--
		b.version++
		return true
	}
}

// publish adds the present state to the history, once these pods have changed.
func (c *fakeCluster) publish(changed ...*pod) {
	for _, p := range changed {
		p.seen = cluster.NewPod(p.object(c.now))
	}
	state := cluster.NewSnapshot(c.now)
	for _, p := range c.pods {
		state.Pods[p.seen.UID] = p.seen
	}
	for _, w := range c.workloads {
		top := cluster.Controller{Ref: w.Ref, UID: types.UID(w.Name), Replicas: w.replicas, MinReady: w.minReady, TemplateLabels: w.labels()}
		if w.Is(cluster.KindDeployment) {
			top.Failure = w.failure
			set := top
			set.Ref, set.UID, set.Owner = w.replicaSet().Ref, w.replicaSet().UID, &cluster.Owner{Ref: w.Ref, UID: top.UID}
			state.Controllers[set.Ref] = cluster.Reading[cluster.Controller]{Object: &set}
		}
		state.Controllers[w.Ref] = cluster.Reading[cluster.Controller]{Object: &top}
	}
	for _, b := range c.budgets {
		state.Budgets[b.ref()] = &cluster.Budget{
			Ref: b.ref(), UID: types.UID(b.name), ResourceVersion: strconv.Itoa(b.version),
			Selector:     labels.SelectorFromSet(labels.Set{"budget": b.name}),
			MinAvailable: b.minAvailable, MaxUnavailable: b.maxUnavailable, Status: b.status, Current: true,
		}
	}
	c.history = append(c.history, state)
}

// fresh is what a read of everything would return now.
func (c *fakeCluster) fresh() *cluster.Snapshot {
	snapshot := c.history[c.moment()-1].Clone()
	snapshot.Taken = c.now
	snapshot.Nodes[spareNode] = &cluster.Node{Name: spareNode}
	for _, name := range c.leaving {
		snapshot.Nodes[name] = &cluster.Node{Name: name, Cordoned: true}
		snapshot.Listed.Insert(snapshot.Nodes[name].Ref())
	}
	for _, w := range c.workloads {
		snapshot.Listed.Insert(w.Ref)
	}
	for _, b := range c.budgets {
		snapshot.Listed.Insert(b.ref())
	}
	return snapshot
}

func (b *budget) ref() cluster.Ref { return cluster.KindBudget.Named(namespace, b.name) }

func (w *workload) labels() labels.Set {
	set := labels.Set{"app": w.Name}
	if w.budget != nil {
		set["budget"] = w.budget.name
	}
	return set
}

func (p *pod) object(now time.Time) *corev1.Pod {
	w := p.workload
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: p.name, UID: types.UID(p.name), Labels: w.labels()},
		Spec:       corev1.PodSpec{NodeName: p.node},
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}
	owner := cluster.Owner{Ref: w.Ref, UID: types.UID(w.Name)}
	if p.mark != nil {
		object.Annotations = map[string]string{marks.SurgeKey: *p.mark.Annotation()}
	} else if w.Is(cluster.KindDeployment) {
		owner, object.Labels[cluster.TemplateHashLabel] = w.replicaSet(), templateHash
	}
	object.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: string(owner.Kind), Name: owner.Name, UID: owner.UID, Controller: new(true)},
	}
	if p.started {
		object.Status.Phase = corev1.PodRunning
	}
	if !p.readySince.IsZero() {
		since := metav1.NewTime(p.readySince.Truncate(time.Second))
		object.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since}}
	}
	if p.terminating {
		object.DeletionTimestamp = &metav1.Time{Time: now}
	}
	return object
}
