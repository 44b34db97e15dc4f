package harness

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const servicePort = 80

// Create creates the workload and waits until it has settled.
func (w *Workload) Create() *Workload {
	w.e.T.Helper()
	w.e.Create(w)
	return w
}

// Create creates several workloads at once, and waits until their pods are ready
// and the status of their owners and budgets says so.
func (e *Env) Create(workloads ...*Workload) {
	e.T.Helper()
	e.arrange(workloads, (*Workload).add)
}

func (e *Env) arrange(workloads []*Workload, add func(*Workload)) {
	e.T.Helper()
	placing := slices.ContainsFunc(workloads, (*Workload).needsPlacing)
	if placing {
		e.setOpenLabel("null")
	}
	for _, w := range workloads {
		add(w)
	}
	if placing {
		e.untilAll("pods to be placed", workloads, (*Workload).place)
		e.setOpenLabel(fmt.Sprintf("%q", e.Namespace))
	}
	e.untilAll("pods to run", workloads, (*Workload).settle)

	budgeted := slices.DeleteFunc(slices.Clone(workloads), func(w *Workload) bool { return w.budget == nil })
	for _, w := range budgeted {
		e.Add(&policyv1.PodDisruptionBudget{ObjectMeta: named(w.Name), Spec: *w.budget})
	}
	if len(budgeted) > 0 {
		pods := e.Pods()
		for _, w := range budgeted {
			e.awaitBudget(w.Name, pods)
		}
	}
}

// untilAll repeats a step, with the workload's live pods, until it is done for each workload.
func (e *Env) untilAll(what string, workloads []*Workload, step func(*Workload, Pods) bool) {
	e.T.Helper()
	left := slices.Clone(workloads)
	e.Eventually(what, func() bool {
		byApp := map[string]Pods{}
		for _, pod := range e.Pods().Live() {
			byApp[pod.Labels["app"]] = append(byApp[pod.Labels["app"]], pod)
		}
		left = slices.DeleteFunc(left, func(w *Workload) bool { return step(w, byApp[w.Name]) })
		return len(left) == 0
	})
}

func (e *Env) setOpenLabel(jsonValue string) {
	e.T.Helper()
	for _, node := range e.PoolNodes() {
		e.PatchNode(node.Name, fmt.Sprintf(`{"metadata":{"labels":{%q:%s}}}`, openLabel, jsonValue))
	}
}

func (w *Workload) needsPlacing() bool {
	_, bare := w.Object.(*corev1.Pod)
	return len(w.nodes) > 0 && !bare
}

func (w *Workload) add() {
	w.e.T.Helper()
	if pod, bare := w.Object.(*corev1.Pod); bare {
		pod.ObjectMeta, pod.Spec = w.template.ObjectMeta, w.template.Spec
		if len(w.nodes) > 0 {
			pod.Spec.NodeName = w.nodes[0]
		}
	}
	w.e.Add(w.Object)
	if w.service {
		w.e.Add(&corev1.Service{ObjectMeta: named(w.Name), Spec: corev1.ServiceSpec{
			Selector: w.Selector().MatchLabels, Ports: []corev1.ServicePort{{Port: servicePort}},
		}})
	}
}

// place binds unscheduled pods to the nodes still owed one, and reports whether none is.
func (w *Workload) place(pods Pods) bool {
	w.e.T.Helper()
	if !w.needsPlacing() {
		return true
	}
	owed := make([]string, w.replicas)
	for i := range owed {
		owed[i] = w.nodes[i%len(w.nodes)]
	}
	for _, pod := range pods {
		if i := slices.Index(owed, pod.Spec.NodeName); i >= 0 {
			owed = slices.Delete(owed, i, i+1)
		} else if pod.Spec.NodeName != "" {
			// The scheduler had not yet seen the pool close.
			w.e.DeletePod(pod.Name)
		}
	}
	unscheduled := pods.On("")
	for i := range min(len(unscheduled), len(owed)) {
		binding := &corev1.Binding{ObjectMeta: named(unscheduled[i].Name), Target: corev1.ObjectReference{Kind: "Node", Name: owed[i]}}
		if err := w.e.Client.CoreV1().Pods(w.e.Namespace).Bind(w.e.T.Context(), binding, metav1.CreateOptions{}); !apierrors.IsConflict(err) {
			w.e.Check(err)
		}
	}
	return len(owed) == 0
}

// settle frees the first pods from what only replacements should suffer, and
// reports whether all are as described.
func (w *Workload) settle(pods Pods) bool {
	w.e.T.Helper()
	if w.noWait {
		return true
	}
	settled := 0
	for _, pod := range pods {
		if delay := pod.Annotations[sandbox.StartAnnotation]; delay != "" && delay != "0s" {
			w.e.PatchPod(pod.Name, fmt.Sprintf(`{"metadata":{"annotations":{%q:"0s"}}}`, sandbox.StartAnnotation))
		}
		if !w.unready && pod.Annotations[sandbox.ReadyAnnotation] == "false" {
			w.e.SetReady(pod.Name, true)
		}
		if pod.Status.Phase == corev1.PodRunning && IsReady(&pod) != w.unready {
			settled++
		}
	}
	return settled == w.replicas && w.ownerCounts(len(pods.Ready()))
}

// ownerCounts reports whether the owner's status has caught up; until then it
// looks like a rollout under way.
func (w *Workload) ownerCounts(ready int) bool {
	w.e.T.Helper()
	apps, ctx, get := w.e.Client.AppsV1(), w.e.T.Context(), metav1.GetOptions{}
	switch w.Object.(type) {
	case *appsv1.Deployment:
		o, err := apps.Deployments(w.e.Namespace).Get(ctx, w.Name, get)
		w.e.Check(err)
		return int(o.Status.UpdatedReplicas) == w.replicas && int(o.Status.ReadyReplicas) == ready
	case *appsv1.StatefulSet:
		o, err := apps.StatefulSets(w.e.Namespace).Get(ctx, w.Name, get)
		w.e.Check(err)
		return int(o.Status.Replicas) == w.replicas && int(o.Status.ReadyReplicas) == ready
	default:
		return true
	}
}
