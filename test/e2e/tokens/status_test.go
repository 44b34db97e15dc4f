package tokens_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// flaw sets one field of a bootstrap Secret; %s stands for what the field held.
type flaw struct{ key, format, status, reason string }

func bootstrapFlaws() []flaw {
	const authentication = "usage-bootstrap-authentication"
	return []flaw{
		{"expiration", "", "Valid", ""},
		{"expiration", "2999-01-01T00:00:00Z", "Valid", ""},
		{"expiration", "2999-01-01T00:00:00.5+05:30", "Valid", ""},
		{"expiration", "9999-12-31T23:59:59-10:00", "Valid", ""},
		{"expiration", "2001-01-01T00:00:00Z", "Expired", "2001-01-01"},
		{"expiration", "0001-01-01T00:00:00Z", "Expired", "expired"},
		{"expiration", "2999-01-01", "Malformed", "expiration"},
		{"expiration", "2999-01-01T00:00:00Z\n", "Malformed", "newline"},
		{"token-secret", "%s\n", "Malformed", "newline"},
		{"token-secret", "", "Malformed", "token-secret"},
		{"token-id", "zzzzzz", "Malformed", "token-id differs"},
		{"token-id", " %s", "Malformed", "space"},
		{authentication, "True", "Malformed", `not exactly "true"`},
		{authentication, "false", "Malformed", "no usage"},
		{"usage-bootstrap-signing", "true", "Valid", ""},
		{"usage-bootstrap-signing", "yes", "Valid", "usage-bootstrap-signing"},
		{"auth-extra-groups", "system:bootstrappers:a,system:bootstrappers:b", "Valid", ""},
		{"auth-extra-groups", "system:bootstrappers:a, system:bootstrappers:b", "Malformed", "space"},
		{"auth-extra-groups", "system:bootstrappers:a,", "Malformed", "group 2"},
		{"auth-extra-groups", "system:masters", "Malformed", "group 1"},
		{"description", "\x1b[2J\n\xff", "Valid", ""},
	}
}

func TestBootstrapStatusIsTheServersAnswer(t *testing.T) {
	e := newEnv(t)
	flaws, random := bootstrapFlaws(), rand.New(rand.NewPCG(1, 2))
	var cases [][]flaw
	for _, single := range flaws {
		cases = append(cases, []flaw{single})
	}
	for range 80 {
		cases = append(cases, []flaw{flaws[random.IntN(len(flaws))], flaws[random.IntN(len(flaws))], flaws[random.IntN(len(flaws))]})
	}
	// The server learns of Secrets in order, so once it takes this last one it knows them all.
	cases = append(cases, nil)

	names, values := make([]string, len(cases)), make([]string, len(cases))
	for i, applied := range cases {
		secret, value := e.bootstrapSecret(nil)
		for _, f := range applied {
			secret.Data[f.key] = []byte(strings.ReplaceAll(f.format, "%s", string(secret.Data[f.key])))
		}
		_, err := e.Client.CoreV1().Secrets(system).Create(t.Context(), secret, metav1.CreateOptions{})
		e.Check(err)
		names[i], values[i] = secret.Name, value
	}
	e.Eventually("the server to know the last token", func() bool { return e.Accepts(values[len(values)-1]) })

	listed := e.list("-l", e.mine)
	harness.Equal(t, "tokens listed", len(listed), len(cases))
	for i, applied := range cases {
		got := listed[names[i]]
		works := got.Status == "Valid" && slices.Contains(got.Usages, "authentication")
		if accepted := e.Accepts(values[i]); works != accepted || !works && got.Reason == "" {
			t.Errorf("%q: listed as %s (%s), but the server accepts it: %t", applied, got.Status, got.Reason, accepted)
		}
		if len(applied) == 1 && (got.Status != applied[0].status || !strings.Contains(got.Reason, applied[0].reason)) {
			t.Errorf("%q: listed as %s (%s)", applied, got.Status, got.Reason)
		}
	}
}

