package tokens_test

import (
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, sandbox.Options{APIServerFlags: []string{"--service-account-max-token-expiration=48h"}}))
}

const (
	system = metav1.NamespaceSystem
	// noWait spares a test that is about something else the server's 10 s cache.
	noWait = "--wait=false"
)

// env is a namespace with the service account "ci". All tests share kube-system, so each
// marks its bootstrap tokens with the label mine.
type env struct {
	*harness.Env
	shell
	account *corev1.ServiceAccount
	mine    string
}

func newEnv(t *testing.T) *env {
	t.Helper()
	return withAccount(harness.New(t))
}

func withAccount(base *harness.Env) *env {
	base.T.Helper()
	e := &env{Env: base, shell: shell{base.Shell}, mine: "test=" + base.Namespace}
	e.account = e.addAccount("ci")
	return e
}

// shell runs `kubectl ops tokens` with no deadline, which a loaded machine might miss.
type shell struct{ base harness.Shell }

func (s shell) start(verb string, args ...string) *harness.Process {
	s.base.T.Helper()
	return s.base.Start(slices.Concat([]string{"tokens", verb, "--timeout=0"}, args)...)
}

func (s shell) tokens(verb string, args ...string) *harness.Result {
	s.base.T.Helper()
	return s.start(verb, args...).Wait()
}

func (s shell) pasting(text string) shell { return shell{s.base.WithStdin(text)} }

// token is a list item, a Token or a TokenDescription.
type token struct {
	APIVersion, Kind                               string
	Namespace, Name, Type, Subject, Status, Reason string
	ID, Series, LastUsed, Description              string
	Access                                         struct {
		Level, Reason string
		Bindings      []struct{ Kind, Namespace, Name string }
	}
	Created, Expires                      time.Time
	Usages, Groups, Audiences             []string
	Token, APIServerEndpoint, JoinCommand string
	Server                                string
	CertificateAuthorityData              []byte
	CACertHashes, Pods, PullSecrets       []string
}

func (s shell) create(args ...string) token {
	s.base.T.Helper()
	return harness.Decode[token](s.tokens("create", append(args, "-o", "json")...).WantExit(0))
}

func (s shell) list(args ...string) map[string]token {
	s.base.T.Helper()
	byName := map[string]token{}
	for _, item := range harness.Decode[struct{ Items []token }](s.tokens("list", append(args, "-o", "json")...).WantExit(0)).Items {
		byName[item.Name] = item
	}
	return byName
}

// typeArgs returns the arguments with which create makes each type of token.
func (e *env) typeArgs(tokenType string, more ...string) []string {
	args := append([]string{"--type", tokenType, "--labels", e.mine}, more...)
	if tokenType != "bootstrap" {
		args = append(args, "ci")
	}
	return args
}

func eachType(t *testing.T, test func(t *testing.T, e *env, tokenType string)) {
	t.Helper()
	t.Parallel()
	for _, tokenType := range []string{"bound", "legacy", "bootstrap"} {
		t.Run(tokenType, func(t *testing.T) { test(t, newEnv(t), tokenType) })
	}
}

// stored returns the names of the Secrets that have the test's label.
func (e *env) stored() []string {
	e.T.Helper()
	list, err := e.Client.CoreV1().Secrets(metav1.NamespaceAll).List(e.T.Context(), metav1.ListOptions{LabelSelector: e.mine})
	e.Check(err)
	var names []string
	for _, secret := range list.Items {
		names = append(names, secret.Name)
	}
	return names
}

func (e *env) wantStored(names ...string) {
	e.T.Helper()
	harness.SameItems(e.T, "stored Secrets", e.stored(), names)
}

func (e *env) wantAccepted(value string, want bool) {
	e.T.Helper()
	harness.Equal(e.T, "the server accepts the token", e.Accepts(value), want)
}

// wantWorkingKubeconfig checks that kubectl gets as far as authorization with the file alone.
func (e *env) wantWorkingKubeconfig(name string) {
	e.T.Helper()
	e.WithEnv("KUBECONFIG="+name).Kubectl("get", "--raw", "/api/v1/nodes").WantExit(1).WantStderr(`User "system:`, "cannot list")
}
