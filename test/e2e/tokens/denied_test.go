package tokens_test

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// mayOnSecrets returns a user who may make accounts and tokens in the namespace, and has
// only these verbs on its Secrets.
func (e *env) mayOnSecrets(verbs ...string) shell {
	user := e.WithRights().Grant(e.Namespace, harness.Rule("*", "serviceaccounts"), harness.Rule("create", "serviceaccounts/token"))
	for _, verb := range verbs {
		user.Grant(e.Namespace, harness.Rule(verb, "secrets"))
	}
	return shell{user}
}

func TestDeniedLookupIsNotIgnoredAsNotFound(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound", "--name=release")...)
	e.mayOnSecrets("get", "delete").tokens("revoke", "release", "--ignore-not-found").WantExit(1).WantStderr("forbidden")
	e.wantStored(made.Name)

	local := e.mayOnSecrets("get", "list", "delete")
	local.tokens("revoke", "abcdef", "--ignore-not-found").WantExit(1).WantStderr("forbidden", system)
	local.tokens("revoke", "missing", "--ignore-not-found").WantExit(0).WantStderr("Warning", system)
}

func TestDeniedListFailsACreateWithAName(t *testing.T) {
	e := newEnv(t)
	e.mayOnSecrets("create", "get", "patch", "delete").tokens("create", e.typeArgs("bound", "--name=deploy")...).
		WantExit(1).WantStderr("right to list Secrets")
	e.wantStored()
	// "deploy" could be a bootstrap token's ID, yet needs no right in kube-system.
	e.wantStored(e.mayOnSecrets("*").create(e.typeArgs("bound", "--name=deploy")...).Name)
}

func TestDeniedListLeavesANewAccountAndNamesIt(t *testing.T) {
	e := newEnv(t)
	e.mayOnSecrets("create", "get", "patch", "delete").tokens("create", "robot", "--create-service-account", "--ttl=30d").
		WantExit(1).WantStderr("not everything was taken back", "robot", "cannot tell whether")
	e.Kubectl("get", "serviceaccount/robot").WantExit(0)
	e.mayOnSecrets("create", "get", "list", "patch", "delete").tokens("create", "other", "--create-service-account", "--ttl=30d").
		WantExit(1).WantStderr("nothing was left behind")
}

func TestDeniedSeriesIsNamedWhenAWaitEnds(t *testing.T) {
	e := newEnv(t)
	e.create("ci", "--name=release")
	e.mayOnSecrets("get").start("wait", "release").WaitFor("waiting for").Interrupt().WantExit(130).WantStderr("series=release", "forbidden")
}
