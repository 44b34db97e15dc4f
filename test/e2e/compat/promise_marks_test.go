package compat_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const (
	nodeMark  = "kubectl-ops/drain"
	surgeMark = "kubectl-ops/surge"
	hashLabel = "pod-template-hash"
	// fieldManager tells the plugin's cordon from someone else's.
	fieldManager = "kubectl-ops"

	rollLine = "roll NS-a --lease NS/roll --run-id kernel --expect-reboot --verify true -- "
)

// patchOf returns the merge patch that puts a node into the state that the plugin left it in.
func patchOf(e *harness.Env, node *corev1.Node) string {
	return anonymize(e, fmt.Sprintf("metadata:\n  annotations:\n    %s: '%s'\nspec:\n  unschedulable: %t\n", nodeMark, node.Annotations[nodeMark], node.Spec.Unschedulable))
}

// markNode writes to the node NS-a what the release wrote. record is given a namespace of its own.
func markNode(e *harness.Env, name string, record func(e *harness.Env) *corev1.Node) {
	e.T.Helper()
	fixture := released(e.T, "nodes/"+name+".yaml", func() string {
		other := e.Beside()
		return patchOf(other, record(other))
	})
	patch, err := yaml.YAMLToJSON([]byte(inNamespace(e, fixture)))
	e.Check(err)
	_, err = e.Client.CoreV1().Nodes().Patch(e.T.Context(), e.Namespace+"-a", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	e.Check(err)
}

func wantOpenAndUnmarked(e *harness.Env, name string) {
	e.T.Helper()
	node := e.GetNode(name)
	harness.Equal(e.T, "cordoned", node.Spec.Unschedulable, false)
	harness.Equal(e.T, "the mark", node.Annotations[nodeMark], "")
}

func TestPromiseMarkOfADrain(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	markNode(e, "drain", func(e *harness.Env) *corev1.Node {
		a := e.Node("a")
		e.Ops("drain", a).WantExit(0)
		return e.GetNode(a)
	})
	e.Ops("drain", a).WantExit(0).WantStdout("node/" + a + " already cordoned").WantNo("UnreadableMark")
	// The cordon is a drain's, so a roll keeps it.
	e.Ops(words(e, "roll NS-a --lease NS/roll --expect-reboot=false -- true")...).WantExit(0)
	harness.Equal(t, "cordoned after a roll", e.Cordoned(a), true)
	e.Ops("uncordon", a).WantExit(0).WantStdout("node/" + a + " uncordoned")
	wantOpenAndUnmarked(e, a)
}

func TestPromiseMarkOverAnEarlierCordon(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	e.Cordon(a)
	markNode(e, "drain-over-a-cordon", func(e *harness.Env) *corev1.Node {
		a := e.Node("a")
		e.Cordon(a)
		e.Ops("drain", a, "--reason", "bad disk").WantExit(0)
		return e.GetNode(a)
	})
	e.Ops(words(e, "roll NS-a --lease NS/roll --uncordon-on-failure -- false")...).WantExit(1)
	harness.Equal(t, "cordoned after a failed roll", e.Cordoned(a), true)
	wantInMark(e, a, "bad disk")
	e.Ops("uncordon", a).WantExit(0)
	wantOpenAndUnmarked(e, a)
}

func wantInMark(e *harness.Env, node string, texts ...string) {
	e.T.Helper()
	harness.Contains(e.T, "the mark", e.GetNode(node).Annotations[nodeMark], texts...)
}

// The node is empty, so only its mark says that a workload and a volume are still awaited.
func TestPromiseMarkWithAReasonAndWaits(t *testing.T) {
	const line = "drain NS-a --wait-for-ready --wait-for-volumes"
	e := harness.New(t)
	a, b := twoNodes(e)
	volume := e.CSIClaim("data", csiDriver, corev1.ReadWriteOnce)
	attach(e, volume, a)
	web := e.Deployment("web", 1).On(b).NeverReady().Create()
	markNode(e, "drain-with-waits", func(e *harness.Env) *corev1.Node {
		a, _ := twoNodes(e)
		e.CSIClaim("data", csiDriver, corev1.ReadWriteOnce)
		e.Deployment("web", 1).On(a).Claim("data").Create()
		e.Ops(append(words(e, line), "--reason", "new kernel")...).WantExit(0)
		return e.GetNode(a)
	})
	var stored struct {
		Drain struct{ Since, Reason, By string }
	}
	e.Check(json.Unmarshal([]byte(e.GetNode(a).Annotations[nodeMark]), &stored))

	drain := e.Start(words(e, line)...).WaitFor("waiting", e.Namespace+"/web").WaitFor("waiting", volume)
	e.SetReady(web.PodName(), true)
	e.Detach(volume)
	drain.Wait().WantExit(0)
	wantInMark(e, a, stored.Drain.Since, stored.Drain.Reason, stored.Drain.By)
	e.Ops("uncordon", a).WantExit(0)
	wantOpenAndUnmarked(e, a)
}

// recordRoll returns the node as a roll first stored it in a phase.
func recordRoll(e *harness.Env, phase string) *corev1.Node {
	a, _ := twoNodes(e)
	e.Deployment("web", 1).On(a).Create()
	watcher, err := e.Client.CoreV1().Nodes().Watch(e.T.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + a})
	e.Check(err)
	defer watcher.Stop()
	e.Ops(words(e, rollLine+`kubectl patch node NS-a --subresource status -p {"status":{"nodeInfo":{"bootID":"boot-1"}}}`)...).WantExit(0)
	for event := range watcher.ResultChan() {
		if node := event.Object.(*corev1.Node); strings.Contains(node.Annotations[nodeMark], `"phase":"`+phase) {
			return node
		}
	}
	e.T.Fatalf("the roll stored no phase %s", phase)
	return nil
}

