package drain_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestCordonRecordsEachHolder(t *testing.T) {
	e, a, _ := twoNodes(t)
	web := e.Deployment("web", 1).On(a).Create()
	// Impersonation tells the two apart also where the server cannot say who a user is.
	colleague := e.WithKubeconfig(func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		user.Impersonate, user.ImpersonateGroups = "colleague", []string{"system:masters"}
	})

	e.Ops("cordon", a, "--dry-run").WantExit(0).WantStdout("node/" + a + " cordoned (dry run)")
	harness.Equal(t, "cordoned by a dry run", e.Cordoned(a), false)
	colleague.Ops("cordon", a, "--reason", "bad disk").WantExit(0).WantStdout("node/" + a + " cordoned")
	harness.Equal(t, "outcome", e.Ops("cordon", a, "-o", "json").WantExit(0).Report().Outcome, "Cordoned")
	harness.Equal(t, "pods on the node", len(web.Pods().On(a).Ready()), 1)

	result := e.Ops("uncordon", a).WantExit(0).WantStdout("node/" + a + " uncordoned")
	harness.Equal(t, "lines about the other's hold", len(result.Lines("released the hold of", "(bad disk)")), 1)
	harness.Equal(t, "the mark", e.GetNode(a).Annotations[nodeMark], "")
}

func TestUncordonOnFailureReleasesOnlyItsOwnHold(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("solo", 1).MinAvailable("1").On(a).Create()
	drain := e.Start("drain", a, "--uncordon-on-failure", "--reason", "kernel").WaitFor("evicting pod")
	e.Ops("cordon", a, "--reason", "bad disk").WantExit(0)

	drain.Interrupt().WantExit(130).WantNo("uncordoned")
	mark := e.GetNode(a).Annotations[nodeMark]
	harness.Equal(t, "cordoned", e.Cordoned(a), true)
	harness.Equal(t, "the mark has only the other's reason", strings.Contains(mark, "bad disk") && !strings.Contains(mark, "kernel"), true)
}

func TestUnreadableMarks(t *testing.T) {
	t.Parallel()
	for mark, kept := range map[string]bool{`{"version":2}`: true, `{"version":1,"drain":7}`: false, `nonsense`: false} {
		t.Run(mark, func(t *testing.T) {
			e, a, _ := twoNodes(t)
			e.Kubectl("annotate", "node", a, nodeMark+"="+mark).WantExit(0)
			e.Ops("plan", a, "--fail-on=risk").WantExit(3).WantStdout("Risk: UnreadableMark")
			e.Ops("drain", a).WantExit(0).WantStderr("Risk: UnreadableMark")
			harness.Equal(t, "cordoned", e.Cordoned(a), true)
			e.Ops("uncordon", a).WantExit(0)
			harness.Equal(t, "cordoned", e.Cordoned(a), false)
			harness.Equal(t, "the mark is kept", e.GetNode(a).Annotations[nodeMark] == mark, kept)
		})
	}
}

func TestLeaveLoadBalancers(t *testing.T) {
	e, a, b := twoNodes(t)
	e.Deployment("web", 1).On(a).Create()
	e.Kubectl("label", "node", b, corev1.LabelNodeExcludeBalancers+"=theirs").WantExit(0)

	drain := e.Start("drain", a, b, "--leave-load-balancers=1h").WaitFor("waiting for load balancers to drop it")
	harness.Equal(t, "our label", e.GetNode(a).Labels[corev1.LabelNodeExcludeBalancers], "true")
	drain.Interrupt().WantExit(130)
	harness.Equal(t, "evictions", len(e.Requests().To("create", "pods/eviction")), 0)

	e.Ops("uncordon", a, b).WantExit(0)
	harness.Equal(t, "our label", e.GetNode(a).Labels[corev1.LabelNodeExcludeBalancers], "")
	harness.Equal(t, "their label", e.GetNode(b).Labels[corev1.LabelNodeExcludeBalancers], "theirs")
}
