package cluster_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func TestReplacementComesFromTheTemplate(t *testing.T) {
	outdated := func(set *appsv1.StatefulSet, _ *corev1.Pod) {
		set.Status.UpdateRevision, set.Spec.Template.Spec.NodeSelector = "new", map[string]string{"disk": "ssd"}
	}
	for name, test := range map[string]struct {
		edit func(*appsv1.StatefulSet, *corev1.Pod)
		want string
	}{
		"resized": {func(_ *appsv1.StatefulSet, pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = cpu("100m") }, "2 map[]"},
		"resized, beside an injected sidecar": {func(_ *appsv1.StatefulSet, pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Requests = cpu("100m")
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "proxy", Resources: corev1.ResourceRequirements{Requests: cpu("500m")}})
		}, "2500m map[]"},
		"defaulted by a LimitRange": {func(set *appsv1.StatefulSet, _ *corev1.Pod) {
			set.Spec.Template.Spec.Containers[0].Resources.Limits = nil
		}, "2 map[]"},
		"sized by the VerticalPodAutoscaler": {func(_ *appsv1.StatefulSet, pod *corev1.Pod) {
			pod.Annotations, pod.Spec.Containers[0].Resources.Requests = map[string]string{"vpaUpdates": "cpu"}, cpu("3")
		}, "3 map[]"},
		"a new revision": {outdated, "2 map[disk:ssd]"},
		"below its partition": {func(set *appsv1.StatefulSet, pod *corev1.Pod) {
			outdated(set, pod)
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
		}, "2 map[]"},
	} {
		c := mt.NewCluster("a")
		db := c.Workload(cluster.KindStatefulSet, "db", "a").Requests("cpu", "2")
		db.Pods[0].Labels[appsv1.StatefulSetRevisionLabel] = "old"
		set := &appsv1.StatefulSet{}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: cpu("2")}}}
		test.edit(set, db.Pods[0])
		db.Owner.Template = cluster.NewController(set).Template

		needs := c.ReplacementOf(c.Index().PodsOn("a")[0]).Requirements
		if got := fmt.Sprint(needs.Requests[0].Quantity(), needs.NodeSelector); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAPodThatIsShrinkingCountsAtItsOldSize(t *testing.T) {
	pod := cluster.NewPod(&corev1.Pod{
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpu("1")}}}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "main", Resources: &corev1.ResourceRequirements{Requests: cpu("3")}}}},
	})
	if got := pod.Requirements.Requests[0].Quantity().String(); got != "3" {
		t.Errorf("got %s CPUs, want 3", got)
	}
}

func TestManager(t *testing.T) {
	helm := map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	kafka := cluster.Ref{Group: "kafka.strimzi.io", Kind: "Kafka", Name: "k"}
	for _, test := range []struct {
		meta metav1.ObjectMeta
		want cluster.Manager
	}{
		{metav1.ObjectMeta{Labels: helm}, cluster.Manager{Tool: "Helm"}},
		{metav1.ObjectMeta{Labels: helm, Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "x"}}, cluster.Manager{Tool: "Argo CD"}},
		{metav1.ObjectMeta{Labels: helm, OwnerReferences: []metav1.OwnerReference{{APIVersion: "kafka.strimzi.io/v1", Kind: "Kafka", Name: "k"}}}, cluster.Manager{Owner: kafka}},
		{metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}}}, cluster.Manager{}},
	} {
		if got := cluster.NewBudget(&policyv1.PodDisruptionBudget{ObjectMeta: test.meta}).Manager; got != test.want {
			t.Errorf("%v: got %+v, want %+v", test.meta, got, test.want)
		}
	}
}

func TestAResizedReplacementHasItsRequestsByName(t *testing.T) {
	c := mt.NewCluster("a")
	db := c.Workload(cluster.KindStatefulSet, "db", "a").Requests("cpu", "1").Requests("memory", "1Gi")
	memory := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}
	set := &appsv1.StatefulSet{}
	set.Spec.Template.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: memory}}}
	db.Owner.Template = cluster.NewController(set).Template

	requests := c.ReplacementOf(c.Index().PodsOn("a")[0]).Requests
	if got, want := fmt.Sprint(requests), "[{cpu 1000} {memory 2147483648}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
