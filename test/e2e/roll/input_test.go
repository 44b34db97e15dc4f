package roll_test

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	p := newPool(t)
	a := p.Node("a")
	p.WriteFile("plain", "")
	for _, c := range []struct {
		args  []string
		cause string
	}{
		{[]string{a}, "no COMMAND"},
		{[]string{a, "--"}, "no COMMAND"},
		{[]string{a, "true"}, "after --"},
		{[]string{"--", "true"}, "name the nodes"},
		{[]string{a, "--", "no-such-program"}, `"no-such-program": executable file not found`},
		{[]string{a, "--", "./plain"}, "permission denied"},
		{[]string{a, "--", "echo hello"}, "without a shell"},
		{[]string{a, "--verify=./missing", "--", "true"}, "cannot run --verify"},
		{[]string{a, "--verify=", "--", "true"}, "--verify is empty"},
		{[]string{a, "--gate= ", "--", "true"}, "--gate is empty"},
		{[]string{a, "--gate=./missing --flag", "--", "true"}, "cannot run --gate"},
		{[]string{a, "--gate=true 'open", "--", "true"}, "quotes must be closed"},
		{[]string{a, "--gate=true && false", "--", "true"}, "use sh -c"},
		{[]string{a, "--soak=-1s", "--", "true"}, "--soak"},
		{[]string{a, "--soak=10m", "--node-timeout=5m", "--", "true"}, "--node-timeout includes --soak"},
		{[]string{a, "--max-failures=-1", "--", "true"}, "cannot be negative"},
		{[]string{a, "--expect-reboot", "--expect-replacement", "--", "true"}, "cannot be combined"},
		{[]string{"stop", "--", "true"}, "node/stop"},
		{[]string{a, "--max-unavailable=0", "--", "true"}, "from 1 up"},
		{[]string{a, "--max-unavailable=0%", "--", "true"}, "from 1% to 100%"},
		{[]string{a, "--max-unavailable=101%", "--", "true"}, "from 1% to 100%"},
		{[]string{a, "--parallel=2", "--", "true"}, "--max-unavailable in place of --parallel"},
		{[]string{a, "--run-id=", "--", "true"}, "--run-id must have"},
		{[]string{a, "--all", "--", "true"}, "--all cannot be combined"},
		{[]string{a, "--if=test -e $NODE_NAME", "--", "true"}, "not expanded"},
		{[]string{a, "--if=./missing", "--", "true"}, "cannot run --if"},
		{[]string{a, "--stop-after=25:00", "--", "true"}, "from 00:00 to 23:59"},
		{[]string{a, "--lease=roll", "--", "true"}, "NAMESPACE/NAME"},
	} {
		result := p.Ops(append([]string{"roll"}, c.args...)...).WantExit(2).WantStderr(c.cause)
		harness.Equal(t, "lines of output", len(result.Lines()), 1)
	}
	harness.Equal(t, "requests", len(p.Requests()), 0)
}

func TestNoNodes(t *testing.T) {
	p := newPool(t)
	p.roll("").WantExit(1).WantStderr("no nodes match")
	p.roll("", "--ignore-not-found").WantExit(0).WantStderr("No nodes found.")
	p.wantUnchanged()
}
