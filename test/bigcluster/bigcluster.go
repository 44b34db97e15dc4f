// Package bigcluster describes a large cluster for the scale benchmarks: three zones, 30 pods a
// node, and Deployments of 15 replicas, a mix of which have budgets and placement constraints.
package bigcluster

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The cluster's proportions.
const (
	PodsPerNode      = 30
	Replicas         = 15
	appsPerNamespace = 20
	templateHash     = "5d9c7b6f48"
)

// Cluster is a cluster of some size.
type Cluster struct {
	Nodes int
	// OnEveryNode makes it ten apps, each with a budget, and with a replica on every node by required anti-affinity.
	OnEveryNode bool
}

// replicas is the size of each Deployment.
func (c Cluster) replicas() int {
	if c.OnEveryNode {
		return c.Nodes
	}
	return Replicas
}

// Pods is the number of pods.
func (c Cluster) Pods() int { return c.Apps() * c.replicas() }

// Apps is the number of Deployments.
func (c Cluster) Apps() int {
	if c.OnEveryNode {
		return 10
	}
	return c.Nodes * PodsPerNode / Replicas
}

// NodeName names a node.
func NodeName(i int) string { return fmt.Sprintf("node-%04d", i) }

// Namespace names an app's namespace.
func Namespace(app int) string { return fmt.Sprintf("team-%03d", app/appsPerNamespace) }

// Node describes a ready node.
func (c Cluster) Node(i int) *corev1.Node {
	capacity := corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("128Gi"), "pods": resource.MustParse("110")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName(i), Labels: map[string]string{
			corev1.LabelHostname: NodeName(i), corev1.LabelTopologyZone: fmt.Sprintf("zone-%d", i%3), corev1.LabelOSStable: "linux",
		}},
		Status: corev1.NodeStatus{Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}}},
	}
}

// Deployment describes an app. A quarter each have anti-affinity by node and a spread over zones.
func (c Cluster) Deployment(app int) *appsv1.Deployment {
	name := fmt.Sprintf("app-%05d", app)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": name}}
	spec := corev1.PodSpec{
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Containers: []corev1.Container{{Name: "main", Image: "example.invalid/" + name, Resources: corev1.ResourceRequirements{
			// The sizes differ from app to app, as an autoscaler of requests leaves them.
			Requests: corev1.ResourceList{
				"cpu":    *resource.NewMilliQuantity(int64(100+app*263%701), resource.DecimalSI),
				"memory": *resource.NewQuantity(int64(128+app%997)<<20, resource.BinarySI),
			},
		}}},
	}
	switch {
	case app%4 == 0 || c.OnEveryNode:
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector, TopologyKey: corev1.LabelHostname}},
		}}
	case app%4 == 1:
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector,
		}}
	}
	labels := map[string]string{"app.kubernetes.io/name": name, "app.kubernetes.io/version": "1.0", "team": Namespace(app)}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace(app), Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(c.replicas())), Selector: selector, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec,
		}},
	}
}

// Budget describes the budget that every third app has, and is nil for the others.
func (c Cluster) Budget(app int) *policyv1.PodDisruptionBudget {
	if app%3 != 0 && !c.OnEveryNode {
		return nil
	}
	deployment := c.Deployment(app)
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: deployment.ObjectMeta,
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: deployment.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1))},
	}
}

// ReplicaSet describes the one that a Deployment, which has its UID by now, would make.
func ReplicaSet(deployment *appsv1.Deployment) *appsv1.ReplicaSet {
	spec := deployment.Spec.DeepCopy()
	spec.Selector.MatchLabels[appsv1.DefaultDeploymentUniqueLabelKey] = templateHash
	spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = templateHash
	return &appsv1.ReplicaSet{
		ObjectMeta: ownedBy(deployment, "Deployment", templateHash, spec.Template.Labels),
		Spec:       appsv1.ReplicaSetSpec{Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template},
	}
}

// Pod describes a ready pod of an app's ReplicaSet. Apps without constraints have theirs in
// threes on a node, so that their budgets come into play.
func (c Cluster) Pod(app int, set *appsv1.ReplicaSet, replica int) *corev1.Pod {
	slot := replica
	if app%4 > 1 && !c.OnEveryNode {
		slot = replica/3*3 + app%3
	}
	pod := &corev1.Pod{
		ObjectMeta: ownedBy(set, "ReplicaSet", fmt.Sprintf("%05d", replica), set.Spec.Template.Labels),
		Spec:       set.Spec.Template.Spec,
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{
			Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		}}},
	}
	pod.Spec.NodeName = NodeName((app*Replicas + slot) % c.Nodes)
	// The API server gives every pod these two.
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		})
	}
	return pod
}

func ownedBy(owner metav1.Object, kind, suffix string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: owner.GetName() + "-" + suffix, Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))},
	}
}
