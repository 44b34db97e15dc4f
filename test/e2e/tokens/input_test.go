package tokens_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

type inspection struct{ Kind, Type, Namespace, Secret, Subject, Status, Remedy string }

func TestInspectNamesTheSecretWithOrWithoutACluster(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		made := e.create(e.typeArgs(tokenType)...)
		want := inspection{"TokenInspection", tokenType, made.Namespace, made.Name, made.Subject, "Valid",
			"run `kubectl ops tokens revoke secret/" + made.Name + " -n " + made.Namespace + "`"}
		inspect := func(s shell, text string) inspection {
			return harness.Decode[inspection](s.pasting(text).tokens("inspect", "-o", "json").WantExit(0))
		}
		harness.Equal(t, "a messy paste", inspect(e.shell, "\ufeff \""+base64.StdEncoding.EncodeToString([]byte(made.Token))+"\"\r\n"), want)

		want.Status = "Unknown"
		broken := filepath.Join(e.Dir, "broken")
		e.Check(os.WriteFile(broken, []byte("{"), 0o600))
		harness.Equal(t, "with no cluster", inspect(shell{e.WithEnv("KUBECONFIG=" + broken)}, made.Token), want)

		e.tokens("revoke", made.Name, noWait).WantExit(0)
		want.Status, want.Remedy = "Revoked", ""
		harness.Equal(t, "after a revoke", inspect(e.shell, made.Token), want)
	})
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	e := newEnv(t)
	const value = "abcdef.0123456789abcdef"
	for line, want := range map[string]string{
		"create": "needs a service account",
		"create ci --groups system:bootstrappers:a":       "--type bootstrap",
		"create ci --usages signing":                      "--type bootstrap",
		"create ci --type legacy --ttl 1h":                "--type bound",
		"create ci --type legacy --audience a":            "--type bound",
		"create ci --ttl never":                           "--type legacy",
		"create ci --ttl 0":                               "never",
		"create ci --ttl 60":                              "unit",
		"create ci --min-ttl 2h":                          "longer than",
		"create ci --name Not_A_Name":                     "--name",
		"create ci --labels kubectl-ops/series=x":         "set by kubectl-ops",
		"create ci -o join-command":                       "--type bootstrap",
		"create ci --output-file=":                        "file's name",
		"create ci -o json --kubeconfig-server x":         "https URL",
		"create ci --type bootstrap":                      "no service account",
		"create --type bootstrap -n shop":                 "kube-system",
		"create --type bootstrap --groups system:masters": "system:bootstrappers:NAME",
		"list --unused-for 1d --type bound":               "--expires-within",
		"list --status Fine":                              "Valid, Pending",
		"wait":                                            "one NAME",
		"wait a --service-account b":                      "not both",
		"revoke":                                          "exactly one of",
		"revoke a --stdin":                                "exactly one of",
		"revoke --service-account=":                       "--service-account",
		"revoke " + value:                                 "give its ID, abcdef",
		"revoke secret/" + value:                          "give its ID, abcdef",
		"revoke --stdin=" + value:                         "[redacted]",
		value:                                             "unknown command",
		"inspect " + value:                                "standard input",
		"rotate a --":                                     "COMMAND",
		"lsit":                                            "did you mean list",
	} {
		result := e.Ops(append([]string{"tokens"}, strings.Fields(line)...)...).WantExit(2).WantStderr(want).WantNo(value)
		harness.Equal(t, line+": lines printed", len(result.Lines()), 1)
	}
	for text, want := range map[string]string{strings.Repeat("a", 65<<10): "neither", value + "0": "nearly a token", "\n": "empty"} {
		e.pasting(text).tokens("inspect").WantExit(1).WantStderr(want).WantNo(value)
		e.pasting(text).tokens("revoke", "--stdin").WantExit(1).WantStderr(want).WantNo(value)
	}
	harness.Equal(t, "requests", len(e.Requests()), 0)
}

func TestUsageErrorsHideAToken(t *testing.T) {
	e := newEnv(t)
	jwt := e.create("ci").Token
	encode := base64.StdEncoding.EncodeToString
	for _, value := range []string{jwt, encode([]byte(jwt)), encode([]byte("abcdef.0123456789abcdef"))} {
		for _, args := range [][]string{{value}, {"tokens", "revoke", "--stdin=" + value}} {
			e.Ops(args...).WantExit(2).WantStderr("[redacted]").WantNo(value[len(value)-16:])
		}
	}
}
