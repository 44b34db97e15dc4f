package node

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// drainFlags are the flags that plan, drain and roll share. A default is the field's value
// when addTo is called.
type drainFlags struct {
	options         plan.Options
	gracePeriod     int64
	skipWaitSeconds int32
	settings        drain.Settings
	events          eventsFile
}

func (f *drainFlags) addTo(command *cobra.Command) {
	flags, o := command.Flags(), &f.options
	flags.BoolVar(&o.Force, "force", false, "Also remove pods that nothing would start again")
	flags.BoolVar(&o.IgnoreDaemonSets, "ignore-daemonsets", false, "Leave DaemonSet pods running")
	flags.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false,
		"Also remove pods whose emptyDir data is then lost")
	flags.BoolVar(&o.DisableEviction, "disable-eviction", false, "Delete pods, which bypasses PodDisruptionBudgets")
	flags.Int64Var(&f.gracePeriod, "grace-period", -1,
		"Seconds for each pod to stop; 0 force-deletes, and -1 is the pod's own")
	flags.Var(selectorsValue{&o.EvictLast}, "evict-last", "Evict these pods after the others; can be repeated")
	flags.Var(cli.DurationValue(&o.DeleteAfter), "delete-after", "Delete a pod that is still held after this long")
	flags.Var(cli.SelectorValue(&o.PodSelector), "pod-selector", "Remove only the pods with these labels")
	flags.Int32Var(&f.skipWaitSeconds, "skip-wait-for-delete-timeout", 0,
		"Seconds to wait for a pod past its grace period")

	flags.Var(cli.DurationValue(&f.settings.NodeTimeout), "node-timeout", "A deadline for each node; 0 means none")
	flags.Var(&f.events, "events", "Append a line of JSON for each thing that happens")
	addReasonFlag(command, &f.settings.Reason)
	flags.Var(cli.DurationValue(&f.settings.LeaveLoadBalancers), "leave-load-balancers",
		"Give load balancers this long to drop the node")
	flags.BoolVar(&f.settings.UncordonOnFailure, "uncordon-on-failure", false, "Lift our cordon from a node that fails")
	cli.AddChoiceFlag(command, &o.FailOn, "fail-on", "Refuse for a finding this severe or worse", report.Blocker,
		report.Stall, report.Risk)
	flags.Var(acceptValue{&o.Accept}, "accept", "Let a finding pass: REASON[=NAMESPACE[/NAME]]; can be repeated")
	var reasons []string
	for _, reason := range report.AcceptableReasons() {
		reasons = append(reasons, string(reason))
	}
	cli.CompleteFlag(command, "accept", reasons)

	flags.BoolVar(&o.Wait.Jobs, "wait-for-jobs", false, "Let the pods of Jobs finish")
	flags.Var(cli.SelectorValue(&o.Wait.Pods), "wait-for-pods", "Let the pods with these labels finish")
	flags.BoolVar(&o.Wait.DoNotDisrupt, "wait-for-do-not-disrupt", false,
		"Let pods finish that ask autoscalers not to evict them")
	flags.BoolVar(&o.Wait.Ready, "wait-for-ready", o.Wait.Ready, "Wait for ready replacements")
	flags.BoolVar(&o.Wait.Volumes, "wait-for-volumes", o.Wait.Volumes, "Wait for volumes to detach")
	zeroDowntime := "Keep a workload's last ready pod until another is ready"
	if o.Uncordons {
		zeroDowntime = "Refuse any downtime; =false never starts a second copy"
	}
	flags.BoolVar(&o.ZeroDowntime, "zero-downtime", false, zeroDowntime)
	flags.BoolVar(&o.ExpectScaleUp, "expect-scale-up", false, "Wait for new nodes; on where an autoscaler shows itself")
}

func (f *drainFlags) toOptions(command *cobra.Command) (plan.Options, error) {
	options := f.options
	switch {
	case options.ZeroDowntime && options.DisableEviction:
		return plan.Options{}, cli.UsageErrorf("--zero-downtime cannot be combined with --disable-eviction: it removes pods only by eviction")
	case options.ZeroDowntime && command.Flags().Changed("wait-for-ready") && !options.Wait.Ready:
		return plan.Options{}, cli.UsageErrorf("--zero-downtime cannot be combined with --wait-for-ready=false")
	case options.ZeroDowntime && options.DeleteAfter > 0:
		return plan.Options{}, cli.UsageErrorf("--zero-downtime cannot be combined with --delete-after, which deletes a pod whether or not it is the last")
	case slices.ContainsFunc(options.EvictLast, labels.Selector.Empty):
		return plan.Options{}, cli.UsageErrorf("--evict-last is empty, which would match every pod")
	case f.settings.NodeTimeout > 0 && f.settings.LeaveLoadBalancers >= f.settings.NodeTimeout:
		return plan.Options{}, cli.UsageErrorf("--node-timeout includes --leave-load-balancers, so it must be longer than %s", f.settings.LeaveLoadBalancers)
	case options.Wait.Pods != nil && options.Wait.Pods.Empty():
		return plan.Options{}, cli.UsageErrorf("--wait-for-pods is empty, which would wait for every pod")
	}
	options.DetectScaleUp = !command.Flags().Changed("expect-scale-up")
	options.Wait.Ready = options.Wait.Ready || options.ZeroDowntime
	if options.Uncordons && options.Wait.Ready {
		options.AvoidDowntime = plan.Surge
		if command.Flags().Changed("zero-downtime") || options.DisableEviction {
			options.AvoidDowntime = plan.Await
		}
	}
	if f.gracePeriod >= 0 {
		options.GracePeriod = &f.gracePeriod
	}
	options.SkipWaitForDelete = time.Duration(max(0, f.skipWaitSeconds)) * time.Second
	options.Self, options.Timeout = findSelf(), f.settings.NodeTimeout
	return options, nil
}

// selectorsValue is a flag that adds a label selector each time that it is given.
type selectorsValue struct{ target *[]labels.Selector }

func (s selectorsValue) Set(text string) error {
	selector, err := labels.Parse(text)
	if err == nil {
		*s.target = append(*s.target, selector)
	}
	return err
}

func (s selectorsValue) String() string {
	items := make([]string, len(*s.target))
	for i, selector := range *s.target {
		items[i] = selector.String()
	}
	return strings.Join(items, "; ")
}

func (s selectorsValue) Type() string { return "selector" }

// acceptValue is the --accept flag.
type acceptValue struct{ target *report.Acceptances }

func (a acceptValue) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		acceptance, err := report.ParseAcceptance(strings.TrimSpace(item))
		if err != nil {
			return err
		}
		*a.target = append(*a.target, acceptance)
	}
	return nil
}

func (a acceptValue) String() string {
	items := make([]string, len(*a.target))
	for i, acceptance := range *a.target {
		items[i] = acceptance.String()
	}
	return strings.Join(items, ",")
}

func (a acceptValue) Type() string { return "reason" }
