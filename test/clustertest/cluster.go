// Package clustertest builds snapshots for tests of pure logic, out of the API's own objects.
package clustertest

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Namespace holds everything that names no other.
const Namespace = "shop"

// Cluster describes a whole cluster. What the builders do not cover can be put straight into
// the embedded Snapshot.
type Cluster struct {
	*cluster.Snapshot
	workloads []*Workload
}

// NewCluster starts with these nodes.
func NewCluster(nodes ...string) *Cluster {
	c := &Cluster{Snapshot: cluster.NewSnapshot(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	c.Whole = true
	for _, name := range nodes {
		c.Node(name)
	}
	return c
}

// NodeOption edits a node.
type NodeOption func(*corev1.Node)

// Label labels a node.
func Label(key, value string) NodeOption { return func(n *corev1.Node) { n.Labels[key] = value } }

// Zone puts a node in a zone.
func Zone(zone string) NodeOption { return Label(corev1.LabelTopologyZone, zone) }

// Has sets how much of a resource a node has.
func Has(name corev1.ResourceName, quantity string) NodeOption {
	return func(n *corev1.Node) { n.Status.Allocatable[name] = resource.MustParse(quantity) }
}

// Taint taints a node.
func Taint(key string, effect corev1.TaintEffect) NodeOption {
	return func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: effect}) }
}

// Cordoned cordons a node.
func Cordoned(n *corev1.Node) { n.Spec.Unschedulable = true }

// NoStatus is a node whose kubelet has never reported.
func NoStatus(n *corev1.Node) { n.Status = corev1.NodeStatus{} }

// Node adds or replaces a ready node with 4 CPUs, 8 GiB and room for 110 pods.
func (c *Cluster) Node(name string, options ...NodeOption) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110")},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, option := range options {
		option(node)
	}
	c.Nodes[name] = cluster.NewNode(node)
}

// Budget adds a budget of any shape, with no status yet.
func (c *Cluster) Budget(name string, spec policyv1.PodDisruptionBudgetSpec) *cluster.Budget {
	budget := cluster.NewBudget(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}, Spec: spec})
	c.Budgets[budget.Ref] = budget
	return budget
}

// Claim adds a claim that is bound to this volume, which is given the same name.
func (c *Cluster) Claim(name string, volume corev1.PersistentVolume) {
	volume.Name = name
	claim := &cluster.Claim{Ref: cluster.KindClaim.Named(Namespace, name), Volume: name}
	c.Claims[claim.Ref] = cluster.Reading[cluster.Claim]{Object: claim}
	c.Volumes[cluster.KindVolume.Named("", name)] = cluster.Reading[cluster.Volume]{Object: cluster.NewVolume(&volume)}
}

// Index adds the workloads' pods to the snapshot, and indexes it.
func (c *Cluster) Index() *cluster.Index {
	for _, w := range c.workloads {
		for _, pod := range w.Pods {
			c.Pods[pod.UID] = cluster.NewPod(pod)
		}
	}
	return cluster.NewIndex(c.Snapshot)
}

// Selecting selects the pods of the named workload.
func Selecting(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// NodesWith selects the nodes that have one of these values of a label.
func NodesWith(label string, values ...string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}},
	}}}
}
