package cluster

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Template is what a controller makes its next pod from.
type Template struct {
	*Requirements
	// Editable is set if the template may have changed without a trace on the pods.
	Editable bool
	// Revision is a StatefulSet's latest, which its pods get from the ordinal Partition up.
	Revision  string
	Partition int

	// encoded is the whole template, which takes a fraction of the memory in this form.
	encoded []byte
	// claims names a StatefulSet's volumeClaimTemplates.
	claims []string
}

func newTemplate(template *corev1.PodTemplateSpec) *Template {
	pod := &corev1.Pod{Spec: template.Spec}
	pod.Spec.Containers = withDefaultRequests(pod.Spec.Containers)
	pod.Spec.InitContainers = withDefaultRequests(pod.Spec.InitContainers)
	// A template that was decoded can be encoded.
	encoded, _ := template.Marshal()
	return &Template{Requirements: requirementsOf(pod), encoded: encoded}
}

// NextPod returns the pod that a controller with a Template would create in place of this one.
func (c *Controller) NextPod(old *Pod) (*corev1.Pod, error) {
	var template corev1.PodTemplateSpec
	if err := template.Unmarshal(c.Template.encoded); err != nil {
		return nil, err
	}
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: c.Namespace, GenerateName: c.Name + "-", Annotations: template.Annotations,
		// The controller adds labels of its own, such as an index.
		Labels: labels.Merge(old.Labels, template.Labels),
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: path.Join(c.Group, "v1"), Kind: string(c.Kind), Name: c.Name, UID: c.UID, Controller: new(true),
		}},
	}}
	if c.Is(KindStatefulSet) {
		pod.Name = old.Name
	}
	for _, name := range c.Template.claims {
		volume := corev1.Volume{Name: name}
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name + "-" + old.Name}
		isReplaced := func(other corev1.Volume) bool { return other.Name == name }
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, isReplaced), volume)
	}
	return pod, nil
}

// withDefaultRequests does for a template what the API server does only for a pod: a limit with
// no request is the request too.
func withDefaultRequests(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		resources := &containers[i].Resources
		if len(resources.Limits) > 0 {
			requests := resources.Limits.DeepCopy()
			maps.Copy(requests, resources.Requests)
			resources.Requests = requests
		}
	}
	return containers
}

// ReplacementOf returns the pod as its controller would make it anew: the pod itself, unless it
// has been resized or its template has changed. What admission added to the pod, such as a
// sidecar, is expected again.
func (s *Snapshot) ReplacementOf(pod *Pod) *Pod {
	owner := s.OwnerOf(pod)
	if owner == nil || owner.Template == nil {
		return pod
	}
	template, revision := owner.Template, pod.Labels[appsv1.StatefulSetRevisionLabel]
	outdated := template.Revision != "" && revision != "" && revision != template.Revision
	if outdated && ordinalOf(pod) < template.Partition {
		return pod
	}
	resized := !pod.autoscaled && slices.ContainsFunc(template.containers, func(request containerRequest) bool {
		return !slices.Contains(pod.containers, request)
	})
	if !resized && !outdated && !template.Editable {
		return pod
	}
	next := *pod.Requirements
	if outdated || template.Editable {
		next = *template.Requirements
		next.Requests, next.NeverPreempts, next.Unmodelled = pod.Requests, pod.NeverPreempts, pod.Unmodelled
	}
	if resized {
		next.Requests = template.requestsWith(pod)
	}
	replacement := *pod
	replacement.Requirements = &next
	return &replacement
}

func ordinalOf(pod *Pod) int {
	ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return ordinal
}

// requestsWith adds to the template's requests those of the pod on which the template is silent.
func (t *Template) requestsWith(pod *Pod) Resources {
	sum := corev1.ResourceList{}
	t.Requests.AddTo(sum)
	for _, own := range pod.containers {
		same := func(stated containerRequest) bool {
			return stated.container == own.container && stated.Name == own.Name
		}
		if !slices.ContainsFunc(t.containers, same) {
			Resources{own.Amount}.AddTo(sum)
		}
	}
	return NewResources(sum)
}
