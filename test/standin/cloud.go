package standin

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// Cloud replaces a machine, as a group of instances does. The node and its pods are deleted, and a
// node NODE-new joins, with the same labels and capacity. Both delays start with COMMAND, so the
// new node can come first.
type Cloud struct {
	DeleteIn, JoinIn time.Duration
	// NoReplacement is a cloud that has no machine to give.
	NoReplacement bool
	// Node edits the new node.
	Node harness.NodeOption
	// Wait makes COMMAND exit when all this is over. Otherwise it exits at once.
	Wait bool
}

// Start returns the COMMAND that replaces a node. Repeating it for a node does no more.
func (c Cloud) Start(e *harness.Env) *Program {
	e.T.Helper()
	return StartProgram(e, c.Wait, c.Do)
}

// Do is the Work of a replacement.
func (c Cloud) Do(ctx context.Context, e *harness.Env, name string) error {
	nodes := e.Client.CoreV1().Nodes()
	old, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	remove := func() error {
		if err := nodes.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			return ignoreNotFound(err)
		}
		// The pod garbage collector would take a minute.
		onNode := metav1.ListOptions{FieldSelector: "spec.nodeName=" + name}
		return e.Client.CoreV1().Pods(e.Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), onNode)
	}
	join := func() error {
		node := freshNode(e, old, name+"-new")
		if c.Node != nil {
			c.Node(node)
		}
		return addNode(ctx, e, node)
	}
	switch {
	case c.NoReplacement:
		return inOrder(pause(ctx, c.DeleteIn), remove)
	case c.JoinIn < c.DeleteIn:
		return inOrder(pause(ctx, c.JoinIn), join, pause(ctx, c.DeleteIn-c.JoinIn), remove)
	default:
		return inOrder(pause(ctx, c.DeleteIn), remove, pause(ctx, c.JoinIn-c.DeleteIn), join)
	}
}
