package tokens_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// interceptor handles a request in place of the API server, which is server.
type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// through returns a shell whose requests all go to intercept.
func (e *env) through(intercept interceptor) shell {
	e.T.Helper()
	address, err := url.Parse(e.Cluster.Server)
	e.Check(err)
	server := httputil.NewSingleHostReverseProxy(address)
	server.FlushInterval, server.ErrorLog = -1, log.New(io.Discard, "", 0)
	server.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(e.Cluster.Config()))
	e.Check(err)

	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, server) }))
	proxy.Config.ErrorLog = server.ErrorLog
	proxy.StartTLS()
	e.T.Cleanup(proxy.Close)
	ca, err := cert.EncodeCertificates(proxy.Certificate())
	e.Check(err)
	return shell{e.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server, cluster.CertificateAuthorityData = proxy.URL, ca
	})}
}

// isWrite leaves out reviews, which change nothing.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.URL.Path, "reviews")
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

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