func TestServiceAccountStatusIsTheServersAnswer(t *testing.T) {
	e := newEnv(t)
	type state struct{ status, value string }
	want := map[string]state{}
	held := func(secret *corev1.Secret) *corev1.Secret {
		secret.Finalizers = []string{holdFinalizer}
		return secret
	}
	for _, name := range []string{"gone", "recreated"} {
		e.addAccount(name)
		// The finalizer keeps the controller from removing the orphan.
		want["legacy-"+name] = state{"Orphaned", e.addLegacy(held(e.legacySecret("legacy-"+name, name)))}
		bound := e.create(name, "--labels", e.mine)
		want[bound.Name] = state{"Orphaned", bound.Token}
		e.deleteAccount(name)
	}
	e.addAccount("recreated")

	want["valid"] = state{"Valid", e.addLegacy(e.legacySecret("valid", "ci"))}
	want["deleting"] = state{"Invalidated", e.addLegacy(held(e.legacySecret("deleting", "ci")))}
	e.deleteSecret("deleting")
	labelled := e.legacySecret("labelled", "ci")
	labelled.Labels[invalidSinceLabel] = "2020-01-01"
	if want["labelled"] = (state{"Valid", e.addLegacy(labelled)}); e.AtLeast(29) {
		want["labelled"] = state{"Invalidated", want["labelled"].value}
	}
	garbage := e.legacySecret("garbage", "ci")
	garbage.StringData = map[string]string{"token": "garbage"}
	want["garbage"] = state{"Malformed", e.addLegacy(garbage)}
	immutable := e.legacySecret("immutable", "ci")
	immutable.Immutable = new(true)
	e.Add(immutable, &corev1.Secret{ObjectMeta: e.meta("no-record"), Type: "kubectl-ops/bound-token"})
	e.addUnfilled("pending")
	want["immutable"], want["no-record"], want["pending"] = state{status: "Malformed"}, state{status: "Malformed"}, state{status: "Pending"}

	valid, expired := e.create(e.typeArgs("bound")...), e.create(e.typeArgs("bound")...)
	want[valid.Name], want[expired.Name] = state{"Valid", valid.Token}, state{"Expired", e.expire(expired)}

	listed := e.list("-l", e.mine)
	harness.Equal(t, "tokens listed", len(listed), len(want))
	for name, s := range want {
		if got := listed[name]; got.Status != s.status || got.Status != "Valid" && got.Reason == "" {
			t.Errorf("%s is listed as %s (%s), want %s", name, got.Status, got.Reason, s.status)
		}
		if s.value != "" {
			e.Eventually("the server to agree about "+name, func() bool { return e.Accepts(s.value) == (s.status == "Valid") })
		}
	}

	e.patchSecret("labelled", `{"metadata":{"labels":{"`+invalidSinceLabel+`":null}}}`)
	harness.Equal(t, "status without the label", e.list()["labelled"].Status, "Valid")
	e.Eventually("the server to take it again", func() bool { return e.Accepts(want["labelled"].value) })
}

// expire moves a bound token into the past, as no test can wait the ten minutes that the
// shortest one lives. It returns the token as the server would have issued it then.
func (e *env) expire(bound token) string {
	e.T.Helper()
	then := time.Now().Add(-time.Hour).UTC().Truncate(time.Second)
	record := e.secret(bound.Name).Annotations["kubectl-ops/token"]
	record = strings.Replace(record, bound.Expires.Format(time.RFC3339), then.Format(time.RFC3339), 1)
	e.patchSecret(bound.Name, fmt.Sprintf(`{"metadata":{"annotations":{"kubectl-ops/token":%q}}}`, record))

	claims := jwt.MapClaims{}
	parsed, _, err := jwt.NewParser().ParseUnverified(bound.Token, claims)
	e.Check(err)
	pem, err := os.ReadFile(filepath.Join(e.Cluster.Dir, "rsa.key"))
	e.Check(err)
	key, err := jwt.ParseRSAPrivateKeyFromPEM(pem)
	e.Check(err)
	claims["exp"], claims["iat"], claims["nbf"] = then.Unix(), then.Unix()-600, then.Unix()-600
	signed, err := parsed.SignedString(key)
	e.Check(err)
	return signed
}
