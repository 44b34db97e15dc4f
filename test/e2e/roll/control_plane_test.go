package roll_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func isApp(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Labels["app"] == name }
}

// A roll heeds the control-plane nodes of the whole cluster, so these take turns.
func TestControlPlane(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(pool, []string){
		"kernel patching":             patchKernels,
		"etcd does not come back":     etcdStaysDown,
		"an unselected node is down":  unselectedNodeIsDown,
		"a node goes down in a drain": nodeGoesDownDuringADrain,
		"a node recovers in a drain":  nodeRecoversDuringItsDrain,
		"unannounced reboots":         controlPlanesRebootUnannounced,
		"an etcd member has failed":   etcdMemberHasFailed,
		"etcd runs elsewhere too":     etcdRunsElsewhereToo,
	} {
		t.Run(name, func(t *testing.T) {
			p := pool{harness.Shared(t)}
			test(p, []string{standin.ControlPlane(p.Env, "x1"), standin.ControlPlane(p.Env, "x2"), standin.ControlPlane(p.Env, "x3")})
		})
	}
}

func patchKernels(p pool, controlPlanes []string) {
	workers := p.Nodes("worker", 4)
	web := p.Deployment("web", 4).On(workers...).MaxUnavailable("1").Service()
	p.Create(web, p.DaemonSet("network"))
	const moment = 200 * time.Millisecond
	reboot := standin.Reboot{DownIn: moment, UpIn: moment, StaleFor: moment, PodsIn: moment}.Start(p.Env)
	recorder := history.Record(p.Env)

	args := p.lineFor(reboot, "--max-unavailable=3", "--expect-reboot", "--zero-downtime")
	run := recorder.Begin(args...)
	run.Code = p.Ops(args...).WantExit(0).Code
	recorder.End(run)

	recorder.Verify(append(history.Promises(), history.AtMostOut(3), history.OneControlPlaneOut, history.NothingLeft)...)
	harness.Equal(p.T, "the first nodes", fmt.Sprint(reboot.Nodes()[:3]), fmt.Sprint(controlPlanes))
	harness.SameItems(p.T, "rebooted nodes", reboot.Nodes(), slices.Concat(controlPlanes, workers))
}

func etcdStaysDown(p pool, controlPlanes []string) {
	p.Node("worker")
	reboot := standin.Reboot{Broken: isApp("etcd"), Wait: true}.Start(p.Env)
	roll := p.Start(p.lineFor(reboot, "--max-unavailable=4")...).WaitFor("waiting for its daemons", "etcd-"+controlPlanes[0])
	roll.Interrupt().WantExit(130)
	harness.SameItems(p.T, "rebooted nodes", reboot.Nodes(), controlPlanes[:1])

	// Another run does not go on to the healthy ones either.
	p.Ops("uncordon", controlPlanes[0]).WantExit(0)
	p.roll("", "--exclude", controlPlanes[0], "--fail-on=stall").WantExit(3).WantStderr("Stall: NodeNotReady", "has the unready pod")
	p.wantCommands()
}

func unselectedNodeIsDown(p pool, controlPlanes []string) {
	p.KillKubelet(controlPlanes[2])
	roll := p.start("", "--accept=NodeNotReady", "--exclude", controlPlanes[2]).WaitFor("waiting for the rest of the control plane", controlPlanes[2]+" is not Ready")
	p.wantCordoned()
	p.ReviveKubelet(controlPlanes[2])
	roll.Wait().WantExit(0)
	p.wantCommands(controlPlanes[:2]...)
}

func nodeGoesDownDuringADrain(p pool, controlPlanes []string) {
	p.Pod("slow").On(controlPlanes[0]).StopsIn(time.Hour).Create()
	roll := p.start("", "--force", "--exclude", controlPlanes[1], "--exclude", controlPlanes[2]).WaitFor("evicting pod")
	p.KillKubelet(controlPlanes[1])
	wantFirstToAwaitSecond(p, roll, controlPlanes)
}

func nodeRecoversDuringItsDrain(p pool, controlPlanes []string) {
	p.Pod("slow").On(controlPlanes[0]).StopsIn(time.Hour).Create()
	p.KillKubelet(controlPlanes[0])
	p.KillKubelet(controlPlanes[1])
	roll := p.start("", "--force", "--accept=NodeNotReady", "--exclude", controlPlanes[1], "--exclude", controlPlanes[2]).WaitFor("evicting pod")
	p.ReviveKubelet(controlPlanes[0])
	wantFirstToAwaitSecond(p, roll, controlPlanes)
}

// wantFirstToAwaitSecond lets the drain of the first control-plane node end while the second is down.
func wantFirstToAwaitSecond(p pool, roll *harness.Process, controlPlanes []string) {
	p.T.Helper()
	p.Hurry("slow")
	roll.WaitFor("node " + controlPlanes[0] + " is waiting for the rest of the control plane")
	p.wantCommands()
	p.ReviveKubelet(controlPlanes[1])
	roll.Wait().WantExit(0)
}
