package kube

import (
	"net/http"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	// warmUp is how long a restarted API server may answer 401 or 403 while it loads its RBAC rules.
	warmUp = 10 * time.Second
	// credentialPatience is how long credentials that have worked may fail before we give up.
	// client-go fetches new ones after a 401, and an identity provider may be down for a moment.
	credentialPatience = 30 * time.Second
)

// serverHealth is what the requests so far have shown of the server.
type serverHealth struct {
	answered       atomic.Bool
	http1          atomic.Bool
	outageReported atomic.Bool
	lastRefusal    atomic.Pointer[time.Time]
	clockSkew      atomic.Int64
	// silences counts the times that a connection has gone silent.
	silences atomic.Int64

	credentialsWorked atomic.Bool
	// credentialsFailingSince is nil if they have not failed since they last worked.
	credentialsFailingSince atomic.Pointer[time.Time]
}

func (h *serverHealth) recordResponse(response *http.Response, sent time.Time) {
	h.answered.Store(true)
	h.http1.Store(response.ProtoMajor == 1)
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		h.credentialsFailingSince.CompareAndSwap(nil, new(time.Now()))
	case response.StatusCode < http.StatusInternalServerError: // the server authenticates before all else
		h.credentialsWorked.Store(true)
		h.credentialsFailingSince.Store(nil)
	}
	// Take the least skew that explains the Date, which is in whole seconds and was written at some
	// moment after the request was sent. Clocks that agree thus give zero.
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		ahead, behind := max(time.Until(date), 0), max(sent.Sub(date)-time.Second, 0)
		h.clockSkew.Store(int64(ahead - behind))
	}
}

func (h *serverHealth) recordFailure(err error) {
	switch {
	case utilnet.IsConnectionRefused(err):
		h.lastRefusal.Store(new(time.Now()))
	case isCredentialFailure(err):
		h.credentialsFailingSince.CompareAndSwap(nil, new(time.Now()))
	}
}

func (h *serverHealth) warmingUp() bool {
	refused := h.lastRefusal.Load()
	return refused != nil && time.Since(*refused) < warmUp
}

func (h *serverHealth) credentialsMayRecover() bool {
	since := h.credentialsFailingSince.Load()
	return h.credentialsWorked.Load() && (since == nil || time.Since(*since) < credentialPatience)
}

// Now returns the time by the server's clock, as far as its responses have shown it. What
// has expired is for the server to say, and a workstation's clock may be far off.
func (c *Client) Now() time.Time {
	return time.Now().Add(time.Duration(c.health.clockSkew.Load()))
}
