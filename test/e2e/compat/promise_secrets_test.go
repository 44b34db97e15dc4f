package compat_test

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// longTTL keeps the fixtures' tokens from expiring.
const longTTL = " --ttl 30000d"

// storedTokens is a token and its successors, oldest first, with what the release listed for them.
type storedTokens struct {
	Secrets []corev1.Secret `json:"secrets"`
	Listed  []listedToken   `json:"listed"`
}

// listedToken has the fields of tokens list that come from a Secret's content.
type listedToken struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Subject     string   `json:"subject"`
	Status      string   `json:"status"`
	ID          string   `json:"id,omitempty"`
	Series      string   `json:"series,omitempty"`
	Expires     string   `json:"expires,omitempty"`
	Description string   `json:"description,omitempty"`
	Usages      []string `json:"usages,omitempty"`
	Groups      []string `json:"groups,omitempty"`
	Audiences   []string `json:"audiences,omitempty"`
}

func listTokens(e *harness.Env) []listedToken {
	e.T.Helper()
	return harness.Decode[struct{ Items []listedToken }](e.Ops(words(e, "tokens list -l test=NS -o json")...).WantExit(0)).Items
}

func secretsOf(e *harness.Env) []corev1.Secret {
	e.T.Helper()
	list, err := e.Client.CoreV1().Secrets(metav1.NamespaceAll).List(e.T.Context(), metav1.ListOptions{LabelSelector: "test=" + e.Namespace})
	e.Check(err)
	return list.Items
}

func recordTokens(e *harness.Env, create, rotate string) string {
	account := addAccount(e)
	name := harness.Decode[listedToken](e.Ops(words(e, "tokens create --labels test=NS --description fixture -o json "+create)...).WantExit(0)).Name
	if rotate != "" {
		e.Ops(words(e, "tokens rotate "+name+" "+rotate)...)
	}
	stored := storedTokens{Listed: listTokens(e), Secrets: secretsOf(e)}
	if stored.Secrets[0].Name != name {
		slices.Reverse(stored.Secrets)
	}
	for i := range stored.Secrets {
		secret := &stored.Secrets[i]
		e.Check(e.Client.CoreV1().Secrets(secret.Namespace).Delete(e.T.Context(), secret.Name, metav1.DeleteOptions{}))
		secret.ObjectMeta = storedMeta(secret.ObjectMeta)
		// The controller fills a legacy token again, with the key of the cluster at hand.
		if secret.Type == corev1.SecretTypeBootstrapToken {
			secret.Data["token-secret"] = []byte("0000000000000000")
			secret.StringData = map[string]string{}
			for key, value := range secret.Data {
				secret.StringData[key] = string(value)
			}
		}
		secret.Data = nil
	}
	text, err := yaml.Marshal(stored)
	e.Check(err)
	return anonymize(e, strings.ReplaceAll(string(text), string(account.UID), "ACCOUNT-UID"))
}

// restoreTokens creates the Secrets that the release stored for these arguments of create and
// rotate. Where one refers to another's UID, it gets the new one.
func restoreTokens(e *harness.Env, name, create, rotate string) storedTokens {
	e.T.Helper()
	text := released(e.T, "secrets/"+name+".yaml", func() string { return recordTokens(e.Beside(), create, rotate) })
	text = strings.ReplaceAll(inNamespace(e, text), "ACCOUNT-UID", string(addAccount(e).UID))
	for i := 0; ; i++ {
		var stored storedTokens
		e.Check(yaml.UnmarshalStrict([]byte(text), &stored))
		if i == len(stored.Secrets) {
			return stored
		}
		secret := &stored.Secrets[i]
		oldUID := secret.UID
		secret.UID = ""
		e.Add(secret)
		text = strings.ReplaceAll(text, string(oldUID), string(secret.UID))
		if secret.Type == corev1.SecretTypeServiceAccountToken {
			e.AwaitToken(secret.Name)
		}
	}
}

