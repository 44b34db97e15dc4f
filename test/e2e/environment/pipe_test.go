package environment_test

import (
	"slices"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// intoClosedPipe runs the plugin as in "2>&1 | true", so that its every write fails.
func intoClosedPipe(e *harness.Env, args ...string) *harness.Result {
	e.T.Helper()
	writer := e.ClosedPipe()
	command := e.Command("kubectl", append([]string{"ops"}, args...)...)
	if slices.Contains(args, "-v=6") {
		// kubectl would log a line of its own, and die of that before it ran the plugin.
		command = e.Command(e.Plugin, args...)
	}
	command.Stdout, command.Stderr = writer, writer
	return e.Launch(command).Wait()
}

func TestClosedPipeDoesNotAbandonADrain(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--timeout=0", "--output=json", "-v=6"} {
		t.Run(flag, func(t *testing.T) {
			e := harness.New(t)
			a, b := e.OldNode("a"), e.Node("b")
			web := e.Deployment("web", 3).On(a).MaxUnavailable("1").Create()
			intoClosedPipe(e, "drain", a, flag).WantExit(0)
			harness.Equal(t, "pods left", len(web.Pods().On(a)), 0)
			web.WaitReadyOn(b, 3)
		})
	}
}

func TestClosedPipeLeavesTheExitCodeTrue(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	e.Pod("bare").On(node).Create()
	intoClosedPipe(e, "plan", node).WantExit(3)
	intoClosedPipe(e, "plan", node, "--force").WantExit(0)

	// Nobody received this token, so it must not stay.
	intoClosedPipe(e, "tokens", "create", "default", "--name", "ci").WantExit(1)
	e.Ops("tokens", "describe", "ci").WantExit(1)

	e.Ops("tokens", "create", "default", "--name", "ci").WantExit(0)
	intoClosedPipe(e, "tokens", "list").WantExit(0)
	intoClosedPipe(e, "tokens", "list", "--exit-code").WantExit(3)
	intoClosedPipe(e, "tokens", "describe", "ci").WantExit(0)
	intoClosedPipe(e, "tokens", "revoke", "ci", "--wait=false", "-o", "json").WantExit(0)
	e.Ops("tokens", "describe", "ci").WantExit(1)
}
