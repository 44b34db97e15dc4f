package surge

import (
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestASurgeBringsItsOwnNode(t *testing.T) {
	s := newScene(t, 1, crowded)
	s.drain().Wait().WantExit(3)
	standin.Autoscaler{MaxNodes: 1, Delay: 3 * time.Second}.Start(s.Env)

	s.drain("--expect-scale-up").Wait().WantExit(0).WantStderr("the autoscaler on pod web-", "TriggeredScaleUp: pod triggered scale-up")
	s.wantSettled(1, s.Namespace+"-scaled-1")
}

func TestARollWaitsForAScaleUp(t *testing.T) { rollWithAnAutoscaler(t, 1) }

// This takes a minute. As a subtest it would start after all other tests, and end long after them.
func TestARollDoesNotWaitForAScaleUpThatIsNotComing(t *testing.T) { rollWithAnAutoscaler(t, 0) }

func rollWithAnAutoscaler(t *testing.T, newNodes int) {
	s := newScene(t, 1, crowded)
	standin.Autoscaler{MaxNodes: newNodes, Delay: 2 * time.Second}.Start(s.Env)
	// COMMAND lists the ready pods, and makes the node fit for web again.
	script := `kubectl get pods -l app=web -o jsonpath='phase={.items[*].status.phase}{"\n"}' &&
		kubectl taint node "$NODE_NAME" old-`
	result := s.Ops(s.RollArgs(s.old, "--expect-scale-up", "--", "sh", "-c", script)...).WantExit(0)
	harness.Equal(t, "web ran elsewhere before COMMAND", len(result.Lines("phase=Running")) > 0, newNodes > 0)
}

func TestAnAutoscalersEventsAreOptional(t *testing.T) {
	s := newScene(t, 1, crowded)
	standin.Autoscaler{MaxNodes: 1, Delay: 3 * time.Second}.Start(s.Env)
	result := s.userWho("patch,delete").Ops("drain", s.old, "--zero-downtime", "--expect-scale-up").WantExit(0)
	harness.Equal(t, "warnings", len(result.Lines("Events, which cannot be read")), 1)
}
