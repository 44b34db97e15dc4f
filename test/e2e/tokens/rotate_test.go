package tokens_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func (s shell) rotate(args ...string) token {
	s.base.T.Helper()
	return harness.Decode[token](s.tokens("rotate", append(args, "-o", "json", noWait)...).WantExit(0))
}

func TestRotateKeepsEverySetting(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		settings := map[string][]string{
			"bound":     {"--ttl=5h", "--audience=vault", "--audience=db"},
			"bootstrap": {"--ttl=5h", "--usages=authentication", "--groups=system:bootstrappers:edge"},
		}[tokenType]
		old := e.create(e.typeArgs(tokenType, append(settings, "--name", e.Namespace, "--description=why")...)...)
		fresh := e.rotate(e.Namespace)
		e.wantStored(fresh.Name)
		summary := func(of token) string {
			lifetime := max(of.Expires.Sub(of.Created).Round(time.Hour), 0).String()
			return strings.Join([]string{of.Type, of.Series, of.Description, lifetime, strings.Join(append(append(of.Audiences, of.Usages...), of.Groups...), ",")}, " ")
		}
		harness.Equal(t, "settings", summary(fresh), summary(old))
		harness.Equal(t, "same name or value", fresh.Name == old.Name || fresh.Token == old.Token, false)
	})
}

func TestRotateKeepPreviousSparesOne(t *testing.T) {
	e := newEnv(t)
	e.create(e.typeArgs("bound", "--name=deploy")...)
	var previous token
	for range 3 {
		fresh := e.rotate("deploy", "--keep-previous")
		if previous.Name != "" {
			e.wantStored(previous.Name, fresh.Name)
		}
		previous = fresh
	}
	e.tokens("describe", "deploy").WantExit(0).WantStdout("Name:          "+previous.Name, "Related:")
}

func TestRotateWithoutASeriesNeverMakesTheOldNameMeanTheNewToken(t *testing.T) {
	e := newEnv(t)
	bystander := e.create(e.typeArgs("legacy")...)
	e.addLegacy(e.legacySecret("old", "ci"))
	second := e.rotate("old", "--keep-previous")
	third := e.rotate(second.Name)
	e.wantStored(bystander.Name, third.Name)
	e.tokens("revoke", "old").WantExit(1).WantStderr(`no token "old"`)
}

func TestRotateDeliversToACommand(t *testing.T) {
	e := newEnv(t)
	old := e.create(e.typeArgs("bound", "--name=deploy")...)
	// The old token must still be there while the command runs.
	result := e.tokens("rotate", "deploy", noWait, "--", "sh", "-c", "cat >got && kubectl get secret/"+old.Name+" -o name").WantExit(0)
	e.wantAccepted(e.ReadFile("got"), true)
	result.WantNo(e.ReadFile("got")).WantStderr("secret/" + old.Name).WantStdout("secret/" + old.Name + " revoked")
	harness.Equal(t, "Secrets", len(e.stored()), 1)
}

func TestRotateRevokesNothingUnlessTheCommandTookTheToken(t *testing.T) {
	e := newEnv(t)
	old := e.create(e.typeArgs("bound", "--name=deploy")...)
	e.tokens("rotate", "deploy", "--", "no-such-program").WantExit(2).WantStderr("cannot run COMMAND")
	e.wantStored(old.Name)

	e.tokens("rotate", "deploy", "--", "sh", "-c", "cat >got; exit 7").WantExit(1).WantStderr("exit status 7", "nothing was revoked")
	e.wantAccepted(e.ReadFile("got"), true)
	e.tokens("rotate", "deploy", "--", "true").WantExit(1).WantStderr("did not read the new token")
	e.start("rotate", "deploy", "--", "sh", "-c", "echo under way; exec sleep 600").WaitFor("under way").Interrupt().WantExit(130)
	harness.Equal(t, "Secrets", len(e.stored()), 4)

	// Any of the four may be the one in use, so "previous" means them all.
	e.rotate("deploy", "--keep-previous")
	harness.Equal(t, "Secrets", len(e.stored()), 5)
	e.wantStored(e.rotate("deploy").Name)
}

func TestRotateNoticesThatTheSuccessorWasRevokedMeanwhile(t *testing.T) {
	e := newEnv(t)
	old := e.create(e.typeArgs("bound", "--name=deploy")...)
	e.tokens("rotate", "deploy", "--", "kubectl", "ops", "tokens", "revoke", "--stdin", "--timeout=0", noWait).WantExit(1).WantStderr("deleted during its delivery")
	e.wantStored(old.Name)
}

func TestRotateRefusalsAndDryRunChangeNothing(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("mounted", "ci"))
	e.addPod("app", mounting("mounted"))
	e.tokens("rotate", "mounted").WantExit(3).WantStderr("pod/app", "--force")
	e.tokens("rotate", "mounted", "--ttl=1h").WantExit(2).WantStderr("--type bound")
	e.tokens("rotate", "mounted", "-o", "join-command").WantExit(2)
	e.tokens("rotate", "nothing").WantExit(1).WantStderr(`no token "nothing"`)
	e.tokens("rotate", "mounted", "--force", "--dry-run=server", "--", "false").WantExit(0).
		WantStdout("created (server dry run)", "secret/mounted revoked (server dry run)")
	e.wantStored("mounted")
	e.wantStored(e.rotate("mounted", "--force").Name)
}

func TestRotateByNameSparesTheSuccessorsOfFailedRuns(t *testing.T) {
	e := newEnv(t)
	old := e.create(e.typeArgs("bound")...)
	e.tokens("rotate", old.Name, "--keep-previous", "--", "sh", "-c", "cat >got; exit 7").WantExit(1)
	mayBeHeld := e.stored()
	harness.Equal(t, "Secrets", len(mayBeHeld), 2)
	e.wantStored(append(mayBeHeld, e.rotate(old.Name, "--keep-previous").Name)...)
}

func TestRotateFollowsTheLatestCreateInASeriesOfDeadTokens(t *testing.T) {
	e := newEnv(t)
	orphanTokensOf := func(account string) {
		e.deleteAccount(account)
		e.addAccount(account)
	}
	e.addAccount("former")
	e.create("former", "--name=release")
	e.rotate("release")
	orphanTokensOf("former")
	latest := e.create("ci", "--name=release")
	orphanTokensOf("ci")
	harness.Equal(t, "subject", e.rotate("release").Subject, latest.Subject)
}
