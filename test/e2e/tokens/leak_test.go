package tokens_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// leakCheck runs commands at -v=9 and keeps all that they print unasked.
type leakCheck struct {
	*env
	values  []string
	results []*harness.Result
}

func (c *leakCheck) run(s shell, verb string, args ...string) *harness.Result {
	c.T.Helper()
	result := s.tokens(verb, append([]string{"-v=9"}, args...)...)
	c.results = append(c.results, result)
	return result
}

// ask runs a command whose stdout is meant to hold a token, and learns the token from it.
func (c *leakCheck) ask(verb string, args ...string) {
	c.T.Helper()
	result := c.run(c.shell, verb, args...).WantExit(0)
	words := strings.Fields(strings.NewReplacer(`"`, "", ",", "").Replace(result.Stdout))
	at := slices.IndexFunc(words, func(word string) bool { return word == "token:" || word == "--token" })
	c.values, result.Stdout = append(c.values, words[at+1]), ""
}

// disguises returns a secret as it would show in text, in base64 at any offset, and in a dump of protobuf.
func disguises(value string) []string {
	secret := value[strings.LastIndex(value, ".")+1:]
	forms := []string{secret, hex.EncodeToString([]byte(secret)), fmt.Sprintf("% x", secret[:4])}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret[skip:skip+12])))
	}
	return forms
}

func TestNoSecretIsPrintedUnasked(t *testing.T) {
	c := &leakCheck{env: newEnv(t)}
	legacy := c.addLegacy(c.legacySecret("legacy", "ci"))
	c.addPullSecret("legacy-pull", "legacy", legacy)
	_, applied := c.bootstrapSecret(nil)
	id, secretHalf, _ := strings.Cut(applied, ".")
	// kubectl apply copies the whole Secret into an annotation.
	c.Apply(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
		"metadata": {"namespace": "kube-system", "name": "bootstrap-token-%s", "labels": {"test": %q}},
		"stringData": {"token-id": %[1]q, "token-secret": %[3]q, "description": "join with %[4]s",
			"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true"}}`, id, c.Namespace, secretHalf, applied))
	broken, brokenValue := c.bootstrapSecret(nil)
	broken.Data["token-id"], broken.Data["expiration"] = []byte(brokenValue), []byte(brokenValue)
	c.Add(broken)
	bound := c.create(c.typeArgs("bound")...)
	c.values = []string{legacy, applied, brokenValue, bound.Token, c.User.Token}

	const failing = "go-template={{index .kind 99}}"
	details := []string{"", "json", "yaml", "jsonpath={@}", "go-template={{.}}", failing}
	changes := append([]string{"name", "custom-columns=ALL:.*"}, details...)
	for _, style := range append([]string{"wide"}, changes...) {
		c.run(c.shell, "list", "-l", c.mine, "-o", style)
	}
	for _, style := range changes {
		c.run(c.shell, "revoke", "legacy", id, bound.Name, "--dry-run=server", "-o", style)
		c.run(c.shell, "prune", "-n", c.Namespace, "-o", style)
	}
	for _, style := range details {
		for name, value := range map[string]string{"legacy": legacy, id: applied, broken.Name: brokenValue} {
			c.run(c.shell, "describe", name, "-o", style)
			c.run(c.pasting(value), "inspect", "-o", style)
		}
	}
	c.run(c.shell, "list", "--show-secrets", "-o", failing).WantExit(1)
	c.run(c.shell, "wait", "legacy").WantExit(0).WantStderr("/secrets")
	c.run(c.shell, "wait", broken.Name, "-o", "token").WantExit(1)
	c.run(c.pasting(legacy+" and more."), "inspect").WantExit(0)
	c.run(c.pasting("a log\n"+legacy+"\n"+applied+" "+bound.Token[:200]), "revoke", "--stdin", "--dry-run").WantExit(1)
	c.run(c.shell, "exec", "ci", "--", "sh", "-c", `cp "$(dirname "$KUBECONFIG")/token" f`).WantExit(0)
	c.values = append(c.values, c.ReadFile("f"))
	c.run(c.shell, "describe", legacy).WantExit(2)

	for _, style := range []string{"token", "kubeconfig", "join-command", "json", "yaml"} {
		c.ask("wait", id, "-o", style)
		c.ask("create", c.typeArgs("bootstrap", "-o", style, "--name", c.Namespace+"-"+style)...)
		c.ask("rotate", c.Namespace+"-"+style, "-o", style, noWait)
	}
	for _, tokenType := range []string{"bound", "legacy"} {
		c.run(c.shell, "create", c.typeArgs(tokenType, "--name", tokenType+"-series", "--output-file=f")...).WantExit(0)
		c.values = append(c.values, c.ReadFile("f"))
		c.run(c.shell, "rotate", tokenType+"-series", noWait, "--", "sh", "-c", "cat >f").WantExit(0)
		c.values = append(c.values, c.ReadFile("f"))
	}
	c.run(c.pasting(bound.Token), "inspect").WantExit(0)
	c.run(c.pasting(bound.Token), "revoke", "--stdin").WantExit(0)
	c.run(c.shell, "revoke", "legacy", id).WantExit(0)

	for _, value := range c.values {
		for _, result := range c.results {
			result.WantNo(disguises(value)...)
		}
	}
}
