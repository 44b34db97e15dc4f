package tokens_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/test/disguise"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// "Clean" says that all of the input was read, and holds no live credential.

func TestLiveTokenIsFoundInAnyDisguise(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		made := e.create(e.typeArgs(tokenType)...)
		for seed := range uint64(12) {
			data, layers := disguise.Random(seed*3+uint64(len(tokenType)), made.Token)
			result := e.pasting(string(data)).tokens("inspect", "--exit-code").WantNo(made.Token)
			if slices.Contains(layers, "xz") {
				result.WantExit(1).WantStderr("cannot read")
			} else {
				result.WantExit(3)
			}
		}
		log := disguise.In("users:\n- user:\n    token: "+made.Token+"\n", "wrapped base64", "timestamps", "tar", "gzip")
		e.pasting(log).tokens("revoke", "--stdin", "--ignore-not-found", noWait).WantExit(0)
		e.wantStored()
	})
}

func TestOnlyWhatWasReadIsClean(t *testing.T) {
	e := newEnv(t)
	certificate, key, err := cert.GenerateSelfSignedCertKey("admin", nil, nil)
	e.Check(err)
	encode := base64.StdEncoding.EncodeToString
	user := "users:\n- user:\n    client-certificate-data: " + encode(certificate) + "\n"
	for text, want := range map[string][2]int{
		"ok\n":                       {0, 0},
		disguise.In("ok\n", "gzip"):  {0, 0},
		disguise.In("a log\n", "xz"): {1, 1},
		user:                         {0, 0},
		user + "    client-key-data: " + encode(key): {1, 3},
	} {
		secret := strings.Split(string(key), "\n")[1]
		e.pasting(text).tokens("inspect", "--exit-code").WantExit(want[0]).WantNo(secret)
		e.pasting(text).tokens("revoke", "--stdin", "--ignore-not-found").WantExit(want[1]).WantNo(secret)
	}
}

func TestFilesAndFoldersAreSearchedAndSwept(t *testing.T) {
	e := newEnv(t)
	var made [4]token
	for i := range made {
		made[i] = e.create(e.typeArgs("bound")...)
	}
	e.Check(os.Mkdir(filepath.Join(e.Dir, "deploy"), 0o700))
	e.Check(os.Symlink(".", filepath.Join(e.Dir, "deploy", "loop")))
	e.WriteFile("build.log", "start\nTOKEN="+made[0].Token+"\n")
	e.WriteFile("deploy/.env", made[1].Token)
	e.WriteFile("deploy/logs.zip", disguise.In(made[2].Token, "zip"))
	e.WriteFile("deploy/empty", "")
	e.tokens("inspect", "--exit-code", "-o=jsonpath={.items[*].locations[*]['file','line']}", "build.log", "deploy/").
		WantExit(3).WantStdout("build.log deploy/.env deploy/logs.zip/job/1.txt 2 1 1")
	e.tokens("inspect", "--exit-code", "deploy/empty").WantExit(0)
	e.tokens("inspect", "--exit-code", "missing").WantExit(1).WantStderr("cannot read missing")
	e.tokens("revoke", "-f", "deploy", noWait).WantExit(0)
	e.wantStored(made[0].Name, made[3].Name)

	// What cannot be read fails the command, and spares no token.
	noise := make([]byte, 50_000)
	_, _ = rand.Read(noise)
	e.WriteFile("deploy/core", string(noise))
	e.tokens("inspect", "--exit-code", "deploy").WantExit(1).WantStderr("cannot read deploy/core")
	e.tokens("revoke", "-f", "deploy", "-f", "build.log", noWait).WantExit(1).WantStderr("deploy/core")
	e.wantStored(made[3].Name)
}

func TestTokenInPlaceOfAFileIsNeverRepeated(t *testing.T) {
	e := newEnv(t)
	value := e.create("ci").Token
	for _, line := range []string{
		"inspect %s", "revoke -f %s", "inspect logs/%s", "create ci --output-file %s", "list --kubeconfig %s",
		"create ci -o kubeconfig --kubeconfig-ca %s",
	} {
		words := strings.Fields(fmt.Sprintf(line, value))
		result := e.tokens(words[0], words[1:]...).WantNo(value[len(value)-20:])
		harness.Equal(t, line+" fails", result.Code != 0, true)
	}
}

func TestBombIsRefusedAndRevokesNothing(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound")...)
	// 10 GiB, in streams that follow each other.
	bomb := disguise.In(made.Token+"\n", "gzip") + strings.Repeat(disguise.In(strings.Repeat(" ", 10<<20), "gzip"), 1024)
	e.pasting(disguise.In(bomb, "zip")).tokens("revoke", "--stdin").WantExit(1).WantStderr("100 MiB")
	e.wantStored(made.Name)
}
