package tokens_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// What inspect and revoke --stdin say of a token's text must be true, also if the text is another
// cluster's, damaged, or among much else.

// tokenOfAnotherClusterIsNeverSent gives tokens of one cluster to another, which has the same
// namespace, account and Secret.
func tokenOfAnotherClusterIsNeverSent(issuer, other *env) {
	namespace := issuer.Namespace + "-both"
	values := map[string]string{}
	for _, e := range []*env{other, issuer} {
		values["bound"] = e.create("ci", "-n", namespace, "--create-service-account").Token
		secret := e.legacySecret("same-name", "ci")
		secret.Namespace = namespace
		e.Add(secret)
		values["legacy"] = e.tokens("wait", "same-name", "-n", namespace, "-o", "token").WantExit(0).Stdout
	}
	bootstrap := issuer.create(issuer.typeArgs("bootstrap")...).Token

	var sent atomic.Bool
	watch := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		request := r.Header.Get("Authorization") + r.URL.String() + faultproxy.Body(r)
		if r.Method != http.MethodGet || slices.ContainsFunc([]string{values["bound"], values["legacy"], bootstrap}, func(value string) bool { return strings.Contains(request, value) }) {
			sent.Store(true)
		}
		server.ServeHTTP(w, r)
	}
	admin := other.through(watch)
	ordinary := *other
	ordinary.Env = new(*other.Env)
	ordinary.Shell = other.WithRights(harness.Rule("get,list,delete", "secrets"), harness.Rule("get,list", "serviceaccounts"))
	user := ordinary.through(watch)

	for _, value := range values {
		admin.pasting(value).tokens("revoke", "--stdin").WantExit(1).WantStderr("another cluster issued it")
		admin.pasting(value).tokens("inspect", "--exit-code").WantExit(1).WantStdout("Unknown", "another cluster")
		// Without the cluster's keys, it cannot be known.
		user.pasting(value).tokens("inspect", "--exit-code").WantExit(1).WantStdout("Unknown").WantStderr("Warning: 127.0.0.1:")
	}
	user.pasting(values["bound"]+"\n"+values["legacy"]+"\n"+bootstrap).tokens("revoke", "--stdin").WantExit(1).
		WantStderr("2 of the 3", "Warning: line 1, column 1: 127.0.0.1:", "Warning: line 3, column 1: 127.0.0.1:", "may still work there")
	harness.Equal(other.T, "a token was sent, or something written", sent.Load(), false)
}

// damaged changes one character of a token's text, or of the JSON that holds a JWT's claims.
func damaged(value, part string) string {
	change := func(text string, at int) string {
		return text[:at] + map[bool]string{true: "1", false: "0"}[text[at] == '0'] + text[at+1:]
	}
	if at := strings.LastIndex(value, part); at >= 0 {
		return change(value, at+len(part)/2)
	}
	parts := strings.Split(value, ".")
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	parts[1] = base64.RawURLEncoding.EncodeToString([]byte(change(string(claims), strings.Index(string(claims), part)+len(part)-2)))
	return strings.Join(parts, ".")
}

func TestDamagedCopyNeverGivesAFalseSuccess(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		made := e.create(e.typeArgs(tokenType)...)
		parts := []string{made.Token[len(made.Token)-10:], cmp.Or(made.ID, made.Name)}
		switch tokenType {
		case "bound":
			parts = []string{made.Name, string(e.secret(made.Name).UID)}
		case "legacy":
			parts = append(parts, string(e.account.UID))
		}
		mayNotReadKeys := shell{e.WithRights(harness.Rule("get,list,delete", "secrets"), harness.Rule("get,list", "serviceaccounts"))}
		for _, part := range parts {
			for _, user := range []shell{e.shell, mayNotReadKeys} {
				given := user.pasting(damaged(made.Token, part))
				harness.Equal(t, "revoke fails", given.tokens("revoke", "--stdin").WantStderr("secret/"+made.Name).Code != 0, true)
				given.tokens("inspect", "--exit-code").WantExit(1).WantStdout("Unknown", "damaged")
			}
		}
		e.wantStored(made.Name)
	})
}

func TestDamagedNamespaceShowsWithoutTheClustersKeys(t *testing.T) {
	e := newEnv(t)
	given := damaged(e.create("ci").Token, `"namespace":"`+e.Namespace)
	shell{e.WithRights(harness.Rule("get,list,delete", "secrets"))}.pasting(given).tokens("revoke", "--stdin").WantExit(1).WantStderr("damaged")
}

func TestBoundTokenWithADamagedSignatureStillNamesItsSecret(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound")...)
	given := e.pasting(damaged(made.Token, made.Token[len(made.Token)-10:]))
	given.tokens("inspect").WantExit(0).WantStdout("Unknown", "damaged copy")
	given.tokens("revoke", "--stdin", noWait).WantExit(0).WantStdout("secret/" + made.Name + " revoked")
}

func TestRestoredSecretOfABoundTokenIsInvalidated(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound")...)
	backup := e.secret(made.Name)
	e.deleteSecret(made.Name)
	backup.UID, backup.ResourceVersion = "", ""
	e.Add(backup)

	harness.Equal(t, "status", e.list()[made.Name].Status, "Invalidated")
	e.tokens("wait", made.Name).WantExit(1).WantStderr("backup")
	e.pasting(made.Token).tokens("inspect", "--exit-code").WantExit(0).WantStdout("Revoked")
	e.tokens("prune", "-n", e.Namespace).WantExit(0).WantStdout(made.Name + " pruned")
}

