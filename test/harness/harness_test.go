package harness_test

import (
	"os"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

func TestPodsStartWhereAskedAndMoveWithinThePool(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Create(
		e.Deployment("web", 3).On(a).MaxUnavailable("1"), e.StatefulSet("db", 2).On(a, b), e.Job("job", 1).On(b),
		e.ReplicaSet("rs", 1).On(b), e.ReplicationController("rc", 1).On(b), e.Pod("bare").On(b), e.DaemonSet("agent"),
	)
	harness.Equal(t, "pods on a", len(e.Pods().On(a).Ready()), 5)
	harness.Equal(t, "pods on b", len(e.Pods().On(b).Ready()), 6)
	harness.Equal(t, "disruptions allowed", e.GetBudget("web").Status.DisruptionsAllowed, 1)

	e.Kubectl("drain", a, "--ignore-daemonsets", "--disable-eviction").WantExit(0)
	e.Eventually("the replacements", func() bool { return len(e.Pods().On(b).Ready()) == 10 })
}

func TestReadinessReachesEndpointSlices(t *testing.T) {
	e := harness.New(t)
	web := e.Deployment("web", 1).On(e.Node("a")).Service().ReplacementsUnready().Create()
	endpointsAre := func(want ...bool) func() bool {
		return func() bool {
			list, err := e.Client.DiscoveryV1().EndpointSlices(e.Namespace).List(t.Context(), metav1.ListOptions{})
			e.Check(err)
			var ready []bool
			for _, slice := range list.Items {
				for _, endpoint := range slice.Endpoints {
					ready = append(ready, *endpoint.Conditions.Ready)
				}
			}
			return slices.Equal(ready, want)
		}
	}
	e.Eventually("a ready endpoint", endpointsAre(true))
	e.DeletePod(web.PodName())
	e.Eventually("an unready replacement", endpointsAre(false))
	e.SetReady(web.PodName(), true)
	e.Eventually("a ready replacement", endpointsAre(true))
	e.SetReady(web.PodName(), false)
	e.Eventually("a failing probe", endpointsAre(false))
}

func TestPodsStopOnlyWhenTheirKubeletSaysSo(t *testing.T) {
	e := harness.New(t)
	a, dead := e.Node("a"), e.Node("dead")
	e.Create(e.Pod("slow").On(a).StopsIn(time.Hour), e.Pod("stranded").On(dead), e.Pod("witness").On(a))
	e.KillKubelet(dead)

	e.Kubectl("delete", "pod", "slow", "stranded", "--wait=false").WantExit(0)
	e.Kubectl("delete", "pod", "witness").WantExit(0)
	harness.SameItems(t, "pods", e.Pods().Names(), []string{"slow", "stranded"})

	e.Hurry("slow")
	e.ReviveKubelet(dead)
	e.Eventually("the pods to go", func() bool { return len(e.Pods()) == 0 })
	e.Eventually("a ready node", func() bool { return harness.IsNodeReady(e.GetNode(dead)) })
}

func TestFinishCompletesAJob(t *testing.T) {
	e := harness.New(t)
	e.Finish(e.Job("job", 1).On(e.Node("a")).Create().PodName())
	e.Kubectl("wait", "job/job", "--for=condition=Complete", "--timeout="+harness.Patience.String()).WantExit(0)
}

func TestUsersHaveTheirOwnRightsAndRequests(t *testing.T) {
	e := harness.New(t)
	reader := e.WithRights().Grant(e.Namespace, harness.Rule("list", "pods"))
	reader.Kubectl("get", "pods").WantExit(0)
	reader.Kubectl("get", "pods", "-n", "default").WantExit(1).WantStderr("forbidden")
	harness.Equal(t, "the reader's lists", len(reader.Requests().To("list", "pods")), 2)
	harness.Equal(t, "the administrator's requests", len(e.Requests()), 0)
}
