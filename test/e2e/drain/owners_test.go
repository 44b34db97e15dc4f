package drain_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func roll(e *harness.Env, node string, flags ...string) *harness.Process {
	e.T.Helper()
	return e.Start(slices.Concat(e.RollArgs(node), flags, []string{"--", "echo", "COMMAND has run"})...)
}

func unready(pod *corev1.Pod) { pod.Annotations[sandbox.ReadyAnnotation] = "false" }

func TestAnOwnerThatStartsNoReplacementIsNotAwaited(t *testing.T) {
	e, a, _ := twoNodes(t)
	standin.Task{Name: "build", Node: a}.Start(e)
	standin.Task{Name: "daemon", Node: a, Pod: func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyAlways }}.Start(e)

	result := roll(e, a, "--accept=WorkLost").Wait().WantExit(0)
	harness.Equal(t, "warnings", len(result.Lines("not waiting for Task "+e.Namespace+"/daemon", "no replacement")), 1)
}

func TestAStorageManagerOnEachNodeHoldsNoRollUp(t *testing.T) {
	e, a, _ := twoNodes(t)
	managers := standin.Longhorn{}.Start(e)
	roll(e, a, "--zero-downtime").Wait().WantExit(0)
	managers.WaitReadyOn(a, 1)
}

func TestAStorageManagerGoesAfterThePodsThatItServes(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.CSIClaim("data", standin.Driver, corev1.ReadWriteMany)
	e.Create(e.Pod("metrics").Critical().Claim("data").On(a), e.Pod("logs").Claim("data").On(a))
	standin.Longhorn{}.Start(e)

	e.Ops("drain", a, "--force", "--evict-last", "app=logs").WantExit(0)
	wantDrained(e, a)
}

// operatorDelay lets the denial of an eviction arrive before the operator removes the pod.
const operatorDelay = 2 * time.Second

func TestAReplacementOfAnUnknownOwnerIsAwaitedOnceItAppears(t *testing.T) {
	e, a, b := twoNodes(t)
	kafka := standin.Strimzi{Name: "bus", Nodes: []string{a, b}, Delay: operatorDelay, Pod: func(pod *corev1.Pod) {
		if e.Cordoned(a) {
			unready(pod)
		}
	}}.Start(e)
	history := e.WatchAvailability()

	drain := e.Start("drain", a, "--zero-downtime", "-o", "json").WaitFor("waiting for permission", "will be rolled by the Strimzi")
	drain.WaitFor("StrimziPodSet", "1 of 2 pods ready", "bus-kafka-0")
	e.SetReady("bus-kafka-0", true)

	drain.Wait().WantExit(0).WantNo("waiting for the server", "not waiting")
	history.WantAtLeast(1, kafka)
}

func TestALiveMigrationIsNoDowntime(t *testing.T) {
	e, a, b := twoNodes(t)
	machine := standin.KubeVirt{Name: "vm", Node: a, Delay: operatorDelay}.Start(e)
	history := e.WatchAvailability()

	e.Ops("drain", a, "--zero-downtime").WantExit(0).WantStderr("waiting for permission", "triggered evacuation")
	machine.WaitReadyOn(b, 1)
	history.WantAtLeast(1, machine)
}

func TestACustomOwnerThatIsDeletedIsNoLongerAwaited(t *testing.T) {
	e, a, _ := twoNodes(t)
	standin.WorkerSet{Name: "workers", Nodes: []string{a}, Pod: func(pod *corev1.Pod) {
		if e.Cordoned(a) {
			unready(pod)
		}
	}}.Start(e)

	drain := e.Start("drain", a, "--wait-for-ready").WaitFor("WorkerSet", "0 of 1 pods ready", "is not ready")
	e.Kubectl("delete", "workerset", "workers").WantExit(0)
	// The garbage collector takes up to 30 s to learn of a new kind.
	e.Kubectl("delete", "pods", "--all", "--wait=false").WantExit(0)
	drain.Wait().WantExit(0).WantNo("not waiting")
}