func TestRevokeSaysHowLongOtherAudiencesMayAcceptTheToken(t *testing.T) {
	e := newEnv(t)
	made := e.create("ci", "--audience=vault", "--name=vault")
	until := "until " + made.Expires.Format(time.RFC3339)
	e.tokens("rotate", "vault", noWait).WantExit(0).WantStderr("only the signature (audience vault)", until)
	e.pasting(made.Token).tokens("inspect").WantExit(0).WantStdout("Revoked", until)
	e.tokens("revoke", "vault", noWait).WantExit(0).WantStderr("only the signature")
	e.tokens("revoke", e.create("ci").Name, noWait).WantExit(0).WantNo("Warning")
}

func TestRevokeOutlastsTheCacheOfAnAPIServerThatItNeverMeets(t *testing.T) {
	eachType(t, func(_ *testing.T, e *env, tokenType string) {
		made := e.create(e.typeArgs(tokenType)...)
		e.wantAccepted(made.Token, true)
		// The plugin's own server has no cached answer, while the real one has.
		uncached := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Method == http.MethodPost {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			server.ServeHTTP(w, r)
		})
		uncached.pasting(made.Token).tokens("revoke", "--stdin").WantExit(0)
		e.wantAccepted(made.Token, false)
	})
}

func TestKubeadmsTimerForItsCertificatesIsListedAsWhatItIs(t *testing.T) {
	e := newEnv(t)
	timer, _ := e.bootstrapSecret(map[string]string{
		"description": "Proxy for managing TTL for the kubeadm-certs secret", "expiration": time.Now().Add(2 * time.Hour).Format(time.RFC3339),
	})
	delete(timer.Data, "usage-bootstrap-authentication")
	e.Add(timer)
	e.tokens("list", "-l", e.mine, "--access").WantExit(0).WantStdout("Valid", "None", "timer for secret/kubeadm-certs")
	e.tokens("rotate", timer.Name).WantExit(3).WantStderr("upload-certs")
	e.tokens("revoke", timer.Name, noWait).WantExit(0).WantStderr("secret/kubeadm-certs is deleted with")
}

func TestLeakedLogIsCleanedUp(t *testing.T) {
	e := newEnv(t)
	bound, legacy, safe := e.create(e.typeArgs("bound")...), e.create(e.typeArgs("legacy")...), e.create(e.typeArgs("bound")...)
	join := e.create(e.typeArgs("bootstrap")...)
	log := strings.Join([]string{
		"+ curl -H 'Authorization: Bearer " + bound.Token + "'",
		strings.Repeat("compiling\n", 200_000) + join.JoinCommand,
		e.Kubectl("get", "secret", legacy.Name, "-o", "json").WantExit(0).Stdout,
		bound.Token,
	}, "\n")
	values := []string{bound.Token, legacy.Token, join.Token}

	type location struct{ Line, Column int }
	found := harness.Decode[struct {
		Kind  string
		Items []struct {
			Secret, Status string
			Locations      []location
		}
	}](e.pasting(log).tokens("inspect", "--exit-code", "-o", "json").WantExit(3).WantNo(values...))
	harness.Equal(t, "found", fmt.Sprint(found.Kind, len(found.Items)), "TokenInspectionList3")
	harness.Equal(t, "the first", fmt.Sprint(found.Items[0].Secret, len(found.Items[0].Locations), found.Items[0].Locations[0]), fmt.Sprint(bound.Name, 2, location{1, 34}))
	harness.Equal(t, "the line of the second", found.Items[1].Locations[0].Line, 200_002)

	// A token that cannot be revoked fails the command, and spares no other.
	e.pasting(log+"\n"+e.request("ci", nil)).tokens("revoke", "--stdin", noWait).WantExit(1).WantNo(values...).
		WantStdout(bound.Name, legacy.Name, join.Name).WantStderr("line 200002", "kubectl delete serviceaccount/ci", "1 of the 4")
	e.wantStored(safe.Name)
	e.pasting(log).tokens("inspect", "--exit-code").WantExit(0).WantStdout("Found at:", "Revoked")
	e.pasting("a clean log").tokens("inspect", "--exit-code").WantExit(0)
	e.pasting("a clean log").tokens("revoke", "--stdin").WantExit(1)
	e.pasting("a clean log").tokens("revoke", "--stdin", "--ignore-not-found").WantExit(0)
}

func TestTextOverTheLimitIsRefusedAndRevokesNothing(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound")...)
	e.WriteFile("big.log", made.Token+"\n")
	e.Check(os.Truncate(filepath.Join(e.Dir, "big.log"), 100<<20))
	e.Run("sh", "-c", "kubectl ops tokens inspect --exit-code < big.log").WantExit(3)
	e.Run("sh", "-c", "echo >> big.log; kubectl ops tokens revoke --stdin < big.log").WantExit(1).WantStderr("100 MiB")
	e.Run("sh", "-c", "cat big.log /dev/zero | kubectl ops tokens revoke --stdin").WantExit(1).WantStderr("100 MiB")
	e.wantStored(made.Name)
}
