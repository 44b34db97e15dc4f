package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PortAnnotation, on a Service, is the loopback port of the server that plays its pods.
const PortAnnotation = "sandbox/port"

// startServiceProxy plays kube-proxy for the API server's calls to webhooks, since no cluster IP
// exists here. The API server uses it as its HTTPS proxy, which Go skips for loopback addresses.
func (s *Sandbox) startServiceProxy() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.serviceProxy = &http.Server{Addr: listener.Addr().String(), Handler: http.HandlerFunc(s.tunnel), ReadHeaderTimeout: time.Minute}
	go s.serviceProxy.Serve(listener) //nolint:errcheck // it ends with Stop
	return nil
}

func (s *Sandbox) tunnel(w http.ResponseWriter, r *http.Request) {
	backend, err := s.dialService(r.Context(), r.URL.Hostname())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	Tunnel(w, backend)
}

// Tunnel answers a CONNECT, and relays between its client and the backend until either has closed.
func Tunnel(w http.ResponseWriter, backend net.Conn) {
	defer backend.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	// Either end reports a broken connection.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(backend, client)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}

// dialService connects to NAME.NAMESPACE.svc, if that Service selects a ready pod.
func (s *Sandbox) dialService(ctx context.Context, host string) (net.Conn, error) {
	name, namespace, _ := strings.Cut(strings.TrimSuffix(host, ".svc"), ".")
	service, err := s.client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pods, err := s.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()})
	if err != nil {
		return nil, err
	}
	port := service.Annotations[PortAnnotation]
	if port == "" || !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return IsReady(&pod) }) {
		return nil, errors.New("no endpoints available")
	}
	return net.Dial("tcp", net.JoinHostPort("127.0.0.1", port))
}

// IsReady reports whether a pod is ready and not terminating.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
