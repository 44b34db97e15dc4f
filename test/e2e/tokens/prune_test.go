package tokens_test

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestPruneRemovesOnlyWhatIsDead(t *testing.T) {
	e := newEnv(t)
	e.addAccount("gone")
	valid, expired, mounted := e.create(e.typeArgs("bound")...), e.create(e.typeArgs("bound")...), e.create(e.typeArgs("bound")...)
	orphan := e.create("gone", "--labels", e.mine)
	e.deleteAccount("gone")
	e.expire(expired)
	e.expire(mounted)
	e.addPod("app", mounting(mounted.Name))
	e.addPullSecret("live-pull", "live", e.addLegacy(e.legacySecret("live", "ci")))
	e.addPullSecret("dead-pull", "dead", "x")
	e.Add(&corev1.Secret{ObjectMeta: e.meta("malformed"), Type: "kubectl-ops/bound-token"}, &corev1.Secret{ObjectMeta: e.meta("password")})
	e.patchAccount("ci", `{"secrets":[{"name":"build-token-x7k2p"},{"name":"git-login"},{"name":"password"}]}`)

	before := e.stored()
	e.tokens("prune", "-n", e.Namespace, "--dry-run").WantExit(0).WantStdout("secret/"+expired.Name+" pruned in namespace "+e.Namespace+": expired at", "(dry run)")
	e.wantStored(before...)
	e.tokens("prune", "-n", e.Namespace).WantExit(0).WantStdout(orphan.Name, "secret/dead-pull deleted").WantStderr("left secret/"+mounted.Name, "pod/app")
	e.wantStored(valid.Name, mounted.Name, "live", "live-pull", "malformed", "password")
	e.wantReferences("ci", false, "build-token-x7k2p", "dead", "dead-pull")
	e.wantReferences("ci", true, "live", "live-pull", "password", "registry", "git-login")
	harness.Equal(t, "a second run", e.tokens("prune", "-n", e.Namespace).WantExit(0).WantStderr("Nothing to prune").Stdout, "")
}

func TestPruneLeavesBootstrapTokensThatAreMalformedOrWereExtended(t *testing.T) {
	e := newEnv(t)
	past := map[string]string{"expiration": "2001-01-01T00:00:00Z"}
	expired, _ := e.bootstrapSecret(past)
	extended, _ := e.bootstrapSecret(past)
	malformed, _ := e.bootstrapSecret(map[string]string{"expiration": "2001-01-01"})
	e.Add(expired, extended, malformed)
	e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete {
			_, err := e.Client.CoreV1().Secrets(system).Patch(r.Context(), extended.Name, types.MergePatchType, []byte(`{"data":{"expiration":null}}`), metav1.PatchOptions{})
			harness.Equal(t, "the rival's error", err, nil)
		}
		server.ServeHTTP(w, r)
	}).tokens("prune", "-l", e.mine, "-o", "name").WantExit(0).WantStdout("secret/" + expired.Name).WantStderr("changed after it was judged")
	e.wantStored(extended.Name, malformed.Name)
}

func TestPruneTakesNoUnreadableAccountForAMissingOne(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound")...)
	limited := shell{e.WithRights().Grant(e.Namespace, harness.Rule("get,list,delete", "secrets"))}
	limited.tokens("prune", "-n", e.Namespace).WantExit(1).WantStderr("not everything could be checked")
	e.wantStored(made.Name)
}

func TestPruneGoesByTheServersClock(t *testing.T) {
	e := newEnv(t)
	secret, _ := e.bootstrapSecret(map[string]string{"expiration": "2001-01-01T00:00:00Z"})
	e.Add(secret)
	shell{e.WithServerClock(time.Until(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)))}.tokens("prune", "-l", e.mine).WantExit(0)
	e.wantStored(secret.Name)
}
