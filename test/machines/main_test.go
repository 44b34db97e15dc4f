//go:build machines

// Package machines tests the plugin on real nodes: QEMU machines with systemd, containerd, the kubelet
// and kube-proxy, which join the sandbox's control plane.
package machines

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/provision"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// These hand the installed folders to the isolated process.
const (
	imageVariable     = "KUBECTL_OPS_TEST_MACHINE"
	karpenterVariable = "KUBECTL_OPS_TEST_KARPENTER"
)

func TestMain(m *testing.M) {
	var code int
	var err error
	if os.Getenv(imageVariable) == "" {
		code, err = installAndIsolate(context.Background())
	} else {
		code, err = runIsolated(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// installAndIsolate does what needs the network, and then runs this program again in namespaces of its own.
// Nothing there has a way out, and the kernel removes its processes, links and files however it ends.
func installAndIsolate(ctx context.Context) (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("the machines need root, to install QEMU and to make their network")
	}
	provisioner, err := provision.FromEnvironment()
	if err != nil {
		return 0, err
	}
	image, err := provisioner.Machine(ctx)
	if err != nil {
		return 0, err
	}
	karpenter, err := provisioner.Karpenter(ctx)
	if err != nil {
		return 0, err
	}
	plugin := os.Getenv(harness.PluginVariable)
	if plugin == "" {
		if plugin, err = provision.Build(ctx, "./cmd/kubectl-ops"); err != nil {
			return 0, err
		}
	}
	server := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", filepath.Join(image, "server"), "./server")
	server.Env, server.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := server.Run(); err != nil {
		return 0, err
	}
	scratch := filepath.Join(image, "scratch")
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return 0, err
	}
	const setUp = `mount -t tmpfs scratch "$TMPDIR"
		ip link set lo up
		ip link add nodes address 52:54:00:00:00:ff up type bridge
		ip address add 192.0.2.1/24 dev nodes
		exec "$@"`
	isolated := []string{"--net", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", setUp, "sh"}
	cmd := exec.Command("unshare", append(isolated, os.Args...)...)
	cmd.Env = append(os.Environ(), imageVariable+"="+image, karpenterVariable+"="+karpenter,
		harness.PluginVariable+"="+plugin, "TMPDIR="+scratch)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	exited, err := sandbox.StartChild(cmd)
	<-exited
	return cmd.ProcessState.ExitCode(), err
}

func runIsolated(m *testing.M) (int, error) {
	certFile, keyFile := filepath.Join(os.TempDir(), "nodes.crt"), filepath.Join(os.TempDir(), "nodes.key")
	if err := writeAuthority(certFile, keyFile); err != nil {
		return 0, err
	}
	return harness.Main(m, sandbox.Options{
		KubeletNetwork: "192.0.2.0/24",
		APIServerFlags: []string{
			"--bind-address=0.0.0.0", "--authorization-mode=Node",
			"--client-ca-file=" + certFile, "--kubelet-preferred-address-types=InternalIP",
		},
		ControllerManagerFlags: []string{
			"--node-monitor-grace-period=50s",
			"--cluster-signing-cert-file=" + certFile, "--cluster-signing-key-file=" + keyFile,
		},
	}), nil
}

// writeAuthority makes the certificate authority that signs the kubelets' client certificates.
func writeAuthority(certFile, keyFile string) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	authority, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "nodes"}, key)
	if err != nil {
		return err
	}
	certPEM, certErr := cert.EncodeCertificates(authority)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return errors.Join(certErr, keyErr, cert.WriteCert(certFile, certPEM), keyutil.WriteKey(keyFile, keyPEM))
}
