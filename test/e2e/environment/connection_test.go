package environment_test

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// The deadlines themselves are tested in package kube, on a fake clock.
func TestSilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"HTTP1", "HTTP2"} {
		t.Run(protocol, func(t *testing.T) {
			e := harness.New(t)
			a := e.OldNode("a")
			e.Node("b")
			e.Deployment("web", 1).On(a).MaxUnavailable("0").Create()
			shell, proxy := e.WithFaults(faultproxy.Never)
			if protocol == "HTTP2" {
				proxy.UseHTTP2()
			}
			roll := shell.Start(rollArgs(e, a, "--", "sh", "-c", untilGo)...).WaitFor("waiting for budget")
			proxy.Silence()
			silenced := metav1.NowMicro()
			e.DeleteBudget("web")
			roll.WaitFor("Warning", "went silent").WaitFor("] started")
			e.Eventually("a renewal of the Lease", func() bool {
				lease, err := e.Client.CoordinationV1().Leases(e.Namespace).Get(t.Context(), "roll", metav1.GetOptions{})
				return err == nil && silenced.Before(lease.Spec.RenewTime)
			})
			e.WriteFile("go", "")
			roll.Wait().WantExit(0).WantStdout("node/" + a + " rolled")
		})
	}
}

// withPlugin takes the credentials from a script, which runs the commands and prints $token.
func withPlugin(e *harness.Env, shell harness.Shell, commands string) harness.Shell {
	plugin := e.WriteProgram("login", fmt.Sprintf(`#!/bin/sh
token=%s
%s
echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"'$token'"}}'
`, e.User.Token, commands))
	return shell.WithKubeconfig(func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		user.Token = ""
		user.Exec = &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: plugin, InteractiveMode: clientcmdapi.NeverExecInteractiveMode}
	})
}

func TestCredentialsThatFailInMidRun(t *testing.T) {
	e := harness.New(t)
	a := e.OldNode("a")
	e.Node("b")
	e.Deployment("web", 2).On(a).Create()
	var requests atomic.Int32
	shell, proxy := e.WithFaults(func(*http.Request) faultproxy.Fault {
		if requests.Add(1)%4 == 0 {
			return faultproxy.Unauthorized
		}
		return faultproxy.None
	})
	// The second login fails, and the third gives a token that the server does not know.
	shell = withPlugin(e, shell, `echo >>logins; case $(($(wc -l <logins))) in 2) exit 1 ;; 3) token=stale ;; esac`)
	shell.Ops(rollArgs(e, a, "--", "true")...).WantExit(0).WantStdout("node/" + a + " rolled")
	harness.Equal(t, "tokens that died", proxy.Injected()[faultproxy.Unauthorized] > 2, true)
}

func TestWrongCredentialsAreNotRetried(t *testing.T) {
	e := harness.New(t)
	var sent sync.Map
	shell, _ := e.WithFaults(func(r *http.Request) faultproxy.Fault {
		body, _ := io.ReadAll(r.Body)
		if _, again := sent.LoadOrStore(r.URL.String()+string(body), true); again {
			t.Errorf("%s was sent again", r.URL)
		}
		return faultproxy.Unauthorized
	})
	shell.Ops("drain", e.Node("a")).WantExit(1).WantStderr("rejected the credentials")
}

func TestKubercBindsCredentialPlugins(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	shell := withPlugin(e, e.Shell, "echo the plugin ran >&2")
	kuberc := func(name, policy string) string {
		return e.WriteFile(name, "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: "+policy+"\n")
	}
	plan := func(shell harness.Shell, flags ...string) *harness.Result {
		// An older kubectl would warn of the fields that it does not know.
		return shell.Run(e.Plugin, append([]string{"plan", node}, flags...)...)
	}
	kuberc(".kube/kuberc", "DenyAll")
	plan(shell).WantExit(1).WantStderr("DenyAll").WantNo("the plugin ran")
	plan(shell.WithEnv("KUBERC=off")).WantExit(0)
	plan(shell.WithEnv("KUBECTL_KUBERC=false")).WantExit(0)
	plan(e.Shell).WantExit(0)

	const allowlist = "Allowlist\ncredentialPluginAllowlist:\n- command: "
	plan(shell.WithEnv("KUBERC=" + kuberc("allowed", allowlist+e.Dir+"/login"))).WantExit(0).WantStderr("the plugin ran")
	plan(shell, "--kuberc", kuberc("other", allowlist+"sh")).WantExit(1).WantNo("the plugin ran")
	plan(shell, "--kuberc", kuberc("typo", "Deny")).WantExit(1).WantStderr("kuberc").WantNo("the plugin ran")
}
