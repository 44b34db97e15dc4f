package environment_test

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// hangingPlugin outlasts the tests' patience, and has a child that shares its stderr.
const hangingPlugin = "echo 'Open the login page' >&2; sleep 900; true"

func withCredentialPlugin(e *harness.Env, script string) harness.Shell {
	return e.WithKubeconfig(func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion:      "client.authentication.k8s.io/v1",
			Command:         "sh",
			Args:            []string{"-c", script},
			InteractiveMode: clientcmdapi.IfAvailableExecInteractiveMode,
		}}
	})
}

func TestCredentialPlugin(t *testing.T) {
	e := harness.New(t)
	shell := withCredentialPlugin(e, fmt.Sprintf(`echo 'Logging in' >&2
		echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}'`, e.User.Token))
	harness.Equal(t, "logins", len(wantDrain(e, shell).Lines("Logging in")), 1)
	shell.Ops("tokens", "create", "default", "-o", "kubeconfig").WantExit(0).WantNo("exec:", e.User.Token)
}

func TestFailingCredentialPlugin(t *testing.T) {
	e := harness.New(t)
	result := withCredentialPlugin(e, "echo 'Your session has expired' >&2; exit 7").Ops("plan").WantExit(1)
	result.WantStderr("Your session has expired\nerror: ", "exit code 7", "credential plugin")
}

func TestHangingCredentialPlugin(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args []string
		exit int
	}{
		"drain":           {[]string{"drain", "a", "--timeout", "2s"}, 4},
		"tokens":          {[]string{"tokens", "list", "--timeout", "2s"}, 4},
		"request timeout": {[]string{"plan", "--request-timeout", "2s"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			log, writer := e.Pipe()
			shell := withCredentialPlugin(e, hangingPlugin)
			command := shell.Command("kubectl", append([]string{"ops"}, c.args...)...)
			command.Stdout, command.Stderr = writer, writer
			process := shell.Launch(command)
			defer killGroup(command.Process)
			e.Check(writer.Close())
			process.Wait().WantExit(c.exit)

			// A CI step ends only when its pipes close, which the orphan must not prevent.
			e.Check(log.SetReadDeadline(time.Now().Add(harness.Patience)))
			_, err := io.ReadAll(log)
			e.Check(err)
		})
	}
}

func TestInterruptNamesTheHangingPlugin(t *testing.T) {
	e := harness.New(t)
	shell := withCredentialPlugin(e, hangingPlugin)
	command := shell.Command("kubectl", "ops", "drain", "a")
	process := shell.Launch(command)
	defer killGroup(command.Process)
	process.WaitFor("Open the login page").Interrupt().WantExit(130).WantStderr("sh has not answered", "credential plugin")
}

// killGroup ends the orphans of a command that the harness started.
func killGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }
