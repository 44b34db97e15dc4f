package roll_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// twoContexts has a kubeconfig whose contexts "prod" and "staging" differ in server and user.
type twoContexts struct {
	pool
	prodServer string

	mutex sync.Mutex
	// reached has "CONTEXT:PROGRAM" for each call of ask. A mixed server and user count as neither.
	reached []string
}

// ask is a plain kubectl in one of the roll's programs.
func ask(program string) string { return "kubectl get --raw /version?from=" + program }

func newTwoContexts(t *testing.T, current string) *twoContexts {
	t.Helper()
	c := &twoContexts{pool: newPool(t)}
	config := clientcmdapi.NewConfig()
	for _, name := range []string{"prod", "staging"} {
		user, err := c.Cluster.NewAdmin()
		c.Check(err)
		proxy, err := faultproxy.Intercept(c.Cluster.Server, c.Cluster.CA, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if from := r.URL.Query().Get("from"); from != "" && r.Header.Get("Authorization") == "Bearer "+user.Token {
				c.mutex.Lock()
				defer c.mutex.Unlock()
				c.reached = append(c.reached, name+":"+from)
			}
			server.ServeHTTP(w, r)
		})
		c.Check(err)
		t.Cleanup(proxy.Close)
		config.Clusters[name], config.AuthInfos[name] = &clientcmdapi.Cluster{}, &clientcmdapi.AuthInfo{Token: user.Token}
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
		proxy.Redirect(config.Clusters[name])
	}
	config.CurrentContext, c.prodServer = current, config.Clusters["prod"].Server
	c.Check(clientcmd.WriteToFile(*config, c.Kubeconfig))
	return c
}

func (c *twoContexts) wantReached(want ...string) {
	c.T.Helper()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	harness.SameItems(c.T, "what the programs reached", c.reached, want)
}

func TestProgramsReachTheRollsCluster(t *testing.T) {
	c := newTwoContexts(t, "staging")
	c.Node("a")
	result := c.Ops(c.shortest(noting(ask("command")+" && "+ask("by-name")+" --context staging"), noReboot,
		"--context=prod", "--gate", ask("gate"), "--verify", ask("verify"), "-o", "json")...).WantExit(0)
	c.wantReached("prod:gate", "prod:command", "prod:verify", "staging:by-name")

	first, _, _ := strings.Cut(result.Stderr, "\n")
	harness.Equal(t, "the context in "+first, strings.Contains(first, "prod"), true)
	type cluster struct{ Context, Server string }
	harness.Equal(t, "cluster", harness.Decode[struct{ Cluster cluster }](result).Cluster, cluster{"prod", c.prodServer})
}

func TestProgramsReachTheClusterOfTheKubeconfigFlag(t *testing.T) {
	c := newTwoContexts(t, "prod")
	c.Node("a")
	elsewhere := c.WithEnv("KUBECONFIG=" + c.Beside().Kubeconfig)
	elsewhere.Ops(c.shortest(noting(ask("command")), noReboot, "--kubeconfig", c.Kubeconfig)...).WantExit(0)
	c.wantReached("prod:command")
}

func TestProgramsStayOnTheClusterThroughUseContext(t *testing.T) {
	c := newTwoContexts(t, "prod")
	c.Nodes("n", 2)
	roll := c.Start(c.shortest(noting(held+"; "+ask("command")), noReboot, "--verify", ask("verify"))...).WaitFor("held")
	c.Kubectl("config", "use-context", "staging").WantExit(0)
	c.release()
	roll.Wait().WantExit(0)
	c.wantReached("prod:command", "prod:verify", "prod:command", "prod:verify")
}

func TestKilledRollLeavesNoCredential(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	user, err := p.Cluster.NewAdmin()
	p.Check(err)
	command := noting(ask("command") + " && " + held)
	p.WithEnv("TMPDIR=" + p.Dir).Start(p.shortest(command, noReboot, "--token", user.Token)...).WaitFor("held").Kill()

	requests, err := p.Cluster.Requests(user.Name)
	p.Check(err)
	asked := requests.Where(func(r sandbox.Request) bool { return strings.Contains(r.URI, "from=command") })
	harness.Equal(t, "COMMAND's requests as the user of --token", len(asked), 1)
	// Every token of the sandbox has this part.
	p.Run("grep", "-rlF", "--", p.Cluster.Secret, p.Dir).WantExit(1)
}
