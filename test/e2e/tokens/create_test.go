package tokens_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestCreatePrintsATokenThatWorksAtOnce(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		references := e.references("ci")
		for range 5 {
			e.wantAccepted(e.tokens("create", e.typeArgs(tokenType)...).WantExit(0).WantNo("Warning").Stdout, true)
		}
		harness.Equal(t, "Secrets", len(e.stored()), 5)
		harness.SameItems(t, "the account's references", e.references("ci"), references)
	})
}

func TestCreateMakesABoundTokenForAnHourAndStoresNoValue(t *testing.T) {
	e := newEnv(t)
	made := e.create("sa/ci")
	harness.Equal(t, "document", made.APIVersion+" "+made.Kind+" "+made.Type+" "+made.Status, "kubectl-ops/v1 Token bound Valid")
	harness.Equal(t, "lifetime", made.Expires.Sub(made.Created).Round(10*time.Minute), time.Hour)
	harness.Equal(t, "listed expiry", e.list()[made.Name].Expires, made.Expires)
	secret := e.secret(made.Name)
	harness.Equal(t, "type", secret.Type, "kubectl-ops/bound-token")
	harness.Equal(t, "keys", len(secret.Data), 0)
	harness.Equal(t, "the value is stored", strings.Contains(secret.String(), made.Token), false)
}

func TestCreateRetriesTheFirstRejections(t *testing.T) {
	e := newEnv(t)
	var tries atomic.Int32
	lagging := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "reviews") && tries.Add(1) <= 6 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		server.ServeHTTP(w, r)
	})
	lagging.tokens("create", e.typeArgs("bootstrap")...).WantExit(0).WantNo("Warning")
	harness.Equal(t, "tried past the rejections", tries.Load() > 6, true)
}

func TestCreateAndTheServersLimits(t *testing.T) {
	e := newEnv(t)
	e.tokens("create", e.typeArgs("bound", "--ttl=30d")...).WantExit(1).WantStderr("at most 48h", "--min-ttl", "nothing was left behind")
	e.tokens("create", e.typeArgs("bound", "--ttl=30d", "--min-ttl=3d")...).WantExit(1)
	e.tokens("create", e.typeArgs("bound", "--ttl=9m")...).WantExit(2).WantStderr("at least 10m")
	e.wantStored()
	_, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).CreateToken(t.Context(), "ci",
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(599))}}, metav1.CreateOptions{})
	harness.Equal(t, "the server refuses 599s", apierrors.IsInvalid(err), true)

	made := e.create(e.typeArgs("bound", "--ttl=30d", "--min-ttl=1d")...)
	harness.Equal(t, "lifetime", made.Expires.Sub(made.Created).Round(time.Hour), 48*time.Hour)
	e.tokens("rotate", made.Name, noWait).WantExit(0)
	harness.Equal(t, "expiry of --ttl never", e.create(e.typeArgs("bootstrap", "--ttl=never")...).Expires.IsZero(), true)
}

func TestCreateProvesAForeignAudienceOnlyByTokenReview(t *testing.T) {
	e := newEnv(t)
	value := e.tokens("create", "ci", "--audience=vault").WantExit(0).WantNo("Warning").Stdout
	harness.Equal(t, "reviews", len(e.Requests().To("create", "tokenreviews")) > 0, true)
	e.wantAccepted(value, false)
	e.tokens("create", e.typeArgs("bound", "--audience=vault", "-o", "kubeconfig")...).WantExit(1).WantStderr("audiences")
	e.wantStored()

	least := shell{e.WithRights().Grant(e.Namespace,
		harness.Rule("create,get,patch,delete", "secrets"), harness.Rule("get", "serviceaccounts"), harness.Rule("create", "serviceaccounts/token"))}
	least.tokens("create", "ci").WantExit(0).WantNo("Warning")
	least.tokens("create", "ci", "--audience=vault").WantExit(0).WantStderr("was not proved")
}