func TestPromiseTokenSecrets(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ create, rotate string }{
		"bound-rotation-failed":    {"ci --name series-NS" + longTTL, "-- false"},
		"bound":                    {"ci --audience vault" + longTTL, ""},
		"bound-rotated":            {"ci" + longTTL, "--keep-previous"},
		"bound-series-rotated":     {"ci --name series-NS" + longTTL, "--keep-previous"},
		"legacy":                   {"ci --type legacy", ""},
		"legacy-series-rotated":    {"ci --type legacy --name series-NS", "--keep-previous"},
		"bootstrap":                {"--type bootstrap --ttl never --usages authentication --groups system:bootstrappers:edge", ""},
		"bootstrap-series-rotated": {"--type bootstrap --name series-NS" + longTTL, "--keep-previous"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			stored := restoreTokens(e, name, c.create, c.rotate)
			harness.Equal(t, "the list", fmt.Sprint(listTokens(e)), fmt.Sprint(stored.Listed))

			newest := stored.Secrets[len(stored.Secrets)-1]
			was := stored.Listed[slices.IndexFunc(stored.Listed, func(token listedToken) bool { return token.Name == newest.Name })]
			handle := newest.Name
			if was.Series != "" {
				handle = was.Series
				harness.Equal(t, "the series' current token", harness.Decode[listedToken](e.Ops("tokens", "describe", handle, "-o", "json").WantExit(0)).Name, newest.Name)
			}

			// The successor inherits all but the name, and a lifetime of the same length.
			is := harness.Decode[listedToken](e.Ops("tokens", "rotate", handle, "--wait=false", "-o", "json").WantExit(0))
			harness.Equal(t, "the successor expires no sooner", is.Expires >= was.Expires && (is.Expires == "") == (was.Expires == ""), true)
			was.Name, was.ID, was.Expires, was.Subject = is.Name, is.ID, is.Expires, strings.Replace(was.Subject, was.ID, is.ID, 1)
			harness.Equal(t, "the successor", fmt.Sprint(is), fmt.Sprint(was))
			harness.Equal(t, "Secrets after the rotation", len(secretsOf(e)), 1)

			e.Ops("tokens", "revoke", is.Name, "--wait=false").WantExit(0)
			harness.Equal(t, "Secrets after the revocation", len(secretsOf(e)), 0)
		})
	}
}

func TestPromiseSeriesIsRevokedWhole(t *testing.T) {
	e := harness.New(t)
	restoreTokens(e, "bound-series-revoked", "ci --name deploy"+longTTL, "--keep-previous")
	e.Ops(words(e, "tokens prune -n NS")...).WantExit(0)
	harness.Equal(t, "Secrets after a prune", len(secretsOf(e)), 2)
	e.Ops("tokens", "revoke", "deploy", "--wait=false").WantExit(0)
	harness.Equal(t, "Secrets after the revocation", len(secretsOf(e)), 0)
}

// A pipeline holds a kubeconfig from the release, and renews it in place with the token that is in it.
func TestPromiseKubeconfig(t *testing.T) {
	e := harness.New(t)
	secret := restoreTokens(e, "bound-in-a-kubeconfig", "ci --name deploy"+longTTL, "").Secrets[0]
	fixture := released(t, "kubeconfig.yaml", func() string {
		e := e.Beside()
		addAccount(e)
		return normalize(e, e.Ops("tokens", "create", "ci", "--name", "deploy", "-o", "kubeconfig").WantExit(0).Stdout)
	})
	request, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).CreateToken(t.Context(), "ci", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name}},
	}, metav1.CreateOptions{})
	e.Check(err)
	path := filepath.Join(e.Dir, "ci.kubeconfig")
	write(t, path, strings.NewReplacer(
		"NS", e.Namespace, "SERVER", strings.TrimPrefix(e.Cluster.Server, "https://"), "JWT", request.Status.Token, "CERTIFICATE", base64.StdEncoding.EncodeToString(e.Cluster.CA),
	).Replace(fixture))
	e.Check(e.Cluster.Grant(t.Context(), "system:serviceaccount:"+e.Namespace+":ci", e.Namespace, harness.ReadRoles(t, releasedRoles, "tokens-rotate")[0].Rules...))

	pipeline := e.WithEnv("KUBECONFIG=" + path)
	pipeline.Ops("tokens", "rotate", "deploy", "-n", e.Namespace, "-o", "kubeconfig", "--output-file", path, "--wait=false").WantExit(0).
		WantStdout("secret/" + secret.Name + " revoked")
	harness.Equal(t, "the renewed file", normalize(e, read(t, path)), fixture)
	harness.Equal(t, "it has the old token", strings.Contains(read(t, path), request.Status.Token), false)
	pipeline.Kubectl("get", "secrets").WantExit(0).WantStdout("deploy-")
}
