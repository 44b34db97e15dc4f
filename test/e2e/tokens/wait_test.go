package tokens_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestWaitForATokenThatIsReady(t *testing.T) {
	e := newEnv(t)
	value := e.addLegacy(e.legacySecret("ready", "ci"))
	harness.Equal(t, "stdout", e.Ops("wait-for-token", "secret/ready", "--timeout=0").WantExit(0).Stdout, "secret/ready ready\n")
	harness.Equal(t, "token", e.tokens("wait", "ready", "-o", "token").WantExit(0).Stdout, value)
	e.tokens("wait", "ready", "--output-file", "f").WantExit(0).WantStdout("secret/ready ready").WantNo(value)
	harness.Equal(t, "file", e.ReadFile("f"), value)

	bootstrap := e.create(e.typeArgs("bootstrap", "--name", e.Namespace)...)
	for _, name := range []string{bootstrap.ID, bootstrap.Name, bootstrap.Series} {
		harness.Equal(t, "token of "+name, e.tokens("wait", name, "-o", "token").WantExit(0).Stdout, bootstrap.Token)
	}
	bound := e.create("ci", "--name", "bound")
	e.tokens("wait", "bound").WantExit(0).WantStdout("secret/" + bound.Name + " ready")
	e.tokens("wait", "bound", "-o", "token").WantExit(1).WantStderr("never stored")
}

func TestWaitWatchesFromBeforeTheNamespaceExists(t *testing.T) {
	e := newEnv(t)
	later := e.Namespace + "-later"
	wait := e.start("wait", "awaited", "-n", later, "-o", "token").WaitFor("nor did the namespace")

	account, secret := &corev1.ServiceAccount{ObjectMeta: e.meta("ci")}, e.legacySecret("awaited", "ci")
	account.Namespace, secret.Namespace = later, later
	e.Add(&corev1.Namespace{ObjectMeta: e.meta(later)}, account)
	e.Eventually("a watch", func() bool { return len(e.Requests().To("watch", "secrets")) > 0 })
	e.Add(secret)
	value := wait.Wait().WantExit(0).Stdout
	e.Eventually("the token to work", func() bool { return e.Accepts(value) })
}

func TestWaitWithARoleForOneSecret(t *testing.T) {
	t.Parallel()
	for _, verbs := range []string{"list,watch", "list", "get"} {
		t.Run(verbs, func(t *testing.T) {
			e := newEnv(t)
			limited := shell{e.WithRights().Grant(e.Namespace, harness.Rule(verbs, "secrets", "only"))}
			wait := limited.start("wait", "only", "-o", "token").WaitFor("does not exist")
			fill := e.addUnfilled("only")
			wait.WaitFor("has not filled it")
			fill()
			harness.Equal(t, "token", wait.Wait().WantExit(0).Stdout, string(e.secret("only").Data["token"]))
			limited.tokens("wait", "another").WantExit(1).WantStderr("forbidden")
		})
	}
}

func TestWaitOutlivesExpiredAndDroppedWatches(t *testing.T) {
	e := newEnv(t)
	var watches atomic.Int32
	flaky := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !faultproxy.IsWatch(r) {
			server.ServeHTTP(w, r)
			return
		}
		switch watches.Add(1) {
		case 1:
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write([]byte(`{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}}`))
		case 2:
			panic(http.ErrAbortHandler)
		default:
			server.ServeHTTP(w, r)
		}
	})
	wait := flaky.start("wait", "secret/late")
	e.Eventually("a third watch", func() bool { return watches.Load() >= 3 })
	e.Add(e.legacySecret("late", "ci"))
	wait.Wait().WantExit(0).WantStdout("secret/late ready")
}

func TestWaitForKeys(t *testing.T) {
	e := newEnv(t)
	e.Add(&corev1.Secret{ObjectMeta: e.meta("tls"), StringData: map[string]string{"crt": "hidden", "key": ""}})
	wait := e.start("wait", "tls", "--key", "crt", "--key", "key").WaitFor("no value for key")
	e.patchSecret("tls", `{"stringData":{"key":"hidden"}}`)
	wait.Wait().WantExit(0).WantStdout("secret/tls ready").WantNo("hidden")
	e.tokens("wait", "tls", "--key", "key", "-o", "token").WantExit(1).WantStderr("no token")

	e.patchSecret("tls", `{"immutable":true}`)
	e.tokens("wait", "tls", "--key", "ca").WantExit(1).WantStderr("immutable")
}

