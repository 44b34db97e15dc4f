package standin_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

const budgetDenial = "disruption budget"

func evict(e *harness.Env, pod string) error { return e.TryEvict(e.T.Context(), pod, nil) }

func wantDenied(e *harness.Env, pod string, code int32, text string) {
	e.T.Helper()
	err := evict(e, pod)
	if status, ok := err.(apierrors.APIStatus); !ok || status.Status().Code != code || !strings.Contains(err.Error(), text) {
		e.T.Fatalf("evicting %s: got %v, want a %d with %q", pod, err, code, text)
	}
}

func evictSoon(e *harness.Env, pod string) {
	e.T.Helper()
	e.Eventually("the eviction of "+pod, func() bool { return evict(e, pod) == nil })
}

func TestCloudNativePGSwitchesOverOnACordon(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	db := standin.CloudNativePG{Name: "db", Nodes: []string{a, b, b}}.Start(e)
	harness.Equal(t, "the budget's owner", metav1.GetControllerOf(e.GetBudget("db-primary")).Kind, "Cluster")
	wantDenied(e, "db-1", 429, budgetDenial)
	e.Cordon(a)
	evictSoon(e, "db-1")
	db.WaitReadyOn(b, 3)
	harness.Equal(t, "the role of db-2", e.GetPod("db-2").Labels["cnpg.io/instanceRole"], "primary")
}

func TestCloudNativePGWithOneInstance(t *testing.T) {
	t.Parallel()
	for _, fix := range []string{`{"spec":{"enablePDB":false}}`, `{"spec":{"instances":2}}`} {
		t.Run(fix, func(t *testing.T) {
			e := harness.New(t)
			a, _ := e.OldNode("a"), e.Node("b")
			standin.CloudNativePG{Name: "db", Nodes: []string{a}}.Start(e)
			e.Cordon(a)
			wantDenied(e, "db-1", 429, budgetDenial)
			e.Kubectl("patch", "clusters.postgresql.cnpg.io", "db", "--type=merge", "-p", fix).WantExit(0)
			evictSoon(e, "db-1")
		})
	}
}

func TestLonghornReleasesItsPodAfterTheVolumes(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b")
	e.CSIClaim("data", standin.Driver, corev1.ReadWriteOnce)
	e.Pod("user").On(a).Claim("data").Create()
	var longhorn standin.Longhorn
	managers, name := longhorn.Start(e), longhorn.InstanceManager(a)
	e.Cordon(a)
	wantDenied(e, name, 429, budgetDenial)
	e.DeletePod("user")
	evictSoon(e, name)
	e.Eventually("the pod to go", func() bool { return e.GetPod(name) == nil })
	e.PatchNode(a, `{"spec":{"unschedulable":false}}`)
	managers.WaitReadyOn(a, 1)
}

func TestStrimziRestartsABrokerWhoseEvictionItDenied(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	kafka := standin.Strimzi{Name: "events", Nodes: []string{a, b}}.Start(e)
	wantDenied(e, "events-kafka-0", 500, `"strimzi-drain-cleaner.strimzi.io" denied the request: The pod will be rolled`)
	kafka.WaitReadyOn(b, 2)
}

func TestKubeVirtMigratesOnAnEviction(t *testing.T) {
	t.Parallel()
	for noBudget, later := range map[bool]string{false: budgetDenial, true: "Evacuation in progress"} {
		t.Run(later, func(t *testing.T) {
			e := harness.New(t)
			a, b := e.OldNode("a"), e.Node("b")
			e.Cordon(b)
			machine := standin.KubeVirt{Name: "vm", Node: a, NoBudget: noBudget}.Start(e)
			source := machine.PodName()
			wantDenied(e, source, 429, fmt.Sprintf(`Eviction triggered evacuation of VMI "%s/vm"`, e.Namespace))
			wantDenied(e, source, 429, later)
			e.PatchNode(b, `{"spec":{"unschedulable":false}}`)
			machine.WaitReadyOn(b, 1)
			e.Eventually("the source to finish", func() bool { return e.GetPod(source).Status.Phase == corev1.PodSucceeded })
			e.Check(evict(e, source))
		})
	}
}

func TestOnlyTheScalableOwnerReplacesItsPods(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	task := standin.Task{Name: "build", Node: a}.Start(e)
	workers := standin.WorkerSet{Name: "workers", Nodes: []string{a, b}}.Start(e)
	e.Kubectl("drain", a).WantExit(0)
	workers.WaitReadyOn(b, 2)
	e.Kubectl("scale", "workersets/workers", "--replicas=3").WantExit(0)
	workers.WaitReady(3)
	harness.Equal(t, "the task's pods", len(task.Pods()), 0)
}

func TestPodWebhookNeedsAReadyBackend(t *testing.T) {
	e := harness.New(t)
	backend := e.Deployment("policy", 1).On(e.Node("a")).Service().Create()
	standin.PodWebhook{Backend: backend}.Start(e)
	create := func() *harness.Result { return e.Kubectl("run", "new", "--image=new", "--dry-run=server") }
	create().WantExit(0)
	e.SetReady(backend.PodName(), false)
	backend.WaitReady(0)
	create().WantExit(1).WantStderr(`failed calling webhook "policy.example.com"`)
	e.SetReady(backend.PodName(), true)
	backend.WaitReady(1)
	create().WantExit(0)
}

