package drain_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const nodeMark = "kubectl-ops/drain"

func TestWaysToSelectNodes(t *testing.T) {
	e, a, b := twoNodes(t)
	for _, c := range []struct{ args, want []string }{
		{[]string{b, a, a}, []string{a, b}},
		{[]string{"node/" + a, "no/" + b}, []string{a, b}},
		{[]string{"nodes", a}, []string{a}},
		{[]string{"node", "-l", e.Pool}, []string{a, b}},
		{[]string{"-l", e.Pool, "--exclude", a}, []string{b}},
		{[]string{a, "missing", "--ignore-not-found"}, []string{a}},
		{[]string{"-l", "no=match", "--ignore-not-found"}, nil},
	} {
		var got []string
		for _, node := range e.Ops(append([]string{"drain", "--dry-run", "-o", "json"}, c.args...)...).WantExit(0).Report().Nodes {
			got = append(got, node.Name)
		}
		harness.Equal(t, strings.Join(c.args, " "), strings.Join(got, ","), strings.Join(c.want, ","))
	}
}

func TestManyNamedNodesTakeOneRead(t *testing.T) {
	e := harness.New(t)
	drain := append([]string{"drain", "--dry-run", "missing"}, e.Nodes("pool", 4)...)

	wantError(t, e.Ops(drain...), 1, `node "missing" not found`)
	harness.Equal(t, "reads of a single node", len(e.Requests().To("get", "nodes")), 0)

	mayOnlyGet := e.WithRights(harness.Rule("get", "nodes"))
	wantError(t, mayOnlyGet.Ops(drain...), 1, `node "missing" not found`)
}

func TestPodSelectorLeavesOtherPods(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Create(e.Deployment("web", 2).On(a), e.Pod("bare").On(a))

	e.Ops("drain", a, "--pod-selector", "app=web").WantExit(0)
	wantDrained(e, a, "bare")
}

func TestGracePeriodReachesThePod(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("slow").StopsIn(never).On(a).Create()

	drain := e.Start("drain", a, "--force", "--grace-period=7")
	awaitTerminating(e, "slow")
	harness.Equal(t, "grace period", *e.GetPod("slow").DeletionGracePeriodSeconds, 7)
	e.Hurry("slow")
	drain.Wait().WantExit(0)
}

func TestSkipWaitGivesUpOnAPodThatOutstays(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("slow").StopsIn(never).On(a).Create()

	e.Ops("drain", a, "--force", "--grace-period=1", "--skip-wait-for-delete-timeout=1").WantExit(0)
	wantDrained(e, a, "slow")
}

func TestDisableEvictionBypassesBudgets(t *testing.T) {
	e, a, _ := twoNodes(t)
	pod := stuck(e, "web", a).PodName()

	e.Ops("drain", a, "--disable-eviction").WantExit(0).WantStdout("pod/" + pod + " deleted")
	harness.Equal(t, "evictions", len(evictionsOf(e.Shell, pod)), 0)
	wantDrained(e, a)
}

func TestChunkSizePagesTheLists(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("web", 5).On(a).Create()

	result := e.Ops("drain", a, "--chunk-size=2").WantExit(0)

	harness.Equal(t, "pods evicted", len(result.Lines("pod/web-", " evicted")), 5)
	laterPages := e.Requests().To("list", "pods").Where(func(r sandbox.Request) bool {
		return strings.Contains(r.URI, "limit=2") && strings.Contains(r.URI, "continue=")
	})
	harness.Equal(t, "paged", len(laterPages) >= 2, true)
}

func TestClientDryRunChangesNothing(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("bare").On(a).Create()

	e.Ops("drain", a, "--dry-run=client").WantExit(3)
	e.Ops("drain", a, "--dry-run", "--force", "--reason=test").WantExit(0).
		WantStdout("node/"+a+" cordoned (dry run)", "evicting pod "+e.Namespace+"/bare (dry run)", "node/"+a+" drained (dry run)")
	wantUnchanged(e.Shell)
}

