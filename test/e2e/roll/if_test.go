package roll_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// needs is an --if that says yes for the nodes that have a file, until COMMAND removes it.
const needs = `sh -c 'test -e "needs-$NODE_NAME"'`

func TestIfPicksTheNodesThatNeedCommand(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	// A node that is skipped is not judged.
	p.StatefulSet("db", 1).On(a).MinAvailable("1").Create()
	p.roll("", "--if", needs).WantExit(0).WantStderr("node " + b + " is not rolled: --if says")
	p.Run("touch", "needs-"+b).WantExit(0)
	p.roll("", "--if", needs, "--dry-run").WantExit(0).WantStdout("node/" + b + " would be rolled: 1 of 1")
	p.wantUnchanged()

	p.roll("", "--if", needs).WantExit(1).WantStderr("--if says that it still needs COMMAND; it stays cordoned")
	p.wantOutcomes(p.roll(`rm "needs-$NODE_NAME"`, "--if", needs, "-o", "json").WantExit(0), "Rolled: Skipped Rolled")
	p.wantCommands(b, b)
	p.wantCordoned()
}

func TestIfAsksNodesSideBySide(t *testing.T) {
	p := newPool(t)
	p.Nodes("n", 3)
	meet := p.program(`echo "$NODE_NAME" >> asked; until [ "$(wc -l < asked)" -eq 3 ]; do sleep 0.05; done; exit 1`)
	p.wantOutcomes(p.roll("", "--if", meet, "-o", "json").WantExit(0), "Rolled: Skipped Skipped Skipped")
	p.wantUnchanged()
}

func TestIfThatGivesNoAnswerFailsTheNode(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	ask := p.program(`[ "$NODE_NAME" != ` + a + ` ] || exit 255; ! grep -qs "$NODE_NAME" commands`)
	result := p.roll("", "--if", ask, "-o", "json").WantExit(1).WantStderr("--if failed: exit status 255")
	p.wantOutcomes(result, "Failed: Failed Skipped")
	p.roll("", "--if", ask, "--dry-run").WantExit(1)
	p.wantUnchanged()

	p.wantOutcomes(p.roll("", "--if", ask, "--max-failures=1", "-o", "json").WantExit(1), "Failed: Failed Rolled")
	p.wantCommands(b)
}

func TestProgramsAndTheReportDescribeTheNode(t *testing.T) {
	p := newPool(t)
	a := p.Node("a", harness.Zone("one"), func(node *corev1.Node) {
		node.Spec.ProviderID, node.Status.NodeInfo.KernelVersion = "cloud://machine-1", "6.1"
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.9"}}
	})
	const describe = `echo "$NODE_INTERNAL_IP $NODE_PROVIDER_ID $NODE_ZONE $NODE_ROLE"; `
	roll := p.start(describe+held, "-o", "json").WaitFor("held")
	p.PatchNode(a, `{"status":{"nodeInfo":{"bootID":"boot-1","kernelVersion":"6.12"}}}`, "status")
	p.release()

	result := roll.Wait().WantExit(0).
		WantStderr("127.0.0.9 cloud://machine-1 one worker", a+": rebooted, kernel 6.1 -> 6.12.")
	type info struct{ KernelVersion, BootID string }
	report := harness.Decode[struct {
		Started, Finished string
		Nodes             []struct{ Before, After info }
	}](result)
	harness.Equal(t, "before and after", fmt.Sprint(report.Nodes), "[{{6.1 boot-0} {6.12 boot-1}}]")
	harness.Equal(t, "it has both times", report.Started != "" && report.Finished != "", true)
}
