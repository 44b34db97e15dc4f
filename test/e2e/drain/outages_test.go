package drain_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestRidesOutAnAPIServerRestart(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{})
	a, b := e.OldNode("a"), e.Node("b")
	web := e.Deployment("web", 2).On(a).MaxUnavailable("1").ReplacementsUnready().Create()
	// Unlike an administrator, this user is refused until the new server has read the roles.
	user := e.WithRights(harness.Rule("*", "*.*"))

	drain := user.Start("drain", a).WaitFor("waiting for", "budget")
	e.Eventually("a replacement", func() bool { return len(web.Pods().On(b)) == 1 })
	e.Sandbox.StopAPIServer()
	drain.WaitFor("cannot reach the server")
	e.Check(e.Sandbox.StartAPIServer(t.Context()))
	e.SetReady(web.Pods().On(b)[0].Name, true)

	drain.Wait().WantExit(0)
	wantDrained(e, a)
}

// drainThrough drains a node through the fault proxy, and checks that it made no difference.
func drainThrough(t *testing.T, choose faultproxy.Chooser) {
	t.Helper()
	e, a, b := twoNodes(t)
	// The pods outlive a watch that is cut.
	const stop = 300 * time.Millisecond
	db := e.StatefulSet("db", 1).On(a).StopsIn(stop)
	e.Create(db, e.Deployment("web", 2).On(a).MaxUnavailable("1").StopsIn(stop))
	pods := e.Pods().Names()
	shell, proxy := e.WithFaults(choose)

	result := shell.Ops("drain", a).WantExit(0).WantStdout("node/"+a+" cordoned", "node/"+a+" drained")

	for _, pod := range pods {
		harness.Equal(t, "lines for "+pod, len(result.Lines("pod/"+pod+" evicted")), 1)
	}
	wantDrained(e, a)
	db.WaitReadyOn(b, 1)
	if len(proxy.Injected()) == 0 {
		t.Error("the proxy injected no fault")
	}
}

func TestRidesOutEachFault(t *testing.T) {
	t.Parallel()
	for _, fault := range faultproxy.All() {
		t.Run(string(fault), func(t *testing.T) { drainThrough(t, faultproxy.FirstTry(fault)) })
	}
}

func TestRidesOutMixedFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { drainThrough(t, faultproxy.Random(seed, 0.4)) })
	}
}

func TestWatchesArePlainAndOutliveTheRequestTimeout(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("slow").StopsIn(never).On(a).Create()

	drain := e.Start("drain", a, "--force", "--request-timeout=1m")
	e.Eventually("a watch", func() bool { return len(e.Requests().To("watch", "pods")) > 0 })
	e.Hurry("slow")

	drain.Wait().WantExit(0)
	for _, watch := range e.Requests().To("watch", "pods") {
		if strings.Contains(watch.URI, "timeout=1m") {
			t.Errorf("the server was told to end a watch: %s", watch.URI)
		}
		// Either makes it a streamed list, which Kubernetes 1.34 over etcd 3.4 fails.
		if strings.Contains(watch.URI, "sendInitialEvents") || !strings.Contains(watch.URI, "resourceVersion=") {
			t.Errorf("a watch does not continue a list: %s", watch.URI)
		}
	}
}
