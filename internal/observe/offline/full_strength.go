package offline

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

const (
	// maxReplicas is the most pods that Kubernetes supports in a cluster.
	maxReplicas = 150_000
	// maxPodBytes bounds what the names and labels of those pods may take.
	maxPodBytes = 128 << 20
	// labelBytes is what a label takes in a map, apart from its text.
	labelBytes = 32
	// placeholderHash stands for the hash of a Deployment's template.
	placeholderHash = "template"
	// The placeholders for nodes are spelled as no node can be.
	drainedNodePrefix = "Drained-"
	otherNode         = "Other"
)

// workload is an object that has pods, or is one.
type workload struct {
	object
	template *corev1.PodTemplateSpec
	// replicas points into the object, and to nil if that leaves the number out.
	replicas **int32
	// running is set if the status counts any pods.
	running bool
}

// workloadOf leaves out DaemonSets, whose pods depend on the nodes and are not evicted.
func workloadOf(o object) (workload, bool) {
	switch o := o.(type) {
	case *appsv1.Deployment:
		return workload{o, &o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, true
	case *appsv1.StatefulSet:
		return workload{o, &o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, true
	case *appsv1.ReplicaSet:
		return workload{o, &o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, deploymentOf(o) == ""
	case *corev1.ReplicationController:
		return workload{o, o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, o.Spec.Template != nil
	case *batchv1.Job:
		ended := o.Status.StartTime != nil && o.Status.Active == 0
		return workload{o, &o.Spec.Template, &o.Spec.Parallelism, o.Status.Active > 0}, !ended
	case *batchv1.CronJob:
		return workloadOf(&batchv1.Job{ObjectMeta: o.ObjectMeta, Spec: o.Spec.JobTemplate.Spec})
	case *corev1.Pod:
		template := &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
		return workload{o, template, new(*int32), false}, o.Spec.NodeName == ""
	default:
		return workload{}, false
	}
}

func deploymentOf(set *appsv1.ReplicaSet) string {
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil && owner.Kind == string(cluster.KindDeployment) {
		return owner.Name
	}
	return ""
}

// workloadsWithoutPods finds the workloads that are to be judged at full strength. One that a
// cluster runs no pods for, such as an idle CronJob, is not among them if the input is a dump
// with that cluster's pods.
func (in *Input) workloadsWithoutPods() []workload {
	withPods := in.podOwners.Clone()
	for owner := range in.podOwners {
		if i := strings.LastIndex(owner.Name, "-"); i > 0 && owner.Is(cluster.KindReplicaSet) {
			withPods.Insert(cluster.KindDeployment.Named(owner.Namespace, owner.Name[:i]))
		}
	}
	var found []workload
	for _, kind := range kinds() {
		for _, ref := range in.store.refs(kind) {
			isManifest := in.manifests.Has(ref)
			if kind == cluster.KindPod && !isManifest {
				continue
			}
			o := in.store.get(ref)
			if set, isSet := o.(*appsv1.ReplicaSet); isSet && withPods.Has(ref) {
				withPods.Insert(cluster.KindDeployment.Named(ref.Namespace, deploymentOf(set)))
			}
			if w, ok := workloadOf(o); ok && (isManifest || !in.saved && (w.running || len(in.podNodes) == 0)) {
				found = append(found, w)
			}
		}
	}
	return slices.DeleteFunc(found, func(w workload) bool { return withPods.Has(refOf(w.object)) })
}

// bringToFullStrength gives each workload all of its pods, ready. The first pod of each is alone on
// a placeholder node that is to be drained.
func (s *source) bringToFullStrength(workloads []workload) error {
	autoscaled := map[cluster.Ref]autoscalingv1.HorizontalPodAutoscalerSpec{}
	for ref, o := range s.store.all(cluster.KindAutoscaler) {
		spec := o.(*autoscalingv1.HorizontalPodAutoscaler).Spec
		autoscaled[cluster.Kind(spec.ScaleTargetRef.Kind).Named(ref.Namespace, spec.ScaleTargetRef.Name)] = spec
	}
	var total, size int
	for _, w := range workloads {
		ref, replicas := refOf(w.object), ptr.Deref(*w.replicas, 1)
		if bounds, found := autoscaled[ref]; found {
			replicas = max(min(replicas, cmp.Or(bounds.MaxReplicas, replicas)), ptr.Deref(bounds.MinReplicas, 1))
		}
		*w.replicas = &replicas
		sample := w.child("")
		sample.Labels = w.template.Labels
		total += int(replicas)
		size += int(replicas) * (sample.Size() + labelBytes*len(sample.Labels))
		switch {
		case replicas < 0:
			return fmt.Errorf("%s has a negative number of replicas", ref)
		case total > maxReplicas || size > maxPodBytes:
			return fmt.Errorf("with the %d replicas of %s, the workloads are over the limit of %d pods, "+
				"or of %d MiB for their names and labels", replicas, ref, maxReplicas, maxPodBytes>>20)
		}
	}
	for i, w := range workloads {
		s.drained = append(s.drained, drainedNodePrefix+strconv.Itoa(i))
		s.store.addPods(w, s.drained[i])
	}
	s.store.addPlaceholderNodes(append(s.drained, otherNode)...)
	return nil
}

// addPods does what the workload's controller, the scheduler and the kubelets would.
func (s *store) addPods(w workload, firstNode string) {
	s.put(w.object)
	if deployment, isDeployment := w.object.(*appsv1.Deployment); isDeployment {
		template := deployment.Spec.Template
		template.Labels = labels.Merge(template.Labels, labels.Set{cluster.TemplateHashLabel: placeholderHash})
		spec := appsv1.ReplicaSetSpec{Replicas: *w.replicas, Selector: deployment.Spec.Selector, Template: template}
		w, _ = workloadOf(&appsv1.ReplicaSet{ObjectMeta: w.child(placeholderHash), Spec: spec})
		s.put(w.object)
	}
	running := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: new(metav1.Now()),
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	for i := range int(**w.replicas) {
		// Of the pods that stay, only their number matters, and a template may be large.
		pod := &corev1.Pod{ObjectMeta: w.child(strconv.Itoa(i)), Status: running}
		pod.Labels, pod.Spec.NodeName = w.podLabels(pod.Name, i), otherNode
		if i == 0 {
			pod.Annotations, pod.Spec = w.template.Annotations, w.template.Spec
			pod.Spec.NodeName = firstNode
		}
		if _, isBare := w.object.(*corev1.Pod); isBare {
			pod.ObjectMeta = w.template.ObjectMeta
		}
		s.put(pod)
	}
}

// child is the metadata of an object that the workload controls. Its name has the workload's
// kind in it, since workloads of two kinds may share a name.
func (w workload) child(suffix string) metav1.ObjectMeta {
	ref := refOf(w.object)
	if !ref.Is(cluster.KindDeployment, cluster.KindStatefulSet) {
		ref.Name += "-" + strings.ToLower(string(ref.Kind))
	}
	return metav1.ObjectMeta{
		Namespace: ref.Namespace, Name: ref.Name + "-" + suffix, UID: w.GetUID() + types.UID("/"+suffix),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w, ref.Kind.GroupVersionKind())},
	}
}

// podLabels adds the labels that controllers add, on which a budget may select.
func (w workload) podLabels(pod string, index int) labels.Set {
	var added labels.Set
	switch w.object.(type) {
	case *appsv1.StatefulSet:
		added = labels.Set{appsv1.StatefulSetPodNameLabel: pod, appsv1.PodIndexLabel: strconv.Itoa(index)}
	case *batchv1.Job:
		added = labels.Set{batchv1.JobNameLabel: w.GetName(), "job-name": w.GetName()}
	}
	return labels.Merge(added, w.template.Labels)
}

// addPlaceholderNodes adds ready nodes of which nothing else is known.
func (s *store) addPlaceholderNodes(names ...string) {
	for _, name := range names {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		s.put(node)
	}
}
