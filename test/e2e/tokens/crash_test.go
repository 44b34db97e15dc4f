package tokens_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestRotateKilledAfterAnyWriteLeavesAWorkingToken(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		e.tokens("create", e.typeArgs(tokenType, "--name", e.Namespace, "--output-file=held")...).WantExit(0)
		args := []string{e.Namespace, "--output-file=held", noWait}
		// Asking the server would not do: its cache says yes for a token that was just deleted.
		heldSecret := func() string {
			held := harness.Decode[struct{ Secret, Status string }](e.pasting(e.ReadFile("held")).tokens("inspect", "-o", "json"))
			harness.Equal(t, "the token in the file", held.Status, "Valid")
			return held.Secret
		}
		writes := 0
		for ; e.killAfterWrite(writes+1, "rotate", args...); writes++ {
			harness.Equal(t, "its Secret exists", slices.Contains(e.stored(), heldSecret()), true)
			e.tokens("rotate", args...).WantExit(0)
			e.wantStored(heldSecret())
		}
		harness.Equal(t, "was killed after the create and the delete", writes >= 2, true)
	})
}

func TestRevokeAndPruneFinishAfterAKill(t *testing.T) {
	t.Parallel()
	for name, second := range map[string][]string{"revoke": {"old", "--ignore-not-found", noWait}, "prune": {"--type=legacy"}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			writes := 0
			for killed := true; killed; writes++ {
				e.addPullSecret("old-pull", "old", e.addLegacy(e.legacySecret("old", "ci")))
				killed = e.killAfterWrite(writes+1, "revoke", "old", noWait)
				harness.Equal(t, "the token outlived the first write", e.secret("old") != nil, false)
				e.tokens(name, second...).WantExit(0)
				e.wantStored()
				e.wantReferences("ci", false, "old", "old-pull")
			}
			harness.Equal(t, "was killed after each of three writes", writes > 3, true)
		})
	}
}

func TestCreateClearsWhatAKilledOneLeftInItsSeries(t *testing.T) {
	e := newEnv(t)
	args := e.typeArgs("bound", "--name=deploy")
	harness.Equal(t, "killed", e.killAfterWrite(1, "create", args...), true)
	harness.Equal(t, "status", e.list()[e.stored()[0]].Status, "Pending")
	e.wantStored(e.create(args...).Name)
}

func TestCreateInterruptedBeforeItHearsOfItsSecret(t *testing.T) {
	e := newEnv(t)
	created := make(chan struct{})
	create := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPost {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		close(created)
		hang(r)
	}).start("create", e.typeArgs("bootstrap")...)
	e.Eventually("the Secret", func() bool { return closed(created) })
	create.Interrupt().WantExit(130).WantStderr("nothing was left behind")
	e.wantStored()
}

func TestLostRepliesLeaveNoStraySecret(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		var seen sync.Map
		lossy := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			// Every other write to an address takes effect and is never answered.
			if _, repeated := seen.LoadAndDelete(r.Method + r.URL.Path); isWrite(r) && !repeated {
				seen.Store(r.Method+r.URL.Path, true)
				server.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			server.ServeHTTP(w, r)
		})
		e.wantStored(lossy.create(e.typeArgs(tokenType, "--name", e.Namespace)...).Name)
		fresh := lossy.rotate(e.Namespace)
		e.wantStored(fresh.Name)
		e.wantAccepted(fresh.Token, true)
		lossy.tokens("revoke", e.Namespace, noWait).WantExit(0).WantStdout("secret/" + fresh.Name + " revoked")
		e.wantStored()
		harness.Equal(t, "creates sent", len(e.Requests().To("create", "secrets")), 4)
	})
}
