package roll_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestNewTaintKeepsTheNodesPlace(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a", harness.Taint("dedicated")), p.Node("b", harness.Taint("dedicated"))
	command := p.then(
		standin.Reboot{UpIn: time.Second, Node: harness.Taint("node.cilium.io/agent-not-ready")}.Do,
		patchLater("", `{"spec":{"taints":[{"key":"dedicated","effect":"NoSchedule"}]}}`),
	)
	p.oneAtATime(command, "--expect-reboot")
	p.wantRuns(command, a, b)
}

func TestTaintThatNeverGoesCostsOneNode(t *testing.T) {
	p := newPool(t)
	a, _ := p.Node("a"), p.Node("b")
	command := standin.Reboot{Node: func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/no-gpu", Effect: corev1.TaintEffectNoExecute})
	}}.Start(p.Env)
	p.Start(p.shortest(command.Args())...).WaitFor(a, "example.com/no-gpu").Interrupt().WantExit(130)
	p.wantRuns(command, a)

	// Nor does a run that is resumed take the taint for one that the node always had.
	p.Start(p.shortest(command.Args())...).WaitFor(a, "example.com/no-gpu").Interrupt().WantExit(130)
	p.wantRuns(command, a)
}

func TestNodeWithoutANetworkKeepsItsPlace(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	noNetwork := func(node *corev1.Node) {
		condition := corev1.NodeCondition{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue}
		node.Status.Conditions = append(node.Status.Conditions, condition)
	}
	command := p.then(
		standin.Reboot{Node: noNetwork}.Do,
		patchLater("", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`, "status"),
	)
	p.oneAtATime(command)
	p.wantRuns(command, a, b)
}

func TestSuccessorCountsOnceItIsInitialized(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	command := p.then(
		standin.Cloud{Node: harness.Taint("node.cloudprovider.kubernetes.io/uninitialized")}.Do,
		patchLater("-new", `{"spec":{"taints":null}}`),
	)
	p.oneAtATime(command, "--expect-replacement")
	p.wantRuns(command, a, b)
}

func TestDaemonStatusFromBeforeTheBootDoesNotCount(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.DaemonSet("agent").Create()
	restartDaemon := func(ctx context.Context, e *harness.Env, node string) error {
		onNode := metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}
		return e.Client.CoreV1().Pods(e.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), onNode)
	}
	command := p.then(restartDaemon, standin.Reboot{DownIn: 2 * time.Second, QuietFor: time.Second, StaleFor: aWhile}.Do)
	p.oneAtATime(command, "--expect-reboot")
	p.wantRuns(command, a, b)
}

func TestRebootedNodeThatRegistersAgainIsRolledOnce(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	command := standin.Reboot{UpIn: aWhile, Registers: true}.Start(p.Env)
	p.oneAtATime(command, "--expect-reboot", "--run-id=r")
	p.Ops(p.shortest(command.Args(), "--expect-reboot", "--run-id=r")...).WantExit(0)
	p.wantRuns(command, a, b)
}
