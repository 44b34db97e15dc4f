//go:build machines

package machines

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// TestMachines boots the machines once for all its tests.
func TestMachines(t *testing.T) { startRig(t).runAll(t) }

func (r rig) runAll(t *testing.T) {
	r.run(t, "JoinWithBootstrapToken", joinWithBootstrapToken)
	r.run(t, "ProbeThatFlapsInMidSurge", probeThatFlapsInMidSurge)
	r.run(t, "StuckReplacementThatCrashes", replacementThatCrashes)
	r.run(t, "StuckContainersThatDoNotStop", containersThatDoNotStop)
	r.run(t, "StuckKubeletThatIsDead", kubeletThatIsDead)
	r.run(t, "RollThatRebootsAtOnce", rollThatRebootsAtOnce)
	r.run(t, "RollThatRebootsAMinuteLater", rollThatRebootsAMinuteLater)
	r.run(t, "RollThatRestartsTheKubelet", rollThatRestartsTheKubelet)
	r.run(t, "RollThatPowersOff", rollThatPowersOff)
	r.run(t, "OnNodeScriptThatFails", onNodeScriptThatFails)
	r.run(t, "OnNodeImageOrProgramThatIsMissing", onNodeImageOrProgramThatIsMissing)
	r.run(t, "OnNodeRestartOfKubeletAndContainerd", onNodeRestartOfKubeletAndContainerd)
	r.run(t, "OnNodeKill", onNodeKill)
	r.run(t, "OnNodeReboot", onNodeReboot)
	r.run(t, "RequestsToThreeReplicas", requestsToThreeReplicas)
	r.run(t, "RequestsToOneReplica", requestsToOneReplica)
	r.run(t, "RequestsWithPreStop", requestsWithPreStop)
}

// Both machines joined with a token of ours. They outlive its revocation.
func joinWithBootstrapToken(t *testing.T, r rig) {
	id := r.token[:6]
	requesters := r.Kubectl("get", "csr", "-o", "jsonpath={.items[*].spec.username}").WantExit(0).Stdout
	harness.Equal(t, "who asked for certificates", requesters, "system:bootstrap:"+id+" system:bootstrap:"+id)

	r.Ops("tokens", "revoke", id).WantExit(0)
	r.Kubectl("--token", r.token, "get", "csr").WantExit(1).WantStderr("logged in")
	revoked := metav1.NowMicro()
	r.await("the kubelet to renew its Lease", func() bool {
		lease, err := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), r.a.name, metav1.GetOptions{})
		return err == nil && revoked.Before(lease.Spec.RenewTime)
	})
}