func TestDetachNeedsTheController(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	e.CSIClaim("data", standin.Driver, corev1.ReadWriteOnce)
	controller := e.Deployment("csi-controller", 1).On(a).NeverReady()
	e.Create(controller, e.Pod("user").On(a).Claim("data"))
	attacher := standin.Attacher{Controller: controller}
	attacher.Start(e)
	e.DeletePod("user")
	e.Eventually("the detach to begin", func() bool { return attacher.Attachments(e)[0].DeletionTimestamp != nil })
	harness.Equal(t, "volumes in the node's status", len(e.GetNode(a).Status.VolumesAttached), 1)
	e.SetReady(controller.PodName(), true)
	e.Eventually("the detach", func() bool { return len(attacher.Attachments(e))+len(e.GetNode(a).Status.VolumesAttached) == 0 })
}

func run(e *harness.Env, program *standin.Program, node string) {
	e.T.Helper()
	args := program.Args()
	e.WithEnv("NODE_NAME="+node).Run(args[0], args[1:]...).WantExit(0)
}

func TestRebootOfAControlPlane(t *testing.T) {
	e := harness.New(t)
	a := standin.ControlPlane(e, "a")
	agent := e.DaemonSet("agent").Create()
	availability := e.WatchAvailability()
	reboot := standin.Reboot{Wait: true, Broken: func(pod *corev1.Pod) bool { return pod.Labels["app"] == "etcd" }}.Start(e)
	run(e, reboot, a)

	harness.Equal(t, "a new boot ID", e.GetNode(a).Status.NodeInfo.BootID != "boot-0", true)
	e.Eventually("all but etcd to be back", func() bool { return harness.IsNodeReady(e.GetNode(a)) && len(e.Pods().Ready()) == 2 })
	harness.Equal(t, "the daemon's fewest ready pods", availability.Pods(agent).Fewest, 0)
	harness.Equal(t, "etcd is ready", harness.IsReady(e.GetPod("etcd-"+a)), false)
	harness.SameItems(t, "nodes", reboot.Nodes(), []string{a})
}

func TestRebootGoesOnAfterTheCommand(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	run(e, standin.Reboot{UpIn: time.Hour}.Start(e), a)
	e.Eventually("the node to go down", func() bool { return !harness.IsNodeReady(e.GetNode(a)) })
}

func renewed(e *harness.Env, node string) time.Time {
	e.T.Helper()
	lease, err := e.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(e.T.Context(), node, metav1.GetOptions{})
	e.Check(err)
	return lease.Spec.RenewTime.Time
}

func TestAQuickRebootShowsOnlyInTheLease(t *testing.T) {
	e := harness.New(t)
	a, b, c := e.Node("a"), e.Node("b"), e.Node("c")
	e.DaemonSet("agent").Create()
	run(e, standin.Reboot{QuietFor: time.Hour}.Start(e), a)
	e.Eventually("the kubelet to stop", func() bool { return e.GetNode(a).Labels[sandbox.DeadKubeletLabel] != "" })
	stopped := time.Now()
	run(e, standin.Reboot{PostsIn: time.Hour}.Start(e), b)

	e.Eventually("two heartbeats", func() bool { return renewed(e, b).After(stopped) && renewed(e, c).After(stopped) })
	harness.Equal(t, "the Lease of a machine that is down is renewed", renewed(e, a).After(stopped), false)
	harness.Equal(t, "it is Ready", harness.IsNodeReady(e.GetNode(a)), true)
	harness.Equal(t, "the boot ID beside the first fresh Lease", e.GetNode(b).Status.NodeInfo.BootID, "boot-0")
	harness.Equal(t, "ready pods", len(e.Pods().Ready()), 3)
}

func TestRebootThatRegistersAgain(t *testing.T) {
	e := harness.New(t)
	old := e.GetNode(e.Node("a"))
	run(e, standin.Reboot{Registers: true, Wait: true}.Start(e), old.Name)
	node := e.GetNode(old.Name)
	harness.Equal(t, "the same object", node.UID == old.UID, false)
	harness.Equal(t, "the same boot", node.Status.NodeInfo.BootID == old.Status.NodeInfo.BootID, false)
	harness.Equal(t, "the machine ID", node.Status.NodeInfo.MachineID, old.Status.NodeInfo.MachineID)
}

func TestCloudReplacesANode(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a", harness.Zone("one"))
	agent := e.DaemonSet("agent").Create()
	run(e, standin.Cloud{JoinIn: 100 * time.Millisecond, Wait: true}.Start(e), a)
	e.Kubectl("get", "node", a).WantExit(1)
	harness.Equal(t, "the new node's zone", e.GetNode(a + "-new").Labels[corev1.LabelTopologyZone], "one")
	agent.WaitReadyOn(a+"-new", 1)
}

func TestAutoscalerAddsANodeForAPendingPod(t *testing.T) {
	e := harness.New(t)
	web := e.Deployment("web", 1).On(e.OldNode("a")).Create()
	standin.Autoscaler{MaxNodes: 1}.Start(e)
	e.DeletePod(web.PodName())
	web.WaitReadyOn(e.Namespace+"-scaled-1", 1)
	e.Kubectl("get", "events", "--field-selector=reason=TriggeredScaleUp,involvedObject.name="+web.PodName()).WantStdout("pod triggered scale-up")
}

func TestPodsOfADeadNodeStayTerminating(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Create(e.Pod("stranded").On(a), e.Pod("other").On(b))
	standin.DeadNode(e, a)
	harness.SameItems(t, "ready pods", e.Pods().Ready().Names(), []string{"other"})
	e.Check(evict(e, "stranded"))
	e.Kubectl("delete", "pod", "other").WantExit(0)
	harness.SameItems(t, "pods", e.Pods().Names(), []string{"stranded"})
}