func TestPromiseMarksOfARoll(t *testing.T) {
	t.Parallel()
	for phase, want := range map[string]struct{ command, reboot, workload bool }{
		"Drain":   {command: true, reboot: true, workload: true},
		"Command": {command: true, reboot: true, workload: true},
		"Ready":   {reboot: true},
		"Verify":  {workload: true},
		"Done":    {},
	} {
		t.Run(phase, func(t *testing.T) {
			e := harness.New(t)
			a, b := twoNodes(e)
			web := e.Deployment("web", 1).On(b)
			if want.workload {
				web.NeverReady()
			}
			web.Create()
			markNode(e, "roll-"+strings.ToLower(phase), func(e *harness.Env) *corev1.Node { return recordRoll(e, phase) })

			roll := e.Start(words(e, rollLine+"touch ran")...)
			if want.workload {
				roll.WaitFor("waiting", e.Namespace+"/web")
				e.SetReady(web.PodName(), true)
			}
			if want.reboot {
				roll.WaitFor("waiting", "reboot")
				e.PatchNode(a, `{"status":{"nodeInfo":{"bootID":"boot-1"}}}`, "status")
			}
			roll.Wait().WantExit(0)
			_, err := os.Stat(filepath.Join(e.Dir, "ran"))
			harness.Equal(t, "COMMAND ran", err == nil, want.command)
			harness.Equal(t, "cordoned", e.Cordoned(a), false)

			e.Ops("uncordon", a).WantExit(0)
			e.Ops(words(e, rollLine+"false")...).WantExit(0).WantStdout("node/" + a + " already rolled")
		})
	}
}

// surgedPod makes web's only pod one that the release surged, and returns it and its unready replacement.
func surgedPod(e *harness.Env) (web *harness.Workload, old, replacement string) {
	e.T.Helper()
	arrange := func(e *harness.Env) (*harness.Workload, *corev1.Pod) {
		a, _ := twoNodes(e)
		web := e.Deployment("web", 1).On(a).ReplacementsUnready().Create()
		return web, &web.Pods()[0]
	}
	// placeholders pairs what the server generated with the names that the fixture has for it.
	placeholders := func(web *harness.Workload, pod *corev1.Pod) map[string]string {
		return map[string]string{
			"HASH":           pod.Labels[hashLabel],
			"REPLICASET-UID": string(pod.OwnerReferences[0].UID),
			"DEPLOYMENT-UID": string(web.Object.(metav1.Object).GetUID()),
		}
	}
	fixture := released(e.T, "surged-pod.yaml", func() string {
		e := e.Beside()
		web, pod := arrange(e)
		e.Start(words(e, "drain NS-a --zero-downtime")...).WaitFor("waiting for a ready replacement").Kill()
		surged := e.GetPod(pod.Name)
		text, err := yaml.Marshal(metav1.ObjectMeta{Labels: surged.Labels, Annotations: surged.Annotations, OwnerReferences: surged.OwnerReferences})
		e.Check(err)
		fixture := string(text)
		for placeholder, value := range placeholders(web, pod) {
			fixture = strings.ReplaceAll(fixture, value, placeholder)
		}
		return fixture
	})

	web, pod := arrange(e)
	for placeholder, value := range placeholders(web, pod) {
		fixture = strings.ReplaceAll(fixture, placeholder, value)
	}
	var stored metav1.ObjectMeta
	e.Check(yaml.UnmarshalStrict([]byte(fixture), &stored))
	markNode(e, "drain-with-a-surge", func(e *harness.Env) *corev1.Node {
		_, pod := arrange(e)
		e.Start("drain", pod.Spec.NodeName, "--zero-downtime").WaitFor("waiting for a ready replacement").Kill()
		return e.GetNode(pod.Spec.NodeName)
	})
	pod.Labels, pod.Annotations, pod.OwnerReferences, pod.ResourceVersion = stored.Labels, stored.Annotations, stored.OwnerReferences, ""
	_, err := e.Client.CoreV1().Pods(e.Namespace).Update(e.T.Context(), pod, metav1.UpdateOptions{FieldManager: fieldManager})
	e.Check(err)
	e.Eventually("the replacement", func() bool { return len(web.Pods().On(e.Namespace+"-b")) == 1 })
	return web, pod.Name, web.Pods().On(e.Namespace + "-b")[0].Name
}

