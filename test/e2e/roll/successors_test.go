package roll_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestSuccessorOfALostSpotNodeFreesNoOtherPlace(t *testing.T) {
	p := newPool(t)
	a, b, spot := p.Node("a"), p.Node("b"), p.Node("spot")
	var joined atomic.Bool
	cloud := p.then(func(ctx context.Context, e *harness.Env, node string) error {
		if node != a {
			harness.Equal(t, "both successors have joined when "+node+" gets COMMAND", joined.Load(), true)
			return standin.Cloud{}.Do(ctx, e, node)
		}
		lost := make(chan error)
		go func() { lost <- standin.Cloud{JoinIn: time.Second}.Do(ctx, e, spot) }()
		late := standin.Cloud{JoinIn: time.Second + aWhile, Node: func(*corev1.Node) { joined.Store(true) }}
		return errors.Join(late.Do(ctx, e, a), <-lost)
	})
	p.Ops(p.shortest(cloud.Args(), "--expect-replacement")...).WantExit(0)
	p.wantRuns(cloud, a, b)
}

func TestMachineThatTakesOverTheNodeIsItsSuccessor(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	cloud := standin.Reboot{UpIn: time.Second, NewMachine: true}.Start(p.Env)
	p.oneAtATime(cloud, "--expect-replacement")
	p.wantRuns(cloud, a, b)
}

func TestSuccessorMayHaveTheOldName(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	cloud := standin.Reboot{UpIn: aWhile, Registers: true, NewMachine: true}.Start(p.Env)
	p.oneAtATime(cloud, "--expect-replacement")
	p.wantRuns(cloud, a, b)
}

func TestResumeOpensAMachineThatHasTakenOverTheNodeWhereNoneIsOwed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ label, flag string }{
		"Karpenter":        {standin.NodePoolLabel, "--expect-reboot"},
		"a shrinking pool": {"pool", "--expect-replacement=false"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a", harness.Label(c.label, "default"))
			flags := []string{"--run-id=r", "--expect-reboot", c.flag}
			p.crash(p.start("", flags...).WaitFor("its boot ID has not changed"))
			p.PatchNode(a, `{"status":{"nodeInfo":{"machineID":"reimaged","bootID":"boot-1"}}}`, "status")

			p.roll("", flags...).WantExit(0).WantNo("is gone")
			p.wantCommands(a)
			p.wantCordoned()
		})
	}
}

func TestKarpenterOwesNoNewNode(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"announced": {"--expect-replacement"}, "unannounced": nil} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a, b := p.Node("a", harness.Label(standin.NodePoolLabel, "default")), p.Node("b")
			web := p.Deployment("web", 2).On(a).StartsIn(time.Second).Create()
			karpenter := standin.Cloud{DeleteIn: time.Second, NoReplacement: true}.Start(p.Env)
			p.Ops(p.naming([]string{a}, karpenter.Args(), flags...)...).WantExit(0)
			p.Kubectl("get", "node", a).WantExit(1)
			harness.Equal(t, "ready pods", len(web.Pods().On(b).Ready()), 2)
		})
	}
}
