package roll

import (
	"context"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// warnOfLease says what would stop a real run. A dry run needs no Lease.
func (r *roller) warnOfLease(ctx context.Context) {
	if err := r.lease.read(ctx); ctx.Err() == nil && err != nil && !r.drainer.Client.Transient(err) {
		r.drainer.Warn("", "%v", err)
	} else if r.lease.remaining() > 0 {
		r.drainer.Warn("", "another roll is under way: %v", heldError{r.lease.seen})
	}
}

// dryRunOnServer tries each cordon and eviction as a drain's server dry run does. Only its findings
// are shown: a line for every pod would bury the order.
func (r *roller) dryRunOnServer(ctx context.Context, planned drain.PlanResult) report.Report {
	quiet := drain.New(r.drainer.Reader, func(event report.Event) {
		if event.Kind == report.FindingsAdded || event.Kind == report.Warned {
			r.drainer.Listen(event)
		}
	}, r.drainer.DescribeWait)
	return quiet.DrainPlanned(ctx, drain.Request{Settings: r.request.Settings}, planned)
}

// tryLease has the server judge the write that would take the Lease.
func (r *roller) tryLease(ctx context.Context) {
	if r.request.Settings.DryRun == kube.DryRunServer && len(r.pool.queue) > 0 {
		if err := r.takeLease(ctx); err != nil {
			r.endUnchanged(ctx, err)
		}
	}
}
