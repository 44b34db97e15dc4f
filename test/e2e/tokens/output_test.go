package tokens_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestKubeconfigNeedsNothingElse(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		caFile := filepath.Join(t.TempDir(), "ca.crt")
		e.Check(os.WriteFile(caFile, e.Cluster.CA, 0o600))
		admin := shell{e.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			cluster.CertificateAuthorityData, cluster.CertificateAuthority, cluster.TLSServerName = nil, caFile, "kubernetes"
		})}
		file := filepath.Join(t.TempDir(), "config")
		admin.tokens("create", e.typeArgs(tokenType, "-o", "kubeconfig", "--output-file", file)...).WantExit(0).WantStdout(" created")
		e.Check(os.Remove(caFile))

		subject := e.list()[e.stored()[0]].Subject
		holder := e.WithEnv("KUBECONFIG=" + file)
		holder.Kubectl("get", "--raw", "/api/v1/nodes").WantExit(1).WantStderr(`User "` + subject + `" cannot list`)
		text := holder.Kubectl("config", "view", "--raw").WantExit(0).WantStdout("tls-server-name: kubernetes").WantNo(e.User.Token).Stdout
		config, err := clientcmd.Load([]byte(text))
		e.Check(err)
		harness.Equal(t, "users", len(config.AuthInfos), 1)
	})
}

func TestKubeconfigServer(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("ready", "ci"))
	outside := e.RefusingServer()
	e.tokens("wait", "ready", "-o", "kubeconfig", "--kubeconfig-server", outside).WantExit(0).
		WantStdout("server: "+outside, "namespace: "+e.Namespace).WantStderr("was not tried")
	e.tokens("create", e.typeArgs("bootstrap", "-o", "join-command", "--kubeconfig-server", outside)...).WantExit(0).
		WantStdout("kubeadm join " + strings.TrimPrefix(outside, "https://") + " --token ")
}

func TestOutputFileIsPrivateAndReplacedWhole(t *testing.T) {
	e := newEnv(t)
	path := filepath.Join(e.Dir, "real")
	e.Check(os.WriteFile(path, []byte("old"), 0o644)) //nolint:gosec // The mode is what must be mended.
	e.Check(os.Symlink("real", filepath.Join(e.Dir, "link")))
	reading, err := os.Open(path)
	e.Check(err)
	t.Cleanup(func() { _ = reading.Close() })

	result := e.tokens("create", "ci", "--output-file", "link", "--overwrite").WantExit(0)
	e.wantAccepted(e.ReadFile("real"), true)
	result.WantNo(e.ReadFile("real"))
	info, err := os.Stat(path)
	e.Check(err)
	harness.Equal(t, "mode", info.Mode(), 0o600)
	seen, err := io.ReadAll(reading)
	e.Check(err)
	harness.Equal(t, "what an earlier reader sees", string(seen), "old")
	files, err := os.ReadDir(e.Dir)
	e.Check(err)
	harness.Equal(t, "files", len(files), 2)
}

func TestJoinCommandEqualsKubeadms(t *testing.T) {
	e := newEnv(t)
	others, _, err := cert.GenerateSelfSignedCertKey("another-ca", nil, nil)
	e.Check(err)
	bundled := e.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.CertificateAuthorityData = slices.Concat(e.Cluster.CA, others)
	})
	theirs := bundled.Run("kubeadm", "token", "create", "--print-join-command", "--kubeconfig", bundled.Kubeconfig).WantExit(0).Stdout
	theirToken := strings.Fields(theirs)[4]
	harness.Equal(t, "pins", strings.Count(theirs, "sha256:"), 3)
	harness.Equal(t, "for their token", shell{bundled}.tokens("wait", theirToken[:6], "-o", "join-command").WantExit(0).Stdout, theirs)

	ours := shell{bundled}.tokens("create", e.typeArgs("bootstrap", "-o", "join-command")...).WantExit(0).Stdout
	ourToken := strings.Fields(ours)[4]
	e.Kubectl("get", "configmap/cluster-info", "-n", "kube-public", "-o", "yaml").WantStdout("jws-kubeconfig-" + ourToken[:6])
	harness.Equal(t, "for our token", ours, strings.Replace(theirs, theirToken, ourToken, 1))

	document := shell{bundled}.create(e.typeArgs("bootstrap")...)
	harness.Equal(t, "joinCommand", document.JoinCommand, strings.TrimSpace(strings.Replace(theirs, theirToken, document.Token, 1)))
	harness.Equal(t, "apiServerEndpoint", "https://"+document.APIServerEndpoint, e.Cluster.Server)
	harness.Equal(t, "caCertHashes", len(document.CACertHashes), 3)
}

func TestWhatIsHandedOverVerifiesItsServer(t *testing.T) {
	e := newEnv(t)
	skipVerify := func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.CertificateAuthorityData, cluster.InsecureSkipTLSVerify = nil, true
	}
	careless := shell{e.WithKubeconfig(skipVerify)}
	careless.tokens("create", "ci", "-o=kubeconfig", "--output-file=f").WantExit(0).WantNo("Warning")
	harness.Equal(t, "it skips verification", strings.Contains(e.ReadFile("f"), "insecure"), false)
	e.wantWorkingKubeconfig("f")

	for _, s := range []shell{e.shell, careless} {
		made := s.create("ci")
		e.WriteFile("ca.crt", string(made.CertificateAuthorityData))
		e.WriteFile("empty", "")
		e.WithEnv("KUBECONFIG=empty").Kubectl("--server", made.Server, "--certificate-authority=ca.crt",
			"--token", made.Token, "get", "--raw=/api").WantExit(0)
	}

	behind, gateway := e.behindGateway()
	behind = shell{behind.base.WithKubeconfig(skipVerify)}
	behind.tokens("create", e.typeArgs("bound", "-o=kubeconfig")...).WantExit(3).WantStderr("--kubeconfig-ca")
	e.wantStored()
	e.WriteFile("ca.crt", string(gateway.CertificateAuthorityData))
	behind.tokens("create", "ci", "-o=kubeconfig", "--kubeconfig-ca=ca.crt").WantExit(0).WantStdout(gateway.Server)
}

func TestJoinCommandIsSafeInAShell(t *testing.T) {
	e := newEnv(t)
	address := e.Cluster.Server + "/k8s;v=1"
	command := e.tokens("create", e.typeArgs("bootstrap", "-o=join-command", "--kubeconfig-server", address)...).WantExit(0)
	e.Run("sh", "-c", `kubeadm() { echo "https://$2 $3"; }; `+command.Stdout).WantExit(0).WantStdout(address + " --token")
}
