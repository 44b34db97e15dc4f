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
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/observe/offline"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
)

type planFlags struct {
	drain    drainCommandFlags
	request  drain.PlanRequest
	all      bool
	required bool
	files    []string
	save     string
}

func planCommand(factory *cli.Factory) *cobra.Command {
	var flags planFlags
	command := &cobra.Command{
		Use:   "plan [NODE... | -l SELECTOR | --all]",
		Short: "Say what a drain would do, and why it would stall",
		Long: templates.LongDesc(`
			Say what a drain would do to each pod, and what would block it, stall it or cause
			downtime. This only reads, and takes all of drain's flags.

			Named nodes are judged as leaving together. With none, or with --each, each node is judged
			alone, and --ignore-daemonsets is the default. Room for replacements is an estimate over the nodes that exist.

			With -f it needs no cluster. It takes the output of kubectl get -o yaml or -o json, of
			kubectl cluster-info dump or of --save, and rendered manifests, whose workloads it judges
			as if all of their pods were ready.

			Exits 3 on a finding at or above --fail-on, and 1 if something could not be checked.`),
		Example: templates.Examples(`
			# What would happen to the pods on these two nodes?
			kubectl ops plan worker-1 worker-2 --ignore-daemonsets

			# Before an upgrade: can every node be drained?
			kubectl ops plan --all --delete-emptydir-data

			# In a pull request: would these manifests block a drain?
			kubectl kustomize overlays/production | kubectl ops plan -f - --delete-emptydir-data -o markdown

			# What would a fresh node like this one have to run?
			kubectl ops plan worker-1 --required`),
		RunE: func(command *cobra.Command, args []string) error { return flags.run(factory, command, args) },
	}
	flags.addTo(factory, command)
	return command
}

func (f *planFlags) addTo(factory *cli.Factory, command *cobra.Command) {
	f.drain.addTo(factory, command, report.Stall)
	flags := command.Flags()
	flags.BoolVar(&f.required, "required", false,
		"List only the pods that a fresh node would also run, and critical ones, with their requests")
	flags.BoolVar(&f.all, "all", false, "Judge every node alone, as when no node is named")
	flags.BoolVar(&f.request.Each, "each", false,
		"Judge each selected node alone, as a roll of one node at a time meets them")
	flags.StringArrayVar(&f.request.Namespaces, "only-namespace", nil,
		"Report, and fail on, only the pods and findings of this `namespace`; can be repeated")
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "Judge the objects in this `file`, below this directory, or on standard input (-), and contact no cluster; can be repeated")
	flags.StringVar(&f.save, "save", "",
		"Write what the plan read to this `file`, for -f, without containers' env and commands or most annotations")
	// These are taken so that one set of flags serves both commands, but decide nothing here.
	for _, name := range []string{"dry-run", "events", "node-timeout", "parallel", "reason", "uncordon-on-failure"} {
		flags.Lookup(name).Hidden = true
	}
}

// check refuses empty values, which are most likely unset variables in a script.
func (f *planFlags) check(command *cobra.Command) error {
	if len(f.request.Namespaces) > 0 {
		f.request.Namespaces = strings.Split(strings.Join(f.request.Namespaces, ","), ",")
	}
	for _, namespace := range f.request.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return cli.UsageErrorf("--only-namespace %q does not name a namespace", namespace)
		}
	}
	switch {
	case slices.Contains(f.files, ""):
		return cli.UsageErrorf("-f is empty")
	case command.Flags().Changed("save") && (f.save == "" || f.save == offline.Stdin):
		return cli.UsageErrorf("--save needs the name of a file; stdout has the plan")
	case f.save != "" && f.required:
		return cli.UsageErrorf("--save cannot be combined with --required, which reads too little for a plan")
	default:
		return nil
	}
}

func isManifest(path string) bool {
	_, err := os.Stat(path)
	return err == nil && offline.HasManifestExtension(path)
}

func (f *planFlags) layout() nodeprinters.Layout {
	switch {
	case f.required:
		return nodeprinters.RequiredRows
	case f.request.EachAlone():
		return nodeprinters.NodeRows
	default:
		return nodeprinters.PodRows
	}
}

