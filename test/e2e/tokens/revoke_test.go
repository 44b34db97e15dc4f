package tokens_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestRevokeTakesPullSecretsAndReferencesAlong(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"old", "old-pull"} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.addPullSecret("old-pull", "old", e.addLegacy(e.legacySecret("old", "ci")))
			e.tokens("revoke", name, "--dry-run").WantExit(0).WantStdout("secret/old revoked (dry run)", "secret/old-pull deleted", "serviceaccount/ci updated")
			harness.Equal(t, "writes", len(e.Requests().Writes()), 0)
			e.tokens("revoke", name, "--dry-run=server").WantExit(0)
			e.wantStored("old", "old-pull")
			e.wantReferences("ci", true, "old", "old-pull")

			e.tokens("revoke", name, noWait, "-o", "json").WantExit(0).WantStdout(`"kind": "TokenChangeList"`, `"action": "revoked"`)
			e.wantStored()
			e.wantReferences("ci", false, "old", "old-pull")
			e.wantReferences("ci", true, "registry")
		})
	}
}

func TestRevokeRefusesBeforeItChangesAnything(t *testing.T) {
	e := newEnv(t)
	free := e.create(e.typeArgs("bound")...).Name
	e.addPullSecret("used-pull", "used", e.addLegacy(e.legacySecret("used", "ci")))
	e.Add(&corev1.Secret{ObjectMeta: e.meta("password")})
	e.addPod("mounts", mounting("used"))
	e.addPod("pulls", func(spec *corev1.PodSpec) { spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "used-pull"}} })
	e.addPod("reads", func(spec *corev1.PodSpec) {
		spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "used"}}}}
	})
	e.Finish(e.addPod("finished", mounting("used")).Name)

	e.tokens("revoke", free, "password", "--force").WantExit(3).WantStderr("is no token")
	e.tokens("revoke", "used").WantExit(3).WantStderr("pod/mounts, pod/pulls, pod/reads;", "--force")
	blind := shell{e.WithRights().Grant(e.Namespace, harness.Rule("get,list,delete", "secrets"))}
	blind.tokens("revoke", "used").WantExit(3).WantStderr("may not list them")
	e.wantStored(free, "used", "used-pull", "password")

	described := harness.Decode[token](e.tokens("describe", "used", "-o", "json").WantExit(0))
	harness.SameItems(t, "pods", described.Pods, []string{"mounts", "pulls", "reads"})
	harness.SameItems(t, "pull Secrets", described.PullSecrets, []string{"used-pull"})
	e.tokens("describe", "used-pull").WantExit(0).WantStdout("system:serviceaccount:"+e.Namespace+":ci", "never", "pod/mounts", "secret/used-pull")
	blind.tokens("describe", "used").WantExit(0).WantStdout("<unknown>").WantStderr("pods are not shown")

	// The token goes first, so lacking the right to tidy up cannot leave it alive.
	blind.tokens("revoke", free, "used", "--force", noWait).WantExit(1).WantStderr("the tokens are gone", "serviceaccount/ci")
	e.wantStored("used-pull", "password")
}

func TestRevokeByAccountAndBySeries(t *testing.T) {
	e := newEnv(t)
	e.addAccount("ci-2")
	e.create(e.typeArgs("bound")...)
	e.create(e.typeArgs("legacy")...)
	other := e.create("ci-2", "--labels", e.mine, "--name=other")
	e.tokens("revoke", "--service-account=ci", noWait).WantExit(0).WantStderr("kubectl create token")
	e.wantStored(other.Name)
	e.tokens("revoke", "--service-account=typo").WantExit(1).WantStderr("does not exist")

	// An ordinary Secret of the series' name is where its token is kept, not what is meant.
	e.Add(&corev1.Secret{ObjectMeta: e.meta("other")})
	e.rotate("other", "--keep-previous")
	e.tokens("revoke", "missing", "other", noWait).WantExit(1).WantStderr(`no token "missing"`)
	e.wantStored("other")
	e.tokens("revoke", "missing", "--ignore-not-found").WantExit(0)
}

func TestRevokeRefusesAnAmbiguousName(t *testing.T) {
	e := newEnv(t)
	bootstrap := e.create(e.typeArgs("bootstrap")...)
	e.addLegacy(e.legacySecret(bootstrap.ID, "ci"))
	e.tokens("revoke", bootstrap.ID).WantExit(3).WantStderr("means both")
	// It spares no other token, and then something has changed.
	e.tokens("revoke", bootstrap.ID, e.create(e.typeArgs("bound")...).Name, noWait).WantExit(1).WantStderr("means both")
	harness.SameItems(t, "tokens", slices.Collect(maps.Keys(e.list("-n", e.Namespace, "--type=bound"))), nil)
	e.tokens("revoke", "secret/"+bootstrap.ID, noWait).WantExit(0)
	e.wantStored(bootstrap.Name)
}

func TestRevokeDeletesByUID(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("swapped", "ci"))
	deletion := e.HoldBack(func(r *http.Request) bool { return r.Method == http.MethodDelete })
	revoke := shell{deletion.Shell}.start("revoke", "swapped")
	deletion.Await()
	e.deleteSecret("swapped")
	e.Add(&corev1.Secret{ObjectMeta: e.meta("swapped")})
	deletion.Open()
	revoke.Wait().WantExit(1).WantStderr("was replaced meanwhile")
	e.wantStored("swapped")
}