func TestParallelBoundsTheNodesInHand(t *testing.T) {
	e := harness.New(t)
	nodes := e.Nodes("n", 3)
	pods := []string{"first", "second", "third"}
	for i, pod := range pods {
		e.Pod(pod).StopsIn(never).On(nodes[i]).Create()
	}

	drain := e.Start("drain", "-l", e.Pool, "--force", "--parallel=2")
	awaitTerminating(e, "first")
	awaitTerminating(e, "second")
	harness.Equal(t, "the last node cordoned", e.Cordoned(nodes[2]), true)
	harness.Equal(t, "evictions on the last node", len(evictionsOf(e.Shell, "third")), 0)
	e.Hurry("second")
	awaitTerminating(e, "third")
	e.Hurry("third")
	e.Hurry("first")

	drain.Wait().WantExit(0)
	for _, node := range nodes {
		wantDrained(e, node)
	}
}

func TestReasonIsKeptOnTheNodeAndInAnEvent(t *testing.T) {
	e, a, _ := twoNodes(t)

	e.Ops("drain", a, "--reason", "kernel 6.12").WantExit(0)

	mark := e.GetNode(a).Annotations[nodeMark]
	harness.Contains(t, "the mark", mark, "kernel 6.12", `"since"`)
	if e.AtLeast(28) { // older servers cannot say who a user is
		harness.Contains(t, "the mark", mark, e.User.Name)
	}
	events, err := e.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + a})
	e.Check(err)
	var messages strings.Builder
	for _, event := range events.Items {
		messages.WriteString(event.Message + "\n")
	}
	harness.Contains(t, "the node's events", messages.String(), "kernel 6.12")
}

func TestUncordonOnFailureLiftsOnlyItsOwnCordon(t *testing.T) {
	e, a, b := twoNodes(t)
	stuck(e, "first", a)
	stuck(e, "second", b)
	e.Cordon(b)

	e.Start("drain", a, b, "--uncordon-on-failure").WaitFor("waiting for").Interrupt().WantExit(130)

	harness.Equal(t, "our cordon", e.Cordoned(a), false)
	harness.Equal(t, "our mark", e.GetNode(a).Annotations[nodeMark], "")
	harness.Equal(t, "the earlier cordon", e.Cordoned(b), true)
}

func TestFailOnAndAccept(t *testing.T) {
	e, a, _ := twoNodes(t)
	stuck(e, "web", a) // BudgetNeverAllows, a Stall
	e.Deployment("solo", 1).On(a).Create()
	solo := "Downtime=" + e.Namespace + "/solo"

	for flags, code := range map[string]int{
		"":                0,
		"--fail-on=stall": 3,
		"--fail-on=stall --accept=BudgetNeverAllows=" + e.Namespace:            0,
		"--fail-on=stall --accept=BudgetNeverAllows=" + e.Namespace + "/web":   0,
		"--fail-on=stall --accept=BudgetNeverAllows=" + e.Namespace + "/other": 3,
		"--fail-on=stall --accept=BudgetNeverAllows=elsewhere":                 3,
		"--fail-on=risk --accept=BudgetNeverAllows":                            3,
		"--fail-on=risk --accept=BudgetNeverAllows --accept=Downtime":          0,
	} {
		e.Ops(append([]string{"drain", a, "--dry-run"}, strings.Fields(flags)...)...).WantExit(code)
	}
	e.Ops("drain", a, "--fail-on=stall").WantExit(3)
	wantUnchanged(e.Shell)

	report := e.Ops("drain", a, "--pod-selector=app=solo", "--fail-on=risk", "--accept", solo, "-o", "json").WantExit(0).Report()
	harness.Equal(t, "accepted", report.Finding("Downtime").Accepted, true)
}

func TestRequestsStayWithinPodsPlusOwnersPlusAConstant(t *testing.T) {
	e, a, _ := twoNodes(t)
	const pods, owners = 12, 5 // two Deployments, their ReplicaSets and a StatefulSet
	e.Create(e.Deployment("web", 4).On(a), e.Deployment("api", 4).On(a), e.StatefulSet("db", 4).On(a))

	e.Ops("drain", a).WantExit(0)

	requests := e.Requests()
	// Ten are for the node and its pods, two for the webhooks, and one each for who holds the cordon,
	// the autoscaler, the open nodes and the right to create pods. Three are trials of a replacement.
	const others = 19
	// A controller that writes to the new node at the wrong moment costs a read and a second patch.
	conflicts := len(requests.To("patch", "nodes")) - 1
	if len(requests) > pods+owners+others+2*min(conflicts, 2) {
		t.Errorf("%d requests: %v", len(requests), requests)
	}
}
