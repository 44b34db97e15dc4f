package drain_test

import (
	"strings"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// wantError checks for the exit code, and for one line that names the cause.
func wantError(t *testing.T, result *harness.Result, code int, cause string) {
	t.Helper()
	result.WantExit(code)
	harness.Equal(t, "stdout", result.Stdout, "")
	first, rest, _ := strings.Cut(result.Stderr, "\n")
	harness.Contains(t, "the error", first, "error: ", cause)
	if rest != "" && (code != 2 || strings.Count(rest, "\n") > 1 || !strings.Contains(rest, "--help")) {
		t.Errorf("more than the error and a pointer to the help: %q", result.Stderr)
	}
}

func TestWrongUsageNeverReachesTheServer(t *testing.T) {
	e, a, _ := twoNodes(t)
	for line, cause := range map[string]string{
		"drain":                              "-l",
		"uncordon":                           "-l",
		"drian NODE":                         "drain",
		"drain NODE -l a=b":                  "not both",
		"drain pod/web":                      "pod/web",
		"drain -l a=b=c":                     "a=b=c",
		"drain --selector=":                  "empty",
		"drain NODE --pod-selector ((":       "--pod-selector",
		"drain NODE --timeout 30":            "--timeout",
		"drain NODE --timeout -1s":           "negative",
		"drain NODE --node-timeout soon":     "--node-timeout",
		"drain NODE --grace-period 5s":       "--grace-period",
		"drain NODE --parallel 0":            "--parallel",
		"drain NODE --chunk-size -1":         "--chunk-size",
		"drain NODE --dry-run=maybe":         "maybe",
		"drain NODE --fail-on never":         "never",
		"drain NODE --accept Nonsense":       "Nonsense",
		"drain NODE --accept LocalStorage":   "LocalStorage",
		"drain NODE -o xml":                  "xml",
		"drain NODE -o jsonpath={.nodes":     "jsonpath",
		"drain NODE -o go-template={{.nodes": "template",
		"drain NODE --ignore-daemonset":      "--ignore-daemonset",

		"drain NODE --zero-downtime --disable-eviction": "--disable-eviction",
	} {
		wantError(t, e.Ops(strings.Fields(strings.ReplaceAll(line, "NODE", a))...), 2, cause)
	}
	harness.Equal(t, "requests", len(e.Requests()), 0)
}

func TestUnknownNodeStopsAllNodes(t *testing.T) {
	e, a, _ := twoNodes(t)

	wantError(t, e.Ops("drain", a, "missing"), 1, "missing")
	wantError(t, e.Ops("drain", "node"), 1, `"node"`)
	wantError(t, e.Ops("drain", "-l", "no=match"), 1, "no=match")
	harness.Equal(t, "outcome", e.Ops("drain", "missing", "-o", "json").WantExit(1).Report().Outcome, "Failed")
	wantUnchanged(e.Shell)
}

func TestConnectionProblemsNameTheirCause(t *testing.T) {
	e, a, _ := twoNodes(t)
	nowhere := e.RefusingServer()
	e.WriteFile("broken.yaml", "clusters: [\n")
	// Should the plugin ever fall back on client-go's default server, that is the test's own port.
	shell := e.WithEnv("KUBERNETES_MASTER=" + nowhere)

	wantError(t, shell.Ops("drain", a, "--kubeconfig=absent.yaml"), 1, "absent.yaml")
	wantError(t, shell.Ops("drain", a, "--kubeconfig=broken.yaml"), 1, "broken.yaml")
	wantError(t, shell.WithEnv("KUBECONFIG=absent.yaml").Ops("drain", a).WantNo(nowhere), 1, "kubeconfig")
	wantError(t, shell.Ops("drain", a, "--context=elsewhere"), 1, "elsewhere")
	wantError(t, shell.Ops("drain", a, "--server="+nowhere), 1, nowhere)
	wantError(t, shell.Ops("drain", a, "--token=wrong"), 1, "credentials")
	untrusting := shell.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { cluster.CertificateAuthorityData = nil })
	wantError(t, untrusting.Ops("drain", a), 1, "certificate")
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
}
