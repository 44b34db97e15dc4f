package compat_test

import (
	"net/http"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func denyEvictionOf(e *harness.Env, codes map[string]int32) {
	e.T.Helper()
	e.EvictionWebhook(func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if code := codes[request.Name]; code != 0 {
			return &metav1.Status{Code: code, Message: map[bool]string{false: "not now", true: "try later"}[code >= http.StatusInternalServerError]}
		}
		return nil
	})
}

func TestWordingOfWaitsOfPods(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, b := twoNodes(s.Env)
	s.Create(
		s.StatefulSet("budgeted", 1).On(a).MinAvailable("1"), s.ReplicaSet("dns", 2).On(a, b).Critical(),
		s.Pod("held").On(a).Finalizer("example.com/backup"), s.Pod("slow").On(a).StopsIn(time.Hour),
		s.Pod("denied").On(a), s.Pod("erring").On(a),
		s.Pod("selected").On(a), s.Pod("protected").On(a).Annotate("karpenter.sh/do-not-disrupt", "true"), s.Job("job", 1).On(a),
	)
	denyEvictionOf(s.Env, map[string]int32{"denied": http.StatusForbidden, "erring": http.StatusInternalServerError})
	s.findings(s.Shell, "drain NS-a --force --dry-run=server --pod-selector app=denied")
	s.interrupted("drain NS-a --force --wait-for-jobs --wait-for-pods app=selected --wait-for-do-not-disrupt",
		"budgeted-0", "held", "NS/denied", "erring", "slow", "selected", "protected", "job-")
	s.KillKubelet(a)
	s.interrupted("drain NS-a --force --pod-selector app=slow", "kubelet")
	s.wantGolden("waits-pods")
}

func TestWordingOfWaitsUnderZeroDowntime(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	s.Create(
		s.Deployment("web", 1).On(a).ReplacementsUnready(),
		s.Deployment("warm", 1).On(a).Strategy(func(spec *appsv1.DeploymentSpec) { spec.MinReadySeconds = 500 }),
		s.StatefulSet("db", 2).On(a).ReplacementsUnready(),
	)
	s.interrupted("drain NS-a --zero-downtime", "NS/web- ready yet", "minReadySeconds", "NS/db-1 db-0 yet")
	s.wantGolden("waits-zero-downtime")
}

func TestWordingOfWaitsOfANode(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	for _, claim := range []string{"attached", "stuck"} {
		attach(s.Env, s.CSIClaim(claim, csiDriver, corev1.ReadWriteOnce), a)
	}
	s.PatchAttachment(s.Namespace+"-stuck", `{"status":{"detachError":{"message":"the disk is busy"}}}`)
	crashing := s.StatefulSet("crashing", 1).On(a).ReplacementsUnready()
	s.Create(
		s.StatefulSet("unready", 1).On(a).ReplacementsUnready().Claim("attached").Claim("stuck"), crashing,
		s.Deployment("huge", 1).On(a).Requests("cpu", "100"),
	)
	const line = "drain NS-a --wait-for-ready --wait-for-volumes"
	drain := s.start(line)
	s.Eventually("the replacement to run", func() bool {
		pods := crashing.Pods().On(s.Namespace + "-b")
		return len(pods) == 1 && pods[0].Status.Phase == corev1.PodRunning
	})
	s.PatchPod("crashing-0", `{"status":{"containerStatuses":[{"name":"main","image":"i","imageID":"i","ready":false,"restartCount":3,
		"state":{"waiting":{"reason":"CrashLoopBackOff","message":"back-off restarting failed container"}}}]}}`, "status")
	s.interrupt(line, drain, "unready-0 yet", "CrashLoopBackOff", "NS/huge available", "NS-attached", "busy")
	s.wantGolden("waits-node")
}

func TestWordingOfAFullQuota(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	s.Deployment("web", 1).On(a).Create()
	s.LimitPods(1)
	s.failed("drain NS-a --zero-downtime")
	s.wantGolden("failures-quota")
}

func TestWordingOfARoll(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	const roll = "roll NS-a --lease NS/roll --expect-reboot=false "
	s.run(roll + "--dry-run=server -- true")
	s.run(roll + "--verify true --run-id first -- echo patched")
	s.run(roll + "--run-id first -- true")
	s.run(roll + "-o wide -- true")
	s.run(roll + "--uncordon-on-failure -- false")
	s.failed(roll + "-- false")
	s.run(roll + "-- no-such-program")
	s.run("roll -l sandbox/pool=NS --lease NS/roll --exclude NS-a --max-unavailable 0 -- true")
	s.interrupted(roll+"--run-id third --verify false -- true", "--verify to succeed")
	s.interrupted("roll NS-a --lease NS/roll --run-id second -- true", "scheduled")
	s.interrupted(roll+"--expect-reboot -- true", "a reboot")
	s.KillKubelet(a)
	s.interrupted(roll+"--expect-reboot -- true", "a reboot")
	s.interrupted(roll+"-- true", "kubelet")
	s.wantGolden("roll")
}

func TestWordingOfADrain(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, b := twoNodes(s.Env)
	s.Create(s.Deployment("web", 1).On(a), s.StatefulSet("db", 2).On(a, b), s.DaemonSet("agent"))
	const drain = "drain NS-a --ignore-daemonsets "
	s.runSorted(drain + "--dry-run")
	s.runSorted(drain + "--dry-run=server --zero-downtime")
	s.runSorted(drain + "--dry-run --disable-eviction")
	s.run(drain + "--fail-on risk")
	s.run(drain + "--pod-selector app=db --reason kernel")
	s.run(drain + "--pod-selector app=db -o wide")
	s.run("uncordon -l sandbox/pool=NS --dry-run=server")
	s.run("uncordon NS-a -o wide")
	s.wantGolden("drain")
}

func TestWordingOfFailures(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, b := twoNodes(s.Env)
	s.Create(
		s.StatefulSet("db", 1).On(a).MinAvailable("1"),
		s.StatefulSet("named", 1).NamesNode(b),
	)
	for _, line := range []string{
		"drain NS-missing", "drain -l sandbox/pool=none", "drain", "drain NS-a -l a=b", "drain NS-a --fail-on never", "drain NS-a --accept Nothing",
		"drain NS-a --zero-downtime --disable-eviction", "drain NS-a -o table", "drain NS-a --timeout soon", "drian", "roll NS-a",
	} {
		s.run(line)
	}
	s.failed("drain NS-b")

	drain := s.start("drain NS-a").WaitFor("db-0", "waiting")
	s.PatchNode(a, `{"spec":{"unschedulable":false}}`)
	s.keepEnding("drain NS-a   # someone uncordons it", drain.Wait())

	drain = s.start("drain NS-a --uncordon-on-failure").WaitFor("db-0", "waiting")
	s.Pod("late").On(a).NoWait().Create()
	s.keepEnding("drain NS-a --uncordon-on-failure   # a bare pod arrives", drain.Wait())

	// No machine is fast enough to get as far as the node.
	s.run("drain NS-a --timeout 1ns")
	s.wantGolden("failures")
}
