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

func (e requestTimeoutError) Error() string {
	return fmt.Sprintf("no answer within --request-timeout=%s", e.after)
}

type roundTripResult struct {
	response *http.Response
	err      error
}

func (t *deadlineTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, release := t.limit(request)
	var hasCredentials atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GetConn: func(string) { hasCredentials.Store(true) }})
	sent := time.Now()
	finished := make(chan roundTripResult)
	go func() {
		response, err := t.next.RoundTrip(request.WithContext(ctx))
		select {
		case finished <- roundTripResult{response, err}:
		case <-ctx.Done():
			if err == nil {
				_ = response.Body.Close()
			}
		}
	}()

	var result roundTripResult
	select {
	case result = <-finished:
	case <-ctx.Done():
		result.err = ctx.Err()
	}
	health, plugin := &t.client.health, t.client.Config.ExecProvider
	if result.err == nil {
		health.recordResponse(result.response)
		health.recordClockSkew(sent, result.response)
		result.response.Body = releasingBody{result.response.Body, release}
		return result.response, nil
	}
	defer release()
	switch cause := context.Cause(ctx); {
	case cause == nil:
		health.recordFailure(result.err)
		return nil, result.err
	case plugin != nil && !hasCredentials.Load() && !health.answered.Load():
		return nil, fmt.Errorf("%s%s has not answered: %w", credentialFailure, plugin.Command, cause)
	default:
		return nil, cause
	}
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
