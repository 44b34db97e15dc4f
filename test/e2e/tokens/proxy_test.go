package tokens_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// through returns a shell whose requests all go to intercept.
func (e *env) through(intercept faultproxy.Interceptor) shell {
	e.T.Helper()
	proxied, _ := e.WithInterceptor(intercept)
	return shell{proxied}
}

// isWrite leaves out reviews, which change nothing.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "reviews")
}

// hang answers nothing until the client has gone.
func hang(r *http.Request) {
	// The server notices a closed connection only once the body has been read.
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// pausingAfterWrite lets the nth write take effect and withholds its reply. The channel closes then.
func (e *env) pausingAfterWrite(n int) (shell, <-chan struct{}) {
	e.T.Helper()
	paused, turns := make(chan struct{}), make(chan bool, n)
	for i := 1; i <= n; i++ {
		turns <- i == n
	}
	return e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isWrite(r) {
			server.ServeHTTP(w, r)
			return
		}
		select {
		case last := <-turns:
			if !last {
				server.ServeHTTP(w, r)
				return
			}
			server.ServeHTTP(httptest.NewRecorder(), r)
			close(paused)
		default:
		}
		hang(r)
	}), paused
}

func closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// killAfterWrite runs a command and kills it after its nth write. It reports false if the
// command succeeded with fewer.
func (e *env) killAfterWrite(n int, verb string, args ...string) bool {
	e.T.Helper()
	paused, reached := e.pausingAfterWrite(n)
	process := paused.start(verb, args...)
	e.Eventually("the write or the end", func() bool { return closed(reached) || !process.Running() })
	if !closed(reached) {
		process.Wait().WantExit(0)
		return false
	}
	process.Kill()
	return true
}

// behindGateway returns a shell whose context is a gateway with a CA of its own, and that gateway's cluster entry.
func (e *env) behindGateway() (shell, *clientcmdapi.Cluster) {
	gateway := e.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) })
	config, err := clientcmd.LoadFromFile(gateway.base.Kubeconfig)
	e.Check(err)
	return gateway, config.Clusters[sandbox.KubeconfigName]
}
