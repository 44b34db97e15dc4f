// Package drain empties nodes. It observes the cluster, has plan judge it and step decide what
// is next, and makes the writes. It reports through events, and never prints.
package drain

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Drainer plans, drains and uncordons under one set of options.
type Drainer struct {
	Client  *kube.Client
	Options plan.Options
	Reader  *observe.Reader
	Listen  report.Listener
	// DescribeWait words a wait, for the message of a failure.
	DescribeWait func(*report.Wait) string

	user atomic.Pointer[string]
}

// New returns a drainer with the reader's client and options.
func New(reader *observe.Reader, listen report.Listener, describeWait func(*report.Wait) string) *Drainer {
	return &Drainer{
		Client: reader.Client, Options: reader.Options, Reader: reader, Listen: listen, DescribeWait: describeWait,
	}
}

// Selection picks the nodes of a command.
type Selection = observe.Selection

// NodeCache and NodeView are how a roll follows nodes.
type (
	NodeCache = observe.NodeCache
	NodeView  = observe.NodeView
)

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

func namesOf(nodes []*cluster.Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// RefusedError stops work before it has changed a node's pods.
type RefusedError struct{ Cause error }

func (e RefusedError) Error() string { return e.Cause.Error() }

// IsRefused reports whether the error is a RefusedError.
func IsRefused(err error) bool {
	_, refused := errors.AsType[RefusedError](err)
	return refused
}

// inParallel calls write for every item, many at once, and returns each one's error.
func inParallel[T any](items []T, write func(int, T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = write(i, item)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
