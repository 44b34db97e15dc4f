package tokens_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/test/disguise"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// A command destroys nothing but what it was asked to replace, and only once its holder has the new token.

func TestOutputFileReplacesOnlyTheSameSubjectsToken(t *testing.T) {
	e := newEnv(t)
	e.addAccount("other")
	_, key, err := cert.GenerateSelfSignedCertKey("admin", nil, nil)
	e.Check(err)
	for _, content := range []string{
		"DATABASE=shop\n", string(key), e.request("other", nil), "TOKEN=" + e.request("ci", nil),
		e.request("ci", nil) + "\n" + e.request("other", nil),
	} {
		e.WriteFile("f", content)
		e.tokens("create", e.typeArgs("bound", "--output-file=f")...).WantExit(3).WantStderr("--overwrite")
		harness.Equal(t, "the file", e.ReadFile("f"), content)
	}
	e.Check(os.Truncate(filepath.Join(e.Dir, "f"), 3<<30))
	e.tokens("create", e.typeArgs("bound", "--output-file=f")...).WantExit(3).WantStderr("4 MiB")
	e.tokens("create", e.typeArgs("bound", "-o=kubeconfig", "--kubeconfig-ca=f")...).WantExit(2).WantStderr("4 MiB")
	e.wantStored()

	e.tokens("create", "ci", "--output-file=f", "--overwrite").WantExit(0)
	e.WriteFile("f", "")
	for _, style := range []string{"token", "json", "yaml", "kubeconfig", "token"} {
		e.tokens("create", "ci", "--output-file=f", "-o", style).WantExit(0)
		e.tokens("create", "other", "--output-file=f", "-o", style).WantExit(3).WantStderr("another subject")
	}
	e.wantAccepted(e.ReadFile("f"), true)
}

func TestRotateNeedsSomeoneToReadTheToken(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound", "--name=deploy")...)
	for _, redirection := range []string{">/dev/null", ">&-"} {
		e.Run("sh", "-c", "kubectl ops tokens rotate deploy "+redirection).WantExit(3).WantStderr("nobody would have")
	}
	e.wantStored(made.Name)
}

func TestRotateChangesOnlyTheTokenInAFile(t *testing.T) {
	e := newEnv(t)
	behind, _ := e.behindGateway()
	e.tokens("create", e.typeArgs("bound", "--name=deploy", "-o=kubeconfig", "--output-file=f")...).WantExit(0)
	view := func(format string) string {
		return e.Kubectl("--kubeconfig=f", "config", "view", "--raw", "-o", format).WantExit(0).Stdout
	}
	for _, form := range []func() string{
		func() string { return view("json") },
		func() string { return "# Renewed every night.\r\n" + disguise.In(view("yaml"), "CRLF") },
	} {
		for _, style := range []string{"", "kubeconfig"} {
			before, old := form(), view("jsonpath={.users[0].user.token}")
			e.WriteFile("f", before)
			behind.tokens("rotate", "deploy", "--output-file=f", "-o", style, noWait).WantExit(0)
			fresh := view("jsonpath={.users[0].user.token}")
			harness.Equal(t, "the file", e.ReadFile("f"), strings.Replace(before, old, fresh, 1))
			e.tokens("inspect", "--exit-code", "f").WantExit(3)
		}
	}

	e.tokens("rotate", "deploy", "-o=json", "--output-file=f", noWait).WantExit(0)
	behind.tokens("rotate", "deploy", "--output-file=f", noWait).WantExit(0)
	var document token
	e.Check(json.Unmarshal([]byte(e.ReadFile("f")), &document))
	e.wantStored(document.Name)
	harness.Equal(t, "its server", document.Server, e.Cluster.Server)
}

func TestRotateKeepsTheOwnerAndGroup(t *testing.T) {
	e := newEnv(t)
	e.tokens("create", "ci", "--name=deploy", "--output-file=f").WantExit(0)
	// Only root can give a file away.
	if os.Geteuid() == 0 {
		e.Check(os.Chown(filepath.Join(e.Dir, "f"), 1234, 5678))
	}
	e.Check(os.Chmod(filepath.Join(e.Dir, "f"), 0o640)) //nolint:gosec // A service's group may read it.
	listing := func() string { return strings.Join(strings.Fields(e.Run("ls", "-ln", "f").Stdout)[:4], " ") }
	before := listing()
	e.tokens("rotate", "deploy", "--output-file=f", noWait).WantExit(0)
	harness.Equal(t, "mode and owner", listing(), before)
}

// One rotation is held after each of its requests in turn, while another runs from start to end.
func TestOverlappingRotationsLeaveAWorkingToken(t *testing.T) {
	e := newEnv(t)
	e.tokens("create", e.typeArgs("bound", "--name=deploy", "--output-file=f")...).WantExit(0)
	args := []string{"deploy", "--output-file=f", noWait}
	for step, overlapped := int32(1), true; overlapped; step++ {
		var requests atomic.Int32
		held, resume := make(chan struct{}), make(chan struct{})
		first := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			answer := httptest.NewRecorder()
			server.ServeHTTP(answer, r)
			if requests.Add(1) == step {
				close(held)
				select {
				case <-resume:
				case <-t.Context().Done():
				}
			}
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
		}).start("rotate", args...)
		e.Eventually("the request or the end", func() bool { return closed(held) || !first.Running() })
		overlapped = closed(held)
		second := e.tokens("rotate", args...)
		close(resume)
		if result := first.Wait(); result.Code != 0 && second.Code != 0 {
			t.Fatalf("both failed at request %d:\n%s\n%s", step, result, second)
		}
		e.tokens("inspect", "--exit-code", "f").WantExit(3)
	}
}

func TestOldNameGoesOnAsTheSeriesOfABoundToken(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("deploy", "ci"))
	e.tokens("rotate", "deploy", "--type=bound").WantExit(2).WantStderr("--ttl")
	e.wantStored("deploy")
	first := e.rotate("deploy", "--type=bound", "--ttl=1d", "--keep-previous")
	e.wantStored("deploy", first.Name)
	second := e.rotate("deploy")
	harness.Equal(t, "type and series", second.Type+" "+second.Series, "bound deploy")
	e.tokens("revoke", "secret/deploy").WantExit(1)
	e.wantStored(second.Name)
	e.wantStored(e.rotate("deploy").Name)
}
