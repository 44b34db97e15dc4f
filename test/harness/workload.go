package harness

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Workload describes pods and their owner until Create, and then finds those pods.
// They carry the label app=Name and stay in the test's pool.
type Workload struct {
	Name string
	// Object is the owner, or the bare pod. It may be edited before Create.
	Object runtime.Object

	e        *Env
	replicas int
	template *corev1.PodTemplateSpec
	nodes    []string
	budget   *policyv1.PodDisruptionBudgetSpec
	service  bool
	unready  bool
	noWait   bool
}

func (e *Env) workload(name string, replicas int, object runtime.Object, template *corev1.PodTemplateSpec) *Workload {
	template.Labels = map[string]string{"app": name}
	template.Annotations = map[string]string{}
	template.Spec.NodeSelector = e.NodeSelector()
	template.Spec.Containers = []corev1.Container{{Name: "main", Image: "example.invalid/" + name}}
	return &Workload{Name: name, Object: object, e: e, replicas: replicas, template: template}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func selecting(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Deployment describes a Deployment.
func (e *Env) Deployment(name string, replicas int) *Workload {
	o := &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: selecting(name)}}
	return e.workload(name, replicas, o, &o.Spec.Template)
}

// ReplicaSet describes a ReplicaSet that no Deployment owns.
func (e *Env) ReplicaSet(name string, replicas int) *Workload {
	o := &appsv1.ReplicaSet{ObjectMeta: named(name), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(replicas)), Selector: selecting(name)}}
	return e.workload(name, replicas, o, &o.Spec.Template)
}

// ReplicationController describes a ReplicationController.
func (e *Env) ReplicationController(name string, replicas int) *Workload {
	o := &corev1.ReplicationController{ObjectMeta: named(name), Spec: corev1.ReplicationControllerSpec{
		Replicas: new(int32(replicas)), Template: &corev1.PodTemplateSpec{},
	}}
	return e.workload(name, replicas, o, o.Spec.Template)
}

// StatefulSet describes a StatefulSet whose pods start side by side.
func (e *Env) StatefulSet(name string, replicas int) *Workload {
	o := &appsv1.StatefulSet{ObjectMeta: named(name), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(replicas)), Selector: selecting(name), ServiceName: name, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
	return e.workload(name, replicas, o, &o.Spec.Template)
}

// Job describes a Job whose pods run until Env.Finish.
func (e *Env) Job(name string, pods int) *Workload {
	o := &batchv1.Job{ObjectMeta: named(name), Spec: batchv1.JobSpec{Parallelism: new(int32(pods)), Completions: new(int32(pods))}}
	o.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return e.workload(name, pods, o, &o.Spec.Template)
}

// DaemonSet describes a DaemonSet with a pod on every node of the pool, tainted or not.
func (e *Env) DaemonSet(name string) *Workload {
	o := &appsv1.DaemonSet{ObjectMeta: named(name), Spec: appsv1.DaemonSetSpec{Selector: selecting(name)}}
	w := e.workload(name, len(e.PoolNodes()), o, &o.Spec.Template)
	w.template.Spec.NodeSelector = map[string]string{poolLabel: e.Namespace}
	return w.Tolerate("")
}

// Pod describes a pod with no owner.
func (e *Env) Pod(name string) *Workload {
	return e.workload(name, 1, &corev1.Pod{}, &corev1.PodTemplateSpec{ObjectMeta: named(name)})
}

// On deals the first pods out to these nodes in turn, whether or not they fit.
// The scheduler puts their replacements anywhere in the pool.
func (w *Workload) On(nodes ...string) *Workload {
	w.nodes = nodes
	return w
}

// Template edits the pod template.
func (w *Workload) Template(edit func(*corev1.PodTemplateSpec)) *Workload {
	edit(w.template)
	return w
}

// Strategy edits the spec of a Deployment.
func (w *Workload) Strategy(edit func(*appsv1.DeploymentSpec)) *Workload {
	edit(&w.Object.(*appsv1.Deployment).Spec)
	return w
}

// Recreate gives a Deployment the strategy that stops its pods before it starts new ones.
func (w *Workload) Recreate() *Workload {
	return w.Strategy(func(spec *appsv1.DeploymentSpec) { spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
}

// Retries sets the backoff limit of a Job.
func (w *Workload) Retries(n int32) *Workload {
	w.Object.(*batchv1.Job).Spec.BackoffLimit = &n
	return w
}

// IgnoreDisruptions has a Job count no evicted pod as failed.
func (w *Workload) IgnoreDisruptions() *Workload {
	disrupted := batchv1.PodFailurePolicyOnPodConditionsPattern{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
	}
	w.Object.(*batchv1.Job).Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action:          batchv1.PodFailurePolicyActionIgnore,
		OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{disrupted},
	}}}
	return w
}

