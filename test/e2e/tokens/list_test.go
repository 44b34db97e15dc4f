package tokens_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func (s shell) wantListed(args []string, names ...string) {
	s.base.T.Helper()
	harness.SameItems(s.base.T, fmt.Sprint("list ", args), slices.Collect(maps.Keys(s.list(args...))), names)
}

func TestListScopeAndFilters(t *testing.T) {
	e := newEnv(t)
	e.addAccount("ci-2")
	elsewhere := withAccount(harness.Shared(t))
	bound, legacy := e.create(e.typeArgs("bound")...).Name, e.create("ci-2", "--type=legacy", "--labels", e.mine).Name
	bootstrap, far := e.create(e.typeArgs("bootstrap")...).Name, elsewhere.create(e.typeArgs("bound")...).Name
	misplaced, _ := e.bootstrapSecret(nil)
	misplaced.Namespace = e.Namespace
	e.Add(misplaced, &corev1.Secret{ObjectMeta: e.meta("opaque")})

	for flags, want := range map[string][]string{
		"":                                 {bound, legacy, bootstrap, misplaced.Name},
		"-n " + e.Namespace:                {bound, legacy, misplaced.Name},
		"-n kube-system":                   {bootstrap},
		"-A":                               {bound, legacy, bootstrap, misplaced.Name, far},
		"--type legacy":                    {legacy},
		"--service-account ci":             {bound},
		"--status malformed,Expired":       {misplaced.Name},
		"--expires-within 2h":              {bound},
		"--expires-within 1w --type bound": {bound},
		"--expires-within 2d":              {bound, bootstrap},
	} {
		e.wantListed(append(strings.Fields(flags), "-l", e.mine), want...)
	}
	e.tokens("list", "-l", e.mine, "--exit-code").WantExit(3).WantStdout(bound, "only in kube-system")
	e.tokens("list", "-l", e.mine, "--exit-code", "--status=Expired").WantExit(0).WantStderr("No tokens found")
}

func TestListFormats(t *testing.T) {
	e := newEnv(t)
	e.tokens("list", "-l", e.mine, "-o", "json").WantExit(0).WantStdout(`"apiVersion": "kubectl-ops/v1"`, `"kind": "TokenList"`, `"items": []`)
	made := e.create(e.typeArgs("legacy", "--name", "b", "--description", "one\nforged\trow\x1b[2J")...)
	first := e.create(e.typeArgs("bound", "--name", "a")...)
	list := func(args ...string) string {
		return e.Ops(append([]string{"list-tokens", "-l", e.mine}, args...)...).WantExit(0).WantNo("\x1b").Stdout
	}

	rows := strings.Split(list(), "\n")
	harness.Equal(t, "header", strings.Join(strings.Fields(rows[0]), " "), "NAMESPACE NAME TYPE SUBJECT STATUS TTL LAST-USED AGE")
	harness.Equal(t, "row", strings.Join(strings.Fields(rows[2])[:6], " "), e.Namespace+" "+made.Name+" legacy "+made.Subject+" Valid <forever>")
	harness.Equal(t, "names", list("-o", "name"), "secret/"+first.Name+"\nsecret/"+made.Name+"\n")
	harness.Equal(t, "jsonpath", list("-o", "jsonpath={.items[*].series}"), "a b")
	harness.Equal(t, "template", list("-o", "go-template={{range .items}}{{.type}},{{end}}"), "bound,legacy,")
	for _, style := range []string{"wide", "custom-columns=D:.description"} {
		harness.Equal(t, "rows of "+style, strings.Count(list("-o", style, "--no-headers"), "\n"), 2)
	}
	harness.Equal(t, "the value on request", e.list("--show-secrets")[made.Name].Token, made.Token)
	harness.Equal(t, "the value in the table", strings.Contains(list("--show-secrets"), made.Token), true)
}

func TestListSaysWhatItCouldNotRead(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound")...)
	reader := shell{e.WithRights()}
	reader.tokens("list").WantExit(1).WantStderr("forbidden")

	reader.base.Grant(e.Namespace, harness.Rule("list", "secrets"))
	reader.tokens("list").WantExit(0).WantStdout(made.Name).WantStderr("kube-system are left out", "may not list service accounts")
	reader.tokens("list", "--exit-code", "--status=Expired").WantExit(1)

	reader.base.Grant(e.Namespace, harness.Rule("list", "serviceaccounts"))
	reader.tokens("list", "-n", e.Namespace, "--exit-code", "--status=Expired").WantExit(0).WantNo("Warning")
}

func TestListRequestsDoNotGrowWithTokens(t *testing.T) {
	e := newEnv(t)
	requests := func(more int) int {
		for i := range more {
			name := fmt.Sprintf("t%d-%d", more, i)
			e.Add(&corev1.ServiceAccount{ObjectMeta: e.meta(name)})
			e.addLegacy(e.legacySecret(name, name))
		}
		before := len(e.Requests())
		e.list()
		return len(e.Requests()) - before
	}
	few := requests(1)
	harness.Equal(t, "requests for 26 tokens", requests(25), few)
}

