package token

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
)

const sampleToken = "abcdef.0123456789abcdef"

// execute runs a token command with a kubeconfig that does not exist, so that it reaches no server.
func execute(t *testing.T, stdin string, args ...string) (stdout string, err error) {
	var out, errOut bytes.Buffer
	root := cli.NewRootCommand(genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &errOut}, "test", Section())
	root.SetArgs(append([]string{"tokens", "--kubeconfig", filepath.Join(t.TempDir(), "missing")}, args...))
	err = root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestMistakesAreUsageErrorsThatHideTheToken(t *testing.T) {
	for line, want := range map[string]string{
		"create ci --ttl 0":                            "never",
		"create ci --usages signing":                   "--type bootstrap",
		"create ci --output-file=":                     "file's name",
		"create ci -o json --kubeconfig-server x":      "https URL",
		"list --unused-for 1d --type bound":            "--expires-within",
		"wait a --service-account b":                   "not both",
		"wait a --key a/b":                             "invalid --key",
		"revoke a --stdin":                             "exactly one of",
		"revoke --service-account=":                    "--service-account",
		"revoke -l a=b -l c=d":                         "only once",
		"revoke --selector=":                           "every token",
		"revoke a -A":                                  "-A needs -l",
		"list --service-account a --service-account b": "only once",
		"list --expires-within 1d --lives-beyond 2d":   "no token can match",
		"exec ci":                                          "after --",
		"exec -- go":                                       "name a SERVICEACCOUNT",
		"exec ci --ttl never -- go":                        "must expire",
		"create --type legacy ci --role r":                 "--type bound",
		"create ci --token-stdin":                          "--type bootstrap",
		"create ci --kubeconfig-ca f":                      "need -o kubeconfig",
		"create ci --overwrite":                            "needs --output-file",
		"create ci --clusterrole edit":                     "temporary one",
		"create --role a/b/c":                              "NAMESPACE/NAME",
		"list -n a -n b":                                   "only once",
		"inspect " + sampleToken:                           "not a file",
		"create --type bootstrap --certificate-key-file f": "-o join-command",
		"create ci --duration 1h":                          "use --ttl",
		"create --print-join-command":                      "-o join-command",
		"create --certificate-key=x":                       "--certificate-key-file",
		"create ci --bound-object-kind Pod":                "--type bound",
		"create " + sampleToken:                            "--token-stdin",
		"rotate a --":                                      "COMMAND",
		"rotate a -- no-such-program":                      "cannot run COMMAND",
		"describe " + sampleToken:                          "give its ID, abcdef",
		"revoke -l " + sampleToken:                         "a token, not a label",
		"list -l " + sampleToken:                           "a token, not a label",
		"prune " + sampleToken:                             "no arguments",
	} {
		_, err := execute(t, "", strings.Fields(line)...)
		if !cli.IsUsageError(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), sampleToken) {
			t.Errorf("%s: got %v, want a usage error with %q", line, err, want)
		}
	}
}

func TestInspectDecodesATokenWithNoCluster(t *testing.T) {
	stdout, err := execute(t, "Bearer "+sampleToken+"\n", "inspect", "-o", "jsonpath={.secret} {.status}")
	if err != nil || stdout != "bootstrap-token-abcdef Unknown" {
		t.Errorf("got %q, %v", stdout, err)
	}
}

func TestInspectGatePassesOnlyOnATextThatItCouldJudge(t *testing.T) {
	for text, passes := range map[string]bool{"a clean log\n": true, "ok\n": true, "": false, sampleToken[1:]: false, "join with " + sampleToken: false} {
		if _, err := execute(t, text, "inspect", "--exit-code"); (err == nil) != passes {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
