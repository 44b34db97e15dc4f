package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// These are the kubelet's defaults.
const (
	leaseSeconds = 40
	renewEvery   = 10 * time.Second
)

// hurryEvery spares tests the ten seconds for which a roll may await a renewal.
const hurryEvery = 300 * time.Millisecond

// Register creates a Node, whose kubelet then renews its Lease unless it is dead. kwok could do
// that, but would go on for the nodes of every finished test, and for the thousands of a benchmark.
// Register and RenewLease may be called from any goroutine.
func (e *Env) Register(ctx context.Context, node *corev1.Node) error {
	node, err := e.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	go e.heartbeat(e.T.Context(), node)
	if _, hurrying := e.hurriedPools.LoadOrStore(e.Pool, true); !hurrying && !e.RealLeases {
		go e.hurryLeases(e.T.Context())
	}
	if node.Labels[sandbox.DeadKubeletLabel] != "" {
		return nil
	}
	return e.RenewLease(ctx, node)
}

// heartbeat ends with the test or the Node. As for a kubelet, the next beat is the retry for an error.
func (e *Env) heartbeat(ctx context.Context, registered *corev1.Node) {
	for beats := time.Tick(renewEvery); ; {
		select {
		case <-beats:
		case <-ctx.Done():
			return
		}
		node, err := e.Client.CoreV1().Nodes().Get(ctx, registered.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && node.UID != registered.UID {
			return
		}
		if err == nil && node.Labels[sandbox.DeadKubeletLabel] == "" {
			_ = e.RenewLease(ctx, node)
		}
	}
}

// hurryLeases renews the Leases of the nodes that a roll has cordoned.
func (e *Env) hurryLeases(ctx context.Context) {
	cordoned := metav1.ListOptions{
		LabelSelector: e.Pool + ",!" + sandbox.DeadKubeletLabel, FieldSelector: "spec.unschedulable=true",
	}
	for ; ctx.Err() == nil; time.Sleep(hurryEvery) {
		nodes, err := e.Client.CoreV1().Nodes().List(ctx, cordoned)
		if err != nil {
			continue
		}
		for _, node := range nodes.Items {
			if strings.Contains(node.Annotations["kubectl-ops/drain"], `"roll"`) {
				_ = e.RenewLease(ctx, &node)
			}
		}
	}
}

// RenewLease writes a node's Lease as its kubelet does.
func (e *Env) RenewLease(ctx context.Context, node *corev1.Node) error {
	owner := metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Node").WithName(node.Name).WithUID(node.UID)
	spec := coordinationapply.LeaseSpec().WithHolderIdentity(node.Name).
		WithLeaseDurationSeconds(leaseSeconds).WithRenewTime(metav1.NowMicro())
	lease := coordinationapply.Lease(node.Name, corev1.NamespaceNodeLease).WithOwnerReferences(owner).WithSpec(spec)
	options := metav1.ApplyOptions{FieldManager: "kubelet", Force: true}
	_, err := e.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Apply(ctx, lease, options)
	return err
}

// KillKubelet makes a node's readiness Unknown, and stops its Lease. Its pods no longer start or stop.
func (e *Env) KillKubelet(name string) {
	e.T.Helper()
	e.Check(errors.Join(e.StopKubelet(e.T.Context(), name), e.MarkUnreachable(e.T.Context(), name)))
}

// StopKubelet is the first half of KillKubelet, after which the Node still says Ready. It may be
// called from any goroutine.
func (e *Env) StopKubelet(ctx context.Context, name string) error {
	return e.patchNode(ctx, name, fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, sandbox.DeadKubeletLabel))
}

// MarkUnreachable is the second half, which is the node controller's in a real cluster.
func (e *Env) MarkUnreachable(ctx context.Context, name string) error {
	return e.patchNode(ctx, name, fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":"Unknown",
		"lastTransitionTime":%q,"reason":"NodeStatusUnknown","message":"Kubelet stopped posting node status."}]}}`,
		time.Now().UTC().Format(time.RFC3339)), "status")
}

// ReviveKubelet undoes KillKubelet; the node turns ready a moment later.
func (e *Env) ReviveKubelet(name string) {
	e.T.Helper()
	e.Check(e.RenewLease(e.T.Context(), e.GetNode(name)))
	e.PatchNode(name, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, sandbox.DeadKubeletLabel))
}

func (e *Env) patchNode(ctx context.Context, name, patch string, subresource ...string) error {
	_, err := e.Client.CoreV1().Nodes().
		Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}
