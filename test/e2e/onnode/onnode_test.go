// Package onnode_test covers what roll --on-node asks of the API server. No program runs here, so the tests
// give each pod its outcome; test/machines runs the programs.
package onnode_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

const ourLabel = "kubectl-ops/on-node"

func roll(e *harness.Env, args ...string) []string {
	return append([]string{"roll", "-l", e.Pool, "--lease", e.Namespace + "/roll", "--on-node"}, args...)
}

func exits(code int) string {
	return fmt.Sprintf(`{"terminated":{"exitCode":%d,"reason":"Completed"}}`, code)
}

// programOf is the command line that a pod runs on its node, after the pod's own five words.
// For a pod that only looks for a program, it is "trial".
func programOf(pod *corev1.Pod) string {
	line := strings.Join(pod.Spec.Containers[0].Command[5:], " ")
	if strings.Contains(line, "command -v") {
		return "trial"
	}
	return line
}

// playKubelets gives each running pod of ours the container state that answer returns, unless that is empty.
// The result lists what has been answered, as "NODE: PROGRAM".
func playKubelets(e *harness.Env, answer func(*corev1.Pod) string) func() []string {
	ctx, pods := e.T.Context(), e.Client.CoreV1().Pods(e.Namespace)
	var lock sync.Mutex
	var answered []string
	go func() {
		seen := map[types.UID]bool{}
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: ourLabel, FieldSelector: "status.phase=Running"})
			if err != nil {
				continue
			}
			for _, pod := range list.Items {
				if seen[pod.UID] {
					continue
				}
				seen[pod.UID] = true
				state := answer(&pod)
				lock.Lock()
				answered = append(answered, pod.Spec.NodeName+": "+programOf(&pod))
				lock.Unlock()
				if state != "" {
					patch := `{"status":{"containerStatuses":[{"name":"program","image":"","imageID":"","state":` + state + `}]}}`
					_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
				}
			}
		}
	}()
	return func() []string {
		lock.Lock()
		defer lock.Unlock()
		return slices.Clone(answered)
	}
}

// commandHangs lets the trial pods succeed, and no other end.
func commandHangs(pod *corev1.Pod) string {
	if programOf(pod) == "trial" {
		return exits(0)
	}
	return ""
}

func nothingLeft(e *harness.Env) bool {
	return e.Kubectl("get", "pods,jobs", "-l", ourLabel, "-o", "name").WantExit(0).Stdout == ""
}

func wantNoCordon(e *harness.Env, shell harness.Shell) {
	e.T.Helper()
	for _, request := range shell.Requests() {
		if request.Resource == "nodes" && request.Verb == "patch" {
			e.T.Errorf("a node was written to: %+v", request)
		}
	}
}

func TestProgramsRunOnTheNodeUnderTheRoleAndTheGateHere(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	web := e.Deployment("web", 2).On(a, b).Create()
	patched := false
	answered := playKubelets(e, func(pod *corev1.Pod) string {
		patched = patched || strings.HasPrefix(programOf(pod), "patch")
		if programOf(pod) == "needed" && (patched || pod.Spec.NodeName == b) {
			return exits(1)
		}
		return exits(0)
	})
	user := e.WithRights()
	for _, name := range []string{"drain-zero-downtime", "roll", "roll-on-node"} {
		text, err := os.ReadFile("../../../deploy/rbac/" + name + ".yaml")
		e.Check(err)
		for document := range strings.SplitSeq(strings.ReplaceAll(string(text), "kubectl-ops-roll]", "roll]"), "\n---\n") {
			var role rbacv1.Role
			e.Check(yaml.Unmarshal([]byte(document), &role))
			user.Grant(strings.Replace(role.Namespace, "kube-system", e.Namespace, 1), role.Rules...)
		}
	}

	user.Ops(roll(e, "--expect-reboot=false", "--if", "needed", "--gate", "touch gated", "--verify", "healthy", "--", "patch", "$(HOME)")...).
		WantExit(0).WantNo("Warning", "orbidden")

	harness.SameItems(t, "programs", answered(), []string{
		a + ": trial", b + ": trial", a + ": needed", b + ": needed",
		a + ": trial", a + ": trial", a + ": patch $$(HOME)", a + ": needed", a + ": healthy",
	})
	checks := user.Requests().To("create", "pods").Where(func(request sandbox.Request) bool {
		return strings.Contains(request.URI, "dryRun") && strings.Contains(request.Name, "on-node")
	})
	harness.Equal(t, "checks that the pod is admitted", len(checks), 1)
	_, err := os.Stat(filepath.Join(e.Dir, "gated"))
	e.Check(err)
	web.WaitReadyOn(b, 2)
	harness.Equal(t, "nothing is left", nothingLeft(e), true)
}

func TestPodThatIsLostToARebootCountsAsSuccess(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int{"found dead after the boot": 255, "stopped by the shutdown": 143} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			a := e.Node("a")
			playKubelets(e, func(pod *corev1.Pod) string {
				if programOf(pod) == "trial" {
					return exits(0)
				}
				if err := (standin.Reboot{QuietFor: time.Second}).Do(context.WithoutCancel(t.Context()), e, a); err != nil {
					t.Error(err)
				}
				return exits(code)
			})
			e.Ops(roll(e, "--", "reboot")...).WantExit(0)
			harness.Equal(t, "nothing is left", nothingLeft(e), true)
		})
	}
}

