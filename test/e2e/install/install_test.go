package install_test

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestMakeInstall(t *testing.T) {
	e := harness.New(t)
	gobin := t.TempDir()
	runMake(t, "install", "GOBIN="+gobin)
	shell := installedIn(e, gobin)
	installed, err := filepath.Glob(filepath.Join(gobin, "*"))
	e.Check(err)
	harness.SameItems(t, "installed", installed, []string{filepath.Join(gobin, "kubectl-ops"), filepath.Join(gobin, "kubectl_complete-ops")})

	// Outside a git checkout there is no commit to name.
	commit, _ := exec.CommandContext(t.Context(), "git", "describe", "--tags", "--always", "--match", "v[0-9]*").Output()
	line := shell.Ops("version").WantExit(0).WantStdout(strings.TrimSpace(string(commit))).Stdout
	document := harness.Decode[struct{ Kind, Version, Platform string }](shell.Ops("version", "-o", "json").WantExit(0))
	harness.Equal(t, "version", line, "kubectl ops "+document.Version+"\n")
	harness.Equal(t, "--version", shell.Ops("--version").WantExit(0).Stdout, line)
	harness.Equal(t, "kind and platform", document.Kind+" "+document.Platform, "Version "+runtime.GOOS+"/"+runtime.GOARCH)
	harness.Equal(t, "requests", len(shell.Requests()), 0)

	checkCompletion(e, shell)
}

func checkCompletion(e *harness.Env, shell harness.Shell) {
	a, b := e.Node("a"), e.Node("b")
	e.Add(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "deployer"}})
	secret := harness.Decode[struct{ Name string }](shell.Ops("tokens", "create", "deployer", "--name", "ci", "-o", "json").WantExit(0)).Name
	ours, ns := e.Namespace+"-", "-n "+e.Namespace

	for typed, want := range map[string][]string{
		"dr":                                {"drain"},
		"tokens r":                          {"revoke", "rotate"},
		"drain --ignore-":                   {"--ignore-daemonsets", "--ignore-not-found"},
		"plan --cont":                       {"--context"},
		"plan --context ":                   {"sandbox"},
		"plan --fail-on ":                   {"Blocker", "Stall", "Risk"},
		"drain " + ours:                     {a, b},
		"drain " + a + " " + ours:           {b},
		"uncordon node/" + ours:             {"node/" + a, "node/" + b},
		"plan --exclude " + ours:            {a, b},
		"tokens create de":                  {"default", "deployer"},
		"tokens list --service-account dep": {"deployer"},
		"tokens list -n kube-s":             {"kube-system"},
		"tokens revoke " + ns + " c":        {"ci", secret},
		"tokens describe " + ns + " ci ":    {},
	} {
		harness.SameItems(e.T, "completions of "+typed, complete(e, shell, typed), want)
	}

	loggedOut := shell.WithKubeconfig(func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.Token = "expired" })
	harness.SameItems(e.T, "completions with no access", complete(e, loggedOut, "drain "), nil)
}

// complete returns what a shell would offer for a press of Tab after "kubectl ops " and the text.
func complete(e *harness.Env, shell harness.Shell, typed string) []string {
	e.T.Helper()
	command := append([]string{"kubectl", "__complete", "ops"}, strings.Split(typed, " ")...)
	if !e.AtLeast(26) { // older kubectls complete no plugin
		command = append([]string{"/usr/bin/env", "kubectl_complete-ops"}, command[3:]...)
	}
	lines := strings.Split(strings.TrimSpace(shell.Run(command[0], command[1:]...).WantExit(0).Stdout), "\n")
	offers, directive := lines[:len(lines)-1], lines[len(lines)-1]
	harness.Equal(e.T, "the directive to offer no files after "+typed, directive, ":4")
	for i, offer := range offers {
		offers[i], _, _ = strings.Cut(offer, "\t")
	}
	return offers
}
