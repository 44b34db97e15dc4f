//go:build machines

package machines

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// onNode rolls the first machine with a local script that does not reboot it.
func (r rig) onNode(script string, args ...string) *harness.Process {
	r.Check(os.WriteFile(filepath.Join(r.Dir, "patch.sh"), []byte("#!/bin/bash\n"+script), 0o755))
	roll := []string{"roll", r.a.name, "--on-node", "--on-node-image", image, "--expect-reboot=false", "--", "./patch.sh"}
	return r.start(append(roll, args...)...)
}

func (r rig) noPodIsLeft() bool {
	return len(r.podsIn(metav1.NamespaceSystem, "kubectl-ops/on-node")) == 0
}

// This is the README's line, twice: the second time there is nothing to do.
func onNodeReboot(t *testing.T, r rig) {
	r.a.shell("touch /var/run/reboot-required")
	r.b.shell("touch /var/run/reboot-required")
	args := []string{"--on-node", "--on-node-image", image, "--if", "test -e /var/run/reboot-required", "--", "reboot"}
	r.wantSafeReboots(args)
	harness.Equal(t, "no pod is left", r.noPodIsLeft(), true)

	r.start(append([]string{"roll", "--all"}, args...)...).Wait().WantExit(0).WantNo("cordoned")
}

func onNodeScriptThatFails(t *testing.T, r rig) {
	script := `printf '<%s>\n' "$@"; echo "$NODE_NAME: $(id -u) on $(hostname), $(systemctl is-active kubelet)" >&2; printf end; exit 7`
	r.onNode(script, "two words", "", "$(NODE_NAME) $$ $HOME", `'"; *`).Wait().WantExit(1).WantStderr(
		"<two words>", "<>", "<$(NODE_NAME) $$ $HOME>", `<'"; *>`, "node-1: 0 on node-1, active", "end\n", "exit status 7")
	harness.Equal(t, "cordoned", r.Cordoned(r.a.name), true)
	harness.Equal(t, "no pod is left", r.noPodIsLeft(), true)
}

func onNodeRestartOfKubeletAndContainerd(t *testing.T, r rig) {
	result := r.onNode(`set -e
		echo step 1; sleep 10
		systemctl stop kubelet; echo step 2; sleep 5; systemctl start kubelet
		echo step 3; sleep 10
		systemctl restart containerd; echo step 4; sleep 10
		echo step 5`).Wait().WantExit(0)
	for _, step := range []string{"step 1", "step 2", "step 3", "step 4", "step 5"} {
		harness.Equal(t, "lines with "+step, len(result.Lines(step)), 1)
	}
	harness.Equal(t, "no pod is left", r.noPodIsLeft(), true)
}

func onNodeImageOrProgramThatIsMissing(_ *testing.T, r rig) {
	r.start("roll", "--all", "--on-node", "--on-node-image", image, "--", "rebot").Wait().
		WantExit(1).WantStderr("it has no program rebot").WantNo("cordoned")
	r.start("roll", "--all", "--on-node", "--on-node-image", "example.invalid/missing", "--", "reboot").Wait().
		WantExit(1).WantStderr("cannot pull the image example.invalid/missing").WantNo("cordoned")
	r.await("the pods to go", r.noPodIsLeft)
}

// The script hangs in its first run. A second roll waits until the cluster has ended that one.
func onNodeKill(t *testing.T, r rig) {
	const script = `if mkdir /run/first 2>/dev/null; then
			trap 'echo ended >>/run/first/log; exit' TERM
			echo hanging; sleep inf & wait
		fi
		echo again >>/run/first/log`
	defer r.a.shell("rm -r /run/first")
	r.onNode(script).WaitFor("hanging").Kill()
	r.onNode(script).Wait().WantExit(0).WantStderr("of an earlier roll")
	harness.Equal(t, "runs", strings.Join(strings.Fields(r.a.shell("cat /run/first/log")), " "), "ended again")
	harness.Equal(t, "no pod is left", r.noPodIsLeft(), true)
}