func TestProgramThatFailsFailsTheNode(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	playKubelets(e, func(pod *corev1.Pod) string { return cmp.Or(commandHangs(pod), exits(7)) })
	e.Ops(roll(e, "--", "patch")...).WantExit(1).WantStderr("exit status 7")
	harness.Equal(t, "cordoned", e.Cordoned(a), true)
	harness.Equal(t, "nothing is left", nothingLeft(e), true)
}

func TestNamespaceThatForbidsPrivilegedPods(t *testing.T) {
	e := harness.New(t)
	e.Node("a")
	e.Kubectl("label", "namespace", e.Namespace, "pod-security.kubernetes.io/enforce=baseline").WantExit(0)
	e.Eventually("the label to be enforced", func() bool { return e.Ops(roll(e, "--dry-run", "--", "reboot")...).Code != 0 })
	e.Ops(roll(e, "--", "reboot")...).WantExit(1).WantStderr("namespace "+e.Namespace+" refuses", "PodSecurity", "--lease")
	wantNoCordon(e, e.Shell)
}

func TestMissingRights(t *testing.T) {
	e := harness.New(t)
	e.Node("a")
	user := e.WithRights(harness.Rule("get,list,watch,patch", "nodes"), harness.Rule("get,list,watch,create", "pods"),
		harness.Rule("get,create,update", "leases.coordination.k8s.io"))
	user.Ops(roll(e, "--", "reboot")...).WantExit(1).WantStderr("delete pods, get pods/log, create jobs", "roll-on-node.yaml")
	wantNoCordon(e, user)
}

func TestPodThatCannotRunOnOneNodeStopsTheRollBeforeAnyDrain(t *testing.T) {
	t.Parallel()
	for want, state := range map[string]string{
		"cannot pull the image example.invalid/tools": `{"waiting":{"reason":"ErrImagePull","message":"not found"}}`,
		"cannot start (StartError: no sh)":            `{"terminated":{"exitCode":128,"reason":"StartError","message":"no sh"}}`,
		"it has no program reboot":                    exits(3),
		"nsenter in the image":                        exits(1),
	} {
		t.Run(want, func(t *testing.T) {
			e := harness.New(t)
			e.Node("a")
			b := e.Node("b")
			playKubelets(e, func(pod *corev1.Pod) string {
				if pod.Spec.NodeName == b {
					return state
				}
				return exits(0)
			})
			e.Ops(roll(e, "--on-node-image", "example.invalid/tools", "--", "reboot")...).WantExit(1).WantStderr("node "+b, want)
			wantNoCordon(e, e.Shell)
			e.Eventually("the pods to go", func() bool { return nothingLeft(e) })
		})
	}
}

func TestDryRunCreatesNoPod(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	answered := playKubelets(e, func(*corev1.Pod) string { return exits(1) })
	e.Ops(roll(e, "--dry-run", "--if", "needed", "--", "reboot")...).WantExit(0).WantStdout(a).WantStderr("does not ask --if")
	harness.Equal(t, "programs", len(answered()), 0)
	harness.Equal(t, "nothing is left", nothingLeft(e), true)
}

func TestBadUsage(t *testing.T) {
	e := harness.New(t)
	for name, content := range map[string]string{
		"plain": "reboot\n", "dos": "#!/bin/sh\r\nreboot\r\n", "bom": "\ufeff#!/bin/sh\n", "huge": "#!/bin/sh\n" + strings.Repeat("#", 100<<10),
	} {
		e.Check(os.WriteFile(filepath.Join(e.Dir, name), []byte(content), 0o644))
	}
	for program, want := range map[string]string{
		"./missing": "no such file", "./plain": "does not start with #!", "./bom": "does not start with #!",
		"./dos": "Windows line endings", "./huge": "90 KiB", "apt-get upgrade": "without a shell",
	} {
		e.Ops(roll(e, "--", program)...).WantExit(2).WantStderr(want)
	}
	e.Ops("roll", "--all", "--on-node-image", "tools", "--", "true").WantExit(2).WantStderr("needs --on-node")
	e.Ops(roll(e, "--on-node-image", "", "--", "true")...).WantExit(2).WantStderr("--on-node-image")
}

func TestInterruptRemovesThePod(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	answered := playKubelets(e, commandHangs)
	process := e.Start(roll(e, "--", "patch")...)
	e.Eventually("COMMAND", func() bool { return slices.Contains(answered(), a+": patch") })
	process.Interrupt().WantExit(130)
	e.Eventually("the pod to go", func() bool { return nothingLeft(e) })
}

func TestClusterRemovesThePodOfAKilledRoll(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	answered := playKubelets(e, commandHangs)
	process := e.Start(roll(e, "--", "patch")...)
	e.Eventually("COMMAND", func() bool { return slices.Contains(answered(), a+": patch") })
	job := strings.TrimSpace(e.Kubectl("get", "jobs", "-o", "name").Stdout)
	deadline := func() string { return e.Kubectl("get", job, "-o", "jsonpath={.spec.activeDeadlineSeconds}").Stdout }
	first := deadline()
	e.Eventually("the roll to move the deadline", func() bool { return deadline() != first })
	process.Kill()

	// No drain takes the pod for a workload, or cuts its program short.
	e.Ops("drain", a).WantExit(0).WantNo("evict")
	harness.Equal(t, "live pods", len(e.Pods().Live()), 1)

	// This stands for the two minutes until the deadline.
	e.Kubectl("patch", job, "-p", `{"spec":{"activeDeadlineSeconds":1}}`).WantExit(0)
	e.Eventually("the pod to go", func() bool { return nothingLeft(e) })
}
