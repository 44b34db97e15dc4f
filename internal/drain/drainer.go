// Package drain empties nodes. It observes the cluster, has plan judge it and step decide what
// is next, and makes the writes. It reports through events, and never prints.
package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// bestEffort is all the time that a request gets if the drain can do without it.
const bestEffort = 5 * time.Second

// Drainer plans, drains and uncordons under one set of options.
type Drainer struct {
	Client  *kube.Client
	Options plan.Options
	Reader  *observe.Reader
	Listen  report.Listener

	user atomic.Pointer[string]
}

// New returns a drainer with the reader's client and options.
func New(reader *observe.Reader, listen report.Listener) *Drainer {
	return &Drainer{Client: reader.Client, Options: reader.Options, Reader: reader, Listen: listen}
}

// Selection picks the nodes of a command.
type Selection = observe.Selection

// WhoAmI asks the server, and before Kubernetes 1.28 falls back on the local user. Only an answer is
// kept, since the server may have been down for a moment.
func (d *Drainer) WhoAmI(ctx context.Context) string {
	if known := d.user.Load(); known != nil {
		return *known
	}
	ctx, cancel := context.WithTimeout(ctx, bestEffort)
	defer cancel()
	reviews := d.Client.Authentication.SelfSubjectReviews()
	review, err := kube.Call(ctx, d.Client, reviews.Create, &authenticationv1.SelfSubjectReview{})
	if err == nil {
		d.user.Store(&review.Status.UserInfo.Username)
		return review.Status.UserInfo.Username
	}
	local := "unknown"
	if current, err := user.Current(); err == nil {
		local = current.Username + " (local user)"
	}
	return cmp.Or(d.Client.Config.Impersonate.UserName, local)
}

// Warn reports something that changes no outcome. The node may be empty.
func (d *Drainer) Warn(node, format string, args ...any) {
	d.Listen(report.Event{Kind: report.Warned, Node: node, Text: fmt.Sprintf(format, args...)})
}

// FailureOutcome tells a deadline and a signal from any other failure under ctx.
func FailureOutcome(ctx context.Context) report.Outcome {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return report.TimedOut
	case ctx.Err() != nil:
		return report.Interrupted
	default:
		return report.Failed
	}
}

// FailureReport is the report of a command that failed before it had a plan.
func FailureReport(ctx context.Context, err error) report.Report {
	result := report.New()
	result.EndAll(FailureOutcome(ctx), err.Error())
	return result
}

// RefusedError stops work before it has changed a node's pods.
type RefusedError struct{ Cause error }

func (e RefusedError) Error() string { return e.Cause.Error() }

// IsRefused reports whether the error is a RefusedError.
func IsRefused(err error) bool { return errors.As(err, &RefusedError{}) }

// inParallel calls work for every item, many at once, and returns the results in the same order.
func inParallel[T, Result any](items []T, work func(T) Result) []Result {
	return lists.MapInParallel(concurrentWrites, items, work)
}