func TestOnlyUseCountsAsUse(t *testing.T) {
	e := newEnv(t)
	value := e.addLegacy(e.legacySecret("idle", "ci"))
	e.list()
	e.tokens("describe", "idle").WantExit(0).WantStdout("no use is recorded")
	e.pasting(value).tokens("inspect").WantExit(0)
	e.tokens("wait", "idle", "-o", "token").WantExit(0)
	harness.Equal(t, "reviews", len(e.Requests().Writes()), 0)
	harness.Equal(t, "last use", e.secret("idle").Labels[lastUsedLabel], "")

	bound := e.create(e.typeArgs("bound")...)
	e.Eventually("the token to work", func() bool { return e.Accepts(value) })
	if !e.AtLeast(27) {
		harness.Equal(t, "last use on an old server", e.list()["idle"].LastUsed, "")
		e.tokens("list", "--unused-for", "30d").WantExit(3).WantStderr("does not record")
		return
	}
	e.Eventually("the use to be recorded", func() bool { return e.secret("idle").Labels[lastUsedLabel] != "" })
	listed := e.list()
	harness.Equal(t, "last use", listed["idle"].LastUsed, e.secret("idle").Labels[lastUsedLabel])
	harness.Equal(t, "last use of a bound token", listed[bound.Name].LastUsed, "")

	stale := e.legacySecret("stale", "ci")
	stale.Labels[lastUsedLabel] = time.Now().AddDate(0, 0, -40).Format(time.DateOnly)
	e.addLegacy(stale)
	e.addLegacy(e.legacySecret("new", "ci"))
	e.wantListed([]string{"--unused-for", "30d"}, "stale")
	e.wantListed([]string{"--unused-for", "60d"})

	untracked := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.URL.Path = strings.Replace(r.URL.Path, "kube-system/configmaps", "default/configmaps", 1)
		server.ServeHTTP(w, r)
	})
	untracked.tokens("list", "--unused-for", "30d").WantExit(3).WantStderr("does not record")
}

func TestKubeadmAndWeReadEachOthersTokens(t *testing.T) {
	e := newEnv(t)
	theirs := strings.TrimSpace(e.Run("kubeadm", "token", "create", "--kubeconfig", e.Kubeconfig).WantExit(0).Stdout)
	ours := e.create(e.typeArgs("bootstrap", "--description", "ours")...)
	read := e.list("--show-secrets")["bootstrap-token-"+theirs[:6]]
	harness.Equal(t, "their token", read.Token+" "+read.Status, theirs+" Valid")
	harness.SameItems(t, "default usages", ours.Usages, read.Usages)
	harness.SameItems(t, "default groups", ours.Groups, read.Groups)
	harness.Equal(t, "default TTL", ours.Expires.Sub(ours.Created).Round(time.Hour), read.Expires.Sub(read.Created).Round(time.Hour))

	spaced, spacedValue := e.bootstrapSecret(map[string]string{"auth-extra-groups": "system:bootstrappers:a, system:bootstrappers:b"})
	e.Add(spaced)
	kubeadm := e.Run("kubeadm", "token", "list", "--kubeconfig", e.Kubeconfig).WantExit(0).WantStdout(spacedValue)
	harness.Equal(t, "kubeadm's rows for ours", len(kubeadm.Lines(ours.Token, "authentication,signing", "ours", ours.Groups[0])), 1)
	harness.Equal(t, "what kubeadm lists as if it worked", e.list()[spaced.Name].Status, "Malformed")
}

func TestLabelValueShapedLikeABootstrapTokenIsASelector(t *testing.T) {
	newEnv(t).tokens("list", "-l", "host=worker.productioneuwest").WantExit(0)
}

func TestCompletion(t *testing.T) {
	e := newEnv(t)
	made, bootstrap := e.create(e.typeArgs("bound", "--name", "deploy")...), e.create(e.typeArgs("bootstrap")...)
	for line, want := range map[string]string{
		"tokens create c":                 "ci",
		"list-tokens --service-account c": "ci",
		"tokens rotate deploy":            "deploy\n" + made.Name,
		"tokens revoke deploy deploy":     made.Name,
		"tokens create default -n defa":   "default",
		"wait-for-token secret/deploy":    "secret/" + made.Name,
		"tokens describe " + bootstrap.ID: bootstrap.ID,
	} {
		// Completion gives up on a slow server, and then offers nothing.
		var offered string
		e.Eventually("offers for "+line, func() bool {
			offered = e.Run(e.Plugin, append([]string{"__complete"}, strings.Fields(line)...)...).WantExit(0).Stdout
			return offered != ":4\n"
		})
		harness.Equal(t, line, offered, want+"\n:4\n")
	}
}
