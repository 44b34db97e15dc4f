package files

import (
	"fmt"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

type statusDocument struct {
	Kind  string
	Nodes []struct {
		Name            string
		Cordoned, Ready bool
		PodsLeft        int
		Holds           []struct{ By, Reason, Since string }
		Roll            struct{ RunID, Phase, Message string }
		Leftovers       []string
	}
	Rolls []struct {
		Lease, Holder string
		Stopping      bool
	}
}

func statusOf(e *harness.Env) statusDocument {
	return harness.Decode[statusDocument](e.Ops("status", "-l", e.Pool, "-o", "json").WantExit(0))
}

func TestStatusSaysWhoCordonedWhatAndWhy(t *testing.T) {
	e := harness.New(t)
	a, b, c := e.Node("a"), e.Node("b"), e.Node("c")
	e.Create(e.DaemonSet("agent"), e.Deployment("web", 2).On(b))
	e.Ops("status", "-l", e.Pool, "--exit-code").WantExit(0).WantStderr("No node is cordoned")

	e.Ops("drain", a, "--ignore-daemonsets", "--reason", "bad disk").WantExit(0)
	e.Kubectl("cordon", b).WantExit(0)
	writes := len(e.Requests().Writes())
	result := e.Ops("status", "-l", e.Pool, "--exit-code").WantExit(3).WantNo(c)
	wantRow(t, result, a, "Ready,SchedulingDisabled", "bad disk")
	wantRow(t, result, b, "kubectl")

	document := statusOf(e)
	first, second := document.Nodes[0], document.Nodes[1]
	harness.Equal(t, "the document", fmt.Sprint(document.Kind, " ", first.PodsLeft, second.PodsLeft, first.Cordoned, first.Ready), "Status 0 2 true true")
	harness.Equal(t, "who and when are known", first.Holds[0].By != "" && first.Holds[0].Since != "", true)
	harness.Equal(t, "names", e.Ops("status", a, c, "-o", "name").WantExit(0).Stdout, "node/"+a+"\n")
	e.Ops("status", "-l", e.Pool, "--older-than", "1h", "--exit-code").WantExit(0)
	e.Ops("status", a+"-typo").WantExit(1)
	harness.Equal(t, "writes", len(e.Requests().Writes()), writes)

	e.WithRights(harness.Rule("get,list", "nodes")).Ops("status", b).WantExit(0).WantStdout("<unknown>").WantStderr("you may not read pods")
	e.Kubectl("uncordon", a).WantExit(0)
	e.Ops("status", a).WantExit(0).WantStdout("kubectl-ops/drain", "kubectl ops uncordon "+a)
	e.Ops("uncordon", "-l", e.Pool).WantExit(0)
	e.Ops("status", "-l", e.Pool, "--exit-code").WantExit(0)
}

func TestStatusFollowsARollAndKeepsTheCauseOfAFailure(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	lease := e.Namespace + "/roll"
	watch := e.Start("status", "-l", e.Pool, "-w").WaitFor("No node is cordoned")
	roll := e.Start("roll", "-l", e.Pool, "--lease", lease, "--run-id", "k", "--", "sh", "-c", "until [ -e released ]; do sleep 0.05; done; exit 7")
	watch.WaitFor("node/"+a, "roll: Command (run k)").WaitFor("holds Lease " + lease)
	running := statusOf(e)
	harness.Equal(t, "the next node", running.Nodes[1].Name+" "+running.Nodes[1].Roll.Phase, b+" Waiting")
	harness.Equal(t, "leftovers of a running roll", len(running.Nodes[0].Leftovers)+len(running.Nodes[1].Leftovers), 0)
	e.Ops("roll", "stop", "--lease", lease).WantExit(0)
	watch.WaitFor(lease, "is stopping")

	e.WriteFile("released", "")
	roll.Wait().WantExit(1).WantStderr("Left cordoned: " + a)
	watch.WaitFor("node/"+a, "failed in Command", "7").WaitFor(lease, "no longer running").Interrupt().WantExit(130)
	e.Ops("status", "-l", e.Pool, "--exit-code").WantExit(3).WantStdout("Failed: node "+a, "7").WantNo(b)
}
