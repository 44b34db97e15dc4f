package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/observe/offline"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
)

type planCommand struct {
	drainCommand
	request  drain.PlanRequest
	all      bool
	required bool
	files    []string
	save     string
	// read is what the plan has read, for --save.
	read interface{ Encode() []byte }
}

func newPlan(factory *cli.Factory) *cobra.Command {
	var c planCommand
	c.define(factory, c.plan, &cobra.Command{
		Use:   "plan [NODE... | -l SELECTOR | --all]",
		Short: "Say what a drain would do, and why it would stall",
		Long: `
			Say what a drain would do to each pod, and what would block it, stall it or cause
			downtime. This only reads, and takes all of drain's flags.

			Named nodes are judged as leaving together. With none, or with --each, each node is judged
			alone, and --ignore-daemonsets is the default. Room for replacements is an estimate over
			the nodes that exist.

			With -f it needs no cluster. It takes the output of kubectl get -o yaml or -o json, of
			kubectl cluster-info dump or of --save, and rendered manifests, whose workloads it judges
			as if all of their pods were ready.

			Exits 3 on a finding at or above --fail-on, and 1 if something could not be checked.`,
		Example: `
			# What would happen to the pods on these two nodes?
			kubectl ops plan worker-1 worker-2 --ignore-daemonsets

			# Before an upgrade: can every node be drained?
			kubectl ops plan --all --delete-emptydir-data

			# In a pull request: would these manifests block a drain?
			kubectl kustomize overlays/production | kubectl ops plan -f - --delete-emptydir-data -o markdown

			# What would a fresh node like this one have to run?
			kubectl ops plan worker-1 --required`,
	})
	c.addDrainFlags(report.Stall)
	flags := c.Flags()
	flags.BoolVar(&c.required, "required", false,
		"List only the pods that a fresh node would also run, and critical ones, with their requests")
	flags.BoolVar(&c.all, "all", false, "Judge every node alone, as when no node is named")
	flags.BoolVar(&c.request.Each, "each", false,
		"Judge each selected node alone, as a roll of one node at a time meets them")
	flags.StringArrayVar(&c.request.Namespaces, "only-namespace", nil,
		"Report, and fail on, only the pods and findings of this `namespace`; can be repeated")
	flags.StringArrayVarP(&c.files, "filename", "f", nil,
		"Judge the objects in this `file`, below this directory, or on standard input (-), and contact no cluster; "+
			"can be repeated")
	flags.StringVar(&c.save, "save", "",
		"Write what the plan read to this `file`, for -f, without containers' env and commands or most annotations")
	// These are taken so that one set of flags serves both commands, but decide nothing here.
	for _, name := range []string{"dry-run", "events", "node-timeout", "parallel", "reason", "uncordon-on-failure"} {
		flags.Lookup(name).Hidden = true
	}
	return c.Command
}

// parsePlanFlags completes the request. An empty value is most likely an unset variable in a script.
func (c *planCommand) parsePlanFlags() error {
	c.request.Nodes = c.selection
	if !c.Given("ignore-daemonsets") {
		c.options.IgnoreDaemonSets = c.request.EachAlone()
	}
	if len(c.request.Namespaces) > 0 {
		c.request.Namespaces = strings.Split(strings.Join(c.request.Namespaces, ","), ",")
	}
	for _, namespace := range c.request.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return cli.UsageErrorf("--only-namespace %q does not name a namespace", namespace)
		}
	}
	return cmp.Or(
		cli.UsageErrorIf(slices.Contains(c.files, ""), "-f is empty"),
		cli.UsageErrorIf(c.Given("save") && (c.save == "" || c.save == offline.Stdin),
			"--save needs the name of a file; stdout has the plan"),
		cli.UsageErrorIf(c.save != "" && c.required,
			"--save cannot be combined with --required, which reads too little for a plan"),
		cli.UsageErrorIf(c.all && !c.selection.All(), "--all selects every node, so name none and leave out -l"))
}

func (c *planCommand) plan(args []string) error {
	for _, arg := range args {
		if _, err := os.Stat(arg); err == nil && offline.HasManifestExtension(arg) {
			return cli.UsageErrorf("%s is a file, not a node; put -f before each file, or pass their directory to -f",
				arg)
		}
	}
	err := cmp.Or(c.parse(args), c.parseDrainFlags(), c.parsePlanFlags())
	var saveTo *secretfile.File
	if err == nil && c.save != "" {
		saveTo, err = secretfile.Open(c.save)
	}
	if err != nil {
		return err
	}
	if c.Given("namespace") {
		printers.Line(c.ErrOut,
			"Warning: -n has no effect on plan; to see the findings of one namespace, pass --only-namespace")
	}

	var result report.Report
	if len(c.files) > 0 {
		result, err = c.planFromFiles()
	} else {
		result, err = c.execute(c.planFromServer)
	}
	if result.Outcome == report.Refused {
		err = fmt.Errorf("findings at or above --fail-on=%s: %w", strings.ToLower(string(c.options.FailOn)), err)
	}
	layout := nodeprinters.PodRows
	if c.required {
		layout = nodeprinters.RequiredRows
	} else if c.request.EachAlone() {
		layout = nodeprinters.NodeRows
	}
	// A plan that failed before it had read anything leaves an earlier file as it is.
	if judged := err == nil || len(result.Findings) > 0; judged {
		if saveTo != nil {
			err = cmp.Or(saveTo.Replace(c.read.Encode()), err)
		}
		defer nodeprinters.PrintPlanRemarks(c.ErrOut, c.Format.Style, result, layout, c.request.Namespaces)
	}
	return c.printReport(result, layout, err)
}

func (c *planCommand) judge(ctx context.Context, planner drain.Planner) report.Report {
	if c.required {
		return planner.Required(ctx, c.request)
	}
	return planner.Plan(ctx, c.request)
}

func (c *planCommand) planFromServer(ctx context.Context, drainer *drain.Drainer) report.Report {
	if c.save != "" {
		recording := offline.Record(observe.Server{Client: drainer.Client})
		c.read, drainer.Reader.Objects = recording, recording
	}
	return c.judge(ctx, drainer.Planner())
}

func (c *planCommand) planFromFiles() (result report.Report, err error) {
	err = c.WithDeadline(func(ctx context.Context) error {
		loaded, err := offline.Load(ctx, c.files, c.In)
		if err == nil {
			c.read = loaded
			result, err = loaded.Report(c.options, func(source, fullStrength observe.Source) report.Report {
				return c.judge(ctx,
					drain.Planner{Source: source, FullStrength: fullStrength, Options: c.options, Listen: c.progress()})
			})
		}
		if err != nil {
			result = drain.FailureReport(ctx, err)
		}
		return c.outcomeError(result)
	})
	return result, err
}