func TestRevokeRetriesAConflictOnTheAccount(t *testing.T) {
	e := newEnv(t)
	e.addPullSecret("old-pull", "old", e.addLegacy(e.legacySecret("old", "ci")))
	var patches atomic.Int32
	e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch && patches.Add(1) == 1 {
			_, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).Patch(r.Context(), "ci", types.StrategicMergePatchType,
				[]byte(`{"secrets":[{"name":"added-meanwhile"}]}`), metav1.PatchOptions{})
			harness.Equal(t, "the rival's error", err, nil)
		}
		server.ServeHTTP(w, r)
	}).tokens("revoke", "old", noWait).WantExit(0)
	e.wantReferences("ci", false, "old", "old-pull")
	e.wantReferences("ci", true, "added-meanwhile")
}

// request gets a token as `kubectl create token` does, which 1.23 lacks.
func (e *env) request(account string, boundTo *authenticationv1.BoundObjectReference) string {
	e.T.Helper()
	issued, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).CreateToken(e.T.Context(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: boundTo}}, metav1.CreateOptions{})
	e.Check(err)
	return issued.Status.Token
}

func TestRevokeGivesTheRemedyForATokenWithNoSecretOfItsOwn(t *testing.T) {
	e := newEnv(t)
	e.addPod("app", func(spec *corev1.PodSpec) { spec.ServiceAccountName = "ci" })
	e.Add(&corev1.Secret{ObjectMeta: e.meta("password")})
	legacy := e.addLegacy(e.legacySecret("legacy", "ci"))
	unbound := e.request("ci", nil)
	for value, remedy := range map[string]string{
		unbound: "kubectl delete serviceaccount/ci -n " + e.Namespace,
		e.request("ci", &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: "app"}):         "kubectl delete pod/app",
		e.request("ci", &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: "password"}): "kubectl delete secret/password",
		legacy[:len(legacy)-10]: "tokens revoke secret/legacy",
	} {
		e.pasting(value).tokens("revoke", "--stdin").WantExit(3).WantStderr(remedy).WantNo(value)
		e.pasting(value).tokens("inspect").WantExit(0).WantStdout(remedy).WantNo(value)
	}
	bootstrap := e.create(e.typeArgs("bootstrap")...)
	e.pasting(bootstrap.ID+"."+strings.Repeat("0", 16)).tokens("revoke", "--stdin").WantExit(1).WantStderr("secret/" + bootstrap.Name)
	e.wantStored("password", "legacy", bootstrap.Name)

	e.deleteAccount("ci")
	e.pasting(unbound).tokens("revoke", "--stdin", noWait).WantExit(0).WantStderr("does not exist")
}

func TestRevokeFailsForATokenThatTheNextSyncBringsBack(t *testing.T) {
	e := newEnv(t)
	argo, flux, helm := e.legacySecret("argo", "ci"), e.legacySecret("flux", "ci"), e.legacySecret("helm", "ci")
	argo.Annotations["argocd.argoproj.io/tracking-id"] = "shop:/Secret:shop/argo"
	flux.Labels["kustomize.toolkit.fluxcd.io/name"] = "shop"
	helm.Annotations["meta.helm.sh/release-name"] = "shop"
	join, _ := e.bootstrapSecret(nil)
	join.Labels["app.kubernetes.io/instance"] = "nodes"
	e.Add(argo, flux, helm, join)
	for _, secret := range []*corev1.Secret{argo, flux, helm, join} {
		e.tokens("wait", secret.Name).WantExit(0)
		e.tokens("rotate", secret.Name).WantExit(3).WantStderr("next sync")
		e.tokens("revoke", secret.Name, noWait).WantExit(1).WantStdout("revoked").WantStderr("next sync")
	}
	e.wantStored()
	// No repository has a Secret that we made.
	ours := e.create("ci", "--type=legacy", "--labels=app.kubernetes.io/instance=shop")
	e.tokens("revoke", ours.Name, noWait).WantExit(0)
}

func TestRevokingACopyNamesTheOriginal(t *testing.T) {
	e := newEnv(t)
	value := e.addLegacy(e.legacySecret("original", "ci"))
	for _, name := range []string{"copy", "second", "third"} {
		secret := e.legacySecret(name, "ci")
		secret.Data = map[string][]byte{"token": []byte(value)}
		e.Add(secret)
	}
	e.tokens("revoke", "copy", noWait).WantExit(1).WantStderr("revoke secret/original")
	e.tokens("revoke", "second", "original", noWait).WantExit(0)
	e.tokens("revoke", "third", noWait).WantExit(0)
}

func TestMountedTokenSparesNoOther(t *testing.T) {
	e := newEnv(t)
	mounted := e.addLegacy(e.legacySecret("mounted", "ci"))
	e.addPod("app", mounting("mounted"))
	for _, args := range [][]string{{"--stdin"}, {"mounted", "free"}, {"-l", e.mine}, {"--service-account=ci"}} {
		text := mounted + "\n" + e.addLegacy(e.legacySecret("free", "ci"))
		e.pasting(text).tokens("revoke", append(args, noWait)...).WantExit(1).WantStderr("secret/mounted", "pod/app")
		e.wantStored("mounted")
	}
}

func TestProxysNotFoundIsNoProofOfDeath(t *testing.T) {
	e := newEnv(t)
	lost := e.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	given := lost.pasting(e.request("ci", nil))
	given.tokens("revoke", "--stdin", "--ignore-not-found").WantExit(1)
	given.tokens("inspect", "--exit-code").WantExit(1)
	lost.tokens("revoke", "any", "--ignore-not-found").WantExit(1)
}
