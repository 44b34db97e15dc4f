package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/util/connrotation"
)

// Each way of noticing a silent connection takes under 10 seconds, so that a roll can still
// renew its Lease.
const (
	// HTTP/2 sends a ping after pingInterval without traffic, and waits pingTimeout for the answer.
	pingInterval = 3 * time.Second
	pingTimeout  = 5 * time.Second
	// HTTP/1.1 has no pings. There a request must be answered within http1Timeout, and watches
	// are short, so that one which does not end within watchSlack of its time stands out.
	http1Timeout       = 8 * time.Second
	http1WatchLifetime = 5 * time.Second
	watchSlack         = 4 * time.Second
	// slowestAnswer outlasts the API server's own limit of a minute for a request.
	slowestAnswer = 70 * time.Second
)

type silenceError struct{}

func (silenceError) Error() string { return "the connection to the server went silent" }

// silenceDetector ends the requests on a connection that carries nothing yet stays open, as after
// a VPN or a load balancer has failed. The operating system would take a quarter of an hour.
type silenceDetector struct {
	next   http.RoundTripper
	client *Client
	dialer *connrotation.Dialer
	// reported is set from a silence until the server next answers.
	reported atomic.Bool
	// timeouts holds, by method and path, a longer http1Timeout for a request that has run into
	// it. A slow answer looks like silence, and must get through in the end.
	timeouts sync.Map
}

// wrap is a transport.WrapperFunc. It gets the transport below all handling of credentials.
func (d *silenceDetector) wrap(next http.RoundTripper) http.RoundTripper {
	d.next = next
	// client-go sets its own, slower pings, and takes others only from the environment.
	for {
		switch layer := next.(type) {
		case *http.Transport:
			layer.HTTP2 = &http.HTTP2Config{SendPingTimeout: pingInterval, PingTimeout: pingTimeout}
			return d
		case utilnet.RoundTripperWrapper:
			next = layer.WrappedRoundTripper()
		default:
			return d
		}
	}
}

// WrappedRoundTripper lets client-go find the transport below.
func (d *silenceDetector) WrappedRoundTripper() http.RoundTripper { return d.next }

func (d *silenceDetector) RoundTrip(request *http.Request) (*http.Response, error) {
	key, sent := request.Method+request.URL.Path, time.Now()
	timeout := http1Timeout
	if longer, found := d.timeouts.Load(key); found {
		timeout = longer.(time.Duration)
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(slowestAnswer, func() { cancel(silenceError{}) })
	defer timer.Stop()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if secure, ok := got.Conn.(*tls.Conn); !ok || secure.ConnectionState().NegotiatedProtocol != "h2" {
			timer.Reset(timeout)
		}
	}})

	response, err := d.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		defer cancel(nil)
		if !isSilent(ctx, err) {
			return nil, err
		}
		d.timeouts.Store(key, min(2*timeout, slowestAnswer))
		// Requests in flight are left alone, since this one may only have been slow.
		utilnet.CloseIdleConnectionsFor(d.next)
		return nil, d.report()
	}
	d.reported.Store(false)
	if time.Since(sent) < http1Timeout {
		d.timeouts.Delete(key)
	}
	body := &timedBody{
		body: response.Body, detector: d, ctx: ctx, cancel: cancel,
		timer: timer, timeout: http1Timeout, http1: response.ProtoMajor == 1,
	}
	if lifetime, err := time.ParseDuration(request.URL.Query().Get("timeoutSeconds") + "s"); err == nil {
		body.timeout = lifetime + watchSlack
	} else if isWatch(request) {
		body.timeout = time.Hour + watchSlack // the longest that the server keeps one by default
	} else if !body.http1 {
		body.timeout = slowestAnswer
	}
	response.Body = body
	return response, nil
}

func isSilent(ctx context.Context, err error) bool {
	return errors.Is(context.Cause(ctx), silenceError{}) || utilnet.IsHTTP2ConnectionLost(err)
}

func (d *silenceDetector) report() error {
	if !d.reported.Swap(true) {
		d.client.health.silences.Add(1)
		d.client.OnOutage(silenceError{})
	}
	return silenceError{}
}

// timedBody is a response's body on which no read may take longer than the timeout.
type timedBody struct {
	body     io.ReadCloser
	detector *silenceDetector
	// ctx is the request's context, which the timer cancels.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
	http1   bool
}

func (b *timedBody) Read(buffer []byte) (int, error) {
	b.timer.Reset(b.timeout)
	n, err := b.body.Read(buffer)
	b.timer.Stop()
	if err == nil || !isSilent(b.ctx, err) {
		return n, err
	}
	if b.http1 {
		// What silences one connection usually silences all, and HTTP/1.1 has many.
		b.detector.dialer.CloseAll()
	}
	return n, b.detector.report()
}

func (b *timedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
