package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// deadlineTransport sits outside client-go's credential handling. An exec plugin ignores
// contexts, so this is the only place where a deadline can be kept while one hangs.
type deadlineTransport struct {
	next   http.RoundTripper
	client *Client
}

type requestTimeoutError struct{ after time.Duration }

func (requestTimeoutError) Timeout() bool { return true }

func (e requestTimeoutError) Error() string {
	return fmt.Sprintf("no answer within --request-timeout=%s", e.after)
}

func (t *deadlineTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, release := t.limit(request)
	var hasCredentials atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { hasCredentials.Store(true) }})
	health, plugin, sent := &t.client.health, t.client.Config.ExecProvider, time.Now()

	// A response that comes too late need not be closed, since the end of its context frees the connection.
	var response *http.Response
	finished := make(chan error, 1)
	go func() {
		var err error
		response, err = t.next.RoundTrip(request.WithContext(ctx))
		finished <- err
	}()
	select {
	case err := <-finished:
		if err == nil {
			health.recordResponse(response, sent)
			response.Body = releasingBody{response.Body, release}
			return response, nil
		} else if ctx.Err() == nil {
			release()
			health.recordFailure(err)
			return nil, err
		}
	case <-ctx.Done():
	}
	if plugin != nil && !hasCredentials.Load() && !health.answered.Load() {
		return nil, fmt.Errorf("%s%s has not answered: %w", credentialFailure, plugin.Command, context.Cause(ctx))
	}
	return nil, context.Cause(ctx)
}

func (t *deadlineTransport) limit(request *http.Request) (context.Context, context.CancelFunc) {
	timeout := t.client.Config.Timeout
	if timeout == 0 || isWatch(request) {
		return request.Context(), func() {}
	}
	return context.WithTimeoutCause(request.Context(), timeout, requestTimeoutError{timeout})
}

func isWatch(request *http.Request) bool { return request.URL.Query().Get("watch") == "true" }

type releasingBody struct {
	io.ReadCloser
	release context.CancelFunc
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
