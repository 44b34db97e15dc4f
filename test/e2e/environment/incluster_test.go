package environment_test

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// inPod gives the plugin what a pod has: a mounted token, two variables and no kubeconfig.
//
// client-go reads the token from a fixed path, and mounting one there takes privileges. So this
// runs a copy of the plugin in which that path has become a relative one of the same length.
func inPod(e *harness.Env, token string) harness.Shell {
	const fixed, relative = "/var/run/secrets/", "mounted-for-test/"
	program, err := os.ReadFile(e.Plugin)
	e.Check(err)
	plugin := e.WriteProgram("bin/kubectl-ops", string(bytes.ReplaceAll(program, []byte(fixed), []byte(relative))))
	for name, content := range map[string]string{"token": token, "ca.crt": string(e.Cluster.CA), "namespace": e.Namespace} {
		e.WriteFile(relative+"kubernetes.io/serviceaccount/"+name, content)
	}
	server, err := url.Parse(e.Cluster.Server)
	e.Check(err)
	return withSandboxAsDefault(e.Shell).WithEnv("PATH="+filepath.Dir(plugin), "KUBECONFIG=", "HOSTNAME=runner",
		"KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
}

func TestInClusterConfiguration(t *testing.T) {
	e := harness.New(t)
	pod := inPod(e, e.User.Token)
	wantDrain(e, pod, "--request-timeout", "3m")
	harness.Equal(t, "the mounted token was used", len(e.Requests().To("create", "pods/eviction")) > 0, true)

	pod.Ops("tokens", "create", "default", "-o", "json").WantExit(0).WantStdout(`"namespace": "` + e.Namespace + `"`)
	pod.Ops("tokens", "list", "-n", "kube-public", "--type", "bound").WantExit(0).WantStderr("No tokens found in namespace kube-public")

	reader := e.WithRights(harness.Rule("list", "secrets"), harness.Rule("list", "serviceaccounts")).User.Name
	pod.Ops("tokens", "list", "--as", reader, "--request-timeout", "3m").WantExit(0).WantStdout("bound")
	pod.Ops("uncordon", "-l", e.Pool, "--as", reader).WantExit(1).WantStderr("forbidden", reader)
}
