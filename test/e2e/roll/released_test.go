package roll_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// What commit 63b90da left in the middle of a run, with NS for the namespace and NOW for the time.
const (
	releasedDone      = `{"version":1,"roll":{"runID":"r","phase":"Done"}}`
	releasedHolder    = `"holder":{"lease":"NS/roll","acquireTime":"2026-12-26T03:49:52.859266Z"`
	releasedWaiting   = `{"version":1,` + releasedHolder + `,"waiting":true},"added":["kubectl-ops/waiting"]}`
	releasedRebooting = `{"version":1,"drain":{"ownCordon":true,"forRoll":true,"since":"NOW","by":"admin"},` +
		`"roll":{"runID":"r","phase":"Ready","bootID":"boot-0","daemons":[{"namespace":"NS","name":"agent","readySince":"NOW"}]},` +
		releasedHolder + `},"added":["cluster-autoscaler.kubernetes.io/scale-down-disabled","karpenter.sh/do-not-disrupt"]}`
	releasedRun       = `{"version":1,"runID":"r","acquireTime":"2026-12-26T03:49:52.859266Z",`
	releasedReboots   = releasedRun + `"progress":{"done":1,"left":2}}`
	releasedReplacing = releasedRun + `"newestNode":"NOW","replacing":[{"name":"NS-a","daemons":[{"namespace":"NS","name":"agent"}]}],` +
		`"progress":{"done":0,"left":2}}`
)

func (p pool) filledIn(stored string) string {
	return strings.NewReplacer("NS", p.Namespace, "NOW", time.Now().UTC().Format(time.RFC3339)).Replace(stored)
}

func (p pool) leaveLease(run string) {
	p.T.Helper()
	p.Add(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: leaseName, Labels: map[string]string{"kubectl-ops/roll": "true"},
		Annotations: map[string]string{"kubectl-ops/run": p.filledIn(run)},
	}})
}

// leaveNode writes as the plugin does, since the field manager tells its cordon from a person's.
func (p pool) leaveNode(name, mark, moreAnnotations, spec string) {
	p.T.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q%s}},"spec":{%s}}`, markKey, p.filledIn(mark), moreAnnotations, spec)
	_, err := p.Client.CoreV1().Nodes().Patch(p.T.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kubectl-ops"})
	p.Check(err)
}

func TestRebootsThatTheLastReleaseLeftAreResumed(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	p.DaemonSet("agent").Create()
	p.leaveLease(releasedReboots)
	p.leaveNode(a, releasedDone, "", "")
	p.leaveNode(b, releasedRebooting, fmt.Sprintf(`,%q:"true",%q:"true"`, scaleDownDisabled, doNotDisrupt), `"unschedulable":true`)
	p.leaveNode(c, releasedWaiting, "", `"taints":[{"key":"kubectl-ops/waiting","effect":"PreferNoSchedule"}]`)
	reboot, recorder := standin.Reboot{QuietFor: time.Second, StaleFor: aWhile}, history.Record(p.Env)
	command := reboot.Start(p.Env)

	roll := p.Start(p.shortest(command.Args(), "--run-id=r", "--expect-reboot", "--ignore-daemonsets")...).WaitFor(b, "waiting")
	p.Check(reboot.Do(t.Context(), p.Env, b))
	roll.Wait().WantExit(0).WantStdout("node/" + a + " already rolled")
	recorder.Verify(history.AtMostOut(1), history.DrainedBeforeCommand)
	p.wantRuns(command, c)
	p.wantCordoned()
	p.wantNoExtras(a, b, c)
}

func TestReplacementThatTheLastReleaseAwaitedIsResumed(t *testing.T) {
	p := newPool(t)
	b := p.Node("b")
	p.DaemonSet("agent").Create()
	p.leaveLease(releasedReplacing)
	left := time.Now().Unix()
	cloud := standin.Cloud{}.Start(p.Env)

	roll := p.Start(p.shortest(cloud.Args(), "--run-id=r", "--expect-replacement", "--ignore-daemonsets")...)
	roll.WaitFor(p.Namespace+"-a", "waiting")
	p.Eventually("a later creation time", func() bool { return time.Now().Unix() > left })
	p.wantRuns(cloud)
	p.Node("a-new")
	roll.Wait().WantExit(0)
	p.wantRuns(cloud, b)
}
