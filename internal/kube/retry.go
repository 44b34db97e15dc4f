package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// MaxOutage outlasts an API server restart, yet ends a command that has no deadline.
	MaxOutage = 2 * time.Minute
	// outageWarningDelay is how long a fault may last before the user hears of it.
	outageWarningDelay = time.Second
	// firstContactAttempts keeps a wrong address from passing for an outage.
	firstContactAttempts = 5
)

// Transient reports whether the same request may succeed later. A write that failed in this
// way may still have been applied.
func (c *Client) Transient(err error) bool {
	if err == nil {
		return false
	}
	if code, answered := StatusCode(err); answered {
		if code == http.StatusUnauthorized || code == http.StatusForbidden {
			return c.health.warmingUp() || code == http.StatusUnauthorized && c.health.credentialsMayRecover()
		}
		return code == http.StatusTooManyRequests || code == http.StatusRequestTimeout ||
			code >= http.StatusInternalServerError
	}
	if isCredentialFailure(err) {
		return c.health.credentialsMayRecover()
	}
	if isUntrusted(err) {
		return false
	}
	if c.health.answered.Load() {
		return isConnectionError(err)
	}
	// A server that has never answered is more likely a wrong address than an outage.
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return false
	}
	return !utilnet.IsTimeout(err) && isConnectionError(err)
}

func isConnectionError(err error) bool {
	// client-go has no type for a response that was cut short.
	return errors.As(err, new(*url.Error)) || strings.Contains(err.Error(), "when reading response body")
}

// StatusCode returns the HTTP status behind err, if the server answered at all.
func StatusCode(err error) (int, bool) {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return 0, false
	}
	return int(status.Status().Code), true
}

// IgnoreForbidden is for a request that a command can do without.
func IgnoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// Retry repeats request while it fails transiently, so request must be safe to repeat.
// When ctx ends, the error wraps the context's cause.
func (c *Client) Retry(ctx context.Context, request func() error) error {
	backoff := newBackoff()
	started := time.Now()
	for attempt := 1; ; attempt++ {
		err := request()
		// A plugin that hangs is named, since that is why the time ran out.
		if err != nil && ctx.Err() != nil && !isCredentialFailure(err) {
			return context.Cause(ctx)
		}
		if err == nil && attempt > 1 {
			c.health.outageReported.Store(false)
		}
		exhausted := time.Since(started) > MaxOutage || !c.health.answered.Load() && attempt == firstContactAttempts
		if !c.Transient(err) || exhausted {
			return c.Explain(err)
		}
		// Silence has been reported where it was noticed.
		if time.Since(started) > outageWarningDelay && !errors.Is(err, silenceError{}) &&
			!c.health.outageReported.Swap(true) {
			c.OnOutage(c.Explain(err))
		}
		if cause := Sleep(ctx, retryDelay(err, &backoff)); cause != nil {
			return fmt.Errorf("%w (last failure: %s)", cause, c.Explain(err).Error())
		}
	}
}

// RetryThroughOutages repeats a request, which retries by itself, through an outage of any length. The node
// that a roll reboots may be the one that runs the API server.
func (c *Client) RetryThroughOutages(ctx context.Context, request func() error) error {
	for {
		if err := request(); ctx.Err() != nil || !c.Transient(err) || !c.health.answered.Load() {
			return err
		}
	}
}

// Fetch is Retry for a request that returns a value.
func Fetch[T any](ctx context.Context, client *Client, request func() (T, error)) (result T, err error) {
	err = client.Retry(ctx, func() error {
		result, err = request()
		return err
	})
	return result, err
}

// Call is Fetch for a method of a typed client, such as Get or Create, with its default options.
func Call[Argument, Options, T any](
	ctx context.Context, client *Client, method func(context.Context, Argument, Options) (T, error), argument Argument,
) (T, error) {
	var defaults Options
	return Fetch(ctx, client, func() (T, error) { return method(ctx, argument, defaults) })
}

// Sleep waits for the duration, or returns the context's cause if that ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Jitter: 0.3, Steps: 10, Cap: time.Second}
}

func retryDelay(err error, backoff *wait.Backoff) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return max(backoff.Step(), time.Duration(seconds)*time.Second)
}

type explainedError struct {
	text  string
	cause error
}

func (e explainedError) Error() string { return e.text }
func (e explainedError) Unwrap() error { return e.cause }

// Explain rewords a failure to reach or log in to the server so that it says what to do.
// The result wraps err; other errors are returned as they are.
func (c *Client) Explain(err error) error {
	if errors.As(err, &explainedError{}) || c.Config == nil {
		return err
	}
	server := c.Server()
	explained := func(format string, args ...any) error { return explainedError{fmt.Sprintf(format, args...), err} }
	failure, noResponse := errors.AsType[*url.Error](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return explained("the server at %s rejected the credentials; log in again, or check the kubeconfig's user",
			server)
	case !noResponse:
		return err
	case isCredentialFailure(err):
		return explained("%v; check the kubeconfig's credential plugin", failure.Err)
	case isUntrusted(err):
		return explained("cannot trust the server at %s: %v; check the kubeconfig's certificate authority", server,
			failure.Err)
	default:
		return explained("cannot reach the server at %s: %v; check the kubeconfig's context and the network", server,
			failure.Err)
	}
}

// credentialFailure is how client-go words the errors of an exec plugin, which have no type.
const credentialFailure = "getting credentials: "

func isCredentialFailure(err error) bool { return strings.Contains(err.Error(), credentialFailure) }

func isUntrusted(err error) bool { return errors.As(err, new(*tls.CertificateVerificationError)) }
