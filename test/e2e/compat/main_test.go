// Package compat_test holds the plugin against what its first release did, from the outside.
//
// The TestPromise tests check the two promises: a script that was written against the release keeps
// working, and what the release stored is read whole. Their fixtures, in testdata/released, never
// change. A missing one is recorded from the release's binary:
//
//	RECORD_RELEASE=1 KUBECTL_OPS_TEST_PLUGIN=/path/to/kubectl-ops go test ./test/e2e/compat -run TestPromise
//
// The TestWording tests pin what is written for people, so that a change shows in review. After
// one that is meant, rewrite their golden files, in testdata/wording:
//
//	UPDATE_GOLDEN=1 go test ./test/e2e/compat -run TestWording
package compat_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

const csiDriver = "disks.example.com"

// released returns a fixture. It calls record only to make one that is missing.
func released(t testing.TB, name string, record func() string) string {
	t.Helper()
	path := filepath.Join("testdata", "released", name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && os.Getenv("RECORD_RELEASE") != "" {
		write(t, path, record())
	}
	return read(t, path)
}

// wantGolden compares text with the golden file of that name.
func wantGolden(t testing.TB, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", "wording", name+".golden")
	if os.Getenv("UPDATE_GOLDEN") != "" {
		write(t, path, got)
	}
	if want := read(t, path); got != want {
		t.Errorf("the wording differs from %s; if that is meant, set UPDATE_GOLDEN=1\n%s", path, diffLines(want, got))
	}
}

func diffLines(want, got string) string {
	return diff.Diff(strings.Split(want, "\n"), strings.Split(got, "\n"))
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// words splits a command line, in which NS stands for the test's namespace.
func words(e *harness.Env, line string) []string { return strings.Fields(inNamespace(e, line)) }

func inNamespace(e *harness.Env, text string) string {
	return strings.ReplaceAll(text, "NS", e.Namespace)
}

// twoNodes adds a node to drain and one that stays.
func twoNodes(e *harness.Env) (a, b string) { return e.OldNode("a"), e.Node("b") }

// attach makes a volume count as attached to a node until Env.Detach.
func attach(e *harness.Env, volume, node string) {
	e.T.Helper()
	e.Attach(volume, csiDriver, node)
	e.PatchAttachment(volume, `{"status":{"attached":true}}`)
}

// addAccount adds the service account "ci".
func addAccount(e *harness.Env) *corev1.ServiceAccount {
	e.T.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "ci"}}
	e.Add(account)
	return account
}

// addLegacyToken adds the Secret "ci-token" as people write it in a manifest, and returns its token.
func addLegacyToken(e *harness.Env) (token string) {
	e.T.Helper()
	secret := harness.LegacySecret("ci-token", "ci")
	secret.Labels = map[string]string{"test": e.Namespace}
	e.Add(secret)
	return e.AwaitToken("ci-token")
}