func TestCreateDryRunRequestsNoToken(t *testing.T) {
	eachType(t, func(t *testing.T, e *env, tokenType string) {
		e.tokens("create", e.typeArgs(tokenType, "--dry-run")...).WantExit(0).WantStdout("created (dry run)")
		harness.Equal(t, "writes", len(e.Requests().Writes()), 0)
		e.tokens("create", e.typeArgs(tokenType, "--dry-run=server", "--output-file=f")...).WantExit(0).WantStdout("created (server dry run)")
		harness.Equal(t, "value", e.create(e.typeArgs(tokenType, "--dry-run=server")...).Token, "")
		harness.Equal(t, "token requests", len(e.Requests().To("create", "serviceaccounts/token")), 0)
		e.wantStored()
		_, err := os.Stat(filepath.Join(e.Dir, "f"))
		harness.Equal(t, "no file was written", os.IsNotExist(err), true)
	})
}

func TestCreateServiceAccountAndNamespace(t *testing.T) {
	e := newEnv(t)
	fresh, failed := e.Namespace+"-fresh", e.Namespace+"-failed"
	e.tokens("create", "robot").WantExit(1).WantStderr("does not exist", "--create-service-account")
	e.tokens("create", "robot", "-n", fresh, "--create-service-account", "--dry-run=server").WantExit(0).WantStdout("namespace/" + fresh)
	e.wantAccepted(e.tokens("create", "robot", "-n", fresh, "--create-service-account").WantExit(0).WantStderr("namespace/"+fresh+" created").Stdout, true)

	// A failure takes back what it made, and nothing that was there.
	for _, namespace := range []string{fresh, failed} {
		e.tokens("create", "robot", "-n", namespace, "--create-service-account", "--ttl=30d").WantExit(1).WantStderr("nothing was left behind")
	}
	e.Kubectl("get", "serviceaccount/robot", "-n", fresh).WantExit(0)
	namespace, err := e.Client.CoreV1().Namespaces().Get(t.Context(), failed, metav1.GetOptions{})
	harness.Equal(t, "the namespace is going", apierrors.IsNotFound(err) || namespace.DeletionTimestamp != nil, true)
}

func TestCreateRefusesASeriesInUse(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound", "--name=deploy")...)
	e.tokens("create", e.typeArgs("legacy", "--name=deploy")...).WantExit(3).WantStderr("tokens rotate deploy")
	e.tokens("create", e.typeArgs("legacy", "--name", made.Name)...).WantExit(3).WantStderr("is taken")
	e.wantStored(made.Name)
}

func TestCreateTakesBackWhatWasNeverFilled(t *testing.T) {
	e := newEnv(t)
	unfilled := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faultproxy.IsWatch(r) {
			hang(r)
			return
		}
		server.ServeHTTP(w, r)
	})
	create := unfilled.start("create", "robot", "--type=legacy", "--labels", e.mine, "--create-service-account").WaitFor("has not filled it")
	harness.Equal(t, "Secrets meanwhile", len(e.stored()), 1)
	harness.Equal(t, "stdout", create.Interrupt().WantExit(130).WantStderr("nothing was left behind").Stdout, "")
	e.wantStored()
	e.Kubectl("get", "serviceaccount/robot").WantExit(1).WantStderr("not found")
}

func TestCreateTakesBackWhatItCannotDeliver(t *testing.T) {
	e := newEnv(t)
	e.tokens("create", e.typeArgs("bound", "--output-file=no/such/folder")...).WantExit(1).WantStderr("cannot write no/such/folder")
	e.tokens("create", e.typeArgs("bound", "--output-file=.")...).WantExit(1).WantStderr("not a regular file")
	harness.Equal(t, "requests", len(e.Requests()), 0)

	folder := filepath.Join(e.Dir, "vanishing")
	e.Check(os.Mkdir(folder, 0o700))
	vanishing := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		_ = os.RemoveAll(folder)
		server.ServeHTTP(w, r)
	})
	vanishing.tokens("create", e.typeArgs("bound", "--output-file=vanishing/f")...).WantExit(1).WantStderr("cannot write", "nothing was left behind")

	command := e.Command("kubectl", append([]string{"ops", "tokens", "create", "--timeout=0"}, e.typeArgs("legacy")...)...)
	command.Stdout = e.ClosedPipe()
	e.Launch(command).Wait().WantExit(1).WantStderr("cannot print the token")
	e.wantStored()
}
