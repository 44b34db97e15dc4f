package harness

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
)

const (
	poolLabel = "sandbox/pool"
	// openLabel is what pods select on. Create takes it off the pool's nodes for a
	// moment, to keep the scheduler away from pods that it places itself.
	openLabel = "sandbox/open"
)

// NodeOption edits a node before it is created.
type NodeOption = func(*corev1.Node)

// Label sets a label on a node.
func Label(key, value string) NodeOption {
	return func(node *corev1.Node) { node.Labels[key] = value }
}

// Zone puts a node in a zone.
func Zone(zone string) NodeOption { return Label(corev1.LabelTopologyZone, zone) }

// Taint adds a NoSchedule taint to a node.
func Taint(key string) NodeOption {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
}

// Capacity sets how much of a resource a node has.
func Capacity(name corev1.ResourceName, quantity string) NodeOption {
	return func(node *corev1.Node) { node.Status.Allocatable[name] = resource.MustParse(quantity) }
}

// Node adds a ready node to the test's pool and returns its full name. It has
// 32 CPUs, 128 GiB and room for 250 pods.
func (e *Env) Node(shortName string, options ...NodeOption) string {
	e.T.Helper()
	e.hurryLeases()
	node := e.NewNode(shortName, options...)
	e.Check(e.Register(e.T.Context(), node))
	return node.Name
}

// OldNode adds a node to drain. Its taint, "old", keeps replacements off even if the scheduler is
// slow to see the cordon.
func (e *Env) OldNode(shortName string, options ...NodeOption) string {
	e.T.Helper()
	return e.Node(shortName, append(options, Taint("old"))...)
}

// NewNode returns the node that Node would create. It may be called from any goroutine.
func (e *Env) NewNode(shortName string, options ...NodeOption) *corev1.Node {
	name := e.Namespace + "-" + shortName
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			poolLabel: e.Namespace, openLabel: e.Namespace, corev1.LabelHostname: name, corev1.LabelOSStable: "linux",
		}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("128Gi"), "pods": resource.MustParse("250")},
			NodeInfo: corev1.NodeSystemInfo{
				BootID: "boot-0", MachineID: string(uuid.NewUUID()), SystemUUID: string(uuid.NewUUID()),
			},
			Conditions: []corev1.NodeCondition{KubeletReady()},
		},
	}
	for _, option := range options {
		option(node)
	}
	node.Status.Capacity = node.Status.Allocatable
	return node
}

// KubeletReady is the condition of a node that has just turned Ready.
func KubeletReady() corev1.NodeCondition {
	return corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
}

// Nodes adds n nodes, named in order: PREFIX-00, PREFIX-01 and so on.
func (e *Env) Nodes(prefix string, n int, options ...NodeOption) []string {
	e.T.Helper()
	names := make([]string, n)
	for i := range names {
		names[i] = e.Node(fmt.Sprintf("%s-%02d", prefix, i), options...)
	}
	return names
}

// NodeSelector keeps a pod that no builder made on the test's own nodes.
func (e *Env) NodeSelector() map[string]string { return map[string]string{openLabel: e.Namespace} }

// GetNode reads a node.
func (e *Env) GetNode(name string) *corev1.Node {
	e.T.Helper()
	node, err := e.Client.CoreV1().Nodes().Get(e.T.Context(), name, metav1.GetOptions{})
	e.Check(err)
	return node
}

// PoolNodes lists the test's nodes.
func (e *Env) PoolNodes() []corev1.Node {
	e.T.Helper()
	nodes, err := e.Client.CoreV1().Nodes().List(e.T.Context(), metav1.ListOptions{LabelSelector: e.Pool})
	e.Check(err)
	return nodes.Items
}

// IsNodeReady reports whether a Node says that it is Ready.
func IsNodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

// Cordoned reports whether a node is unschedulable.
func (e *Env) Cordoned(name string) bool {
	e.T.Helper()
	return e.GetNode(name).Spec.Unschedulable
}

// PatchNode applies a strategic merge patch to a node, or to its "status".
func (e *Env) PatchNode(name, patch string, subresource ...string) {
	e.T.Helper()
	e.Check(e.TryPatchNode(e.T.Context(), name, patch, subresource...))
}

// TryPatchNode is PatchNode for any goroutine.
func (e *Env) TryPatchNode(ctx context.Context, name, patch string, subresource ...string) error {
	_, err := e.Client.CoreV1().Nodes().
		Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

// Cordon cordons a node as someone other than the plugin would.
func (e *Env) Cordon(name string) {
	e.T.Helper()
	e.PatchNode(name, `{"spec":{"unschedulable":true}}`)
}

// DeleteNode deletes a node.
func (e *Env) DeleteNode(name string) {
	e.T.Helper()
	e.Check(e.Client.CoreV1().Nodes().Delete(e.T.Context(), name, metav1.DeleteOptions{}))
}
