package roll_test

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestDryRunAfterTheCommandIsRefused(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	patch := p.program(`echo "$NODE_NAME" >> commands`)
	p.Ops(p.shortest([]string{patch, "--dry-run"}, noReboot)...).WantExit(2).WantStderr("--dry-run --")
	p.wantUnchanged()

	p.Ops(p.shortest([]string{"sh", "-c", patch + " --dry-run"}, noReboot)...).WantExit(0)
	p.wantCommands(a)
}

func TestExcludeThatNamesNoNodeIsRefused(t *testing.T) {
	p := newPool(t)
	a, db := p.Node("a"), p.Node("db-1")
	mistyped := p.Namespace + "-db1"
	p.Ops(p.shortest(noting(""), noReboot, "--exclude", mistyped)...).WantExit(2).WantStderr(mistyped)
	p.Ops(p.shortest(noting(""), noReboot, "--exclude", a, "--exclude", mistyped, "--dry-run")...).WantExit(2)
	p.wantUnchanged()

	p.Ops(p.shortest(noting(""), noReboot, "--exclude", mistyped, "--ignore-not-found")...).WantExit(0)
	p.wantCommands(a, db)
}

func TestExcludeMayNameANodeOutsideTheSelection(t *testing.T) {
	p := newPool(t)
	a, other := p.Node("a"), p.Beside().Node("other")
	p.Ops(p.shortest(noting(""), noReboot, "--exclude", other)...).WantExit(0)
	p.wantCommands(a)
}

func TestMistypedSelectorFailsAlsoAfterAFinishedRun(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	cloud := standin.Cloud{}.Start(p.Env).Args()
	flags := []string{"--run-id=image-42", "--expect-replacement"}
	p.Ops(p.shortest(cloud, flags...)...).WantExit(0)
	p.Ops(p.naming([]string{"-l", "pool=mistyped"}, cloud, flags...)...).WantExit(1).WantStderr("pool=mistyped")
}