// OwnedBy gives a bare pod a controller that need not exist. The garbage collector leaves the pod
// alone, as it cannot resolve the first reference.
func (w *Workload) OwnedBy(apiVersion, kind, name string) *Workload {
	w.template.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "Keeper", Name: "keeper", UID: "keeper"},
		{APIVersion: apiVersion, Kind: kind, Name: name, UID: "no-such-uid", Controller: new(true)},
	}
	return w
}

// NamesNode ties the pods to a node by their template, past the scheduler.
func (w *Workload) NamesNode(node string) *Workload {
	w.template.Spec.NodeName = node
	return w
}

// Finalizer adds a finalizer to the pods.
func (w *Workload) Finalizer(name string) *Workload {
	w.template.Finalizers = append(w.template.Finalizers, name)
	return w
}

// Label adds a label to the pods.
func (w *Workload) Label(key, value string) *Workload {
	w.template.Labels[key] = value
	return w
}

// Annotate adds an annotation to the pods.
func (w *Workload) Annotate(key, value string) *Workload {
	w.template.Annotations[key] = value
	return w
}

// StartsIn delays the start of replacements; the first pods start at once.
func (w *Workload) StartsIn(delay time.Duration) *Workload {
	return w.Annotate(sandbox.StartAnnotation, delay.String())
}

// StopsIn keeps deleted pods Terminating for this long, or until Env.Hurry.
func (w *Workload) StopsIn(delay time.Duration) *Workload {
	return w.Annotate(sandbox.StopAnnotation, delay.String())
}

// ReplacementsUnready keeps all but the first pods unready until Env.SetReady.
func (w *Workload) ReplacementsUnready() *Workload {
	return w.Annotate(sandbox.ReadyAnnotation, "false")
}

// NeverReady keeps every pod running but unready until Env.SetReady.
func (w *Workload) NeverReady() *Workload {
	w.unready = true
	return w.ReplacementsUnready()
}

// NoWait makes Create return without the pods running, for those that never will.
func (w *Workload) NoWait() *Workload {
	w.noWait = true
	return w
}

// EmptyDir gives the pods local storage.
func (w *Workload) EmptyDir() *Workload {
	return w.volume("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
}

// Claim makes the pods use a PersistentVolumeClaim, which the test creates.
func (w *Workload) Claim(name string) *Workload {
	return w.volume(name, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

func (w *Workload) volume(name string, source corev1.VolumeSource) *Workload {
	w.template.Spec.Volumes = append(w.template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	return w
}

// Requests makes each pod request an amount of a resource, and limits it to that.
func (w *Workload) Requests(name corev1.ResourceName, quantity string) *Workload {
	resources := &w.template.Spec.Containers[0].Resources
	if resources.Requests == nil {
		resources.Requests = corev1.ResourceList{}
	}
	resources.Requests[name] = resource.MustParse(quantity)
	resources.Limits = resources.Requests
	return w
}

// Tolerate makes the pods tolerate a taint; with "", all taints.
func (w *Workload) Tolerate(key string) *Workload {
	w.template.Spec.Tolerations = append(w.template.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	return w
}

// Critical gives the pods the priority of a cluster add-on.
func (w *Workload) Critical() *Workload {
	w.template.Spec.PriorityClassName = "system-cluster-critical"
	return w
}

// Service adds a Service of the same name, and so EndpointSlices.
func (w *Workload) Service() *Workload {
	w.service = true
	return w
}

// Selector selects the workload's pods.
func (w *Workload) Selector() *metav1.LabelSelector { return selecting(w.Name) }

// Pods lists the workload's pods, terminating ones included.
func (w *Workload) Pods() Pods {
	w.e.T.Helper()
	return w.e.listPods("app=" + w.Name)
}

// PodName returns the name of the workload's first pod.
func (w *Workload) PodName() string {
	w.e.T.Helper()
	pods := w.Pods()
	if len(pods) == 0 {
		w.e.T.Fatalf("%s has no pod", w.Name)
	}
	return pods[0].Name
}

// WaitReady waits until exactly n of the pods are ready.
func (w *Workload) WaitReady(n int) {
	w.e.T.Helper()
	w.e.Eventually("ready pods of "+w.Name, func() bool { return len(w.Pods().Ready()) == n })
}

// WaitReadyOn waits until exactly n of the pods are ready on the node.
func (w *Workload) WaitReadyOn(node string, n int) {
	w.e.T.Helper()
	w.e.Eventually("ready pods of "+w.Name+" on "+node, func() bool { return len(w.Pods().On(node).Ready()) == n })
}
