package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UndoTime leaves a second of the promised ten for the last report.
const UndoTime = 9 * time.Second

// DryRun says how far a command that changes something goes.
type DryRun string

// The values of --dry-run.
const (
	DryRunNone   DryRun = "none"
	DryRunClient DryRun = "client"
	DryRunServer DryRun = "server"
)

// Active reports whether nothing may be changed.
func (d DryRun) Active() bool { return d == DryRunClient || d == DryRunServer }

// Options is the DryRun field of a write's options.
func (d DryRun) Options() []string {
	if d.Active() {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Suffix follows a line that tells of a change, as in kubectl.
func (d DryRun) Suffix() string {
	return map[DryRun]string{DryRunClient: " (dry run)", DryRunServer: " (server dry run)"}[d]
}

// WithGrace returns a context that ends a grace period after ctx does.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) })
	})
	return graceful, func() {
		stop()
		cancel(nil)
	}
}
