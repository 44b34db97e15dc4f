package roll_test

import (
	"fmt"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func controlPlanesRebootUnannounced(p pool, controlPlanes []string) {
	reboot := standin.Reboot{DownIn: 2 * time.Second, UpIn: time.Second, StaleFor: time.Second}.Start(p.Env)
	p.oneAtATime(reboot)
	p.wantRuns(reboot, controlPlanes...)
}

func etcdMemberHasFailed(p pool, controlPlanes []string) {
	p.PatchPod("etcd-"+controlPlanes[2], `{"status":{"phase":"Failed","conditions":[{"type":"Ready","status":"False"}]}}`, "status")
	p.Ops(p.naming(controlPlanes[:2], noting(""), noReboot)...).WantExit(3).WantStderr(controlPlanes[2])
	p.wantCommands()
}

// Each of these is known for a member by one sign only.
func etcdRunsElsewhereToo(p pool, _ []string) {
	members := p.Beside()
	for i, role := range []string{"etcd", "etcd", "master", ""} {
		node := standin.ControlPlane(members, fmt.Sprint("m", i))
		members.PatchNode(node, `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":null}}}`)
		if role != "" {
			members.PatchNode(node, fmt.Sprintf(`{"metadata":{"labels":{"node-role.kubernetes.io/%s":"true"}}}`, role))
			members.DeletePod("etcd-" + node)
			members.DeletePod("kube-apiserver-" + node)
		}
	}
	pool{members}.oneAtATime(standin.Reboot{UpIn: time.Second}.Start(members), "--max-unavailable=2", "--expect-reboot")
}