func TestWhatDependsOnAPodThatAwaitsTheUncordonIsAwaitedThenToo(t *testing.T) {
	e := harness.New(t)
	only, apps := e.Node("only"), e.Beside()
	backend := e.Deployment("policy", 1).On(only).Service().Create()
	onNode := func(template *corev1.PodTemplateSpec) { template.Spec.NodeSelector = e.NodeSelector() }
	web, db := apps.Deployment("web", 1).Template(onNode).NoWait(), apps.StatefulSet("db", 1).Template(onNode).NoWait()
	apps.Create(web, db)
	web.WaitReady(1)
	db.WaitReady(1)
	standin.PodWebhook{Backend: backend, Namespaces: []string{apps.Namespace}}.Start(e)

	// The others leave only once the backend has, so that their replacements cannot be created.
	roll(e, only, "--evict-last", "app in (web,db)").Wait().WantExit(0)
	harness.Equal(t, "ready pods that the webhook guards", len(apps.Pods().Ready()), 2)
}

func TestADenialIsNoOutageWhateverItsCode(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("broker").On(a).Create()
	e.EvictionWebhook(func(*admissionv1.AdmissionRequest) *metav1.Status { return &metav1.Status{Code: 500, Message: "later"} })
	started := time.Now().Truncate(time.Second)

	result := e.Start("drain", a, "--force", "-o", "json").WaitFor("waiting for permission").Interrupt().WantExit(130)
	pod := result.Report().Nodes[0].Pods[0]
	harness.Equal(t, "reason", pod.Wait.Reason, "Admission")
	harness.Equal(t, "the wait began during the drain", pod.Wait.Since.Before(started), false)
}

func TestTwoBudgetsThatCannotBeReadFailTheDrain(t *testing.T) {
	e, a, _ := twoNodes(t)
	web := e.Deployment("web", 1).On(a)
	e.Create(web, e.Deployment("api", 1).On(a))
	for _, name := range []string{"first", "second"} {
		e.AddBudget(name, policyv1.PodDisruptionBudgetSpec{Selector: web.Selector(), MaxUnavailable: harness.Amount("1")})
	}

	asKubectlDrainer(e).Ops("drain", a).WantExit(1).WantStderr("cannot be removed", "more than one PodDisruptionBudget")
	wantDrained(e, a, web.PodName())
}

func TestTheReportNamesWhatIsAwaited(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("solo", 1).On(a).MinAvailable("1").ReplacementsUnready().Create()

	result := e.Start("drain", a, "-o", "json").WaitFor("waiting for budget").Interrupt()
	held := result.Report().Nodes[0].Pods[0].Wait
	harness.Equal(t, "reason", held.Reason, "Budget")
	harness.SameItems(t, "objects", held.Objects, []string{"PodDisruptionBudget/" + e.Namespace + "/solo"})

	e.DeleteBudget("solo")
	result = e.Start("drain", a, "--wait-for-ready", "-o", "json").WaitFor("0 of 1 pods ready").Interrupt()
	node := result.Report().Nodes[0]
	harness.Equal(t, "reason", node.Wait.Reason, "WorkloadReady")
	harness.Equal(t, "first object", node.Waits[0].Objects[0], "Deployment/"+e.Namespace+"/solo")
}

func TestACustomOwnerIsReadAgainAfterAFailure(t *testing.T) {
	e, a, _ := twoNodes(t)
	standin.WorkerSet{Name: "workers", Nodes: []string{a}}.Start(e)
	var failed atomic.Bool
	shell, _ := e.WithFaults(func(r *http.Request) faultproxy.Fault {
		if strings.Contains(r.URL.Path, "/workersets/") && !failed.Swap(true) {
			return faultproxy.Unavailable
		}
		return faultproxy.None
	})

	shell.Ops("plan", a).WantExit(0).WantStdout("WorkerSet " + e.Namespace + "/workers would lose its only ready pod").WantNo("NotChecked")
	harness.Equal(t, "a read failed", failed.Load(), true)
}
