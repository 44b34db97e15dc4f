package harness

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
)

// WithFaults runs commands through a proxy that injects the chosen faults.
func (s Shell) WithFaults(choose faultproxy.Chooser) (Shell, *faultproxy.Proxy) {
	s.T.Helper()
	proxy, err := faultproxy.Start(s.Cluster.Server, s.Cluster.CA, choose)
	check(s.T, err)
	return s.through(proxy), proxy
}

// WithInterceptor runs commands through a proxy that hands each request to intercept.
func (s Shell) WithInterceptor(intercept faultproxy.Interceptor) (Shell, *faultproxy.Proxy) {
	s.T.Helper()
	proxy, err := faultproxy.Intercept(s.Cluster.Server, s.Cluster.CA, intercept)
	check(s.T, err)
	return s.through(proxy), proxy
}

func (s Shell) through(proxy *faultproxy.Proxy) Shell {
	s.T.Cleanup(proxy.Close)
	return s.WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { proxy.Redirect(cluster) })
}

// RefusingServer returns a URL whose port the test holds without listening on it. The port of a
// server that has been shut down could go to another test's.
func (s Shell) RefusingServer() string {
	s.T.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(s.T, err)
	s.T.Cleanup(func() { check(s.T, syscall.Close(socket)) })
	check(s.T, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	check(s.T, err)
	return fmt.Sprintf("https://127.0.0.1:%d", address.(*syscall.SockaddrInet4).Port)
}

// Checkpoint holds chosen requests back, so that a test can change the cluster between the
// plugin's decision and its effect.
type Checkpoint struct {
	// Shell runs commands whose requests pass the checkpoint.
	Shell

	e       *Env
	reached atomic.Bool
	opened  chan struct{}
}

// HoldBack returns a closed Checkpoint for the requests that match.
func (e *Env) HoldBack(matches func(*http.Request) bool) *Checkpoint {
	e.T.Helper()
	c, ended := &Checkpoint{e: e, opened: make(chan struct{})}, e.T.Context().Done()
	c.Shell, _ = e.WithFaults(func(r *http.Request) faultproxy.Fault {
		if !matches(r) {
			return faultproxy.None
		}
		c.reached.Store(true)
		select {
		case <-c.opened:
			return faultproxy.None
		case <-ended:
			return faultproxy.Drop
		}
	})
	return c
}

// Await waits until a request is held back.
func (c *Checkpoint) Await() {
	c.T.Helper()
	c.e.Eventually("the request to hold back", c.reached.Load)
}

// Open lets that request go on, and all later ones.
func (c *Checkpoint) Open() { close(c.opened) }

// WithServerClock runs commands through a proxy that dates responses by a clock this far ahead of ours.
func (s Shell) WithServerClock(ahead time.Duration) Shell {
	s.T.Helper()
	shell, _ := s.WithInterceptor(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		server.ServeHTTP(dated{w, ahead}, r)
	})
	return shell
}

type dated struct {
	http.ResponseWriter
	ahead time.Duration
}

func (d dated) WriteHeader(code int) {
	d.Header().Set("Date", time.Now().Add(d.ahead).UTC().Format(http.TimeFormat))
	d.ResponseWriter.WriteHeader(code)
}

// Unwrap lets the proxy flush a watch.
func (d dated) Unwrap() http.ResponseWriter { return d.ResponseWriter }
