package drain_test

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestUncordonLiftsTheCordonAndTheMark(t *testing.T) {
	e, a, b := twoNodes(t)
	e.Ops("drain", a, "--reason=patching").WantExit(0)

	result := e.Ops("uncordon", a, b).WantExit(0)

	harness.Equal(t, "stdout", result.Stdout, "node/"+a+" uncordoned\nnode/"+b+" already uncordoned\n")
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
	harness.Equal(t, "the mark", e.GetNode(a).Annotations[nodeMark], "")
}

func TestUncordonSelectsAsDrainDoes(t *testing.T) {
	e, a, b := twoNodes(t)
	e.Cordon(a)
	e.Cordon(b)

	e.Ops("uncordon", a, "missing").WantExit(1).WantStderr("missing")
	e.Ops("uncordon", "missing", "--ignore-not-found").WantExit(0)
	e.Ops("uncordon", a, "--dry-run").WantExit(0).WantStdout("uncordoned (dry run)")
	e.Ops("uncordon", a, "--dry-run=server").WantExit(0).WantStdout("uncordoned (server dry run)")
	wantUnchanged(e.Shell)

	report := e.Ops("uncordon", "-l", e.Pool, "--exclude", b, "-o", "json").WantExit(0).Report()
	harness.Equal(t, "outcome", report.Node(a).Outcome, "Uncordoned")
	harness.Equal(t, "cordoned", [2]bool{e.Cordoned(a), e.Cordoned(b)}, [2]bool{false, true})
}

func TestUncordonNeedsOnlyKubectlsRights(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Cordon(a)

	user := e.WithRights(harness.Rule("get", "nodes"))
	user.Ops("uncordon", a).WantExit(1).WantStderr("forbidden")
	user.Grant("", harness.Rule("patch", "nodes")).Ops("uncordon", a).WantExit(0)
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
}
