package harness

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	if node.Labels[sandbox.DeadKubeletLabel] != "" {
		return nil
	}
	return e.RenewLease(ctx, node)
}

// heartbeat ends with the test or the Node.
func (e *Env) heartbeat(ctx context.Context, registered *corev1.Node) {
	for beats := time.Tick(renewEvery); ; {
		select {
		case <-beats:
		case <-ctx.Done():
			return
		}
		if gone := e.beat(ctx, registered); gone {
			return
		}
	}
}

// beat renews the Lease if the kubelet lives. The next beat is the retry for an error.
func (e *Env) beat(ctx context.Context, registered *corev1.Node) (gone bool) {
	node, err := e.Client.CoreV1().Nodes().Get(ctx, registered.Name, metav1.GetOptions{})
	if err != nil || node.UID != registered.UID {
		return err == nil || apierrors.IsNotFound(err)
	}
	if node.Labels[sandbox.DeadKubeletLabel] == "" {
		_ = e.RenewLease(ctx, node)
	}
	return false
}

// hurryLeases renews the Leases of the nodes whose turn it is in a roll.
func (e *Env) hurryLeases() {
	e.T.Helper()
	if _, hurrying := e.hurriedPools.LoadOrStore(e.Pool, true); hurrying || e.RealLeases {
		return
	}
	var hurried sync.Map
	Follow(e, e.Client.CoreV1().Nodes(), e.Pool, func(*corev1.Node) {}, func(node *corev1.Node, deleted bool) {
		mark := node.Annotations["kubectl-ops/drain"]
		inTurn := strings.Contains(mark, `"roll"`) && strings.Contains(mark, `"holder"`) && !strings.Contains(mark, `"waiting"`)
		if inTurn && !deleted {
			hurried.Store(node.Name, node)
		} else {
			hurried.Delete(node.Name)
		}
	})
	go func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(hurryEvery) {
			for _, node := range hurried.Range {
				e.beat(ctx, node.(*corev1.Node))
			}
		}
	}(e.T.Context())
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
	return e.TryPatchNode(ctx, name, fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}}}`, sandbox.DeadKubeletLabel))
}

// MarkUnreachable is the second half, which is the node controller's in a real cluster.
func (e *Env) MarkUnreachable(ctx context.Context, name string) error {
	return e.TryPatchNode(ctx, name, fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":"Unknown",
		"lastTransitionTime":%q,"reason":"NodeStatusUnknown","message":"Kubelet stopped posting node status."}]}}`,
		time.Now().UTC().Format(time.RFC3339)), "status")
}

// ReviveKubelet undoes KillKubelet; the node turns ready a moment later.
func (e *Env) ReviveKubelet(name string) {
	e.T.Helper()
	e.Check(e.RenewLease(e.T.Context(), e.GetNode(name)))
	e.PatchNode(name, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, sandbox.DeadKubeletLabel))
}