func (f *planFlags) run(factory *cli.Factory, command *cobra.Command, args []string) error {
	if i := slices.IndexFunc(args, isManifest); i >= 0 {
		return cli.UsageErrorf("%s is a file, not a node; put -f before each file, or pass their directory to -f",
			args[i])
	}
	run, err := f.drain.nodes.toRun(factory, args)
	if err != nil {
		return err
	}
	options, err := f.drain.toOptions(command)
	if err = cmp.Or(err, f.check(command)); err != nil {
		return err
	}
	f.request.Nodes = run.selection
	if f.all && !run.selection.All() {
		return cli.UsageErrorf("--all selects every node, so name none and leave out -l")
	}
	if !command.Flags().Changed("ignore-daemonsets") {
		options.IgnoreDaemonSets = f.request.EachAlone()
	}
	var saveTo *secretfile.File
	if f.save != "" {
		if saveTo, err = secretfile.Open(f.save); err != nil {
			return err
		}
	}
	if command.Flags().Changed("namespace") {
		nodeprinters.WarnNamespaceIgnored(run.ErrOut)
	}

	from := f.fromServer
	if len(f.files) > 0 {
		from = f.fromFiles
	}
	result, read, err := from(command.Context(), run, options)
	if result.Outcome == report.Refused {
		err = fmt.Errorf("findings at or above --fail-on=%s: %w", strings.ToLower(string(options.FailOn)), err)
	}
	// A plan that failed before it had read anything leaves an earlier file as it is.
	if judged := err == nil || len(result.Findings) > 0; judged {
		if saveTo != nil {
			err = cmp.Or(save(saveTo, read), err)
		}
		defer f.printRemarks(run, result)
	}
	return run.finish(result, f.layout(), err)
}

// printRemarks follows the report, on stderr.
func (f *planFlags) printRemarks(run nodeRun, result report.Report) {
	if result.Input != nil && run.format.Style != printers.Markdown {
		nodeprinters.PrintInput(run.ErrOut, result.Input)
	}
	nodeprinters.WarnEmptyNamespaces(run.ErrOut, result, f.request.Namespaces)
	anything := len(result.Nodes) > 0 || result.Input != nil && result.Input.Workloads > 0
	if anything && len(result.Findings) == 0 && !f.required && run.format.Style == printers.Default {
		printers.Line(run.ErrOut, "No findings.")
	}
}

func (f *planFlags) judge(ctx context.Context, planner drain.Planner) report.Report {
	if f.required {
		return planner.Required(ctx, f.request)
	}
	return planner.Plan(ctx, f.request)
}

// objects is what a plan has read.
type objects interface{ Encode() ([]byte, error) }

func save(file *secretfile.File, read objects) error {
	list, err := read.Encode()
	if err != nil {
		return err
	}
	return file.Replace(list)
}

func (f *planFlags) fromServer(ctx context.Context, run nodeRun, options plan.Options) (report.Report, objects, error) {
	var recording *offline.Recording
	result, err := run.execute(ctx, options, run.progress(kube.DryRunNone).Listen, func(ctx context.Context, drainer *drain.Drainer) report.Report {
		if f.save != "" {
			recording = offline.Record(observe.Server{Client: drainer.Client})
			drainer.Reader.Objects = recording
		}
		return f.judge(ctx, drainer.Planner())
	})
	return result, recording, err
}

func (f *planFlags) fromFiles(
	ctx context.Context, run nodeRun, options plan.Options,
) (result report.Report, input objects, err error) {
	err = cli.WithDeadline(ctx, run.timeout, func(ctx context.Context) error {
		loaded, err := offline.Load(ctx, f.files, run.In)
		if err == nil {
			input = loaded
			result, err = loaded.Report(options, func(source, fullStrength observe.Source) report.Report {
				listen := run.progress(kube.DryRunNone).Listen
				return f.judge(ctx,
					drain.Planner{Source: source, FullStrength: fullStrength, Options: options, Listen: listen})
			})
		}
		if err != nil {
			result = drain.FailureReport(ctx, err)
		}
		return outcomeError(result)
	})
	return result, input, err
}
