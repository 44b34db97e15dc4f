package tokens_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// These checks would disturb other tests, so they take turns on a cluster of their own.
func TestOnAControlPlaneOfItsOwn(t *testing.T) {
	t.Parallel()
	keyFile := filepath.Join(t.TempDir(), "signing.key")
	writeNewKey(t, keyFile)
	e := withAccount(harness.Private(t, sandbox.Options{TokenCleaner: true, APIServerFlags: []string{
		"--enable-bootstrap-token-auth=false",
		"--service-account-key-file=" + keyFile, "--service-account-signing-key-file=" + keyFile,
	}}))
	before := e.create("ci")
	writeNewKey(t, keyFile)
	waitThroughARestart(e)
	tokenOfARetiredKeyIsInvalidated(e, before)
	createWhereBootstrapTokensAreOff(e)
	joinCommandWaitsForAFreshSignature(e)
	cleanerRemovesWhatListCallsExpired(e)
}

// These need a second cluster, and bindings that would give other tests' users rights.
func TestOnASecondCluster(t *testing.T) {
	t.Parallel()
	e := withAccount(harness.Private(t, sandbox.Options{
		// As on EKS.
		APIServerFlags: []string{"--service-account-max-token-expiration=24h"},
	}))
	tokenOfAnotherClusterIsNeverSent(withAccount(harness.Shared(t)), e)
	recipesOfThePipelineGuideWork(e)
	accessAgreesWithSubjectAccessReview(e)
}

func waitThroughARestart(e *env) {
	wait := e.start("wait", "late", "-o", "token").WaitFor("does not exist")
	e.Sandbox.StopAPIServer()
	wait.WaitFor("will keep trying")
	e.Check(e.Sandbox.StartAPIServer(e.T.Context()))
	value := e.addLegacy(e.legacySecret("late", "ci"))
	harness.Equal(e.T, "token", wait.Wait().WantExit(0).Stdout, value)
	e.deleteSecret("late")
}

func createWhereBootstrapTokensAreOff(e *env) {
	result := e.tokens("create", e.typeArgs("bootstrap")...).WantExit(1).WantStderr("--enable-bootstrap-token-auth", "nothing was left behind")
	harness.Equal(e.T, "stdout", result.Stdout, "")
	e.wantStored()
}

func joinCommandWaitsForAFreshSignature(e *env) {
	secret, value := e.bootstrapSecret(map[string]string{"usage-bootstrap-signing": "true"})
	configMaps, ctx := e.Client.CoreV1().ConfigMaps(metav1.NamespacePublic), e.T.Context()
	info, err := configMaps.Get(ctx, "cluster-info", metav1.GetOptions{})
	e.Check(err)
	replaceInfo := func(signerMayWrite bool) {
		e.Add(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: info.Namespace, Name: info.Name},
			Immutable:  new(!signerMayWrite),
			Data:       map[string]string{"kubeconfig": info.Data["kubeconfig"], "jws-kubeconfig-" + value[:6]: "e30..c3RhbGU"},
		})
	}
	e.Check(configMaps.Delete(ctx, info.Name, metav1.DeleteOptions{}))
	e.Add(secret)

	wait := e.start("wait", value[:6], "-o", "join-command").WaitFor("the ConfigMap does not exist")
	replaceInfo(false)
	wait.WaitFor("stale", "bootstrapsigner")
	e.Check(configMaps.Delete(ctx, info.Name, metav1.DeleteOptions{}))
	replaceInfo(true)
	harness.Equal(e.T, "token", strings.Fields(wait.Wait().WantExit(0).Stdout)[4], value)
}

func cleanerRemovesWhatListCallsExpired(e *env) {
	expired, _ := e.bootstrapSecret(map[string]string{"expiration": "2001-01-01T00:00:00Z"})
	e.Add(expired)
	e.Eventually("the cleaner", func() bool { return e.list()[expired.Name].Status != "Expired" })
	e.tokens("revoke", expired.Name).WantExit(1).WantStderr("no token")
}

func writeNewKey(t *testing.T, path string) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err = cmp.Or(err, os.WriteFile(path, key, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func tokenOfARetiredKeyIsInvalidated(e *env, bound token) {
	// The token controller has a key of its own here, so this one takes the header and signature of the bound token.
	header, _, _ := strings.Cut(bound.Token, ".")
	_, rest, _ := strings.Cut(e.addLegacy(e.legacySecret("old", "ci")), ".")
	claims, _, _ := strings.Cut(rest, ".")
	rest = claims + bound.Token[strings.LastIndex(bound.Token, "."):]
	e.patchSecret("old", `{"stringData":{"token":"`+header+"."+rest+`"}}`)
	e.addLegacy(e.legacySecret("new", "ci"))
	fresh, listed := e.create("ci"), e.list()
	for name, want := range map[string]string{
		bound.Name: "Invalidated", "old": "Invalidated", fresh.Name: "Valid", "new": "Valid",
	} {
		harness.Equal(e.T, name, listed[name].Status, want)
	}
	e.wantAccepted(bound.Token, false)
	e.pasting(bound.Token).tokens("inspect", "--exit-code").WantExit(0).WantStdout("no longer has")
	e.pasting(header+"."+rest).tokens("inspect", "--exit-code").WantExit(1).WantStdout("external signer")
	e.tokens("revoke", "old", "new", noWait).WantExit(0)
}
