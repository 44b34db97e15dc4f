package tokens

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// serve starts a server that gives these statuses to the bearer of the token, the last for ever,
// and this answer to a TokenReview; an empty one is forbidden.
func serve(t *testing.T, review string, statuses ...int) *Cluster {
	var tries atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch bearer := r.Header.Get("Authorization"); {
		case bearer == "Bearer probed":
			w.WriteHeader(statuses[min(int(tries.Add(1)), len(statuses))-1])
			fmt.Fprint(w, `{"status":{"userInfo":{"username":"ci"}}}`)
		case review == "":
			w.WriteHeader(http.StatusForbidden)
		default:
			fmt.Fprintf(w, `{"status":{"authenticated":%s}}`, review)
		}
	}))
	t.Cleanup(server.Close)
	client, err := kube.NewClient(&rest.Config{Host: server.URL, BearerToken: "caller", TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		t.Fatal(err)
	}
	return &Cluster{Client: client, Observer: &fakeCluster{}}
}

func probed(audiences ...string) *token.Token {
	return &token.Token{Summary: token.Summary{Subject: "ci", Audiences: audiences}, Value: token.NewValue("probed")}
}

func TestCheckCombinesTheRequestAndTheReview(t *testing.T) {
	for name, c := range map[string]struct {
		status          int
		review, subject string
		audiences       []string
		want            verdict
	}{
		"accepted":                     {200, "", "ci", nil, accepted},
		"rejected":                     {401, "", "ci", nil, rejected},
		"a gateway turns it away":      {401, "true", "ci", nil, acceptedByReview},
		"a proxy answers as itself":    {200, "", "other", nil, notAsked},
		"another audience, no review":  {401, "", "ci", []string{"vault"}, notAsked},
		"another audience, and review": {401, "false", "ci", []string{"vault"}, rejected},
	} {
		p, err := serve(t, c.review, c.status).newProbe(c.subject, token.NewValue("probed"), c.audiences)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := p.check(t.Context()); got != c.want || err != nil {
			t.Errorf("%s: got %d (%v), want %d", name, got, err, c.want)
		}
	}
}

func TestWaitOutlastsTheFirstRejections(t *testing.T) {
	cluster := serve(t, "", 401, 401, 200)
	err := cluster.waitUntilAccepted(t.Context(), probed(), Output{Format: KubeconfigFormat})
	if warnings := cluster.Observer.(*fakeCluster).messages; err != nil || len(warnings) > 0 {
		t.Errorf("a new token: got %v, and %q", err, warnings)
	}
}

func TestRevokedTokenMustBeRejected(t *testing.T) {
	client, claims := serve(t, "", 200, 401), token.Claims{Subject: "ci", Value: token.NewValue("probed")}
	if _, accepted := errors.AsType[stillAcceptedError](client.checkRejected(t.Context(), claims)); !accepted {
		t.Error("an accepted token passed")
	}
	if err := client.checkRejected(t.Context(), claims); err != nil {
		t.Error(err)
	}
}

func TestKubeconfigForAnotherAudienceFailsAtOnce(t *testing.T) {
	err := serve(t, "true", 401).waitUntilAccepted(t.Context(), probed("vault"), Output{Format: KubeconfigFormat})
	if err == nil || !strings.Contains(err.Error(), "audiences") {
		t.Errorf("got %v", err)
	}
}
