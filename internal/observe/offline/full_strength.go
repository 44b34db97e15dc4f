package offline

import (
	"cmp"
	"fmt"
	"maps"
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
	kind     kind
	object   object
	template *corev1.PodTemplateSpec
	// replicas points into the object, and to nil if that leaves the number out.
	replicas **int32
	// running is set if the status counts any pods.
	running bool
}

// workloadOf leaves out DaemonSets, whose pods depend on the nodes and are not evicted.
func workloadOf(k kind, o object) (workload, bool) {
	switch o := o.(type) {
	case *appsv1.Deployment:
		return workload{k, o, &o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, true
	case *appsv1.StatefulSet:
		return workload{k, o, &o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, true
	case *appsv1.ReplicaSet:
		return workload{k, o, &o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, deploymentOf(o) == ""
	case *corev1.ReplicationController:
		return workload{k, o, o.Spec.Template, &o.Spec.Replicas, o.Status.Replicas > 0}, o.Spec.Template != nil
	case *batchv1.Job:
		ended := o.Status.StartTime != nil && o.Status.Active == 0
		return workload{k, o, &o.Spec.Template, &o.Spec.Parallelism, o.Status.Active > 0}, !ended
	case *batchv1.CronJob:
		job := &batchv1.Job{ObjectMeta: o.ObjectMeta, Spec: o.Spec.JobTemplate.Spec}
		return workloadOf(kindOf(jobs), job)
	case *corev1.Pod:
		template := &corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
		return workload{k, o, template, new(*int32), false}, o.Spec.NodeName == ""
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
func (in *Input) workloadsWithoutPods() ([]workload, error) {
	withPods := in.podOwners.Clone()
	for owner := range in.podOwners {
		if i := strings.LastIndex(owner.Name, "-"); i > 0 && owner.Is(cluster.KindReplicaSet) {
			withPods.Insert(cluster.KindDeployment.Named(owner.Namespace, owner.Name[:i]))
		}
	}
	var found []workload
	for _, k := range in.kinds {
		for _, at := range in.store.addresses(k.resource) {
			isManifest := in.manifests.Has(at)
			if k.resource == pods && !isManifest {
				continue
			}
			o, err := in.store.get(k, at)
			if err != nil {
				return nil, err
			}
			if set, isSet := o.(*appsv1.ReplicaSet); isSet && withPods.Has(k.refOf(o)) {
				withPods.Insert(cluster.KindDeployment.Named(set.Namespace, deploymentOf(set)))
			}
			w, ok := workloadOf(k, o)
			if ok && (isManifest || !in.saved && (w.running || len(in.podNodes) == 0)) {
				found = append(found, w)
			}
		}
	}
	var without []workload
	for _, w := range found {
		if !withPods.Has(w.kind.refOf(w.object)) {
			without = append(without, w)
		}
	}
	return without, nil
}

// atFullStrength returns a store in which each workload has all of its pods, ready. The first pod
// of each is alone on a placeholder node, and it returns the names of those nodes.
func (in *Input) atFullStrength(workloads []workload) (*store, []string, error) {
	autoscaled, err := in.autoscalers()
	if err != nil {
		return nil, nil, err
	}
	var total, size int
	for _, w := range workloads {
		ref, replicas := w.kind.refOf(w.object), ptr.Deref(*w.replicas, 1)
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
			return nil, nil, fmt.Errorf("%s has a negative number of replicas", ref)
		case total > maxReplicas || size > maxPodBytes:
			return nil, nil, fmt.Errorf("with the %d replicas of %s, the workloads are over the limit of %d pods, "+
				"or of %d MiB for their names and labels", replicas, ref, maxReplicas, maxPodBytes>>20)
		}
	}
	full := in.store.clone()
	drained := make([]string, len(workloads))
	for i, w := range workloads {
		drained[i] = drainedNodePrefix + strconv.Itoa(i)
		if err := full.addPods(w, int(**w.replicas), drained[i]); err != nil {
			return nil, nil, err
		}
	}
	return full, drained, cmp.Or(full.addPlaceholderNodes(drained...), full.addPlaceholderNodes(otherNode))
}

// autoscalers finds the HorizontalPodAutoscaler of each workload that has one.
func (in *Input) autoscalers() (map[cluster.Ref]autoscalingv1.HorizontalPodAutoscalerSpec, error) {
	specs := map[cluster.Ref]autoscalingv1.HorizontalPodAutoscalerSpec{}
	return specs, in.store.each(kindOf(autoscalers), func(o object) error {
		spec := o.(*autoscalingv1.HorizontalPodAutoscaler).Spec
		specs[cluster.Kind(spec.ScaleTargetRef.Kind).Named(o.GetNamespace(), spec.ScaleTargetRef.Name)] = spec
		return nil
	})
}

// addPods does what the workload's controller, the scheduler and the kubelets would.
func (s *store) addPods(w workload, replicas int, firstNode string) error {
	if err := s.put(w.kind, w.object); err != nil {
		return err
	}
	if deployment, isDeployment := w.object.(*appsv1.Deployment); isDeployment {
		template := deployment.Spec.Template
		template.Labels = labels.Merge(template.Labels, labels.Set{cluster.TemplateHashLabel: placeholderHash})
		set := &appsv1.ReplicaSet{
			ObjectMeta: w.child(placeholderHash), Spec: appsv1.ReplicaSetSpec{
				Replicas: *w.replicas, Selector: deployment.Spec.Selector, Template: template,
			},
		}
		return s.addPods(workload{kind: kindOf(replicaSets), object: set, template: &template}, replicas, firstNode)
	}
	podKind := kindOf(pods)
	for i := range replicas {
		// Of the pods that stay, only their number matters, and a template may be large.
		pod := &corev1.Pod{ObjectMeta: w.child(strconv.Itoa(i)), Spec: corev1.PodSpec{NodeName: otherNode}}
		pod.Labels = w.podLabels(pod.Name, i)
		if i == 0 {
			pod.Annotations, pod.Spec = w.template.Annotations, w.template.Spec
			pod.Spec.NodeName = firstNode
		}
		if w.kind.resource == pods {
			pod.ObjectMeta = w.template.ObjectMeta
		}
		now := metav1.Now()
		pod.Status = corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: &now, Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: corev1.ConditionTrue},
			},
		}
		if err := s.put(podKind, pod); err != nil {
			return err
		}
	}
	return nil
}

// child is the metadata of an object that the workload controls. Its name has the workload's
// kind in it, since workloads of two kinds may share a name.
func (w workload) child(suffix string) metav1.ObjectMeta {
	name := w.object.GetName() + "-" + suffix
	if w.kind.Kind != string(cluster.KindDeployment) && w.kind.Kind != string(cluster.KindStatefulSet) {
		name = w.object.GetName() + "-" + strings.ToLower(w.kind.Kind) + "-" + suffix
	}
	return metav1.ObjectMeta{
		Namespace: w.object.GetNamespace(), Name: name, UID: w.object.GetUID() + types.UID("/"+suffix),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w.object, w.kind.GroupVersionKind)},
	}
}

// podLabels adds the labels that controllers add, on which a budget may select.
func (w workload) podLabels(pod string, index int) labels.Set {
	set := labels.Set{}
	switch cluster.Kind(w.kind.Kind) {
	case cluster.KindStatefulSet:
		set = labels.Set{appsv1.StatefulSetPodNameLabel: pod, appsv1.PodIndexLabel: strconv.Itoa(index)}
	case cluster.KindJob:
		set = labels.Set{batchv1.JobNameLabel: w.object.GetName(), "job-name": w.object.GetName()}
	}
	maps.Copy(set, w.template.Labels)
	return set
}

// addPlaceholderNodes adds ready nodes of which nothing else is known.
func (s *store) addPlaceholderNodes(names ...string) error {
	nodeKind := kindOf(nodes)
	for _, name := range names {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		if err := s.put(nodeKind, node); err != nil {
			return err
		}
	}
	return nil
}
