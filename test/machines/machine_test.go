//go:build machines

package machines

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// kernelFlags leave out what makes an emulated machine slow.
const kernelFlags = "console=ttyS0 quiet norandmaps nokaslr highres=off preempt=none mitigations=off no_timer_check " +
	"tsc=reliable cryptomgr.notests nowatchdog lsm=capability audit=0 psi=0 init_on_alloc=0 ipv6.disable=1"

type machine struct {
	name, address string
	// dir holds the disk, the initramfs and the console's log.
	dir    string
	flags  []string
	exited <-chan struct{}
}

func inImage(name string) string { return filepath.Join(os.Getenv(imageVariable), name) }

// accelerator chooses KVM if the kernel boots under it. A nested /dev/kvm may create a machine and never run it.
func accelerator(t *testing.T) []string {
	kvm := []string{"-accel", "kvm", "-cpu", "host"}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	probe := []string{
		"-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-m", "256",
		"-kernel", inImage("kernel"), "-append", kernelFlags + " panic=-1",
	}
	console, _ := exec.CommandContext(ctx, "qemu-system-x86_64", slices.Concat(kvm, probe)...).Output()
	if strings.Contains(string(console), "Unable to mount root") {
		t.Log("the machines run under KVM")
		return kvm
	}
	t.Log("the kernel does not boot under KVM, so the machines are emulated")
	return []string{"-accel", "tcg,tb-size=512", "-cpu", "Westmere,+rdrand"}
}

// newMachine prepares a machine whose kubelet will join with the token.
func newMachine(e *harness.Env, number int, token string, accelerator []string) *machine {
	m := &machine{name: fmt.Sprint("node-", number), address: fmt.Sprint("192.0.2.1", number), dir: e.T.TempDir()}
	kubeconfig := e.Cluster.Kubeconfig(token, "")
	kubeconfig.Clusters[sandbox.KubeconfigName].Server = strings.Replace(e.Cluster.Server, "127.0.0.1", "kubernetes", 1)
	e.Check(clientcmd.WriteToFile(*kubeconfig, filepath.Join(m.dir, "bootstrap.conf")))
	source, err := os.Getwd()
	e.Check(err)
	e.WithEnv("IMAGE="+inImage(""), "SOURCE="+source, "NAME="+m.name, "ADDRESS="+m.address, fmt.Sprint("NUMBER=", number)).
		Run("sh", "-ec", `cd "$0"
			ip tuntap add "$NAME" mode tap
			ip link set "$NAME" master nodes up
			qemu-img create -q -f qcow2 -F raw -b "$IMAGE/disk" disk
			cp -r "$IMAGE/initramfs" files
			cp -r "$SOURCE/init" "$SOURCE/root" files
			cd files
			cp "$IMAGE/server" root
			mv ../bootstrap.conf root/etc/kubernetes
			echo "$NAME" >root/etc/hostname
			printf '%032d\n' "$NUMBER" >root/etc/machine-id
			printf 'NUMBER=%s\nADDRESS=%s\n' "$NUMBER" "$ADDRESS" >root/etc/machine
			find . | bin/busybox cpio -o -H newc >../initramfs`, m.dir).WantExit(0)
	m.flags = slices.Concat(accelerator, []string{
		"-smp", "1", "-m", "1536", "-nodefaults", "-display", "none", "-serial", "file:console",
		"-kernel", inImage("kernel"), "-initrd", "initramfs", "-append", kernelFlags,
		"-drive", "file=disk,if=virtio,cache=unsafe",
		"-nic", fmt.Sprintf("tap,model=virtio-net-pci,ifname=%s,script=no,downscript=no,mac=52:54:00:00:00:%02d", m.name, number),
	})
	return m
}

// powerOn starts the machine unless it runs. It ends with the PID namespace.
func (m *machine) powerOn(e *harness.Env) {
	if m.exited != nil && !m.isOff() {
		return
	}
	cmd := exec.Command("qemu-system-x86_64", m.flags...)
	cmd.Dir, cmd.Stderr = m.dir, os.Stderr
	// A session of its own gets a share of the CPU of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var err error
	m.exited, err = sandbox.StartChild(cmd)
	e.Check(err)
}

func (m *machine) isOff() bool {
	select {
	case <-m.exited:
		return true
	default:
		return false
	}
}

// shell runs a command line on the machine, and returns its output or why there is none.
func (m *machine) shell(line string) string {
	connection, err := net.DialTimeout("tcp", m.address+":23", 10*time.Second)
	if err != nil {
		return err.Error()
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(connection, "exec 2>&1; %s; exit\n", line)
	output, _ := io.ReadAll(connection) // a reboot cuts it short
	return strings.TrimSpace(string(output))
}

// remotely is a COMMAND that runs a command line on the node, as ssh would.
func remotely(line string) []string {
	const script = `exec 3<>"/dev/tcp/192.0.2.1${NODE_NAME#node-}/23"; echo "exec 2>&1; $0; exit" >&3; timeout 60 cat <&3; true`
	return []string{"bash", "-c", script, line}
}

func (m *machine) logDiagnosis(t testing.TB) {
	console, _ := os.ReadFile(filepath.Join(m.dir, "console"))
	t.Logf("%s:\n%s\n%s", m.name, console[max(0, len(console)-1500):], m.shell("journalctl -n 15 --no-pager"))
}