func TestPromiseSurgedPodIsGivenBack(t *testing.T) {
	e := harness.New(t)
	web, old, replacement := surgedPod(e)
	set := e.GetPod(replacement)
	e.Ops(words(e, "plan NS-a -o json")...).WantExit(0).Report().Finding("LeftoverSurge")
	e.Ops(words(e, "uncordon NS-a")...).WantExit(0)

	e.Eventually("the ReplicaSet to drop the replacement", func() bool { return len(web.Pods()) == 1 })
	harness.Equal(t, "the pod that stays", web.PodName(), old)
	pod := e.GetPod(old)
	harness.Equal(t, "its mark", pod.Annotations[surgeMark], "")
	harness.Equal(t, "its hash", pod.Labels[hashLabel], set.Labels[hashLabel])
	harness.Equal(t, "its owner", metav1.GetControllerOf(pod).UID, metav1.GetControllerOf(set).UID)
	wantOpenAndUnmarked(e, pod.Spec.NodeName)
}

func TestPromiseSurgeIsResumed(t *testing.T) {
	e := harness.New(t)
	web, old, replacement := surgedPod(e)
	availability := e.WatchAvailability()
	drain := e.Start(words(e, "drain NS-a")...).WaitFor(old, "waiting", replacement)
	e.SetReady(replacement, true)
	drain.Wait().WantExit(0).WantStdout("pod/" + old + " evicted")
	availability.WantAtLeast(1, web)
	harness.SameItems(t, "pods", web.Pods().Names(), []string{replacement})
}

// addLease creates the Lease NS/roll as the release held it, or as it left it.
func addLease(e *harness.Env, state string) *coordinationv1.Lease {
	e.T.Helper()
	fixture := released(e.T, "lease-"+state+".yaml", func() string {
		e := e.Beside()
		e.Node("a")
		roll := e.Start(append(words(e, "roll NS-a --lease NS/roll --run-id kernel -- sh -c"), "echo started; sleep 600")...).WaitFor("started")
		if state == "held" {
			roll.Kill()
		} else {
			roll.Interrupt()
		}
		lease, err := e.Client.CoordinationV1().Leases(e.Namespace).Get(e.T.Context(), "roll", metav1.GetOptions{})
		e.Check(err)
		text, err := yaml.Marshal(coordinationv1.Lease{ObjectMeta: storedMeta(lease.ObjectMeta), Spec: lease.Spec})
		e.Check(err)
		return anonymize(e, string(text))
	})
	lease := &coordinationv1.Lease{}
	e.Check(yaml.UnmarshalStrict([]byte(inNamespace(e, fixture)), lease))
	lease.UID = ""
	e.Add(lease)
	return lease
}

// storedMeta leaves out the server's bookkeeping, but for the UID, to which other objects refer.
func storedMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID,
		Labels: meta.Labels, Annotations: meta.Annotations, OwnerReferences: meta.OwnerReferences,
	}
}

func TestPromiseLeaseThatIsFreeOrHasExpired(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"held", "released"} {
		t.Run(state, func(t *testing.T) {
			e := harness.New(t)
			e.Node("a")
			addLease(e, state)
			renewLease(e, time.Now().Add(-time.Hour))
			e.Ops(words(e, "roll NS-a --lease NS/roll --expect-reboot=false -- true")...).WantExit(0)
		})
	}
}

func TestPromiseLeaseOfARunningRoll(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	lease := addLease(e, "held")
	renewLease(e, time.Now())
	roll := e.Start(words(e, "roll NS-a --lease NS/roll --expect-reboot=false -- true")...)
	e.Eventually("the second roll to give up", func() bool {
		renewLease(e, time.Now())
		return !roll.Running()
	})
	roll.Wait().WantExit(3).WantStderr(*lease.Spec.HolderIdentity)
	wantOpenAndUnmarked(e, a)
}

func renewLease(e *harness.Env, at time.Time) {
	e.T.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, at.UTC().Format(metav1.RFC3339Micro))
	_, err := e.Client.CoordinationV1().Leases(e.Namespace).Patch(e.T.Context(), "roll", types.MergePatchType, patch, metav1.PatchOptions{})
	e.Check(err)
}
