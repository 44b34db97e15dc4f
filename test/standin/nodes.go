package standin

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// ControlPlane adds a node as kubeadm sets one up: with the role's label and taint, and the mirror
// pods etcd-NODE and kube-apiserver-NODE. These are in the test's namespace, with app=etcd and
// app=kube-apiserver. A control plane concerns the whole cluster, so the node goes with the test.
func ControlPlane(e *harness.Env, shortName string, options ...harness.NodeOption) string {
	e.T.Helper()
	node := e.GetNode(e.Node(shortName, append(options, harness.Label(controlPlaneRole, ""), harness.Taint(controlPlaneRole))...))
	e.T.Cleanup(func() {
		e.Check(ignoreNotFound(e.Client.CoreV1().Nodes().Delete(context.Background(), node.Name, metav1.DeleteOptions{})))
	})
	for _, component := range []string{"etcd", "kube-apiserver"} {
		e.Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:            component + "-" + node.Name,
				Labels:          map[string]string{"app": component, "component": component, "tier": "control-plane"},
				Annotations:     map[string]string{corev1.MirrorPodAnnotationKey: component, "kubernetes.io/config.source": "file"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{
				NodeName: node.Name, PriorityClassName: "system-node-critical",
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}},
				Containers:  []corev1.Container{{Name: component, Image: "example.invalid/" + component}},
			},
		})
		e.Pod(component).WaitReadyOn(node.Name, 1)
	}
	return node.Name
}

// DeadNode turns a machine off. The node and its pods are not ready, and a pod that is deleted
// stays Terminating. Env.ReviveKubelet turns it on again.
func DeadNode(e *harness.Env, node string) {
	e.T.Helper()
	e.KillKubelet(node)
	e.Eventually("the pods of "+node+" to be unready", func() bool {
		// kwok may make a pod ready again before it learns that the node is not its own.
		ready := e.Pods().On(node).Ready()
		for _, pod := range ready {
			e.Check(patchPod(e.T.Context(), e, pod.Name, readyCondition(corev1.ConditionFalse), "status"))
		}
		return len(ready) == 0
	})
}

func readyCondition(status corev1.ConditionStatus) string {
	return fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`, status, now())
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func addNode(ctx context.Context, e *harness.Env, node *corev1.Node) error {
	err := e.Register(ctx, node)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// freshNode is what a machine that is set up like the old one registers.
func freshNode(e *harness.Env, old *corev1.Node, name string) *corev1.Node {
	return e.NewNode("", func(node *corev1.Node) {
		maps.Copy(node.Labels, old.Labels)
		node.Name, node.Labels[corev1.LabelHostname] = name, name
		node.Status.Allocatable, node.Status.NodeInfo.BootID = old.Status.Allocatable, string(uuid.NewUUID())
		// These were put on the old node after it joined.
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
		delete(node.Labels, sandbox.DeadKubeletLabel)
	})
}

// PatchedAnnotation is all that shows of Patch.
const PatchedAnnotation = "sandbox/patched"

// Patch is the Work of a COMMAND that leaves the machine running.
func Patch(ctx context.Context, e *harness.Env, node string) error {
	return ignoreNotFound(e.TryPatchNode(ctx, node, fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, PatchedAnnotation)))
}