func TestWaitForAnAccountOrASeries(t *testing.T) {
	e := newEnv(t)
	byAccount := e.start("wait", "--service-account", "later", "-o", "token").WaitFor("no legacy token")
	bySeries := e.start("wait", "series").WaitFor("does not exist")
	e.addLegacy(e.legacySecret("later-token-not-its-own", "ci"))
	made := e.create("later", "--type=legacy", "--name=series", "--create-service-account")

	bySeries.Wait().WantExit(0).WantStdout("secret/" + made.Name + " ready")
	e.pasting(byAccount.Wait().WantExit(0).Stdout).tokens("inspect").WantStdout(made.Subject)
}

func TestWaitFailsAtOnceForWhatCanNeverBeReady(t *testing.T) {
	e := newEnv(t)
	immutable, opaque := e.legacySecret("immutable", "ci"), e.legacySecret("opaque", "ci")
	immutable.Immutable, opaque.Type = new(true), corev1.SecretTypeOpaque
	expired, _ := e.bootstrapSecret(map[string]string{"expiration": "2001-01-01T00:00:00Z"})
	e.Add(immutable, opaque, expired)
	// The controller has come to the first two by the time that it fills this one.
	e.addLegacy(e.legacySecret("witness", "ci"))

	for name, cause := range map[string]string{"immutable": "is immutable", "opaque": "its type is Opaque", expired.Name: "Expired"} {
		harness.Equal(t, "stdout", e.tokens("wait", name, "-o", "token").WantExit(1).WantStderr(cause).Stdout, "")
	}
	harness.Equal(t, "keys filled in", len(e.secret("immutable").Data)+len(e.secret("opaque").Data), 0)
}

func TestWaitExplainsADeletion(t *testing.T) {
	e := newEnv(t)
	missing, foreign := e.legacySecret("missing", "nobody"), e.legacySecret("foreign", "ci")
	foreign.Annotations[corev1.ServiceAccountUIDKey] = "another"
	for secret, cause := range map[*corev1.Secret]string{missing: `"nobody" does not exist`, foreign: "another UID"} {
		before := len(e.Requests().To("watch", "secrets"))
		wait := e.start("wait", "secret/"+secret.Name)
		e.Eventually("a watch", func() bool { return len(e.Requests().To("watch", "secrets")) > before })
		e.Add(secret)
		harness.Equal(t, "errors with the cause", len(wait.Wait().WantExit(1).Lines("error:", cause)), 1)
		e.Eventually("the controller to delete it", func() bool { return e.secret(secret.Name) == nil })
	}

	e.addUnfilled("doomed")
	wait := e.start("wait", "doomed").WaitFor("has not filled it")
	e.deleteSecret("doomed")
	wait.Wait().WantExit(1).WantStderr("it was deleted")
}

func TestWaitEndsBySayingWhatWasMissing(t *testing.T) {
	e := newEnv(t)
	e.addUnfilled("stuck")
	result := e.start("wait", "stuck", "-o", "token").WaitFor("waiting for").Interrupt().WantExit(130)
	harness.Equal(t, "errors with the cause", len(result.Lines("error:", "secret/stuck", "has not filled it", "--service-account-private-key-file")), 1)
	harness.Equal(t, "stdout", result.Stdout, "")
	e.tokens("wait", "stuck", "--timeout=300ms").WantExit(4).WantStderr("timed out after 300ms")
}

func TestWaitForAKeyIgnoresASeriesOfThatName(t *testing.T) {
	e := newEnv(t)
	e.create("ci", "--name=release")
	wait := e.start("wait", "release", "--key=password").WaitFor("does not exist")
	e.Kubectl("create", "secret", "generic", "release", "--from-literal=password=x").WantExit(0)
	wait.Wait().WantExit(0).WantStdout("secret/release ready")
}
