package environment_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestSeveralFilesWithRelativePaths(t *testing.T) {
	e := harness.New(t)
	e.WriteFile("clusters/pki/ca.crt", string(e.Cluster.CA))
	e.WriteFile("users/token", e.User.Token+"\n")
	files := []string{
		e.WriteFile("contexts", fmt.Sprintf(`current-context: work
contexts:
- {name: work, context: {cluster: prod, user: me, namespace: %s}}
- {name: torn, context: {cluster: removed, user: me}}
- {name: stale, context: {cluster: prod, user: former}}`, e.Namespace)),
		"missing",
		"",
		e.WriteFile("clusters/config", fmt.Sprintf(`current-context: stale
clusters: [{name: prod, cluster: {server: %q, certificate-authority: pki/ca.crt}}]`, e.Cluster.Server)),
		e.WriteFile("users/config", `users: [{name: me, user: {tokenFile: token}}, {name: former, user: {token: expired}}]`),
	}
	shell := e.WithEnv("KUBECONFIG=" + strings.Join(files, string(os.PathListSeparator)))
	wantDrain(e, shell)
	shell.Ops("plan", "-l", e.Pool, "--context", "stale").WantExit(1).WantStderr("rejected the credentials")
	shell.Ops("plan", "-l", e.Pool, "--context", "typo").WantExit(1).WantStderr(`"typo"`)
	withSandboxAsDefault(shell).Ops("plan", "--context", "torn").WantExit(1).WantStderr(`no server for cluster "removed"`)

	e.Add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "ci"}})
	issued, err := clientcmd.Load([]byte(shell.Ops("tokens", "create", "ci", "-o", "kubeconfig").WantExit(0).Stdout))
	e.Check(err)
	cluster := issued.Clusters[issued.Contexts[issued.CurrentContext].Cluster]
	harness.Equal(t, "the inlined certificate authority", string(cluster.CertificateAuthorityData), string(e.Cluster.CA))
}

func TestKubeconfigsAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	const byteOrderMark = "\ufeff"
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"CRLF":            crlf,
		"byte-order mark": func(text string) string { return byteOrderMark + crlf(text) },
		"JSON with a byte-order mark": func(text string) string {
			converted, _ := yaml.YAMLToJSON([]byte(text))
			return byteOrderMark + string(converted) + "\r\n"
		},
		"UTF-16, as PowerShell redirects": func(text string) string {
			encoded, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(byteOrderMark+crlf(text))))
			return string(encoded)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			original, err := os.ReadFile(e.Kubeconfig)
			e.Check(err)
			e.Check(os.WriteFile(e.Kubeconfig, []byte(save(string(original))), 0o600))
			wantDrain(e, e.Shell)
		})
	}
}

func TestProxyURL(t *testing.T) {
	e := harness.New(t)
	var tunnels atomic.Int32
	proxy := httptest.NewServer(tunnelTo(strings.TrimPrefix(e.Cluster.Server, "https://"), &tunnels))
	defer proxy.Close()
	shell := e.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { cluster.ProxyURL = proxy.URL })
	wantDrain(e, shell)
	harness.Equal(t, "the proxy was used", tunnels.Load() > 0, true)
	shell.Ops("tokens", "create", "default", "-o", "kubeconfig").WantExit(0).WantStdout("proxy-url: " + proxy.URL)
}

// tunnelTo is an HTTP proxy for one address.
func tunnelTo(address string, tunnels *atomic.Int32) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodConnect || request.Host != address {
			http.Error(w, "this proxy reaches only the sandbox", http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		tunnels.Add(1)
		sandbox.Tunnel(w, server)
	}
}
